//! Following a session: its events go to a view, its prompts to the operator, and signals cancel it.

pub mod input;
pub mod login;
mod prompts;
pub mod signals;

use std::time::Duration;

use posel_proto::event::Kind;
use posel_proto::{CancelRequest, EndEvent, Event, StartEvent, Status};
use tokio::time::{Instant, MissedTickBehavior};
use tonic::{Response, Streaming};

use self::prompts::Prompts;
use self::signals::{Cancellation, Interrupts};
use crate::client::Client;
use crate::error::{Error, Result, success_if};
use crate::render::{View, screen};

const FRAME: Duration = Duration::from_millis(100);

/// How a session ended.
pub struct Ending {
    pub end: EndEvent,
    /// The signal that cancelled it.
    pub signal: Option<i32>,
    /// The stream broke, and `end` says why.
    broken: bool,
}

impl Ending {
    pub fn exit_status(&self) -> u8 {
        success_if(self.end.status() == Status::Completed)
    }

    /// Whether every event arrived, however the session itself ended.
    pub fn is_intact(&self) -> bool {
        !self.broken
    }
}

/// A session's stream, whose `start` has come.
pub struct Session {
    client: Client,
    first: Event,
    events: Streaming<Event>,
    /// Absent for a session that is only watched.
    cancellation: Option<Cancellation>,
    input: Option<input::Forwarding>,
}

impl Session {
    /// Starts a session that belongs to this process: a signal, or closing the output, cancels it.
    pub async fn start(
        client: &Client,
        call: impl Future<Output = tonic::Result<Response<Streaming<Event>>>>,
    ) -> Result<Self> {
        let mut interrupts = Interrupts::listen()?;
        let mut opening = std::pin::pin!(Self::watch(client, call));
        // The work may have begun, so a signal that comes this early still waits for the id to cancel.
        let (mut session, early) = tokio::select! {
            session = &mut opening => (session?, None),
            signal = interrupts.next() => {
                let session = tokio::time::timeout(signals::START_GRACE, opening).await;
                (session.map_err(|_| Error::failed("interrupted before the controller answered"))??, Some(signal))
            }
        };
        session.cancellation = Some(Cancellation::spawn(client.clone(), session.id().to_owned(), interrupts, early));
        Ok(session)
    }

    /// Opens a stream without taking charge of its session.
    pub async fn watch(
        client: &Client,
        call: impl Future<Output = tonic::Result<Response<Streaming<Event>>>>,
    ) -> Result<Self> {
        let mut events = call.await?.into_inner();
        let first = events.message().await?.ok_or_else(|| Error::failed("the controller sent no session"))?;
        Ok(Self { client: client.clone(), first, events, cancellation: None, input: None })
    }

    pub fn id(&self) -> &str {
        &self.first.session
    }

    pub fn first_event(&self) -> &Event {
        &self.first
    }

    /// `agent`, `exec`, `cp` or `tool`.
    pub fn kind(&self) -> &str {
        match &self.first.kind {
            Some(Kind::Start(StartEvent { kind, .. })) => kind,
            _ => "",
        }
    }

    /// Sends this process's stdin to the session's targets.
    pub fn forward_stdin(&mut self) {
        self.input = Some(input::Forwarding::spawn(self.client.clone(), self.id().to_owned()));
    }

    /// Shows the session to its end. Prompts are put to the operator if `interactive`.
    pub async fn follow(mut self, view: &mut dyn View, interactive: bool) -> Result<Ending> {
        let mut prompts = Prompts::new(self.client.clone(), self.id().to_owned(), interactive);
        let followed = self.relay(view, &mut prompts).await;
        prompts.withdraw_all().await;
        screen::settle();
        if followed.is_err() {
            self.abandon().await;
        }
        followed
    }

    async fn relay(&mut self, view: &mut dyn View, prompts: &mut Prompts) -> Result<Ending> {
        let is_live = screen::has_live_lines() && view.owns_live_lines();
        let mut frames = tokio::time::interval_at(Instant::now() + 2 * FRAME, FRAME);
        frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut end = None;
        view.show(&self.first)?;
        let broken = loop {
            tokio::select! {
                event = self.events.message(), if prompts.has_room() => match event {
                    Ok(Some(event)) => {
                        end = if let Some(Kind::End(end)) = &event.kind { Some(end.clone()) } else { None };
                        if let (Some(Kind::ToolCall(call)), Some(input)) = (&event.kind, &mut self.input) {
                            input.begin(call.targets.len());
                        }
                        prompts.pass(event).await.iter().try_for_each(|event| view.show(event))?;
                    }
                    Ok(None) => break "the controller ended the stream early".to_owned(),
                    Err(status) => break Error::from(status).to_string(),
                },
                held = prompts.next_answer() => held.iter().try_for_each(|event| view.show(event))?,
                Some(note) = when_present(self.cancellation.as_mut().map(Cancellation::next_note)) => {
                    let held = prompts.refuse_all().await;
                    held.iter().try_for_each(|event| view.show(event))?;
                    screen::progress(note);
                }
                error = when_present(self.input.as_mut().map(input::Forwarding::failure)) => return Err(error),
                _ = frames.tick(), if is_live => if !prompts.is_asking() {
                    screen::draw_live(&view.live());
                },
            }
        };
        prompts.withdraw_all().await.iter().try_for_each(|event| view.show(event))?;
        let signal = self.cancellation.as_ref().and_then(Cancellation::signal);
        if let Some(end) = end {
            return Ok(Ending { end, signal, broken: false });
        }
        let end = EndEvent { status: Status::Failed.into(), error: broken, ..Default::default() };
        view.show(&Event { position: 0, kind: Some(Kind::End(end.clone())), ..self.first.clone() })?;
        Ok(Ending { end, signal, broken: true })
    }

    /// Stops a session that can no longer be shown, and waits so that its end is recorded.
    async fn abandon(&mut self) {
        if self.cancellation.is_none() {
            return;
        }
        let request = CancelRequest { session: self.id().to_owned(), gently: true };
        let mut client = self.client.clone();
        let drain = async { while let Ok(Some(_)) = self.events.message().await {} };
        // The error that brought us here is the one to report.
        let _ = tokio::join!(client.cancel(request), drain);
    }
}

async fn when_present<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}
