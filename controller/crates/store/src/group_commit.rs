//! Appends that wait for the writer together share a commit, so a hundred sessions flush the disk as often as one.

use sqlx::AnyPool;
use tokio::sync::oneshot;

use crate::{Lease, Store, StoreError, Write, journal::write};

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
        let turn = self.writer.clone().lock_owned();
        let lead = async {
            let turn = turn.await;
            let mut group = std::mem::take(&mut *self.appends.lock());
            group.retain(|append| !append.done.is_closed());
            let (is_alone, pool) = (group.len() < 2, self.pool.clone());
            let commit = async move {
                commit(&pool, group).await;
                drop(turn);
            };
            // Others' appends must not be given up with this one.
            if is_alone { commit.await } else { drop(tokio::spawn(commit)) }
        };
        // A group is answered before the turn passes on, so whoever gets the turn unanswered is still in the queue.
        let result = tokio::select! {
            biased;
            result = &mut result => result,
            () = lead => result.await,
        };
        result.unwrap_or(Err(sqlx::Error::WorkerCrashed.into()))
    }
}

async fn commit(pool: &AnyPool, group: Vec<Append>) {
    match transact(pool, &group).await {
        Ok(results) => group.into_iter().zip(results).for_each(|(append, result)| drop(append.done.send(result))),
        Err(error) if group.len() == 1 => drop(group.into_iter().next().map(|append| append.done.send(Err(error)))),
        // One session's failure must not end the others.
        Err(_) => {
            for append in group {
                Box::pin(commit(pool, vec![append])).await;
            }
        }
    }
}

/// A fenced append has written nothing, so the rest go on without it.
async fn transact(pool: &AnyPool, group: &[Append]) -> Result<Vec<Result<(), StoreError>>, StoreError> {
    let mut transaction = pool.begin().await?;
    let mut results = Vec::with_capacity(group.len());
    for Append { lease, now_ms, writes, .. } in group {
        match write(&mut transaction, lease, *now_ms, writes).await {
            result @ (Ok(()) | Err(StoreError::Fenced)) => results.push(result),
            Err(error) => return Err(error),
        }
    }
    transaction.commit().await?;
    Ok(results)
}
