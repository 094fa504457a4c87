//! `mcp__SERVER__TOOL`: names that every provider accepts, and that no two tools share.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

const PREFIX: &str = "mcp__";
const NAME_BYTES: usize = 64;
const LABEL_BYTES: usize = 40;
const MARK_DIGITS: usize = 6;

/// Whether a tool of this name could be that server's.
pub fn may_own(server: &str, tool: &str) -> bool {
    let label = tool.strip_prefix(PREFIX).and_then(|rest| rest.split_once("__")).map(|(label, _)| label);
    let plain = plain_label(server);
    label.is_some_and(|label| label == plain || label == marked(&plain, server, LABEL_BYTES))
}

/// What stands for each server in its tools' names.
pub(crate) fn labels(servers: &[&str]) -> Vec<String> {
    distinct(servers, LABEL_BYTES, plain_label)
}

pub(crate) fn tool_names(label: &str, tools: &[&str]) -> Vec<String> {
    let prefix = format!("{PREFIX}{label}__");
    let names = distinct(tools, NAME_BYTES - prefix.len(), |tool| replaced(tool, "_"));
    names.into_iter().map(|name| format!("{prefix}{name}")).collect()
}

/// The names that an object's properties are offered under.
pub(crate) fn property_names(properties: &[&str]) -> Vec<String> {
    distinct(properties, NAME_BYTES, |property| replaced(property, "_.-"))
}

pub(crate) fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// It has no `__` in it and no `_` at its end, so a name shows where its server's part stops.
fn plain_label(server: &str) -> String {
    replaced(server, "").split('_').filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

fn replaced(name: &str, kept: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || kept.contains(c) { c } else { '_' }).collect()
}

/// Makes each name plain. One that is then too long, or no longer the only one, gets a mark of its own.
fn distinct(names: &[&str], limit: usize, make_plain: impl Fn(&str) -> String) -> Vec<String> {
    let plain: Vec<_> = names.iter().map(|name| make_plain(name)).collect();
    let mut uses = HashMap::<&str, usize>::new();
    plain.iter().for_each(|name| *uses.entry(name).or_default() += 1);
    let choose = |(name, plain): (&&str, &String)| {
        let is_alone = name == plain || uses.get(plain.as_str()) == Some(&1);
        if is_alone && (1..=limit).contains(&plain.len()) { plain.clone() } else { marked(plain, name, limit) }
    };
    names.iter().zip(&plain).map(choose).collect()
}

fn marked(plain: &str, name: &str, limit: usize) -> String {
    let start = format!("{plain:.0$}", limit - MARK_DIGITS - 1);
    format!("{}_{:.MARK_DIGITS$}", start.trim_end_matches('_'), digest(name))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn names_are_distinct_acceptable_and_lead_back_to_their_server() {
        let (long, longer) = ("x".repeat(90), "x".repeat(91));
        let odd = ["a", "a-b", "a_b", "a__b", "a_", "_b", "b__c", "c", "日本", "中国", &long, &longer];
        let mut seen = HashSet::new();
        for (server, label) in odd.iter().zip(labels(&odd)) {
            for name in tool_names(&label, &odd) {
                assert!(name.len() <= 64 && replaced(&name, "") == name, "{name}");
                assert!(may_own(server, &name) && (*server == "c" || !may_own("c", &name)), "{name}");
                assert!(seen.insert(name));
            }
        }
        assert!(seen.contains("mcp__a_b__a_b"));
        assert_eq!(tool_names(&labels(&["my-db"])[0], &["get.row"]), ["mcp__my_db__get_row"]);
    }
}
