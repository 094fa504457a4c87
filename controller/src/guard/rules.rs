//! The rules of the profile and of the run, and the targets that each holds for.

use posel_config::{Config, ConfigError, Profile, RuleAction, RuleConfig};
use posel_guard::{Effect, Rule};
use posel_inventory::{Match, Selector, Target};
use serde_json::json;

use super::subject::Subject;
use crate::{
    session::Session,
    tools::{Action, ToolError},
};

/// Each with its selector, if it has one. One that cannot be read might match anything.
pub struct Rules(Vec<(Rule, Option<Option<Selector>>)>);

impl Rules {
    /// The session's own rules, and the denials that the profile has gained since the session began.
    pub fn in_force(session: &Session, action: &Action) -> Result<Self, ToolError> {
        let mut rules: Vec<_> = configured(session.config()).collect();
        rules.extend(session.setup.allow.iter().map(|pattern| for_command(RuleAction::Allow, pattern)));
        match session.controller.snapshot() {
            Ok(current) if std::sync::Arc::ptr_eq(&current, &session.snapshot) => {}
            Ok(current) => rules.extend(configured(current.config()).filter(|rule| rule.action == RuleAction::Deny)),
            Err(_) if matches!(action, Action::Look | Action::Wait) => {}
            // The edit that broke the file may have been meant to stop this very call.
            Err(error) => return Err(ToolError::failed(format!("refused, since the rules cannot be read: {error}"))),
        }
        let parse = |RuleConfig { action, tool, command, on }| {
            let effect = match action {
                RuleAction::Allow => Effect::Allow,
                RuleAction::Ask => Effect::Ask,
                RuleAction::Deny => Effect::Deny,
            };
            (Rule { effect, tool, command }, on.map(|on| on.parse().ok()))
        };
        Ok(Self(rules.into_iter().map(parse).collect()))
    }

    pub fn has_denials(&self) -> bool {
        self.0.iter().any(|(rule, _)| rule.effect == Effect::Deny)
    }

    /// Whether `action` is an edit whose real paths a denial could match.
    pub fn denies_paths(&self, action: &Action) -> bool {
        let could_be_path = |pattern: &String| pattern.starts_with(['/', '*']) && !pattern.contains(' ');
        let denies = |rule: &Rule| rule.effect == Effect::Deny && rule.command.as_ref().is_some_and(could_be_path);
        matches!(action, Action::Edit(_)) && self.0.iter().any(|(rule, _)| denies(rule))
    }

    /// The rule that settles the call on `target`.
    pub fn decide(&self, subject: &Subject, target: &Target) -> Option<&Rule> {
        self.decide_among(subject, target, |_| true)
    }

    /// Whether an allow rule that names `target` covers the call. One for all targets means the known ones.
    pub fn allow_by_name(&self, subject: &Subject, target: &Target) -> bool {
        self.decide_among(subject, target, |has_selector| has_selector).is_some_and(|rule| rule.effect == Effect::Allow)
    }

    fn decide_among(&self, subject: &Subject, target: &Target, wanted: impl Fn(bool) -> bool) -> Option<&Rule> {
        let holds = |(rule, on): &&(Rule, Option<Option<Selector>>)| {
            let found = on.as_ref().map(|on| on.as_ref().map_or(Match::Unknown, |on| on.matches(target)));
            wanted(on.is_some())
                && found.is_none_or(if rule.effect == Effect::Allow { Match::certainly } else { Match::possibly })
        };
        let mut rules = self.0.iter().filter(holds).map(|(rule, _)| rule).peekable();
        rules.peek()?;
        posel_guard::decide(rules, &subject.request.tool, &subject.text, &subject.judgement(target))
    }
}

fn configured(config: &Config) -> impl Iterator<Item = RuleConfig> {
    let denied = config.approvals.deny.iter().map(|pattern| for_command(RuleAction::Deny, pattern));
    let allowed = config.command_allowlist.iter().map(|pattern| for_command(RuleAction::Allow, pattern));
    denied.chain(allowed).chain(config.approvals.rules.iter().cloned())
}

fn for_command(action: RuleAction, pattern: &str) -> RuleConfig {
    RuleConfig { action, tool: None, command: Some(pattern.to_owned()), on: None }
}

/// Stores an "always": this text, with this tool, on these targets.
pub fn allow_always(profile: &Profile, tool: &str, text: &str, on: &str) -> Result<(), ConfigError> {
    // The file's values are searched for variables.
    let command = Rule::exactly(text).replace("${", "$${");
    let rule = json!({ "action": "allow", "tool": tool, "command": command, "on": on });
    posel_config::edit(profile, |config| config.add_to_list(&["approvals", "rules"], &rule))
}
