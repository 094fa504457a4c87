//! A command on one target or on many.

pub mod report;
pub mod tally;

use std::time::{Duration, Instant};

use posel_proto::event::Kind;
use posel_proto::{Channel, EndEvent, Event, Outcome, Status, TargetResult, ToolResultEvent};

use self::tally::Tally;
use super::pipe::{Pipe, PrefixedLines};
use super::screen::{self, LiveLine, STDERR, STDOUT};
use super::style::{ACCENT, DIM, paint};
use super::{View, json, outcome, text};
use crate::error::{Result, signal_status, success_if};

/// A command that takes longer may be one that never ends, such as `tail -f`.
const SUGGEST_STREAM_AFTER: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// One target is a pipe. The results of several are folded.
    Folded,
    /// Lines as they come, each after its target's name.
    Prefixed,
    /// A line for each target as it ends.
    Json,
}

pub struct Fleet {
    layout: Layout,
    started: Instant,
    tally: Tally,
    done: ToolResultEvent,
    pipe: Pipe,
    prefixed: PrefixedLines,
}

impl View for Fleet {
    fn show(&mut self, event: &Event) -> Result<()> {
        match &event.kind {
            Some(Kind::ToolCall(call)) => self.tally.expect(&call.targets),
            Some(Kind::Output(chunk)) => match self.layout {
                Layout::Folded if self.is_pipe() => self.pipe.write(chunk.channel(), &chunk.data)?,
                Layout::Prefixed => self.prefixed.write(chunk)?,
                Layout::Folded | Layout::Json => {}
            },
            Some(Kind::TargetResult(result)) => self.target_ended(result)?,
            Some(Kind::ToolResult(done)) => self.done = done.clone(),
            // The stderr of a pipe belongs to the command.
            Some(Kind::Progress(note) | Kind::Notice(note)) if STDERR.is_terminal || !self.is_pipe() => {
                screen::progress(&note.text);
            }
            Some(Kind::End(end)) => self.finish(&event.session, end)?,
            _ => {}
        }
        Ok(())
    }

    fn live(&self) -> Vec<LiveLine> {
        if self.tally.total() <= 1 {
            return Vec::new();
        }
        let (waiting, total) = (self.tally.waiting(), self.tally.total());
        let done = format!("{}/{total} done", total - waiting.len());
        let counts = self.tally.counts().map(|(outcome, count)| format!("{count} {}", outcome::name(outcome)));
        let status = [screen::spinner(self.started), done].into_iter().chain(counts).collect::<Vec<_>>().join(" · ");
        let mut lines = vec![(ACCENT, status), (DIM, format!("  waiting for {}", text::selector(waiting)))];
        if self.layout == Layout::Folded && self.started.elapsed() > SUGGEST_STREAM_AFTER {
            lines.push((DIM, "  output is shown at the end; --stream shows it as it comes".to_owned()));
        }
        lines
    }
}

impl Fleet {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            started: Instant::now(),
            tally: Tally::default(),
            done: ToolResultEvent::default(),
            pipe: Pipe::default(),
            prefixed: PrefixedLines::default(),
        }
    }

    /// The status that `exec` ends with, given the signal that cancelled it, if one did.
    pub fn exit_status(&self, signal: Option<i32>) -> u8 {
        match (self.tally.only(), signal) {
            _ if self.planned_batches().is_some() => success_if(true),
            (Some(result), Some(signal)) if result.outcome() == Outcome::Cancelled => signal_status(signal),
            (Some(result), _) => outcome::exit_status(result),
            (None, _) => success_if(self.tally.all_ok()),
        }
    }

    fn is_pipe(&self) -> bool {
        self.layout == Layout::Folded && self.tally.total() == 1
    }

    /// What a dry run found: a selector for each batch.
    fn planned_batches(&self) -> Option<Vec<String>> {
        serde_json::from_value(json::parse(&self.done.result).get_mut("batches")?.take()).ok()
    }

    fn target_ended(&mut self, result: &TargetResult) -> Result<()> {
        self.tally.record(result, self.layout == Layout::Folded);
        match self.layout {
            Layout::Json => json::print(&json::target_result(result)),
            Layout::Prefixed => self.prefixed.finish(&result.target),
            // The stored output is for whoever did not see it come, as after a resume.
            Layout::Folded if self.is_pipe() && !self.pipe.is_used => {
                self.pipe.write(Channel::Stdout, &result.stdout)?;
                self.pipe.write(Channel::Stderr, &result.stderr)
            }
            Layout::Folded => Ok(()),
        }
    }

    fn finish(&mut self, session: &str, end: &EndEvent) -> Result<()> {
        // A call that failed as a whole, as when a rule denies it, started nothing. Otherwise anything may have.
        let refusal = json::parse(&self.done.result)["error"].as_str().map(str::to_owned);
        let unheard: Vec<String> = self.tally.waiting().iter().cloned().collect();
        let is_refused = refusal.is_some() && unheard.len() == self.tally.total();
        let outcome = if is_refused { Outcome::Skipped } else { Outcome::Unknown }.into();
        let error = refusal.unwrap_or_else(|| end.error.clone());
        for target in unheard.iter().cloned() {
            self.target_ended(&TargetResult { target, outcome, error: error.clone(), ..Default::default() })?;
        }
        if is_refused {
            screen::error(&error);
            return Ok(());
        }
        if self.tally.total() == 0 && end.status() != Status::Completed {
            screen::error(&end.error);
        } else if let Some(batches) = self.planned_batches() {
            let plan = (1..).zip(batches).map(|(number, batch)| format!("batch {number}: {}", text::one_line(&batch)));
            let output = if self.layout == Layout::Json { &STDERR } else { &STDOUT };
            output.line(&plan.collect::<Vec<_>>().join("\n"))?;
            screen::progress(&format!("A dry run: nothing ran on {}.", text::count(self.tally.total(), "target")));
        } else if let Some(result) = self.tally.only() {
            self.explain(result)?;
        } else {
            self.report(session, unheard.is_empty())?;
        }
        if !unheard.is_empty() {
            screen::progress(&format!("To learn how it ended: posel run --resume {session}"));
        }
        Ok(())
    }

    /// Says what one target's output and exit status do not.
    fn explain(&self, result: &TargetResult) -> Result<()> {
        if self.layout == Layout::Json {
            return Ok(());
        }
        let exited = matches!(result.outcome(), Outcome::Ok | Outcome::Failed) && result.exit_code.is_some();
        if result.outcome() == Outcome::Ok && !exited && !result.job.is_empty() {
            STDOUT.line(&text::one_line(&result.job))?;
        }
        if !result.job.is_empty() && STDERR.is_terminal {
            screen::progress(&format!("It goes on as a job: posel jobs logs -f {}", result.job));
        }
        outcome::warn_of_note(result);
        if !result.error.is_empty() {
            screen::error(&format!("{}: {}: {}", result.target, outcome::describe(result), result.error));
        } else if !exited && result.outcome() != Outcome::Ok {
            screen::error(&format!("{}: {}", result.target, outcome::describe(result)));
        }
        Ok(())
    }

    fn report(&self, session: &str, all_heard: bool) -> Result<()> {
        let groups = self.tally.groups(&self.done.groups);
        match self.layout {
            Layout::Folded => STDOUT.line(&report::folded(&groups))?,
            Layout::Prefixed if !self.tally.all_ok() => {
                let failures: Vec<_> =
                    groups.into_iter().filter(|group| group.result.outcome() != Outcome::Ok).collect();
                screen::note(&report::folded(&failures));
            }
            Layout::Prefixed => {}
            Layout::Json if STDERR.is_terminal => {}
            Layout::Json => return Ok(()),
        }
        screen::note(&report::summary(&self.tally, self.started.elapsed()));
        if let Some(hint) = report::retry_hint(&self.tally, session).filter(|_| all_heard) {
            screen::note(&paint(DIM, hint));
        }
        Ok(())
    }
}
