//! Appends that wait for a writer together share a commit, so a hundred sessions flush the disk as often as one.

use futures::FutureExt;
use sqlx::AnyConnection;
use tokio::sync::oneshot;

use crate::{
    Lease, Store, StoreError, Write,
    database::{Dialect, Turn},
    journal::write,
    retry::Retry,
};

pub(crate) struct Append {
    lease: Lease,
    now_ms: i64,
    writes: Vec<Write>,
    done: oneshot::Sender<Result<(), StoreError>>,
}

impl Store {
    /// Makes all of `writes` durable, or none of them.
    pub async fn append(&self, lease: &Lease, now_ms: i64, writes: Vec<Write>) -> Result<(), StoreError> {
        let (done, mut result) = oneshot::channel();
        self.appends.lock().push(Append { lease: lease.clone(), now_ms, writes, done });
        let lead = async {
            let mut turn = self.database.turn().await;
            let mut group = std::mem::take(&mut *self.appends.lock());
            group.retain(|append| !append.done.is_closed());
            // Transactions that lock rows in one order cannot deadlock.
            group.sort_by(|a, b| a.lease.session.cmp(&b.lease.session));
            // A sole writer answers its group before the turn passes on, so a group of one is this very append.
            let is_own = group.len() < 2 && self.database.dialect == Dialect::Sqlite;
            let retry = self.database.retry();
            let commit = async move { commit(&mut turn, retry, group).await };
            // Others' appends must not be given up with this one.
            if is_own { commit.await } else { drop(tokio::spawn(commit)) }
        };
        let result = tokio::select! {
            biased;
            result = &mut result => result,
            () = lead => result.await,
        };
        result.unwrap_or(Err(sqlx::Error::WorkerCrashed.into()))
    }
}

async fn commit(turn: &mut Turn, retry: Retry, group: Vec<Append>) {
    if group.is_empty() {
        return;
    }
    let appends = &group;
    match turn.write(retry, |mut transaction| async move { write_all(&mut transaction, appends).await }.boxed()).await {
        Ok(results) => group.into_iter().zip(results).for_each(|(append, result)| drop(append.done.send(result))),
        Err(StoreError::Unreachable(cause)) => {
            group.into_iter().for_each(|append| drop(append.done.send(Err(StoreError::Unreachable(cause.clone())))));
        }
        Err(error) if group.len() == 1 => drop(group.into_iter().next().map(|append| append.done.send(Err(error)))),
        // One session's failure must not end the others.
        Err(_) => {
            for append in group {
                Box::pin(commit(turn, retry, vec![append])).await;
            }
        }
    }
}

/// A fenced append has written nothing, so the rest go on without it.
async fn write_all(
    transaction: &mut AnyConnection,
    group: &[Append],
) -> Result<Vec<Result<(), StoreError>>, StoreError> {
    let mut results = Vec::with_capacity(group.len());
    for Append { lease, now_ms, writes, .. } in group {
        match write(transaction, lease, *now_ms, writes).await {
            result @ (Ok(()) | Err(StoreError::Fenced)) => results.push(result),
            Err(error) => return Err(error),
        }
    }
    Ok(results)
}
