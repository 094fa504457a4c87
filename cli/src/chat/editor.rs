//! Reading the operator's next line: with editing on a terminal, and plainly from anything else.

use std::borrow::Cow;
use std::sync::Arc;

use parking_lot::Mutex;
use posel_config::Profile;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::MemHistory;
use rustyline::validate::Validator;
use rustyline::{
    Behavior, Cmd, ColorMode, CompletionType, ConditionalEventHandler, Config, Context, Event, EventContext,
    EventHandler, Helper, KeyCode, KeyEvent, Modifiers, Movement, RepeatCount,
};
use tokio::signal::unix::SignalKind;

use super::history;
use super::slash::COMMANDS;
use crate::error::{Error, Result};
use crate::render::screen::{self, STDERR};
use crate::render::style::{ACCENT, DIM, paint};
use crate::render::text;
use crate::session::signals::Interrupts;

/// The targets' name takes at most this part of a line.
const PROMPT_SHARE: usize = 3;
/// Without it, a lone Escape would wait for another key.
const ESCAPE_WAIT_MS: u16 = 100;
const END_BRACKETED_PASTE: &[u8] = b"\x1b[?2004l\n";

pub enum Input {
    Line(String),
    End,
    Signal(SignalKind),
}

pub struct Editor {
    lines: Arc<Mutex<rustyline::Editor<SlashCommands, MemHistory>>>,
    is_typed: bool,
    /// Where the history is kept, while it can be.
    profile: Option<Profile>,
}

impl Editor {
    pub fn new(profile: Profile, is_typed: bool) -> Result<Self> {
        let config = Config::builder()
            .behavior(if is_typed { Behavior::PreferTerm } else { Behavior::Stdio })
            .color_mode(if STDERR.colour { ColorMode::Enabled } else { ColorMode::Disabled })
            .completion_type(CompletionType::List)
            .completion_show_all_if_ambiguous(true)
            .keyseq_timeout(Some(ESCAPE_WAIT_MS))
            // Not every terminal answers.
            .check_cursor_position(false)
            .max_history_size(history::MOST_ENTRIES)
            .map_err(unreadable)?
            .build();
        let remembered = MemHistory::with_config(&config);
        let mut lines = rustyline::Editor::with_history(config, remembered).map_err(unreadable)?;
        lines.set_helper(Some(SlashCommands));
        lines.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        lines.bind_sequence(KeyEvent::ctrl('C'), EventHandler::Conditional(Box::new(ClearLine)));
        let mut editor = Self { lines: Arc::new(Mutex::new(lines)), is_typed, profile: is_typed.then_some(profile) };
        for entry in editor.with_history(history::load) {
            editor.lines.lock().add_history_entry(entry).map_err(unreadable)?;
        }
        Ok(editor)
    }

    /// Reads a message or a command. A backslash at the end of a line joins the next to it.
    pub async fn read(&mut self, targets: &str, interrupts: &mut Interrupts) -> Result<Input> {
        let columns = STDERR.columns().unwrap_or(usize::MAX);
        let first_prompt = format!("{} › ", text::clip(&text::one_line(targets), columns / PROMPT_SHARE));
        if self.is_typed {
            screen::note("");
        }
        let mut whole = String::new();
        loop {
            let prompt = if whole.is_empty() { first_prompt.as_str() } else { "… " };
            let line = match self.read_line(prompt, interrupts).await {
                Ok(Ok(line)) => line,
                Ok(Err(ReadlineError::Interrupted)) => {
                    screen::progress(if whole.is_empty() { "Ctrl-D leaves." } else { "Not sent." });
                    whole.clear();
                    continue;
                }
                Ok(Err(ReadlineError::Eof)) if self.is_typed || whole.is_empty() => return Ok(Input::End),
                Ok(Err(ReadlineError::Eof)) => String::new(),
                Ok(Err(error)) => return Err(unreadable(error)),
                Err(signal) => return Ok(Input::Signal(signal)),
            };
            whole += line.trim_start_matches('\u{feff}');
            if !line.ends_with('\\') {
                self.remember(&whole)?;
                return Ok(Input::Line(whole));
            }
            whole.pop();
            whole.push('\n');
        }
    }

    async fn read_line(
        &self,
        prompt: &str,
        interrupts: &mut Interrupts,
    ) -> Result<rustyline::Result<String>, SignalKind> {
        let prompt = if self.is_typed { (prompt.to_owned(), paint(ACCENT.bold(), prompt)) } else { Default::default() };
        let lines = self.lines.clone();
        let mut reading = tokio::task::spawn_blocking(move || lines.lock().readline(&prompt));
        loop {
            tokio::select! {
                line = &mut reading => return Ok(line.unwrap_or_else(|error| Err(ReadlineError::Io(error.into())))),
                // At the prompt Ctrl-C is a key, so such a signal is left over from a turn.
                signal = interrupts.next() => if !self.is_typed || signal != SignalKind::interrupt() {
                    if self.is_typed && screen::has_live_lines() {
                        drop(STDERR.write(END_BRACKETED_PASTE));
                    }
                    return Err(signal);
                },
            }
        }
    }

    fn remember(&mut self, entry: &str) -> Result<()> {
        let is_worth_it = self.is_typed && !entry.trim().is_empty();
        if is_worth_it && self.lines.lock().add_history_entry(entry).map_err(unreadable)? {
            self.with_history(|profile| history::append(profile, entry));
        }
        Ok(())
    }

    /// A history that cannot be used costs one warning.
    fn with_history<T: Default>(&mut self, action: impl FnOnce(&Profile) -> std::io::Result<T>) -> T {
        self.profile.as_ref().map_or_else(|| Ok(T::default()), action).unwrap_or_else(|error| {
            screen::warning(&format!("the history is not kept: {error}"));
            self.profile = None;
            T::default()
        })
    }
}

fn unreadable(error: ReadlineError) -> Error {
    Error::Failed(format!("cannot read the input: {error}"))
}

struct ClearLine;

impl ConditionalEventHandler for ClearLine {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        (!context.line().is_empty()).then_some(Cmd::Kill(Movement::WholeBuffer))
    }
}

/// Completes the commands' names, and shows what is left of one.
struct SlashCommands;

fn starting_with(typed: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let all = COMMANDS.iter().map(|(_, name, argument, _)| (*name, *argument));
    all.filter(move |(name, _)| !typed.is_empty() && name.starts_with(typed))
}

impl Completer for SlashCommands {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        let complete = |(name, argument): (&str, &str)| format!("{name}{}", if argument.is_empty() { "" } else { " " });
        Ok((0, starting_with(line.get(..cursor).unwrap_or_default()).map(complete).collect()))
    }
}

impl Hinter for SlashCommands {
    type Hint = String;

    /// Without colour it would look as if it had been typed.
    fn hint(&self, line: &str, cursor: usize, _: &Context) -> Option<String> {
        let mut names = starting_with(line).filter(|_| STDERR.colour && cursor == line.len());
        let (only, _) = names.next().filter(|_| names.next().is_none())?;
        only.strip_prefix(line).map(str::to_owned)
    }
}

impl Highlighter for SlashCommands {
    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        paint(DIM, hint).into()
    }
}

impl Validator for SlashCommands {}

impl Helper for SlashCommands {}
