//! An agent's session: what it says, and what it does.

use std::collections::BTreeMap;
use std::time::Instant;

use posel_proto::event::Kind;
use posel_proto::{AnswerEvent, Decision, EndEvent, Event, Status, ToolResultEvent, Usage};

use super::calls::{self, Call, Extent};
use super::markdown::Markdown;
use super::screen::{self, LiveLine, STDERR, STDOUT};
use super::style::{BOLD, DIM, WARNING, paint};
use super::text::{self, Cleaner};
use super::tree::Tree;
use super::{View, outcome};
use crate::error::Result;

/// The width of a line of progress in a log.
const LOG_COLUMNS: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// The operator has just given the task. The answer is the result, and the rest is progress.
    Running,
    /// As `Running`, for one turn of a chat.
    Chatting,
    /// As `Running`, for somebody who has not seen the task.
    Watching,
    /// The whole record is the result.
    Reading,
}

/// What was printed last. Laid-out replies stand apart from the rest.
#[derive(Clone, Copy, PartialEq)]
enum Printed {
    Nothing,
    Step,
    Markdown,
}

pub struct Transcript {
    mode: Mode,
    calls: BTreeMap<u64, Call>,
    tree: Tree,
    /// The call whose heading was printed last, if nothing has come between.
    last_heading: Option<u64>,
    /// The part of the model's current reply that has been printed.
    streamed: String,
    cleaner: Cleaner,
    /// The reply that is being laid out, on a terminal that can redraw.
    markdown: Option<Markdown>,
    printed: Printed,
    /// The model's last reply, until it is known whether that was the answer.
    last_reply: String,
    waiting_since: Instant,
}

impl View for Transcript {
    fn show(&mut self, event: &Event) -> Result<()> {
        let Some(kind) = &event.kind else { return Ok(()) };
        let reading = self.mode == Mode::Reading;
        match kind {
            Kind::User(user) if reading || self.mode == Mode::Watching => {
                self.step(&paint(BOLD, format!("> {}", text::clean(user.text.trim_end()))))?;
            }
            Kind::Text(piece) if STDOUT.is_terminal => self.stream(&piece.text)?,
            Kind::Reply(reply) => self.reply(&reply.text)?,
            Kind::ToolCall(call) => {
                let call = Call::new(call, self.extent());
                self.step(&call.heading)?;
                self.calls.insert(event.position, call);
                self.last_heading = Some(event.position);
            }
            Kind::Output(chunk) if STDERR.is_terminal => {
                self.calls.get_mut(&chunk.call).into_iter().for_each(|call| call.output(chunk))
            }
            Kind::TargetResult(result) => self.calls.get_mut(&result.call).into_iter().for_each(Call::target_ended),
            Kind::ToolResult(done) => self.result(done)?,
            Kind::Prompt(prompt) if reading => {
                self.step(&paint(WARNING, format!("? {}", text::visible(&prompt.text))))?
            }
            Kind::Prompt(_) => self.set_apart()?,
            Kind::Answer(answer) if reading => self.step(&paint(DIM, answered(answer, &event.actor)))?,
            Kind::Notice(note) | Kind::Progress(note) => self.step(&paint(DIM, text::clean(note.text.trim_end())))?,
            Kind::Subagent(subagent) => {
                let extent = self.extent();
                self.tree.note(subagent, extent).map_or(Ok(()), |line| self.step(&line))?;
            }
            Kind::End(end) => self.finish(&event.session, end)?,
            _ => {}
        }
        Ok(())
    }

    fn live(&self) -> Vec<LiveLine> {
        if let Some(markdown) = &self.markdown {
            return markdown.live();
        }
        if self.calls.is_empty() {
            return vec![(DIM, format!("{} · thinking", screen::spinner(self.waiting_since)))];
        }
        self.calls.values().flat_map(Call::live).chain(self.tree.live()).collect()
    }
}

impl Transcript {
    pub fn new(mode: Mode) -> Self {
        Self {
            mode,
            calls: BTreeMap::new(),
            tree: Tree::default(),
            last_heading: None,
            streamed: String::new(),
            cleaner: Cleaner::default(),
            markdown: None,
            printed: if mode == Mode::Chatting { Printed::Step } else { Printed::Nothing },
            last_reply: String::new(),
            waiting_since: Instant::now(),
        }
    }

    fn extent(&self) -> Extent {
        match self.mode {
            Mode::Reading => Extent::Whole,
            Mode::Running | Mode::Chatting | Mode::Watching => Extent::Brief(STDERR.columns().unwrap_or(LOG_COLUMNS)),
        }
    }

    /// Whether stdout gets all that the model says, and not just its answer.
    fn prints_replies(&self) -> bool {
        STDOUT.is_terminal || self.mode == Mode::Reading
    }

    /// Prints a step on the way to the answer.
    fn step(&mut self, painted: &str) -> Result<()> {
        self.last_heading = None;
        self.set_apart()?;
        let remark = std::mem::take(&mut self.last_reply);
        if !self.prints_replies() && !remark.trim().is_empty() {
            screen::note(text::clean(remark).trim());
        }
        if self.mode == Mode::Reading {
            return STDOUT.line(painted);
        }
        screen::note(painted);
        Ok(())
    }

    fn stream(&mut self, piece: &str) -> Result<()> {
        self.last_heading = None;
        self.streamed.push_str(piece);
        let piece = self.cleaner.push(piece.as_bytes()).replace(['\r', '\x08'], "");
        if self.markdown.is_none() && STDOUT.is_terminal && screen::has_live_lines() && !piece.trim().is_empty() {
            self.markdown = Some(Markdown::new(self.printed != Printed::Nothing));
            self.printed = Printed::Markdown;
        }
        match &mut self.markdown {
            Some(markdown) => markdown.push(&piece),
            None if self.streamed.trim().is_empty() => Ok(()),
            None => STDOUT.write(piece.as_bytes()),
        }
    }

    /// Prints what is left of the reply so far.
    fn end_speech(&mut self) -> Result<()> {
        self.cleaner = Cleaner::default();
        self.markdown.take().map_or(Ok(()), Markdown::finish)?;
        screen::settle();
        Ok(())
    }

    fn say(&mut self, whole: &str) -> Result<()> {
        if !STDOUT.is_terminal {
            return STDOUT.line(text::clean(whole).trim_end());
        }
        self.end_speech()?;
        self.stream(whole)?;
        self.end_speech()
    }

    /// Makes way for something that is not the model's.
    fn set_apart(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.printed, Printed::Step) == Printed::Markdown {
            self.end_speech()?;
            STDOUT.line("")?;
        }
        Ok(())
    }

    fn reply(&mut self, reply: &str) -> Result<()> {
        if self.prints_replies() {
            let streamed = self.streamed.clone();
            match reply.strip_prefix(&streamed) {
                Some(rest) if !streamed.is_empty() => self.stream(rest)?,
                // After a retry, the stream holds a false start before the reply.
                _ if streamed.ends_with(reply) || reply.trim().is_empty() => {}
                _ => self.say(reply)?,
            }
            self.end_speech()?;
            self.streamed.clear();
        }
        reply.clone_into(&mut self.last_reply);
        Ok(())
    }

    fn result(&mut self, done: &ToolResultEvent) -> Result<()> {
        let mut lines = calls::result_lines(done, self.extent());
        let call = self.calls.remove(&done.call);
        self.waiting_since = Instant::now();
        if lines.is_empty() {
            return Ok(());
        }
        if let Some(call) = call.filter(|_| self.last_heading != Some(done.call)) {
            lines.insert(0, call.heading.replacen('●', "↳", 1));
        }
        self.step(&lines.join("\n"))
    }

    fn finish(&mut self, session: &str, end: &EndEvent) -> Result<()> {
        let is_printed = self.prints_replies() && end.answer.trim() == self.last_reply.trim();
        if !is_printed && !end.answer.trim().is_empty() {
            self.say(&end.answer)?;
        }
        self.set_apart()?;
        let in_chat = self.mode == Mode::Chatting;
        if let Some(usage) = end.usage.filter(|usage| STDERR.is_terminal && usage.input_tokens > 0) {
            let tail = if in_chat { "so far".to_owned() } else { format!("· session {session}") };
            screen::progress(&format!("{} {tail}", tokens(usage)));
        }
        if in_chat && end.status() == Status::Cancelled {
            screen::note(&paint(WARNING, "Cancelled."));
        } else if end.status() != Status::Completed {
            let status = outcome::word(end.status().as_str_name(), "STATUS_").replace('_', " ");
            screen::error(&match end.status() {
                _ if end.error.is_empty() => status,
                Status::Failed | Status::Unspecified => end.error.clone(),
                _ if end.error.starts_with(&status) => end.error.clone(),
                _ => format!("{status}: {}", end.error),
            });
            if !in_chat {
                screen::progress(&format!("To go on: posel run --resume {session}"));
            }
        }
        Ok(())
    }
}

fn answered(answer: &AnswerEvent, actor: &str) -> String {
    let decision = outcome::word(answer.decision().as_str_name(), "DECISION_");
    let said = match text::one_line(&answer.text) {
        words if words.is_empty() => decision,
        words if answer.decision() == Decision::No => format!("{decision}, {words}"),
        words => words,
    };
    format!("  {} answered: {said}", text::one_line(actor))
}

fn tokens(usage: Usage) -> String {
    let cached = match usage.cache_read_tokens {
        0 => String::new(),
        cached => format!(" ({cached} cached)"),
    };
    format!("{} tokens in{cached}, {} out", usage.input_tokens, usage.output_tokens)
}
