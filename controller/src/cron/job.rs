//! A scheduled job. These types are a stored format, and their texts hold references where known secrets stood.

use posel_store::CronJobRow;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Schedule, Webhook};
use crate::{RequestError, journal::Grant};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub user: String,
    #[serde(skip)]
    pub revision: i64,
    pub spec: Spec,
    pub rights: Rights,
    /// The first slot that has not been claimed.
    pub next_ms: Option<i64>,
    pub paused: bool,
    /// How many slots have been run, which is what `repeat` limits.
    pub slots_run: u32,
    /// The number of its last run.
    pub runs: i64,
}

/// What a job does, and when.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Spec {
    pub name: String,
    pub schedule: Schedule,
    pub work: Work,
    pub on: Option<String>,
    pub verify: Vec<String>,
    /// They narrow those of its rights.
    pub toolsets: Option<Vec<String>>,
    pub model: Option<String>,
    pub repeat: Option<u32>,
    /// One run makes up for missed slots.
    pub catch_up: bool,
    pub overlap: Overlap,
    /// How late a slot may start before it is missed.
    pub grace_seconds: u64,
    pub timeout_seconds: Option<u64>,
    pub webhook: Option<Webhook>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Prompt(String),
    Command(String),
}

/// What becomes of a slot while an earlier run is going on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    #[default]
    Skip,
    Queue,
    Allow,
}

/// What a job's sessions get from whoever made it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rights {
    pub grant: Grant,
    pub directory: String,
    pub inventory: Vec<String>,
    pub toolsets: Option<Vec<String>>,
    pub toolset_limits: Vec<Vec<String>>,
    pub allow: Vec<String>,
    pub yes: bool,
    pub read_only: bool,
    /// An agent wrote the job, and no person has read it.
    pub unreviewed: bool,
}

impl Work {
    pub fn text(&self) -> &str {
        let (Self::Prompt(text) | Self::Command(text)) = self;
        text
    }
}

impl Spec {
    pub fn new(name: String, schedule: Schedule, work: Work) -> Self {
        Self {
            name,
            schedule,
            work,
            on: None,
            verify: Vec::new(),
            toolsets: None,
            model: None,
            repeat: None,
            catch_up: false,
            overlap: Overlap::default(),
            grace_seconds: 60,
            timeout_seconds: None,
            webhook: None,
        }
    }
}

impl Job {
    pub fn new(id: String, user: String, spec: Spec, rights: Rights) -> Self {
        Self { id, user, revision: 0, spec, rights, next_ms: None, paused: false, slots_run: 0, runs: 0 }
    }

    pub fn state(&self) -> &'static str {
        match self.next_ms {
            _ if self.paused => "paused",
            Some(_) => "scheduled",
            None => "completed",
        }
    }

    /// When it runs next, unless it is paused or completed.
    pub fn due_ms(&self) -> Option<i64> {
        self.next_ms.filter(|_| !self.paused)
    }

    /// Moves on to the first slot after `time_ms`.
    pub(super) fn plan_after(&mut self, time_ms: i64) -> Result<(), RequestError> {
        let may_run = self.spec.repeat.is_none_or(|repeat| self.slots_run < repeat);
        self.next_ms = self.spec.schedule.slots()?.after(time_ms).filter(|_| may_run);
        Ok(())
    }

    /// Every text in which a secret could stand.
    pub fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let (Work::Prompt(work) | Work::Command(work)) = &mut self.spec.work;
        let webhook =
            self.spec.webhook.iter_mut().flat_map(|hook| [&mut hook.url].into_iter().chain(&mut hook.template));
        [work].into_iter().chain(&mut self.spec.verify).chain(&mut self.rights.allow).chain(webhook)
    }

    pub(super) fn read(row: &CronJobRow) -> Result<Self, RequestError> {
        Ok(Self { revision: row.revision, ..super::stored(&row.id, &row.body)? })
    }

    pub(super) fn row(&self) -> CronJobRow {
        CronJobRow {
            id: self.id.clone(),
            user: self.user.clone(),
            name: self.spec.name.clone(),
            revision: self.revision,
            due_ms: self.due_ms().unwrap_or(0),
            body: serde_json::json!(self).to_string(),
        }
    }
}
