//! Rules that allow, ask about or deny calls, by tool and command.

use crate::{Judgement, SimpleCommand, glob};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Allow,
    Ask,
    Deny,
}

/// Both patterns are globs, and one that is left out matches anything.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rule {
    pub effect: Effect,
    pub tool: Option<String>,
    pub command: Option<String>,
}

/// The rule that settles a call of `tool` on `text`, if any does. Deny wins over ask, and ask over allow.
///
/// A deny or an ask needs to match only the whole text or one of its commands. Allow rules must between them
/// cover every command that is not read-only, so `ls*` never allows `ls; rm -rf /`.
pub fn decide<'r>(
    rules: impl IntoIterator<Item = &'r Rule>,
    tool: &str,
    text: &str,
    judgement: &Judgement,
) -> Option<&'r Rule> {
    let for_tool = |rule: &&Rule| rule.tool.as_ref().is_none_or(|pattern| glob::matches(pattern, tool));
    let rules: Vec<_> = rules.into_iter().filter(for_tool).collect();
    let with = |effect| rules.iter().copied().filter(move |rule| rule.effect == effect);
    let text = text.trim();

    let restriction = with(Effect::Deny).chain(with(Effect::Ask)).find(|rule| rule.touches(text, judgement));
    restriction.or_else(|| with(Effect::Allow).find(|rule| rule.covers_whole(text))).or_else(|| {
        let mut first = None;
        for command in judgement.commands.iter().filter(|command| !command.read_only) {
            first.get_or_insert(with(Effect::Allow).find(|rule| rule.covers(command))?);
        }
        first
    })
}

impl Rule {
    /// The command pattern that matches `text` and nothing else.
    pub fn exactly(text: &str) -> String {
        glob::escape(text.trim())
    }

    fn touches(&self, text: &str, judgement: &Judgement) -> bool {
        let Some(pattern) = &self.command else { return true };
        let spellings = judgement.commands.iter().flat_map(|command| &command.spellings).map(String::as_str);
        spellings.chain([text]).any(|spelling| pattern == spelling || glob::matches_any_case(pattern, spelling))
    }

    fn covers_whole(&self, text: &str) -> bool {
        self.command.as_ref().is_none_or(|pattern| pattern == "*" || pattern == text || *pattern == glob::escape(text))
    }

    fn covers(&self, command: &SimpleCommand) -> bool {
        let Some(pattern) = &self.command else { return true };
        // A wildcard does not stand for a way out of the directory that the rule names.
        let stays_inside = |spelling: &str| !spelling.contains("/..") || pattern.contains("/..");
        command.spellings.iter().any(|spelling| stays_inside(spelling) && glob::matches(pattern, spelling))
    }
}
