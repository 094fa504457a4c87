//! One execution on one worker, followed across cut links with no byte lost or repeated.

use std::time::Duration;

use futures::{Stream, StreamExt, future::BoxFuture, stream};
use posel_backend::{ConnectError, Dial, Link};
use posel_config::BackendKind;
use posel_proto::{
    Channel, ExecuteRequest, ExecutionEvent, Follow, Offsets, StartExecution, Ticket, Work, execute_request::Message,
    execution_event::Event,
};
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status, Streaming};

use crate::{
    Controller,
    session::{IN_FLIGHT_BYTES, Input},
};

/// How long a cut link is dialled again before the outcome is given up as unknown.
const REATTACH_PATIENCE: Duration = Duration::from_secs(30);
/// The same for a machine that has joined a cluster: to come back it may have to wait out a failover of the database.
const CLUSTER_PATIENCE: Duration = Duration::from_secs(90);
/// The same, once the operator has cancelled.
const CANCELLED_PATIENCE: Duration = Duration::from_secs(3);

/// Why an execution cannot be followed to its end.
#[derive(Debug, thiserror::Error)]
pub enum Lost {
    #[error("the worker has restarted or is gone")]
    WorkerGone,
    #[error("{0}, so its files and processes are lost")]
    MachineGone(String),
    #[error("the link was lost and could not be restored ({0})")]
    Link(String),
    #[error("the worker no longer holds its result")]
    Forgotten,
    #[error("{0}")]
    Unsupervised(String),
    #[error("the session was taken over")]
    Fenced,
    #[error("the worker refused it: {0}")]
    Refused(String),
}

pub struct Execution {
    controller: Controller,
    dial: Dial,
    pub ticket: Ticket,
    /// Sent with every attempt until the worker shows that it has it. Its id makes that safe.
    pub work: Option<Work>,
    pub follow: Follow,
    /// The offsets of the next output.
    pub from: Offsets,
    /// What the worker has been told to drop, which may be less.
    consumed: Option<Offsets>,
    pub input: Option<Input>,
    pub patience: Duration,
    /// Kills the work.
    pub cancel: CancellationToken,
    pub link: Option<Link>,
    stream: Option<(mpsc::UnboundedSender<Message>, Streaming<ExecutionEvent>)>,
    /// Not known until the worker has said.
    input_accepted: watch::Sender<Option<u64>>,
    cancel_sent: bool,
}

impl Execution {
    /// Attaches on the first call of [`next`](Self::next).
    pub fn new(controller: &Controller, dial: Dial, ticket: Ticket) -> Self {
        let may_be_moving = controller.is_clustered() && dial.settings.backend == BackendKind::Joined;
        Self {
            controller: controller.clone(),
            dial: Dial { provision: false, ..dial },
            ticket,
            work: None,
            follow: Follow::Exit,
            from: Offsets::default(),
            consumed: None,
            input: None,
            patience: if may_be_moving { CLUSTER_PATIENCE } else { REATTACH_PATIENCE },
            cancel: CancellationToken::new(),
            link: None,
            stream: None,
            input_accepted: watch::Sender::new(None),
            cancel_sent: false,
        }
    }

    /// The next event; none when the worker has ended the stream.
    pub async fn next(&mut self) -> Result<Option<Event>, Lost> {
        let mut deadline = None;
        let mut pause = Duration::from_millis(10);
        loop {
            let cause = match self.receive().await {
                Ok(event) => return Ok(event.map(|event| self.note(event))),
                Err(Break::Lost(lost)) => return Err(lost),
                Err(Break::Link(cause)) => cause,
            };
            self.stream = None;
            self.cancel_sent = false;
            if let Some(link) = self.link.take() {
                self.controller.links.discard(&link);
            }
            let patience =
                if self.cancel.is_cancelled() { self.patience.min(CANCELLED_PATIENCE) } else { self.patience };
            let since = *deadline.get_or_insert_with(Instant::now);
            if since.elapsed() >= patience {
                return Err(Lost::Link(cause));
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }

    /// If the link is cut meanwhile, the worker asks again or is told again.
    pub fn send(&self, message: Message) {
        if let Some((requests, _)) = &self.stream {
            drop(requests.send(message));
        }
    }

    /// Lets the worker drop lossless output below these offsets.
    pub fn consume(&mut self, offsets: Offsets) {
        if self.consumed.replace(offsets) != Some(offsets) {
            self.send(Message::Consumed(offsets));
        }
    }

    /// For an answer that comes later. It is good for the present attachment only.
    pub fn sender(&self) -> Option<mpsc::UnboundedSender<Message>> {
        self.stream.as_ref().map(|(requests, _)| requests.clone())
    }

    /// Lets the worker forget the result. It must be durable, or of no further use.
    pub fn acknowledge(self) {
        if let Some(link) = self.link {
            link.acknowledge(self.ticket);
        }
    }

    async fn receive(&mut self) -> Result<Option<Event>, Break> {
        loop {
            let link = self.link().await?;
            if self.cancel.is_cancelled() && !self.cancel_sent {
                // Before attaching, so that work which has not arrived yet becomes a tombstone.
                link.client().cancel_execution(self.ticket.clone()).await?;
                self.cancel_sent = true;
            }
            if self.stream.is_none() {
                let (requests, queued) = mpsc::unbounded_channel();
                self.stream = Some((requests, attach(link.clone(), self.requests(&link, queued)).await?));
            }
            let Some((_, events)) = &mut self.stream else { continue };
            tokio::select! {
                biased;
                () = self.cancel.cancelled(), if !self.cancel_sent => {}
                message = events.message() => match message? {
                    Some(ExecutionEvent { event: None }) => {}
                    // A link that closes in good order ends its streams too.
                    None if link.is_closed() => return Err(Break::Link("the worker closed it".to_owned())),
                    message => return Ok(message.and_then(|message| message.event)),
                },
            }
        }
    }

    async fn link(&mut self) -> Result<Link, Break> {
        let link = match &self.link {
            Some(link) => link.clone(),
            None => self.controller.links.get(&self.dial).await?,
        };
        if link.info().incarnation != self.ticket.incarnation {
            return Err(Break::Lost(Lost::WorkerGone));
        }
        Ok(self.link.insert(link).clone())
    }

    /// What is sent on one attachment: its start, and then whatever is queued, mixed with the input.
    fn requests(
        &self,
        link: &Link,
        queued: mpsc::UnboundedReceiver<Message>,
    ) -> impl Stream<Item = ExecuteRequest> + Send + use<> {
        let (ticket, work) = (Some(self.ticket.clone()), self.work.clone());
        let acknowledged = link.take_acknowledgements();
        let start = StartExecution {
            ticket,
            work,
            from: self.consumed.or(Some(self.from)),
            follow: self.follow.into(),
            acknowledged,
        };
        let accepted = self.input_accepted.subscribe();
        let input = stream::iter(self.input.clone().map(|input| feed(input, accepted, self.cancel.clone()))).flatten();
        let rest = stream::select(UnboundedReceiverStream::new(queued), input);
        stream::iter([Message::Start(start)]).chain(rest).map(|message| ExecuteRequest { message: Some(message) })
    }

    fn note(&mut self, mut event: Event) -> Event {
        self.work = None;
        let accepted = match &mut event {
            Event::Output(chunk) => {
                let next =
                    if chunk.channel() == Channel::Stderr { &mut self.from.stderr } else { &mut self.from.stdout };
                // A new attachment begins with what has not been consumed, some of which has been here.
                let known = next.saturating_sub(chunk.offset).min(chunk.data.len() as u64);
                (chunk.offset, chunk.data) = (chunk.offset.max(*next), chunk.data.slice(known as usize..));
                *next = chunk.offset.saturating_add(chunk.data.len() as u64);
                return event;
            }
            Event::Started(started) => started.input_accepted,
            Event::InputAccepted(offset) => *offset,
            _ => return event,
        };
        self.input_accepted.send_replace(Some(accepted));
        if let Some(input) = self.input.as_ref().filter(|_| accepted != u64::MAX) {
            input.accepted(accepted);
        }
        event
    }
}

// Not an `async fn`: the compiler cannot prove tonic's streaming call `Send` from further up.
fn attach(
    link: Link,
    requests: impl Stream<Item = ExecuteRequest> + Send + 'static,
) -> BoxFuture<'static, Result<Streaming<ExecutionEvent>, Status>> {
    Box::pin(async move { Ok(link.client().execute(requests).await?.into_inner()) })
}

/// The input that the worker has not accepted yet, never more than a window ahead of it.
/// A process that needs input which has been lost is cancelled.
fn feed(
    input: Input,
    accepted: watch::Receiver<Option<u64>>,
    cancel: CancellationToken,
) -> impl Stream<Item = Message> {
    stream::unfold(Some((input, accepted, cancel, 0_u64)), |state| async {
        let (input, mut accepted, cancel, sent) = state?;
        let chunk = loop {
            let has_room = |taken: &Option<u64>| sent < taken.unwrap_or(0).saturating_add(IN_FLIGHT_BYTES);
            let taken = *accepted.wait_for(has_room).await.ok()?;
            if taken == Some(u64::MAX) {
                return None;
            }
            if let Ok(chunk) = input.read(sent.max(taken.unwrap_or(0))).await {
                break chunk;
            }
            if *accepted.wait_for(Option::is_some).await.ok()? == taken {
                cancel.cancel();
                return None;
            }
        };
        let next = (!chunk.close).then(|| (input, accepted, cancel, chunk.offset + chunk.data.len() as u64));
        Some((Message::Input(chunk), next))
    })
}

enum Break {
    Lost(Lost),
    /// Worth dialling again.
    Link(String),
}

impl From<Status> for Break {
    fn from(status: Status) -> Self {
        // A status with a source was made on this side, from a transport error.
        if let Some(cause) = std::error::Error::source(&status) {
            return Self::Link(cause.to_string());
        }
        Self::Lost(match status.code() {
            Code::FailedPrecondition => Lost::WorkerGone,
            Code::Aborted => Lost::Fenced,
            Code::AlreadyExists | Code::NotFound => Lost::Forgotten,
            Code::InvalidArgument | Code::ResourceExhausted | Code::OutOfRange | Code::Unimplemented => {
                Lost::Refused(status.message().to_owned())
            }
            _ => return Self::Link(status.message().to_owned()),
        })
    }
}

impl From<ConnectError> for Break {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::Unavailable(cause) => Self::Link(cause),
            ConnectError::Refused(cause) => Self::Lost(Lost::Link(cause)),
            ConnectError::Gone(cause) => Self::Lost(Lost::MachineGone(cause)),
        }
    }
}
