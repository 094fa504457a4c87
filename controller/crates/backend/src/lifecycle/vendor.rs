use std::time::SystemTime;

use async_trait::async_trait;

use super::{Plan, Tags};
use crate::{ByteStream, ConnectError};

/// Whoever makes machines: a Docker engine or a cloud account. One value serves one target.
#[async_trait]
pub(crate) trait Vendor: Send + Sync {
    /// What the vendor needs to address one machine, and never a later one of the same name.
    type Handle: Send;

    /// What messages call a machine, such as "Modal sandbox".
    const NOUN: &'static str;

    fn plan(&self) -> &Plan;

    /// The machine that has the plan's name.
    async fn find(&self) -> Result<Option<Machine<Self::Handle>>, ConnectError>;

    /// Every machine that is tagged with the plan's store.
    async fn list(&self) -> Result<Vec<Machine<Self::Handle>>, ConnectError>;

    /// Makes a machine with the plan's name and tags. The vendor must refuse a second one of that name, and the
    /// machine must end by itself if nobody ever connects.
    async fn create(&self) -> Result<Created<Self::Handle>, ConnectError>;

    /// Connects to the machine's worker, after putting it there if whoever made the machine did not get that far.
    async fn bridge(&self, machine: &mut Machine<Self::Handle>) -> Result<Box<dyn ByteStream>, ConnectError>;

    /// It is no error if the machine has gone already.
    async fn remove(&self, machine: Machine<Self::Handle>) -> Result<(), ConnectError>;

    /// Whether to look for leftovers before making a machine. There are none where ended ones go by themselves.
    fn sweeps(&self) -> bool {
        true
    }
}

pub(crate) struct Machine<H> {
    pub handle: H,
    pub state: State,
    pub tags: Tags,
    pub created: SystemTime,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum State {
    /// Made, but not started. If it stays so, it is taken for abandoned.
    Starting,
    Running,
    Paused,
    /// It will not run again, but still holds its name.
    Ended,
}

pub(crate) enum Created<H> {
    Made(Machine<H>),
    /// Somebody else was first.
    Taken,
    /// The answer was lost, so it may exist.
    Unsure(ConnectError),
}
