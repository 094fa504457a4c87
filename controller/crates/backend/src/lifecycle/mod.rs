//! The life of a machine that Posel makes: a container or a cloud sandbox.
//!
//! ```text
//! absent ──first use──▶ starting ──▶ running ──the worker, idle, exits──▶ ended ──▶ absent
//! ```
//!
//! Only the vendor knows the state. Several controllers may drive one machine at once, and any may die, so each
//! looks, takes one step, and looks again. Names are unique at the vendor, so no race or retry can make two.

mod plan;
mod vendor;

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use self::plan::SETTINGS_TAG;
pub(crate) use self::plan::{Plan, SESSION_TAG, STORE_TAG, TARGET_TAG, Tags, object_name};
pub(crate) use self::vendor::{Created, Machine, State, Vendor};
use crate::link::Connection;
use crate::{ByteStream, ConnectError, Dial};

/// A machine that has not started after this long was left by a controller that died while making it.
const ABANDONED_AFTER: Duration = Duration::from_secs(20);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(60);
/// Whoever only looks has a result to report, and must not wait long on a machine that has gone silent.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A step fails innocently when it meets a worker that is just leaving, of which the vendor learns a moment later.
const PAUSES_AFTER_FAILURE: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(2)];

enum Step {
    Connected(Box<dyn ByteStream>),
    /// Worth another try.
    Failed(ConnectError),
    LookAgain,
}

/// Connects to the target's machine, and makes it first if the dial allows that.
pub(crate) async fn connect<V: Vendor>(vendor: &V, dial: &Dial) -> Result<Box<dyn ByteStream>, ConnectError> {
    if dial.provision {
        return settle(vendor, dial).await;
    }
    let silent = |_| Err(ConnectError::Unavailable(format!("its {} does not answer", V::NOUN)));
    timeout(LOOKUP_TIMEOUT, settle(vendor, dial)).await.unwrap_or_else(silent)
}

async fn settle<V: Vendor>(vendor: &V, dial: &Dial) -> Result<Box<dyn ByteStream>, ConnectError> {
    let (mut began, mut pause, mut retries) = (Instant::now(), FIRST_PAUSE, PAUSES_AFTER_FAILURE.into_iter());
    while began.elapsed() < SETTLE_TIMEOUT {
        let found = find(vendor).await?;
        let step = match found.map(|machine| (machine.state, machine)) {
            Some((State::Paused, _)) => {
                return Err(ConnectError::Unavailable(format!("{} is paused", described(vendor))));
            }
            Some((State::Running, machine)) => resume(vendor, dial, machine).await?,
            _ if !dial.provision => return Err(ConnectError::Gone(format!("its {} no longer exists", V::NOUN))),
            Some((State::Starting, _)) if began.elapsed() < ABANDONED_AFTER => Step::LookAgain,
            Some((_, machine)) => vendor.remove(machine).await.map(|()| Step::LookAgain)?,
            None => {
                let making = Instant::now();
                let step = make(vendor).await?;
                // Fetching an image takes as long as it takes.
                began += making.elapsed();
                step
            }
        };
        match step {
            Step::Connected(stream) => return Ok(stream),
            Step::Failed(error) => {
                sleep(retries.next().filter(|pause| began.elapsed() + *pause < SETTLE_TIMEOUT).ok_or(error)?).await;
            }
            Step::LookAgain => {
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }
    Err(ConnectError::Unavailable(format!("{} neither starts nor goes away", described(vendor))))
}

/// Ends a session's own machine. A shared one is left to its worker.
pub(crate) async fn release(vendor: &impl Vendor, dial: &Dial) {
    let removed = async {
        let Some(machine) = find(vendor).await? else { return Ok(()) };
        vendor.remove(machine).await
    };
    if dial.owner.is_some()
        && let Err(error @ (ConnectError::Unavailable(_) | ConnectError::Refused(_))) = removed.await
    {
        dial.operator.progress(&format!("{error}; it will end by itself when it has been idle"));
    }
}

/// The names of the store's targets that have a machine at this vendor now.
pub(crate) async fn live(vendor: &impl Vendor) -> Result<Vec<String>, ConnectError> {
    let machines = vendor.list().await?.into_iter().filter(|machine| machine.state != State::Ended);
    Ok(machines.filter_map(|mut machine| machine.tags.remove(TARGET_TAG)).collect())
}

async fn find<V: Vendor>(vendor: &V) -> Result<Option<Machine<V::Handle>>, ConnectError> {
    match vendor.find().await? {
        Some(machine) if machine.tags.get(STORE_TAG) != Some(&vendor.plan().store) => {
            Err(ConnectError::Refused(format!("{} is not Posel's: rename or remove it", described(vendor))))
        }
        found => Ok(found),
    }
}

async fn resume<V: Vendor>(vendor: &V, dial: &Dial, mut machine: Machine<V::Handle>) -> Result<Step, ConnectError> {
    let stream = match vendor.bridge(&mut machine).await {
        Ok(stream) => stream,
        Err(error) => return Ok(Step::Failed(error)),
    };
    if !dial.provision || machine.tags.get(SETTINGS_TAG) == vendor.plan().tags.get(SETTINGS_TAG) {
        return Ok(Step::Connected(stream));
    }
    // New work must not run under other settings than its own.
    if !Connection::open(stream).await?.retire().await {
        return Err(ConnectError::Refused(format!(
            "its settings have changed, but {} is still in use under the earlier ones: let its jobs and sessions \
             end, or remove it",
            described(vendor)
        )));
    }
    dial.operator.progress(&format!("its settings have changed, so its {} is made anew", V::NOUN));
    vendor.remove(machine).await.map(|()| Step::LookAgain)
}

async fn make<V: Vendor>(vendor: &V) -> Result<Step, ConnectError> {
    if vendor.sweeps() {
        sweep(vendor).await;
    }
    let mut machine = match vendor.create().await? {
        Created::Made(machine) => machine,
        Created::Taken => return Ok(Step::LookAgain),
        Created::Unsure(error) => return Ok(Step::Failed(error)),
    };
    match vendor.bridge(&mut machine).await {
        Ok(stream) => Ok(Step::Connected(stream)),
        Err(refusal @ ConnectError::Refused(_)) => {
            // If this fails, the machine ends by itself.
            let _ = vendor.remove(machine).await;
            Err(refusal)
        }
        Err(error) => Ok(Step::Failed(error)),
    }
}

/// Removes the store's machines that cannot remove themselves. What fails is left to the next sweep.
async fn sweep(vendor: &impl Vendor) {
    for machine in vendor.list().await.unwrap_or_default() {
        let is_old = machine.created.elapsed().is_ok_and(|age| age > ABANDONED_AFTER);
        if is_old && matches!(machine.state, State::Starting | State::Ended) {
            let _ = vendor.remove(machine).await;
        }
    }
}

fn described<V: Vendor>(vendor: &V) -> String {
    format!("the {} {}", V::NOUN, vendor.plan().name)
}
