//! Asking targets something ahead of a call, such as what an edit would change.

use std::sync::Arc;

use posel_inventory::Target;

use super::{Order, dispatch::Dispatch};
use crate::{
    door::Call,
    journal::{JournalError, Report},
    session::Session,
};

/// Each target's report and output, in their order. Nothing is journalled, so the order must be repeatable.
pub async fn look(
    session: &Arc<Session>,
    targets: &[Arc<Target>],
    order: &Order<'_>,
) -> Result<Vec<(Report, Vec<u8>)>, JournalError> {
    let call = Call::ahead(session, targets);
    super::allow_connections(targets.len());
    let ask = async |target| Ok(Dispatch { call: &call, target, order }.now().await?.discard());
    futures::future::try_join_all(targets.iter().map(ask)).await
}
