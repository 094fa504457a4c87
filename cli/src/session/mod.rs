//! Following a session: its events go to a view, its prompts to the operator, and signals cancel it.

mod events;
pub mod input;
pub mod login;
mod opening;
mod prompts;
mod receipts;
mod resend;
pub mod signals;

use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use posel_proto::event::Kind;
use posel_proto::{AnswerRequest, CancelRequest, EndEvent, Event, SessionInput, StartEvent, Status};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};

use self::events::{Events, Rejoins};
pub use self::opening::{Opening, new_key};
use self::prompts::Prompts;
use self::signals::{Cancellation, Interrupts};
use crate::client::{Client, FAILOVER, PAUSE, persist};
use crate::error::{Error, Result, is_passing, success_if};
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
    events: Events,
    /// Set if the session can move to another controller.
    rejoins: Option<Rejoins>,
    /// Absent for a session that is only watched.
    cancellation: Option<Cancellation>,
    input: Option<input::Forwarding>,
}

impl Session {
    /// Starts a session that belongs to this process: a signal, or closing the output, cancels it.
    pub async fn start(client: &Client, request: Opening) -> Result<Self> {
        let mut interrupts = Interrupts::listen()?;
        let mut opening = std::pin::pin!(Self::watch(client, request));
        // The work may have begun, so a signal that comes this early still waits for the id to cancel.
        let (mut session, early) = tokio::select! {
            session = &mut opening => (session?, None),
            signal = interrupts.next() => {
                let session = tokio::time::timeout(signals::START_GRACE, opening).await;
                (session.map_err(|_| Error::failed("interrupted before the controller answered"))??, Some(signal))
            }
        };
        session.cancellation = Some(Cancellation::spawn(session.handle(), interrupts, early));
        Ok(session)
    }

    /// Opens a stream without taking charge of its session.
    pub async fn watch(client: &Client, request: Opening) -> Result<Self> {
        let ((first, stream), again) = request.open(client).await?;
        let (events, rejoins) = events::follow(client.clone(), &first, stream, again);
        Ok(Self { client: client.clone(), first, events, rejoins, cancellation: None, input: None })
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
        self.input = Some(input::Forwarding::spawn(self));
    }

    /// Sends input to the session's targets. The first message names the session.
    pub fn send_input(&self, messages: mpsc::Receiver<SessionInput>) -> BoxFuture<'static, tonic::Result<()>> {
        Box::pin(resend::send(self.client.clone(), messages, self.rejoins.clone()))
    }

    fn handle(&self) -> Handle {
        let patience = if self.rejoins.is_some() { FAILOVER } else { Duration::ZERO };
        Handle { client: self.client.clone(), session: self.id().to_owned(), patience }
    }

    /// Shows the session to its end. Prompts are put to the operator if `interactive`.
    pub async fn follow(mut self, view: &mut dyn View, interactive: bool) -> Result<Ending> {
        let mut prompts = Prompts::new(self.handle(), interactive);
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
                event = self.events.next(), if prompts.has_room() => match event {
                    Some(Ok(event)) => {
                        end = if let Some(Kind::End(end)) = &event.kind { Some(end.clone()) } else { None };
                        if let (Some(Kind::ToolCall(call)), Some(input)) = (&event.kind, &mut self.input) {
                            input.begin(call.targets.len());
                        }
                        prompts.pass(event).await.iter().try_for_each(|event| view.show(event))?;
                    }
                    None => break String::new(),
                    Some(Err(error)) => break error.to_string(),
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
        // The error that brought us here is the one to report.
        tokio::join!(self.handle().cancel(true), (&mut self.events).count());
    }
}

/// For the calls that are made beside a session's stream.
#[derive(Clone)]
pub struct Handle {
    client: Client,
    session: String,
    patience: Duration,
}

impl Handle {
    /// The stream tells how it went.
    async fn cancel(self, gently: bool) {
        let Self { client, session, patience } = self;
        let cancel = move |request| {
            let mut client = client.clone();
            async move { client.cancel(request).await }
        };
        drop(persist(patience, CancelRequest { session, gently }, cancel).await);
    }

    async fn answer(self, request: AnswerRequest) -> tonic::Result<()> {
        let Self { client, session, patience } = self;
        let answer = move |request| {
            let mut client = client.clone();
            async move { client.answer(request).await.map(drop) }
        };
        persist(patience, AnswerRequest { session, ..request }, answer).await
    }
}

/// Makes a call that lasts as long as the session stays where it is. Returns when it is time to make it again.
async fn until_moved<T>(rejoins: &mut Rejoins, call: BoxFuture<'_, tonic::Result<T>>) -> tonic::Result<()> {
    rejoins.mark_unchanged();
    let broken = async {
        match call.await.map(drop) {
            Ok(()) => std::future::pending().await,
            Err(status) if is_passing(&status) => tokio::time::sleep(2 * PAUSE).await,
            Err(refusal) => return Err(refusal),
        }
        Ok(())
    };
    tokio::select! {
        Ok(()) = rejoins.changed() => Ok(()),
        outcome = broken => outcome,
    }
}

async fn when_present<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}
