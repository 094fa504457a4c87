//! A conversation: each message is a run that resumes the session, and a line such as `/on web*` changes the next.

mod editor;
mod first_use;
mod history;
mod recap;
mod slash;

use std::io::{self, IsTerminal};

use posel_proto::run_request::Resume;
use posel_proto::{CheckRunResponse, OpenChatRequest, RunRequest, Status};
use tokio::signal::unix::SignalKind;
use tokio_util::task::AbortOnDropHandle;

use self::editor::{Editor, Input};
use self::slash::Command;
use crate::client::{Client, Context};
use crate::error::{Error, FAILURE, Result, SUCCESS, signal_status};
use crate::keyboard::Unechoed;
use crate::render::style::{BOLD, DIM, paint};
use crate::render::transcript::{Mode, Transcript};
use crate::render::{screen, text};
use crate::session::signals::Interrupts;
use crate::session::{Opening, Session};

/// Talks until the input ends. `settings` goes with every message.
pub async fn run(context: &Context, settings: RunRequest) -> Result<u8> {
    let is_typed = io::stdin().is_terminal();
    if is_typed && !context.is_remote() {
        first_use::choose_model(&context.profile()?, &settings.model).await?;
    }
    let client = context.client().await?;
    let mut chat =
        Chat { context, client, is_typed, settings: settings.clone(), checked: Default::default(), held: None };
    chat.change(settings).await?;
    if is_typed {
        let hint = paint(DIM, "/help lists the commands. Ctrl-D leaves.");
        screen::note(&format!("{} {}\n{hint}", paint(BOLD, "Posel"), chat.describe()));
        chat.recap().await?;
    }
    let status = chat.converse().await;
    chat.leave();
    status
}

/// What comes after a line.
enum Next {
    Line,
    Exit(u8),
}

struct Chat<'a> {
    context: &'a Context,
    client: Client,
    /// False for a script, whose lines come from a pipe or a file.
    is_typed: bool,
    settings: RunRequest,
    /// What the controller makes of the settings.
    checked: CheckRunResponse,
    held: Option<Held>,
}

/// The controller keeps the session's password, containers and watchers until this is dropped.
struct Held {
    chat: String,
    stream: AbortOnDropHandle<()>,
}

impl Chat<'_> {
    async fn converse(&mut self) -> Result<u8> {
        let mut interrupts = Interrupts::listen()?;
        let _unechoed = (self.is_typed && screen::has_live_lines()).then(Unechoed::begin);
        let mut editor = Editor::new(self.context.profile()?, self.is_typed)?;
        loop {
            let line = match editor.read(&self.checked.on, &mut interrupts).await? {
                Input::Line(line) => line,
                Input::End => return Ok(SUCCESS),
                Input::Signal(signal) => return Ok(signal_status(signal.as_raw_value())),
            };
            match self.take(&line).await {
                Ok(Next::Line) => {}
                Ok(Next::Exit(status)) => return Ok(status),
                // A script's later lines count on the earlier ones.
                Err(error @ (Error::Usage(_) | Error::Failed(_))) if self.is_typed => screen::error(&error.to_string()),
                Err(error) => return Err(error),
            }
        }
    }

    async fn take(&mut self, line: &str) -> Result<Next> {
        match Command::parse(line)? {
            Some((command, argument)) => self.obey(command, argument).await,
            None if line.trim().is_empty() => Ok(Next::Line),
            None => self.turn(RunRequest { task: line.trim().to_owned(), ..self.settings.clone() }).await,
        }
    }

    async fn turn(&mut self, request: RunRequest) -> Result<Next> {
        let interactive = request.caller.as_ref().is_some_and(|caller| caller.interactive);
        let request = RunRequest { chat: self.hold().await?, ..request };
        let session = Session::start(&self.client, Opening::Run(request)).await?;
        self.settings.resume = Some(Resume::Session(session.id().to_owned()));
        let ending = session.follow(&mut Transcript::new(Mode::Chatting), interactive).await?;
        Ok(match ending.signal {
            Some(signal) if !self.is_typed || signal != SignalKind::interrupt().as_raw_value() => {
                Next::Exit(signal_status(signal))
            }
            _ if !self.is_typed && ending.end.status() != Status::Completed => Next::Exit(FAILURE),
            _ => Next::Line,
        })
    }

    /// The chat's id at the controller. A controller that has restarted is asked for a new one.
    async fn hold(&mut self) -> Result<String> {
        if let Some(held) = self.held.as_ref().filter(|held| !held.stream.is_finished()) {
            return Ok(held.chat.clone());
        }
        let mut stream = self.client.open_chat(OpenChatRequest {}).await?.into_inner();
        let chat = stream.message().await?.ok_or_else(|| Error::failed("the controller opened no chat"))?.chat;
        let stream = AbortOnDropHandle::new(tokio::spawn(async move { drop(stream.message().await) }));
        self.held = Some(Held { chat: chat.clone(), stream });
        Ok(chat)
    }

    /// Takes new settings, unless the controller would refuse a message with them.
    async fn change(&mut self, mut settings: RunRequest) -> Result<()> {
        self.checked = self.client.check_run(settings.clone()).await?.into_inner();
        settings.resume = Some(self.checked.session.clone()).filter(|id| !id.is_empty()).map(Resume::Session);
        if settings.resume != self.settings.resume {
            self.leave();
        }
        self.settings = settings;
        Ok(())
    }

    fn session(&self) -> Option<&str> {
        match &self.settings.resume {
            Some(Resume::Session(id)) => Some(id),
            _ => None,
        }
    }

    fn describe(&self) -> String {
        let limit = if self.checked.read_only { " · read-only" } else { "" };
        text::one_line(&format!("{} on {}{limit}", self.checked.model, self.checked.on))
    }

    async fn recap(&self) -> Result<()> {
        match self.session() {
            Some(id) => recap::show(&self.client, id).await,
            None => Ok(()),
        }
    }

    /// Lets go of the session, if this chat has spoken in it.
    fn leave(&mut self) {
        if let (Some(_), Some(id)) = (self.held.take(), self.session()) {
            let profile = self.context.options.profile.as_ref().map(|name| format!(" -p {name}"));
            screen::progress(&format!("To come back: posel{} --resume {id}", profile.unwrap_or_default()));
        }
    }
}
