//! A session as a stream of events, which always starts with `start` and ends with `end`.
//! In a cluster, one whose session goes on elsewhere ends with UNAVAILABLE instead.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use posel_proto::{self as proto, event::Kind};
use posel_store::SessionRow;

use super::{Stream, events::Converter, rejoin};
use crate::{
    Controller, RequestError,
    journal::{self, Ending, Entry, Event, Item, Live, Status, Subscription, View},
    session::{Grip, Opened, Session},
};

/// How often the journal of a session that another process runs is looked at.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Runs a session, as its first client sees it.
pub fn run(opened: Opened) -> Stream<proto::Event> {
    let session = opened.session.clone();
    let with_output = matches!(session.setup.kind, journal::Kind::Exec | journal::Kind::Cp);
    // A resumed call has no start in this run, and its results would mean nothing without one.
    let reminders: VecDeque<_> = {
        let view = session.journal.view();
        let open = |call: &u64| view.calls.get(call).is_some_and(|call| call.end.is_none() || with_output);
        let of_open_call = |entry: &&Arc<Entry>| match &entry.event {
            Event::CallStarted(_) => open(&entry.position),
            Event::TargetFinished { call, .. } | Event::CallFinished(journal::CallEnd { call, .. }) => open(call),
            _ => false,
        };
        let earlier = view.entries.iter().take_while(|entry| entry.position <= opened.after).filter(of_open_call);
        view.after(opened.after).iter().take(1).chain(earlier).cloned().collect()
    };
    let shown = opened.after + 1;
    let grip = session.tether.holds.then(|| session.tether.rejoin(&[]));
    follow(session, (opened.run(), grip), reminders, shown, with_output)
}

/// Joins a session that this process runs.
pub fn attach(session: Arc<Session>, request: &proto::AttachRequest) -> Result<Stream<proto::Event>, RequestError> {
    rejoin::check(&session.setup, request)?;
    let grip = (!request.request.is_empty()).then(|| session.tether.rejoin(&request.received));
    let (_, subscription) = session.journal.subscribe(request.after, request.interactive);
    let start = session.journal.view().entries.first().cloned();
    Ok(follow(session, (subscription, grip), start.into_iter().collect(), 1, request.output))
}

/// `first`, and then the subscription's items after the position `shown`.
fn follow(
    session: Arc<Session>,
    (subscription, grip): (Subscription, Option<Grip>),
    first: VecDeque<Arc<Entry>>,
    shown: u64,
    with_output: bool,
) -> Stream<proto::Event> {
    let converter = Converter::new(&session.controller, &session.id, session.masker().clone(), with_output);
    let state = Following { session, subscription, grip, first, shown, converter };
    let next = async |state: Option<Following>| {
        let mut state = state?;
        let event = state.next().await;
        Some(and_more(event, state))
    };
    stream::unfold(Some(state), next).boxed()
}

/// A stream goes on until its `end`, or an error.
fn and_more<S>(event: tonic::Result<proto::Event>, state: S) -> (tonic::Result<proto::Event>, Option<S>) {
    let more = event.as_ref().is_ok_and(|event| !matches!(event.kind, Some(Kind::End(_))));
    (event, more.then_some(state))
}

struct Following {
    session: Arc<Session>,
    subscription: Subscription,
    /// Brings the lossless output of a tethered client.
    grip: Option<Grip>,
    first: VecDeque<Arc<Entry>>,
    shown: u64,
    converter: Converter,
}

impl Following {
    async fn next(&mut self) -> tonic::Result<proto::Event> {
        let journal = &self.session.journal;
        let broken = loop {
            let entry = match self.first.pop_front() {
                Some(entry) => entry,
                None => tokio::select! {
                    biased;
                    Some(item) = next_item(&mut self.subscription, &mut self.grip) => match item {
                        Item::Entry(entry) if entry.position <= self.shown => continue,
                        Item::Entry(entry) => entry,
                        Item::Live(live) => {
                            // An operator's command is streamed on all its targets or on none.
                            if matches!(live, Live::Output(_)) && self.session.setup.kind == journal::Kind::Exec {
                                self.converter.with_output = false;
                            }
                            return Ok(self.converter.live(live));
                        }
                        Item::Relayed(relayed) => match self.converter.relayed(&relayed).await {
                            Some(event) => return Ok(event),
                            None => continue,
                        },
                    },
                    error = journal.broken() => break error,
                },
            };
            if let Err(error) = journal.durable(entry.position).await {
                break error;
            }
            let (usage, position) = {
                let view = journal.view();
                (view.usage, view.position())
            };
            if let Some(event) = self.converter.entry(&entry, usage, position).await {
                return Ok(event);
            }
        };
        if self.session.controller.is_clustered() {
            return Err(tonic::Status::unavailable(self.session.masker().mask(&broken.to_string())));
        }
        let usage = journal.view().usage;
        Ok(self.converter.end(&Ending::because(Status::Failed, broken), usage))
    }
}

/// Entries come first, so that a call's start precedes its output. Its end waits until that has been confirmed.
async fn next_item(subscription: &mut Subscription, grip: &mut Option<Grip>) -> Option<Item> {
    let Some(grip) = grip else { return subscription.next().await };
    tokio::select! {
        biased;
        item = subscription.next() => item,
        output = grip.next() => Some(Item::Live(Live::Output(output))),
    }
}

/// A session from the store. With `follow`, it goes on for as long as another process runs it.
pub async fn replay(
    controller: &Controller,
    row: SessionRow,
    request: &proto::AttachRequest,
) -> Result<Stream<proto::Event>, RequestError> {
    let view = View::load(&controller.store, &row.id).await?;
    rejoin::check(&view.setup, request)?;
    let converter = Converter::new(controller, &row.id, controller.masker(), request.output);
    let state =
        Replaying { controller: controller.clone(), row, view, converter, read: None, request: request.clone() };
    let next = async |state: Option<Replaying>| {
        let mut state = state?;
        let event = state.next().await.map_err(|error| tonic::Status::unavailable(error.to_string()));
        Some(and_more(event, state))
    };
    Ok(stream::unfold(Some(state), next).boxed())
}

struct Replaying {
    controller: Controller,
    row: SessionRow,
    view: View,
    converter: Converter,
    /// The position up to which it has been sent; none before `start`.
    read: Option<u64>,
    request: proto::AttachRequest,
}

impl Replaying {
    async fn next(&mut self) -> Result<proto::Event, RequestError> {
        loop {
            if let Some(entry) = self.view.after(self.read.unwrap_or(0)).first().cloned() {
                self.read = Some(entry.position.max(self.request.after));
                if let Some(event) = self.converter.entry(&entry, self.view.usage, self.view.position()).await {
                    return Ok(event);
                }
                continue;
            }
            if let Some(ending) = &self.view.ending {
                return Ok(self.converter.end(ending, self.view.usage));
            }
            self.row = self.controller.find_session(&self.row.id).await?;
            let position = self.view.position();
            self.view.catch_up(&self.controller.store, &self.row.id).await?;
            if self.view.position() > position {
                continue;
            }
            match self.controller.is_running(&self.row) {
                true if self.request.follow => tokio::time::sleep(POLL_INTERVAL).await,
                true => return Ok(self.converter.unfinished("it is still running".to_owned(), self.view.usage)),
                false => {
                    let why = format!("it was interrupted: `posel run --resume {}` goes on with it", self.row.id);
                    return Ok(self.converter.unfinished(why, self.view.usage));
                }
            }
        }
    }
}
