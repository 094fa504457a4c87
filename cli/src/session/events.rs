//! A session's events, followed from one controller of a cluster to the next with none lost or repeated.

use std::collections::HashMap;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use posel_proto::event::Kind;
use posel_proto::{AttachRequest, Channel, Event, Outcome, OutputEvent, TextEvent};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tonic::{Request, Status, Streaming};

use super::opening::Opening;
use super::receipts::Receipts;
use crate::client::{Client, FAILOVER, PAUSE, persist};
use crate::error::{Error, Result, is_passing};

/// Longer than a controller waits for a takeover before it answers.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(15);

/// They end with `end`, or with an error.
pub type Events = BoxStream<'static, Result<Event>>;

/// Changes whenever the stream has been taken up again.
pub type Rejoins = watch::Receiver<()>;

/// By call, target and channel.
type Cursors = HashMap<(u64, String, Channel), u64>;

struct Following {
    client: Client,
    stream: Streaming<Event>,
    /// How to go on from here. Absent outside a cluster.
    again: Option<AttachRequest>,
    rejoined: watch::Sender<()>,
    has_rejoined: bool,
    is_exec: bool,
    /// Set if this client gets lossless output.
    receipts: Option<Receipts>,
    /// How far other output has come, and how far it had when the stream last broke.
    shown: Cursors,
    shown_before: Cursors,
}

/// What follows `start`. With that come the rejoins, if the session can move.
pub fn follow(
    client: Client,
    start: &Event,
    stream: Streaming<Event>,
    mut again: AttachRequest,
) -> (Events, Option<Rejoins>) {
    let (kind, movable) = match &start.kind {
        Some(Kind::Start(start)) => (start.kind.as_str(), start.movable),
        _ => ("", false),
    };
    let (rejoined, rejoins) = watch::channel(());
    let is_own_command = !again.request.is_empty() && matches!(kind, "exec" | "cp");
    (again.session, again.after) = (start.session.clone(), again.after.max(start.position));
    again.output |= is_own_command;
    let receipts = (movable && is_own_command).then(|| Receipts::spawn(client.clone(), &again, rejoins.clone()));
    let (again, is_exec, (has_rejoined, shown, shown_before)) =
        (movable.then_some(again), kind == "exec", Default::default());
    let following = Following { client, stream, again, rejoined, has_rejoined, is_exec, receipts, shown, shown_before };
    let events = stream::unfold(Some(following), |following| async {
        let mut following = following?;
        let event = following.next().await;
        let goes_on = event.as_ref().is_ok_and(|event| !matches!(event.kind, Some(Kind::End(_))));
        Some((event, goes_on.then_some(following)))
    });
    (events.fuse().boxed(), movable.then_some(rejoins))
}

impl Following {
    async fn next(&mut self) -> Result<Event> {
        loop {
            let broken = match self.stream.message().await {
                Ok(Some(event)) if self.again.is_none() => return Ok(event),
                Ok(Some(event)) => match self.note(event)? {
                    Some(event) => return Ok(event),
                    None => continue,
                },
                Ok(None) => Status::unavailable("the controller ended the stream early"),
                Err(status) => status,
            };
            return match self.again.clone().filter(|_| is_passing(&broken)) {
                Some(again) => self.rejoin(again).await,
                None => Err(broken.into()),
            };
        }
    }

    /// Keeps the place. Gives nothing for an event that has nothing new.
    fn note(&mut self, mut event: Event) -> Result<Option<Event>> {
        let Some(again) = &mut self.again else { return Ok(Some(event)) };
        again.after = again.after.max(event.position);
        match (&mut event.kind, &self.receipts) {
            (Some(Kind::Output(output)), receipts) => {
                again.output &= !(self.is_exec && receipts.is_some());
                match receipts {
                    Some(receipts) => receipts.add(output),
                    None => self.drop_shown(output),
                }
                if output.data.is_empty() && output.skipped == 0 {
                    return Ok(None);
                }
            }
            (Some(Kind::TargetResult(result)), Some(_))
                if result.undelivered && self.has_rejoined && result.outcome() != Outcome::Cancelled =>
            {
                let (session, target) = (&event.session, &result.target);
                return Err(Error::Failed(format!(
                    "output from {target} was lost while no controller could be reached: see `posel sessions show {session}`"
                )));
            }
            (Some(Kind::ToolResult(done)), _) => self.shown.retain(|(call, ..), _| *call != done.call),
            _ => {}
        }
        Ok(Some(event))
    }

    /// A controller that takes over reads a command's output from its start.
    fn drop_shown(&mut self, output: &mut OutputEvent) {
        let key = (output.call, output.target.clone(), output.channel());
        let before = self.shown_before.get(&key).copied().unwrap_or(0);
        let new = usize::try_from(output.cursor.saturating_sub(before)).unwrap_or(usize::MAX);
        if before > 0 && new < output.data.len() {
            (output.data, output.skipped) = (output.data.slice(output.data.len() - new..), 0);
        }
        self.shown.insert(key, output.cursor.max(before));
    }

    /// Gives a note for the operator.
    async fn rejoin(&mut self, mut again: AttachRequest) -> Result<Event> {
        again.received = self.receipts.as_ref().map(Receipts::all).unwrap_or_default();
        let (client, session) = (self.client.clone(), again.session.clone());
        let attach = move |request: Request<Opening>| {
            let attached = timeout(ATTACH_TIMEOUT, Opening::send(client.clone(), request));
            async { attached.await.unwrap_or_else(|_| Err(Status::unavailable("the controller does not answer"))) }
        };
        sleep(PAUSE).await;
        let (start, stream) = persist(FAILOVER, Opening::Attach(again), attach).await.map_err(|status| {
            Error::Failed(format!("{}; `posel sessions attach {session}` follows it again", Error::from(status)))
        })?;
        (self.stream, self.has_rejoined, self.shown_before) = (stream, true, self.shown.clone());
        self.rejoined.send_replace(());
        let note = TextEvent { text: "The connection to the cluster broke, and has been made again.".to_owned() };
        Ok(Event {
            position: 0,
            actor: "posel".to_owned(),
            kind: Some(Kind::Progress(note)),
            time_ms: jiff::Timestamp::now().as_millisecond(),
            ..start
        })
    }
}
