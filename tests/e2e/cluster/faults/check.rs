//! Holds the database's history against the machines' files and against what the clients were told.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use posel_tests::{Value, json_lines};

use super::history::{Execution, History, number, text};
use super::machine::Machine;
use super::workload::{Errand, SLOT_MS};

/// A controller can still send to a worker this long after its death, over a link that only seems to be there.
const STALE_LINK_MS: u64 = 30_000;
/// The events that an attached client is shown, each once.
const SHOWN: [&str; 5] = ["user", "reply", "call_started", "target_finished", "call_finished"];

#[derive(Default)]
pub struct Verdict {
    pub violations: Vec<String>,
    pub lines: usize,
    /// How much there was of everything.
    counts: BTreeMap<String, usize>,
}

macro_rules! require {
    ($verdict:expr, $condition:expr, $($violation:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            $verdict.violations.push(format!($($violation)*));
        }
    };
}

pub fn check(history: &History, machines: &[Machine], errands: &[Errand]) -> Verdict {
    let (mut verdict, executions) = (Verdict::default(), history.executions());
    verdict.every_session_ended(history);
    verdict.every_slot_was_claimed_once(history);
    for machine in machines {
        let here: Vec<_> = executions.iter().filter(|execution| execution.machine == machine.name).collect();
        verdict.lines_match_outcomes(machine, &here);
        verdict.unknown_only_where_a_worker_died(machine, &here);
    }
    for errand in errands {
        verdict.count("clients", 1);
        match errand.is_agent {
            _ if errand.output.stderr.contains("it may have begun") => verdict.count("clients left in doubt", 1),
            _ if errand.was_turned_away() => verdict.nothing_began(errand, history),
            true => verdict.an_agent_s_client_saw_its_journal(errand, history),
            false => verdict.a_command_s_client_saw_its_outcomes(errand, &executions),
        }
    }
    let is_named = |id: &str| verdict.violations.iter().any(|violation| violation.contains(id));
    for (id, session) in history.sessions.iter().filter(|(id, _)| is_named(id)).take(3) {
        session.entries.iter().for_each(|entry| println!("{id} {:.400}", entry.to_string()));
    }
    verdict
}

impl Verdict {
    fn count(&mut self, what: &str, more: usize) {
        *self.counts.entry(what.to_owned()).or_default() += more;
    }

    fn every_session_ended(&mut self, history: &History) {
        for (id, session) in &history.sessions {
            self.count(&format!("{} sessions", session.kind), 1);
            self.count("events", session.entries.len());
            self.count("takeovers", session.events("started").count().saturating_sub(1));
            let is_whole =
                session.entries.iter().zip(1..).all(|(entry, position)| number(&entry["position"]) == position);
            require!(self, is_whole, "{id}: its journal has a gap");
            // Commands may fail with their machines, and an agent goes on when they do.
            let allowed: &[_] =
                if ["agent", "subagent"].contains(&&*session.kind) { &["completed"] } else { &["completed", "failed"] };
            let (status, ends) = (&session.status, session.events("ended").count());
            require!(self, allowed.contains(&status.as_str()) && ends == 1, "{id}: it is {status}, with {ends} ends");
            let (calls, results) = (session.events("call_started").count(), session.events("call_finished").count());
            require!(self, calls == results && calls > 0, "{id}: {calls} calls have {results} results");
        }
    }

    fn every_slot_was_claimed_once(&mut self, history: &History) {
        let runs = &history.cron_runs;
        require!(self, !runs.is_empty(), "no slot was claimed");
        for pair in runs.windows(2) {
            let (before, slot) = (number(&pair[0]["slot_ms"]), number(&pair[1]["slot_ms"]));
            require!(self, slot == before + SLOT_MS, "the slot {slot} was claimed after {before}");
        }
        let mut claimed = HashSet::new();
        for run in runs {
            let (status, session) = (text(&run["status"]), text(&run["session"]));
            self.count(&format!("slots {status}"), 1);
            let has_run = history.sessions.contains_key(session) && claimed.insert(session);
            let is_sound =
                if has_run { ["ran", "failed"].contains(&status) } else { ["missed", "skipped"].contains(&status) };
            require!(self, is_sound, "a slot is {status}: {run}");
        }
        for (id, _) in history.sessions.iter().filter(|(_, session)| session.kind == "cron") {
            require!(self, claimed.contains(id.as_str()), "{id}: it ran for no slot");
        }
    }

    fn lines_match_outcomes(&mut self, machine: &Machine, executions: &[&Execution]) {
        let (name, mut written) = (&machine.name, BTreeMap::<_, usize>::new());
        machine.lines().into_iter().for_each(|line| *written.entry(line).or_default() += 1);
        self.lines += written.len();
        for (line, times) in &written {
            require!(self, *times == 1, "{line} was written {times} times on {name}");
        }
        let mut reported = HashSet::new();
        for Execution { session, line, outcome, error, .. } in executions {
            self.count(&format!("commands {outcome}"), 1);
            let is_written = line.is_some_and(|line| written.remove(line).is_some());
            let agrees = match *outcome {
                "ok" => is_written,
                "unreachable" | "skipped" => !is_written,
                other => other == "unknown",
            };
            require!(self, agrees, "{session}: {line:?} is {outcome} ({error}) on {name}; written: {is_written}");
            require!(
                self,
                line.is_none_or(|line| reported.insert(line)),
                "{session}: {line:?} has two outcomes on {name}"
            );
        }
        let unnamed = executions.iter().filter(|execution| execution.line.is_none() && execution.outcome == "unknown");
        let is_explained = written.len() <= unnamed.count() && written.keys().all(|line| line.starts_with("cron-"));
        require!(self, is_explained, "no journal accounts for {:?} on {name}", written.keys());
    }

    fn unknown_only_where_a_worker_died(&mut self, machine: &Machine, executions: &[&Execution]) {
        for lost in executions.iter().filter(|execution| execution.outcome == "unknown") {
            let (worker, sent_ms) = lost.dispatch.unwrap_or_default();
            let window = sent_ms.saturating_sub(STALE_LINK_MS)..=lost.finished_ms;
            let was_killed =
                lost.dispatch.is_some() && machine.deaths_ms.lock().iter().any(|death| window.contains(death));
            let lived_on = executions.iter().any(|later| {
                later.outcome == "ok"
                    && later.dispatch.is_some_and(|(to, at_ms)| to == worker && at_ms > lost.finished_ms)
            });
            let Execution { session, machine, error, .. } = lost;
            require!(
                self,
                was_killed && !lived_on,
                "{session}: unknown on {machine}, whose worker had not died: {error}"
            );
        }
    }

    fn nothing_began(&mut self, Errand { name, .. }: &Errand, history: &History) {
        self.count("clients that found no controller", 1);
        for (id, session) in &history.sessions {
            let has_its_name = session.events("started").any(|(_, setup)| text(&setup["title"]).contains(name));
            require!(self, !has_its_name, "{id}: it began, and its client was told that no controller was reached");
        }
    }

    fn an_agent_s_client_saw_its_journal(&mut self, Errand { name, output, .. }: &Errand, history: &History) {
        let events = json_lines(&output.stdout);
        let id = events.first().map_or("", |start| text(&start["session"]));
        let has_ended = events.last().is_some_and(|last| last["status"] == "completed");
        require!(self, has_ended, "{id}: the client of {name} saw no end: {}", output.stderr);
        let Some(session) = history.sessions.get(id) else {
            return self.violations.push(format!("{name} has no session"));
        };
        let seen: Vec<_> = events.iter().filter(|event| event["position"] != 0).collect();
        self.count("events that clients saw", seen.len());
        for event in &seen {
            let is_stored = session.at(&event["position"]).is_some_and(|entry| entry["time_ms"] == event["time_ms"]);
            require!(self, is_stored, "{id}: a client saw an event that is not in the journal: {event}");
        }
        let positions: Vec<_> = seen.iter().map(|event| number(&event["position"])).collect();
        require!(self, positions.is_sorted_by(|a, b| a < b), "{id}: its client saw the positions {positions:?}");
        for (entry, _) in SHOWN.into_iter().flat_map(|sort| session.events(sort)).filter(|_| has_ended) {
            require!(self, positions.contains(&number(&entry["position"])), "{id}: its client missed {entry}");
        }
    }

    fn a_command_s_client_saw_its_outcomes(&mut self, Errand { name, output, .. }: &Errand, executions: &[Execution]) {
        let lines: Vec<Value> = json_lines(&output.stdout);
        let its = executions.iter().filter(|execution| execution.line == Some(name));
        let mut stored: Vec<_> = its.clone().map(|execution| (execution.machine, execution.outcome)).collect();
        let mut told: Vec<_> = lines.iter().map(|line| (text(&line["target"]), text(&line["outcome"]))).collect();
        [&mut stored, &mut told].into_iter().for_each(|outcomes| outcomes.sort_unstable());
        let id = its.map(|execution| execution.session).next().unwrap_or_default();
        let is_same = told == stored && told.len() == super::EACH;
        require!(
            self,
            is_same,
            "{id}: the client of {name} was told {told:?}, and the journal has {stored:?}: {}",
            output.stderr
        );
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { violations, lines, counts } = self;
        write!(formatter, "{lines} lines, {counts:?}\n{} violations\n{}", violations.len(), violations.join("\n"))
    }
}
