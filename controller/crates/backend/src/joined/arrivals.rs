//! The joined machines that are connected to this controller, and the way to those that are connected to another.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::Instance;
use super::seat::{Pass, Seat};
use crate::{Backend, ByteStream, ConnectError, Dial};

/// Time for a machine to park its next stream.
const PARK_WAIT: Duration = Duration::from_secs(3);
/// Time for a machine to give up on a controller that has fallen silent, and to be listed by the next.
const MOVE_WAIT: Duration = Duration::from_secs(7);
/// Time for machines that were backing off to find a controller that has just started.
const RETURN_WAIT: Duration = Duration::from_secs(15);
const ASK_AGAIN: Duration = Duration::from_millis(100);

/// The other controllers of a cluster.
#[async_trait]
pub trait Elsewhere: Send + Sync {
    /// A stream through one of them. None if none of them has the worker.
    async fn reach(&self, dial: &Dial) -> Option<Result<Box<dyn ByteStream>, ConnectError>>;

    /// Whether the store has a machine of this name that is not revoked.
    async fn is_enrolled(&self, name: &str) -> bool;
}

#[derive(Default)]
pub struct Arrivals {
    listening_since: OnceLock<Instant>,
    seats: Mutex<HashMap<String, Arc<Seat>>>,
    elsewhere: OnceLock<Arc<dyn Elsewhere>>,
    closed: Arc<AtomicBool>,
}

impl Arrivals {
    /// Says that machines can now dial in, so that it is worth waiting for one.
    pub fn expect(&self) {
        self.listening_since.get_or_init(Instant::now);
    }

    pub fn share(&self, elsewhere: Arc<dyn Elsewhere>) {
        self.elsewhere.get_or_init(|| elsewhere);
    }

    /// While closed, no stream stays parked, so that machines go to another controller. Open links go on.
    pub fn set_closed(&self, closed: bool) {
        self.closed.store(closed, Ordering::Relaxed);
    }

    pub fn pass(&self, name: &str) -> Pass {
        let mut seats = self.seats.lock();
        let seat = seats.entry(name.to_owned()).or_default();
        // The name may have been given out again. That is for the store to say.
        if seat.revoked.is_cancelled() {
            *seat = Arc::default();
        }
        Pass { seat: seat.clone(), closed: self.closed.clone() }
    }

    pub fn is_online(&self, name: &str) -> bool {
        self.seats.lock().get(name).is_some_and(|seat| seat.occupant().is_some())
    }

    pub fn count_online(&self) -> usize {
        self.present().len()
    }

    /// The names and keys of the machines that are online here.
    pub fn present(&self) -> Vec<(String, String)> {
        self.seats.lock().iter().filter_map(|(name, seat)| Some((name.clone(), seat.occupant()?))).collect()
    }

    /// The process that has a stream parked here under this name.
    pub fn parked(&self, name: &str) -> Option<Instance> {
        self.seats.lock().get(name)?.parked()
    }

    /// Dismisses that process, if `other` has started since.
    pub fn make_way(&self, name: &str, other: &[u8]) {
        self.seat(name).make_way(other);
    }

    /// Cuts every stream of a machine, and voids its passes.
    pub fn revoke(&self, name: &str) {
        self.seat(name).revoked.cancel();
    }

    /// The same, unless the name has another key by now.
    pub fn revoke_key(&self, name: &str, key: &str) {
        if self.seat(name).occupant().is_some_and(|occupant| occupant == key) {
            self.revoke(name);
        }
    }

    /// A link to a machine that is connected here.
    pub async fn open(&self, name: &str) -> Result<Box<dyn ByteStream>, ConnectError> {
        self.find(name, Instant::now() + PARK_WAIT, None).await
    }

    async fn find(
        &self,
        name: &str,
        deadline: Instant,
        dial: Option<&Dial>,
    ) -> Result<Box<dyn ByteStream>, ConnectError> {
        let seat = self.seat(name);
        let ask_others = async {
            let Some((elsewhere, dial)) = self.elsewhere.get().zip(dial) else {
                sleep_until(deadline).await;
                return None;
            };
            while Instant::now() < deadline {
                match elsewhere.reach(dial).await {
                    None | Some(Err(ConnectError::Unavailable(_))) => sleep(ASK_AGAIN).await,
                    found => return found,
                }
            }
            None
        };
        let mut ask_others = std::pin::pin!(ask_others);
        loop {
            let arrived = seat.arrived.notified();
            if let Some(opened) = seat.open().await {
                return opened;
            }
            tokio::select! {
                () = arrived => {}
                found = &mut ask_others => {
                    return found.unwrap_or_else(|| Err(ConnectError::Unavailable("the joined worker is not connected".into())));
                }
            }
        }
    }

    fn seat(&self, name: &str) -> Arc<Seat> {
        self.seats.lock().entry(name.to_owned()).or_default().clone()
    }
}

#[async_trait]
impl Backend for Arrivals {
    async fn connect(&self, dial: &Dial) -> Result<Box<dyn ByteStream>, ConnectError> {
        if let Some(machine) = &dial.machine {
            let absent =
                || Err(ConnectError::Unavailable(format!("this `local` is {machine}, where no controller runs now")));
            let Some(elsewhere) = self.elsewhere.get() else { return absent() };
            return elsewhere.reach(dial).await.unwrap_or_else(absent);
        }
        let since = self.listening_since.get().ok_or_else(|| {
            ConnectError::Refused(
                "joined workers are reached through `posel serve --listen`, which is not running".into(),
            )
        })?;
        // The name's next holder may have connected to another controller, and so never asked this one for a pass.
        if let Some(elsewhere) = self.elsewhere.get().filter(|_| self.seat(&dial.name).revoked.is_cancelled())
            && elsewhere.is_enrolled(&dial.name).await
        {
            self.pass(&dial.name);
        }
        let wait = if self.elsewhere.get().is_some() { MOVE_WAIT } else { PARK_WAIT };
        self.find(&dial.name, (Instant::now() + wait).max(*since + RETURN_WAIT), Some(dial)).await
    }

    fn upgrades_worker(&self, _dial: &Dial) -> bool {
        false
    }
}
