//! What the database says has happened.

use std::collections::BTreeMap;
use std::time::SystemTime;

use posel_tests::{Cluster, Value, json_lines};

use super::workload::line_of;

pub struct History {
    /// By id.
    pub sessions: BTreeMap<String, Session>,
    /// In the order in which they were claimed.
    pub cron_runs: Vec<Value>,
}

pub struct Session {
    pub kind: String,
    pub status: String,
    pub entries: Vec<Value>,
}

/// A command's end on one machine.
pub struct Execution<'a> {
    pub session: &'a str,
    /// Not known for a scheduled command that printed nothing.
    pub line: Option<&'a str>,
    pub machine: &'a str,
    pub outcome: &'a str,
    pub error: &'a Value,
    /// The worker that it was sent to, and when.
    pub dispatch: Option<(&'a str, u64)>,
    pub finished_ms: u64,
}

impl History {
    pub fn read(cluster: &Cluster) -> Self {
        let query = |sql| json_lines(&cluster.database.sql(sql));
        let sessions = query(
            "SELECT to_jsonb(row) FROM (SELECT id, kind, status,
                 (SELECT jsonb_agg(body::jsonb #- '{event,briefed,tools}' ORDER BY position) FROM events WHERE session = id) AS entries
             FROM sessions) AS row",
        );
        let session = |row: Value| {
            let [id, kind, status] = ["id", "kind", "status"].map(|name| text(&row[name]).to_owned());
            (id, Session { kind, status, entries: row["entries"].as_array().cloned().unwrap_or_default() })
        };
        let cron_runs = query("SELECT body FROM cron_runs ORDER BY number");
        Self { sessions: sessions.into_iter().map(session).collect(), cron_runs }
    }

    pub fn executions(&self) -> Vec<Execution<'_>> {
        self.sessions.iter().flat_map(|(id, session)| session.executions(id)).collect()
    }
}

impl Session {
    /// The entries with this sort of event, and what each says.
    pub fn events(&self, sort: &'static str) -> impl Iterator<Item = (&Value, &Value)> {
        self.entries.iter().filter_map(move |entry| Some((entry, entry["event"].get(sort)?)))
    }

    pub fn at(&self, position: &Value) -> Option<&Value> {
        self.entries.iter().find(|entry| entry["position"] == *position)
    }

    fn executions<'a>(&'a self, session: &'a str) -> impl Iterator<Item = Execution<'a>> {
        self.events("target_finished").map(move |(entry, end)| {
            let (call, report) = (self.at(&end["call"]).unwrap(), &end["report"]);
            let is_its =
                |(_, sent): &(&Value, &Value)| sent["call"] == end["call"] && sent["target"] == report["target"];
            let dispatch = self.events("dispatched").find(is_its);
            let printed = report["stdout"]["text"].as_str().map(str::trim);
            Execution {
                session,
                line: line_of(text(&call["event"]["call_started"]["arguments"])).or(printed),
                machine: text(&report["target"]),
                outcome: text(&report["outcome"]),
                error: &report["error"],
                dispatch: dispatch
                    .map(|(entry, sent)| (text(&sent["worker"]["incarnation"]), number(&entry["time_ms"]))),
                finished_ms: number(&entry["time_ms"]),
            }
        })
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis().try_into().unwrap()
}
