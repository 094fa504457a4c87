//! The tables of programs, whose format `tables/README.md` describes.

use std::{collections::HashMap, sync::LazyLock};

use super::arguments::Arguments;
use crate::glob;

const TABLES: [&str; 7] = [
    include_str!("tables/shell.txt"),
    include_str!("tables/files.txt"),
    include_str!("tables/system.txt"),
    include_str!("tables/network.txt"),
    include_str!("tables/development.txt"),
    include_str!("tables/services.txt"),
    include_str!("tables/cloud.txt"),
];

/// Only the names are indexed. An entry's lines are read when its program is met.
static ENTRIES: LazyLock<HashMap<&str, Entry>> = LazyLock::new(|| named_entries().collect());

fn named_entries() -> impl Iterator<Item = (&'static str, Entry)> {
    TABLES.iter().flat_map(|table| table.split("\n\n")).flat_map(|entry| {
        let names = entry.lines().filter_map(|line| line.strip_prefix("= ")).flat_map(|names| names.split(' '));
        names.map(move |name| (name, Entry(entry)))
    })
}

#[derive(Clone, Copy)]
pub(super) struct Entry(&'static str);

/// `action(detail) patterns`
pub(super) struct Line {
    pub action: &'static str,
    pub detail: &'static str,
    patterns: &'static str,
}

impl Entry {
    /// Also finds `mkfs.ext4` under `mkfs`, `python3.12` under `python` and `iptables-nft` under `iptables`.
    pub fn of(program: &str) -> Option<Self> {
        let family = program.split('.').next().unwrap_or(program);
        let unversioned = family.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-');
        let variant = program.replace("-legacy", "").replace("-nft", "");
        [program, family, unversioned, &variant].into_iter().find_map(|name| ENTRIES.get(name).copied())
    }

    pub fn exists(program: &str) -> bool {
        ENTRIES.contains_key(program)
    }

    pub fn valued_options(self) -> &'static str {
        self.0.lines().find_map(|line| line.strip_prefix("values ")).unwrap_or_default()
    }

    pub fn is_ordered(self) -> bool {
        self.0.lines().any(|line| line == "ordered")
    }

    pub fn lines(self) -> impl Iterator<Item = Line> {
        let is_rule = |line: &&str| !line.starts_with(['=', '#']) && !line.starts_with("values ") && *line != "ordered";
        self.0.lines().filter(is_rule).map(|line| {
            let (action, rest) = line.split_at(line.find([' ', '(']).unwrap_or(line.len()));
            let (detail, patterns) = rest.strip_prefix('(').and_then(|rest| rest.split_once(')')).unwrap_or(("", rest));
            Line { action, detail, patterns: patterns.trim_start() }
        })
    }
}

impl Line {
    pub fn applies_to(&self, arguments: &Arguments) -> bool {
        self.patterns.split(", ").any(|pattern| {
            let mut position = 0;
            pattern.split_whitespace().all(|condition| match condition.strip_prefix('!') {
                Some(condition) => !holds(condition, arguments, &mut position.clone(), self.action == "read"),
                None => holds(condition, arguments, &mut position, self.action == "ask"),
            })
        })
    }
}

/// `cautious` says that a match speaks against the command, so a doubtful one counts.
fn holds(condition: &str, arguments: &Arguments, position: &mut usize, cautious: bool) -> bool {
    let like = |patterns: &str, text: &str| patterns.split('|').any(|pattern| glob::matches_any_case(pattern, text));
    if condition == "." {
        arguments.starting_at(*position).is_empty()
    } else if let Some(patterns) = condition.strip_prefix('~') {
        arguments.operands().any(|operand| like(patterns, &operand.text))
    } else if !condition.starts_with('-') {
        *position += 1;
        arguments.starting_at(*position - 1).first().is_some_and(|operand| like(condition, &operand.text))
    } else if let Some((options, patterns)) = condition.split_once('=') {
        arguments.values(options).any(|value| like(patterns, &value.text))
    } else {
        arguments.has(condition) || (cautious && arguments.has_abbreviated(condition))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::programs::is_action;

    #[test]
    fn every_program_has_one_entry_of_known_actions() {
        let mut seen = std::collections::HashSet::new();
        let repeated: Vec<_> = named_entries().map(|(name, _)| name).filter(|name| !seen.insert(*name)).collect();
        assert_eq!(repeated, [""; 0]);
        for (name, entry) in named_entries() {
            for line in entry.lines() {
                assert!(is_action(line.action), "{name}: {}", line.action);
                assert!(line.action != "ask" || !line.detail.is_empty(), "{name} asks without a reason");
            }
        }
    }
}
