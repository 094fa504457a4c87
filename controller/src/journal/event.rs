//! What a journal is made of. These types are a stored format: a release must read what earlier ones wrote.

use std::{collections::BTreeMap, sync::Arc};

use posel_guard::Masker;
use posel_inventory::Target;
use posel_model::{Reply, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Allowance, ChildEnd, Lineage, Output, Report, Setup, Todo, conceal, conceal_target, is_default};

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub position: u64,
    pub time_ms: i64,
    pub actor: Actor,
    pub event: Event,
}

/// Who caused an event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Actor {
    User(String),
    Model,
    Posel,
}

impl Actor {
    pub fn name(&self) -> &str {
        match self {
            Self::User(name) => name,
            Self::Model => "model",
            Self::Posel => "posel",
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// First in every journal, and again at each resume, with the setup that holds from there on.
    Started(Box<Setup>),
    /// What the operator asked of a session that has no model.
    Requested {
        tool: String,
        arguments: String,
    },
    Briefed(Briefing),
    User {
        text: String,
    },
    Notice(Notice),
    Reply(Reply),
    /// The tokens of a request beside the conversation, such as for a summary.
    Spent(Usage),
    /// Targets as they were resolved. Later events name them.
    Resolved {
        targets: Vec<Arc<Target>>,
    },
    CallStarted(CallStart),
    /// From here on, the call may have started on this target.
    Dispatched {
        call: u64,
        target: String,
        worker: WorkerIdentity,
    },
    /// The operator's stdin was not empty. It is not kept, so no resume can give it to further targets.
    InputSeen,
    TargetFinished {
        call: u64,
        report: Report,
    },
    CallFinished(CallEnd),
    /// A sub-agent has left the queue, or is resumed.
    ChildStarted {
        child: Lineage,
        title: String,
    },
    ChildEnded(Box<ChildEnd>),
    Watching(Watch),
    /// The agent's whole task list, as it is from here on.
    Todos(Vec<Todo>),
    Prompt(Prompt),
    Answer {
        prompt: u64,
        answer: Answer,
    },
    Allowed(Allowance),
    Compacted(Compaction),
    /// The run was told to stop, which whoever takes it over must know.
    Stopping {
        gently: bool,
    },
    Ended(Ending),
}

impl Event {
    /// Puts references in place of known secrets. Output and results are masked before they get here.
    pub(super) fn conceal(&mut self, masker: &Masker) {
        let hide = |text: &mut String| conceal(masker, text);
        match self {
            Self::Started(setup) => {
                [&mut setup.title].into_iter().chain(&mut setup.verify).chain(&mut setup.allow).for_each(hide);
            }
            Self::Requested { arguments: text, .. }
            | Self::Briefed(Briefing { system: text, .. })
            | Self::User { text }
            | Self::ChildStarted { title: text, .. }
            | Self::Notice(Notice { text, .. })
            | Self::Answer { answer: Answer { text, .. }, .. }
            | Self::Compacted(Compaction { summary: text, .. }) => hide(text),
            Self::Reply(reply) => {
                reply.map_text(hide);
                reply.map_reasoning(hide);
            }
            Self::Resolved { targets } => targets.iter_mut().for_each(|target| conceal_target(masker, target)),
            Self::CallStarted(start) => {
                [&mut start.tool, &mut start.arguments].into_iter().chain(&mut start.refusal).for_each(hide);
            }
            Self::TargetFinished { report, .. } => {
                if let Some(state) = &mut report.state {
                    [&mut state.directory].into_iter().chain(state.exported.values_mut()).for_each(hide);
                }
            }
            Self::Watching(watch) => watch.patterns.iter_mut().for_each(hide),
            Self::Prompt(prompt) => {
                [&mut prompt.text, &mut prompt.detail].into_iter().chain(&mut prompt.choices).for_each(hide);
            }
            Self::ChildEnded(end) => [&mut end.ending.answer, &mut end.ending.error].into_iter().for_each(hide),
            Self::Ended(ending) => [&mut ending.answer, &mut ending.error].into_iter().for_each(hide),
            Self::Dispatched { .. }
            | Self::InputSeen
            | Self::Stopping { .. }
            | Self::Spent(_)
            | Self::Allowed(_)
            | Self::Todos(_)
            | Self::CallFinished(_) => {}
        }
    }
}

/// The start of every request to the model. It never changes within a session, so that provider caches hit.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Briefing {
    pub system: String,
    pub tools: Vec<Advertised>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Advertised {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

/// Something that Posel tells the agent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Notice {
    pub text: String,
    pub cause: NoticeCause,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeCause {
    /// The offsets say how far each target's output has been looked through.
    JobPrinted {
        job: String,
        offsets: BTreeMap<String, u64>,
    },
    JobEnded {
        job: String,
    },
    CheckFailed,
    ReplyCutOff,
    /// It says all that differs from the briefing, so only the last one counts.
    SetupChanged,
}

/// What the agent wants to be told about a job.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Watch {
    pub job: String,
    pub patterns: Vec<String>,
    pub on_exit: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub offsets: BTreeMap<String, u64>,
}

/// Where a call comes from, which is how a resumed session finds it again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallOrigin {
    /// One of the calls of the reply at this position.
    Model {
        reply: u64,
        index: usize,
    },
    Operator,
    /// The `--verify` checks of the answer at this position. Each run of the session checks afresh.
    Check {
        reply: u64,
        epoch: i64,
    },
    /// From an agent that runs elsewhere.
    Hosted {
        number: u64,
    },
    /// From the script that the call at this position runs on the target with this index, as its worker numbers it.
    Script {
        call: u64,
        target: usize,
        number: u64,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CallStart {
    pub origin: CallOrigin,
    pub tool: String,
    pub arguments: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub targets: Vec<String>,
    /// Why the door did not let it through.
    #[serde(default, skip_serializing_if = "is_default")]
    pub refusal: Option<String>,
    /// The person, flag or rule that let it through, if it needed one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approved_by: Option<String>,
    /// For an edit that was let through on a preview: the states of the files that it may be applied to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fingerprints: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkerIdentity {
    pub incarnation: String,
    pub boot_id: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CallEnd {
    pub call: u64,
    pub tool: String,
    /// Masked and bounded JSON.
    pub result: String,
    pub failed: bool,
    /// What `result` was cut from.
    #[serde(default, skip_serializing_if = "Output::is_empty")]
    pub whole: Output,
    /// The targets that gave the same result, for a client to show.
    #[serde(default, skip_serializing_if = "is_default")]
    pub groups: Vec<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub kind: PromptKind,
    pub text: String,
    pub detail: String,
    /// As a selector.
    pub targets: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub choices: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PromptKind {
    Approval,
    Confirm,
    Secret,
    Question,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Answer {
    pub decision: Decision,
    /// The answer to a question, or the reason for a no.
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    No,
    Once,
    Session,
    Always,
}

/// From here on the model reads `summary` in place of everything before `keep_from`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Compaction {
    pub summary: String,
    pub keep_from: u64,
    /// The arguments and results that were kept are cut to this many bytes.
    pub result_limit: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ending {
    pub status: Status,
    pub answer: String,
    /// Why it did not complete.
    pub error: String,
}

impl Ending {
    pub fn completed(answer: String) -> Self {
        Self { status: Status::Completed, answer, error: String::new() }
    }

    pub fn because(status: Status, error: impl ToString) -> Self {
        Self { status, answer: String::new(), error: error.to_string() }
    }

    pub fn cancelled() -> Self {
        Self::because(Status::Cancelled, "cancelled by the operator")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Completed,
    Unverified,
    Failed,
    Cancelled,
    OutOfBudget,
    /// Only a sub-agent has a time limit.
    TimedOut,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Unverified => "unverified",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::OutOfBudget => "out_of_budget",
            Self::TimedOut => "timed_out",
        }
    }
}
