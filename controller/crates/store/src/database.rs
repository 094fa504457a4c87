//! Running reads and transactions. On PostgreSQL they are tried again while it is away, and a transaction takes
//! effect once even if the answer to its commit is lost.

use std::{
    marker::PhantomData,
    ops::{Deref, DerefMut},
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use sqlx::{Any, AnyConnection, AnyPool, Connection, any::AnyRow, pool::PoolConnection};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    Store, StoreError,
    retry::Retry,
    statement::{Statement, sql},
};

/// SQLite has one writer, and makes the others sleep and poll. Queueing here is both quicker and fair.
const SQLITE_WRITERS: usize = 1;
/// Several, so that a transaction that waits for a lock does not hold up the rest.
const POSTGRES_WRITERS: usize = 4;
/// A server that has gone silent never gives its connections back.
const CLOSE_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
}

pub(crate) struct Database {
    pub pool: AnyPool,
    pub dialect: Dialect,
    turns: Arc<Semaphore>,
    idle_writers: Mutex<Vec<Writer>>,
}

/// Numbers its transactions. Each stores its number, so an attempt can see whether an earlier one committed.
#[derive(Clone, Copy)]
struct Writer {
    id: i64,
    transactions: i64,
}

/// The right to run transactions, one after another.
pub(crate) struct Turn {
    database: Arc<Database>,
    writer: Writer,
    _permit: Option<OwnedSemaphorePermit>,
}

/// A connection in a transaction. `'a` lets the work that is done on it borrow from its caller.
pub(crate) struct Transaction<'c, 'a>(&'c mut AnyConnection, PhantomData<&'c &'a ()>);

/// It may run more than once. Its first statement must be a write: SQLite cannot wait for its lock after a read.
pub(crate) trait Work<'a, T>:
    for<'c> Fn(Transaction<'c, 'a>) -> BoxFuture<'c, Result<T, StoreError>> + Send + Sync
{
}

impl<'a, T, F> Work<'a, T> for F where
    F: for<'c> Fn(Transaction<'c, 'a>) -> BoxFuture<'c, Result<T, StoreError>> + Send + Sync
{
}

/// A connection to PostgreSQL that was given up in mid-statement may never answer again, so it leaves the pool.
struct Loan {
    connection: PoolConnection<Any>,
    is_suspect: bool,
}

impl Store {
    pub(crate) async fn all<T: Send + Unpin>(
        &self,
        statement: Statement<'_>,
        read: fn(AnyRow) -> sqlx::Result<T>,
    ) -> Result<Vec<T>, StoreError> {
        let mut retry = self.database.retry();
        loop {
            let attempt = async {
                let mut loan = self.database.lend().await?;
                let rows = statement.rows(&mut loan.connection, read).await?;
                loan.is_suspect = false;
                Ok(rows)
            };
            if let Some(rows) = retry.attempt(attempt).await? {
                return Ok(rows);
            }
        }
    }

    pub(crate) async fn first<T: Send + Unpin>(
        &self,
        statement: Statement<'_>,
        read: fn(AnyRow) -> sqlx::Result<T>,
    ) -> Result<Option<T>, StoreError> {
        Ok(self.all(statement, read).await?.into_iter().next())
    }

    /// A transaction of one statement. Says whether it changed any row.
    pub(crate) async fn change(&self, statement: Statement<'_>) -> Result<bool, StoreError> {
        let statement = &statement;
        self.write(|mut transaction| async move { Ok(statement.run(&mut transaction).await?) }.boxed()).await
    }

    pub(crate) async fn write<'a, T: Send>(&self, work: impl Work<'a, T>) -> Result<T, StoreError> {
        let retry = self.database.retry();
        self.database.turn().await.write(retry, work).await
    }
}

impl Database {
    pub fn new(pool: AnyPool, dialect: Dialect) -> Arc<Self> {
        let writers = if dialect == Dialect::Sqlite { SQLITE_WRITERS } else { POSTGRES_WRITERS };
        Arc::new(Self { pool, dialect, turns: Arc::new(Semaphore::new(writers)), idle_writers: Mutex::default() })
    }

    pub async fn turn(self: &Arc<Self>) -> Turn {
        let permit = self.turns.clone().acquire_owned().await.ok();
        let writer =
            self.idle_writers.lock().pop().unwrap_or_else(|| Writer { id: fastrand::i64(..), transactions: 0 });
        Turn { database: self.clone(), writer, _permit: permit }
    }

    pub fn retry(&self) -> Retry {
        match self.dialect {
            Dialect::Sqlite => Retry::Never,
            Dialect::Postgres => Retry::through_outage(),
        }
    }

    pub async fn close(&self) {
        match self.dialect {
            Dialect::Sqlite => self.pool.close().await,
            Dialect::Postgres => drop(tokio::time::timeout(CLOSE_DEADLINE, self.pool.close()).await),
        }
    }

    async fn lend(&self) -> sqlx::Result<Loan> {
        Ok(Loan { connection: self.pool.acquire().await?, is_suspect: self.dialect == Dialect::Postgres })
    }
}

impl Turn {
    pub async fn write<'a, T: Send>(&mut self, mut retry: Retry, work: impl Work<'a, T>) -> Result<T, StoreError> {
        self.writer.transactions += 1;
        // That of the last attempt that got as far as its commit.
        let mut outcome = None;
        loop {
            let attempt = async {
                let mut loan = self.database.lend().await?;
                let mut transaction = loan.connection.begin().await?;
                if self.database.dialect == Dialect::Sqlite || self.writer.receipt().run(&mut transaction).await? {
                    outcome = Some(work(Transaction(&mut transaction, PhantomData)).await?);
                }
                transaction.commit().await?;
                loan.is_suspect = false;
                Ok(())
            };
            if retry.attempt(attempt).await?.is_some() {
                return outcome.ok_or(sqlx::Error::RowNotFound.into());
            }
        }
    }
}

impl Writer {
    /// Changes nothing if this transaction has committed already. It waits for an attempt that is still under way.
    fn receipt(self) -> Statement<'static> {
        sql("INSERT INTO writers (id, transactions) VALUES ($1, $2)
             ON CONFLICT (id) DO UPDATE SET transactions = $2, seen = now() WHERE writers.transactions < $2")
        .bind(self.id)
        .bind(self.transactions)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.database.idle_writers.lock().push(self.writer);
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if self.is_suspect {
            self.connection.close_on_drop();
        }
    }
}

impl Deref for Transaction<'_, '_> {
    type Target = AnyConnection;

    fn deref(&self) -> &AnyConnection {
        self.0
    }
}

impl DerefMut for Transaction<'_, '_> {
    fn deref_mut(&mut self) -> &mut AnyConnection {
        self.0
    }
}
