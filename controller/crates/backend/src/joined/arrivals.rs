//! The controller's end of joined machines' streams.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{ANSWER_TIMEOUT, Instance, OPEN, PING, PING_INTERVAL, RELAY_BYTES, REPLACED, REVOKED};
use crate::bootstrap::printable;
use crate::{Backend, ByteStream, ConnectError, Dial};

/// Time for a machine to park its next stream.
const PARK_WAIT: Duration = Duration::from_secs(3);
/// Time for machines that were backing off to find a controller that has just started.
const RETURN_WAIT: Duration = Duration::from_secs(15);

/// The joined machines that are connected to this controller.
#[derive(Default)]
pub struct Arrivals {
    listening_since: OnceLock<Instant>,
    seats: Mutex<HashMap<String, Arc<Seat>>>,
}

#[derive(Default)]
struct Seat {
    parked: Mutex<Option<Parked>>,
    arrived: Notify,
    revoked: CancellationToken,
    /// Each of the machine's streams holds a clone.
    presence: Arc<()>,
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
pub struct Pass(Arc<Seat>);

impl Arrivals {
    /// Says that machines can now dial in, so that it is worth waiting for one.
    pub fn expect(&self) {
        self.listening_since.get_or_init(Instant::now);
    }

    pub fn pass(&self, name: &str) -> Pass {
        let mut seats = self.seats.lock();
        let seat = seats.entry(name.to_owned()).or_default();
        // The name may have been given out again. That is for the store to say.
        if seat.revoked.is_cancelled() {
            *seat = Arc::default();
        }
        Pass(seat.clone())
    }

    pub fn is_online(&self, name: &str) -> bool {
        self.seats.lock().get(name).is_some_and(|seat| Arc::strong_count(&seat.presence) > 1)
    }

    /// Cuts every stream of a machine, and voids its passes.
    pub fn revoke(&self, name: &str) {
        self.seat(name).revoked.cancel();
    }

    fn seat(&self, name: &str) -> Arc<Seat> {
        self.seats.lock().entry(name.to_owned()).or_default().clone()
    }
}

#[async_trait]
impl Backend for Arrivals {
    async fn connect(&self, dial: &Dial) -> Result<Box<dyn ByteStream>, ConnectError> {
        let since = self.listening_since.get().ok_or_else(|| {
            ConnectError::Refused(
                "joined workers are reached through `posel serve --listen`, which is not running".into(),
            )
        })?;
        let deadline = (Instant::now() + PARK_WAIT).max(*since + RETURN_WAIT);
        let seat = self.seat(&dial.name);
        while Instant::now() < deadline {
            if seat.revoked.is_cancelled() {
                return Err(ConnectError::Refused("the joined worker has been revoked".into()));
            }
            let arrived = seat.arrived.notified();
            let Some(parked) = seat.parked.lock().take() else {
                let _ = timeout_at(deadline, arrived).await;
                continue;
            };
            let (reply, opened) = oneshot::channel();
            // If the stream has died, the reply is dropped, and the machine may yet park another.
            let _ = parked.order.send(Order::Open(reply));
            if let Ok(opened) = opened.await {
                return Ok(Box::new(opened.map_err(ConnectError::Refused)?));
            }
        }
        Err(ConnectError::Unavailable("the joined worker is not connected".into()))
    }

    fn upgrades_worker(&self, _dial: &Dial) -> bool {
        false
    }
}

impl Pass {
    /// Parks the stream and, if it is opened, relays it. Returns when it has ended.
    pub async fn admit(self, mut stream: impl ByteStream) -> io::Result<()> {
        let Self(seat) = self;
        let _present = seat.presence.clone();
        let order = match seat.revoked.run_until_cancelled(seat.park(&mut stream)).await {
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
    async fn park(&self, stream: &mut impl ByteStream) -> io::Result<Order> {
        let mut instance = Instance::default();
        timeout(ANSWER_TIMEOUT, stream.read_exact(&mut instance)).await??;
        let (order, mut ordered) = oneshot::channel();
        let earlier = self.parked.lock().replace(Parked { instance, order });
        if let Some(earlier) = earlier.filter(|earlier| earlier.instance != instance) {
            let _ = earlier.order.send(Order::Leave);
        }
        self.arrived.notify_waiters();

        loop {
            send(stream, PING).await?;
            timeout(ANSWER_TIMEOUT, stream.read_u8()).await??;
            tokio::select! {
                order = &mut ordered => return order.map_err(io::Error::other),
                // The machine never speaks first, so this is the end of the stream.
                _ = stream.read_u8() => return Err(io::ErrorKind::ConnectionAborted.into()),
                () = tokio::time::sleep(PING_INTERVAL) => {}
            }
        }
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
