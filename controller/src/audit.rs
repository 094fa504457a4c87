//! The audit trail: who ran what, where, when, approved by whom, and with what outcome.
//!
//! A call's row is written in the transaction that journals its start, and completed in the one that journals its end.

use indexmap::IndexMap;
use posel_guard::Masker;
use posel_store::{AuditKey, AuditRow, Write};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Controller, RequestError,
    journal::{Entry, Event, Outcome, View, now_ms},
    tools::excerpt,
};

/// Of a command, and of other arguments, which may hold a whole file.
const COMMAND_BYTES: usize = 64 << 10;
const ARGUMENTS_BYTES: usize = 2 << 10;

/// The body of a row. It is a stored format, as is [`Results`].
#[derive(Default, Serialize, Deserialize)]
pub struct Deed {
    pub actor: String,
    pub tool: String,
    pub command: String,
    pub targets: Vec<String>,
    pub approved_by: Option<String>,
}

/// The targets on which a call ended alike.
#[derive(Serialize, Deserialize)]
pub struct Results {
    pub outcome: String,
    pub exit_code: Option<i32>,
    pub targets: Vec<String>,
}

/// What an entry adds to the trail. `view` is the session just before it.
pub fn of_entry(session: &str, view: &View, entry: &Entry, masker: &Masker) -> Option<Write> {
    let key = |start: &Entry| AuditKey {
        time_ms: start.time_ms,
        session: session.to_owned(),
        position: start.position.cast_signed(),
    };
    match &entry.event {
        Event::CallStarted(start) => {
            let (tool, command) = describe(&masker.display(&start.tool), &masker.display(&start.arguments));
            let (actor, targets) = (entry.actor.name().to_owned(), start.targets.clone());
            let deed = Deed { actor, tool, command, targets, approved_by: start.approved_by.clone() };
            let (user, body) = (view.setup.user.clone(), json!(deed).to_string());
            Some(Write::Audit(AuditRow { key: key(entry), user, body, results: String::new() }))
        }
        Event::CallFinished(end) => {
            let (call, start) = (view.calls.get(&end.call)?, view.after(end.call.checked_sub(1)?).first()?);
            let whole = if end.failed { Outcome::Failed } else { Outcome::Ok };
            let mut groups = IndexMap::<_, Vec<String>>::new();
            for name in &call.start.targets {
                let ending = call.reports.get(name).map_or((whole, None), |report| (report.outcome, report.exit_code));
                groups.entry(ending).or_default().push(name.clone());
            }
            if groups.is_empty() {
                groups.insert((whole, None), Vec::new());
            }
            let results = groups.into_iter().map(|((outcome, exit_code), targets)| {
                let outcome = if call.start.refusal.is_some() { "refused" } else { outcome.as_str() };
                Results { outcome: outcome.to_owned(), exit_code, targets }
            });
            Some(Write::AuditEnd { key: key(start), results: json!(results.collect::<Vec<_>>()).to_string() })
        }
        _ => None,
    }
}

/// The tool as the operator knows it, and its command or else its arguments.
fn describe(tool: &str, arguments: &str) -> (String, String) {
    let parsed: Value = if matches!(tool, "exec" | "terminal") {
        serde_json::from_str(arguments).unwrap_or_default()
    } else {
        Value::Null
    };
    let (program, as_root) = (&parsed["program"], if parsed["sudo"] == true { "(as root) " } else { "" });
    let known = [
        (tool, "", &parsed["command"]),
        (tool, "", &program["command"]),
        ("cp", "from ", &program["pack"]),
        ("cp", "to ", &program["unpack"]),
    ];
    let Some((tool, word, text)) = known.into_iter().find_map(|(tool, word, text)| Some((tool, word, text.as_str()?)))
    else {
        return (excerpt::start(tool, ARGUMENTS_BYTES), excerpt::fit(arguments, ARGUMENTS_BYTES));
    };
    let checks = [&parsed["verify"], &parsed["rollout"]["verify"]]
        .into_iter()
        .filter(|checks| !checks.is_null() && **checks != json!([]));
    let checks: String = checks.map(|checks| format!(" (verified by {checks})")).collect();
    (tool.to_owned(), excerpt::fit(&format!("{as_root}{word}{text}{checks}"), COMMAND_BYTES))
}

impl Controller {
    /// Records something that was done outside any session, such as making a token.
    pub(crate) async fn audit(
        &self,
        user: &str,
        tool: &str,
        command: &str,
        targets: Vec<String>,
    ) -> Result<(), RequestError> {
        let results =
            json!([Results { outcome: Outcome::Ok.as_str().to_owned(), exit_code: None, targets: targets.clone() }]);
        let command = self.masker().mask(command).into_owned();
        let deed = Deed { actor: user.to_owned(), tool: tool.to_owned(), command, targets, approved_by: None };
        let key = AuditKey { time_ms: now_ms(), session: String::new(), position: fastrand::i64(1..) };
        let row = AuditRow { key, user: user.to_owned(), body: json!(deed).to_string(), results: results.to_string() };
        Ok(self.store.add_audit(&row).await?)
    }
}
