//! One machine's streams at the controller.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{ANSWER_TIMEOUT, Instance, OPEN, PING, PING_INTERVAL, RELAY_BYTES, REPLACED, REVOKED};
use crate::bootstrap::printable;
use crate::{ByteStream, ConnectError};

#[derive(Default)]
pub(super) struct Seat {
    parked: Mutex<Option<Parked>>,
    pub arrived: Notify,
    pub revoked: CancellationToken,
    /// The fingerprint of the key that was last admitted. Each of the machine's streams holds a clone.
    key: Arc<Mutex<String>>,
}

struct Parked {
    instance: Instance,
    order: oneshot::Sender<Order>,
}

enum Order {
    /// Answered with the link, or with why the machine could not start its worker.
    Open(oneshot::Sender<Result<DuplexStream, String>>),
    Leave,
}

/// Take one before looking a machine up in the store, and a revocation in between cannot be missed.
pub struct Pass {
    pub(super) seat: Arc<Seat>,
    pub(super) closed: Arc<AtomicBool>,
}

impl Pass {
    /// Parks the stream and, if it is opened, relays it. Returns when it has ended.
    pub async fn admit(self, mut stream: impl ByteStream, key: &str) -> io::Result<()> {
        let Self { seat, closed } = self;
        let present = seat.key.clone();
        key.clone_into(&mut present.lock());
        let order = match seat.revoked.run_until_cancelled(seat.park(&mut stream, &closed)).await {
            Some(order) => order?,
            None => return dismiss(stream, REVOKED).await,
        };
        match order {
            Order::Open(reply) => seat.revoked.run_until_cancelled(relay(stream, reply)).await.unwrap_or(Ok(())),
            Order::Leave => dismiss(stream, REPLACED).await,
        }
    }

    /// Tells the machine not to come back.
    pub async fn refuse(self, stream: impl ByteStream) -> io::Result<()> {
        dismiss(stream, REVOKED).await
    }
}

impl Seat {
    /// The machine's key, while it has a stream here.
    pub fn occupant(&self) -> Option<String> {
        (Arc::strong_count(&self.key) > 1).then(|| self.key.lock().clone())
    }

    pub fn parked(&self) -> Option<Instance> {
        self.parked.lock().as_ref().filter(|parked| !parked.order.is_closed()).map(|parked| parked.instance)
    }

    pub fn make_way(&self, other: &[u8]) {
        if let Some(earlier) = self.parked.lock().take_if(|parked| &parked.instance[..] < other) {
            let _ = earlier.order.send(Order::Leave);
        }
    }

    /// Makes a link of the parked stream. None if there is none, or it has died: the machine may yet park another.
    pub async fn open(&self) -> Option<Result<Box<dyn ByteStream>, ConnectError>> {
        if self.revoked.is_cancelled() {
            return Some(Err(ConnectError::Refused("the joined worker has been revoked".into())));
        }
        let ((reply, opened), parked) = (oneshot::channel(), self.parked.lock().take()?);
        let _ = parked.order.send(Order::Open(reply));
        Some(opened.await.ok()?.map(|link| Box::new(link) as _).map_err(ConnectError::Refused))
    }

    async fn park(&self, stream: &mut impl ByteStream, closed: &AtomicBool) -> io::Result<Order> {
        let mut instance = Instance::default();
        timeout(ANSWER_TIMEOUT, stream.read_exact(&mut instance)).await??;
        let (order, mut ordered) = oneshot::channel();
        let earlier = self.parked.lock().replace(Parked { instance, order });
        if let Some(earlier) = earlier.filter(|earlier| earlier.instance != instance) {
            let _ = earlier.order.send(Order::Leave);
        }
        self.arrived.notify_waiters();

        while !closed.load(Ordering::Relaxed) {
            send(stream, PING).await?;
            timeout(ANSWER_TIMEOUT, stream.read_u8()).await??;
            tokio::select! {
                order = &mut ordered => return order.map_err(io::Error::other),
                // The machine never speaks first, so this is the end of the stream.
                _ = stream.read_u8() => break,
                () = tokio::time::sleep(PING_INTERVAL) => {}
            }
        }
        Err(io::ErrorKind::ConnectionAborted.into())
    }
}

async fn relay(mut stream: impl ByteStream, reply: oneshot::Sender<Result<DuplexStream, String>>) -> io::Result<()> {
    send(&mut stream, OPEN).await?;
    let mut error = vec![0; timeout(ANSWER_TIMEOUT, stream.read_u16()).await??.into()];
    if !error.is_empty() {
        timeout(ANSWER_TIMEOUT, stream.read_exact(&mut error)).await??;
        let _ = reply.send(Err(printable(&String::from_utf8_lossy(&error))));
        return Ok(());
    }
    let (near, far) = tokio::io::duplex(2 * RELAY_BYTES);
    let _ = reply.send(Ok(far));
    super::bridge::splice(stream, near).await
}

async fn dismiss(mut stream: impl ByteStream, reason: u8) -> io::Result<()> {
    send(&mut stream, reason).await?;
    // Closing with input unread would reset the connection, and the reason could be lost.
    timeout(ANSWER_TIMEOUT, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await?.map(drop)
}

async fn send(stream: &mut impl ByteStream, order: u8) -> io::Result<()> {
    stream.write_u8(order).await?;
    stream.flush().await
}
