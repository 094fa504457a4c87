//! Connecting to the database that a cluster's controllers share.

use std::time::Duration;

use futures::FutureExt;
use sqlx::{AnyConnection, Connection, any::AnyPoolOptions};

use crate::{
    DatabaseUrl, Store, StoreError,
    database::Dialect,
    migrations::migrate,
    retry::Retry,
    statement::{scalar, sql},
};

const CONNECTIONS: u32 = 10;
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// A server that was started together with the controller has this long. A wrong address is reported after it.
const START_PATIENCE: Duration = Duration::from_secs(10);
/// A connection that was unused for this long must answer within as long again.
const IDLE_CHECK: Duration = Duration::from_secs(2);

/// A controller that is paused or cut off in mid-transaction must lose its locks before its sessions are taken over.
/// A command starts on the strength of a commit, so that must be on disk.
const SETUP: &str = "
    SET idle_in_transaction_session_timeout = '2s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET default_transaction_isolation = 'read committed';
    SET client_min_messages = warning;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// Those that migrate or import take turns. The number is arbitrary.
const ALONE: &str = "SET LOCAL idle_in_transaction_session_timeout = '30s'; SELECT pg_advisory_xact_lock(482771133804)";

impl Store {
    /// Connects to PostgreSQL, and makes the tables if they are not there.
    pub async fn connect(url: &DatabaseUrl) -> Result<Self, StoreError> {
        let prepare = async {
            let mut retry = Retry::within(START_PATIENCE);
            let mut connection = loop {
                if let Some(connection) = retry.attempt(connect(url)).await? {
                    break connection;
                }
            };
            let mut transaction = connection.begin().await?;
            let id = prepare(&mut transaction).await?;
            sql("DELETE FROM writers WHERE seen < now() - interval '7 days'").run(&mut transaction).await?;
            transaction.commit().await?;
            connection.close().await?;
            Ok::<_, StoreError>(id)
        };
        let id = prepare.await.map_err(|error| error.opening(url))?;
        let pool = AnyPoolOptions::new()
            .min_connections(1)
            .max_connections(CONNECTIONS)
            .acquire_timeout(CONNECT_DEADLINE)
            .test_before_acquire(false)
            .before_acquire(|connection, about| {
                let answers = async { matches!(tokio::time::timeout(IDLE_CHECK, connection.ping()).await, Ok(Ok(()))) };
                async move { Ok(about.idle_for < IDLE_CHECK || answers.await) }.boxed()
            })
            .after_connect(|connection, _| set_up(connection).boxed())
            .connect_lazy(url.for_driver().as_str())?;
        Ok(Self::new(pool, Dialect::Postgres, id))
    }

    /// The cluster's sealed key, which is `candidate` only if there was none.
    pub async fn sealing_key_or(&self, candidate: &str) -> Result<String, StoreError> {
        self.change(sql(INSERT_SEALING_KEY).bind(candidate)).await?;
        Ok(self.first(sql("SELECT sealed FROM sealing_key"), scalar).await?.ok_or(sqlx::Error::RowNotFound)?)
    }
}

pub(crate) const INSERT_SEALING_KEY: &str =
    "INSERT INTO sealing_key (id, sealed) VALUES (1, $1) ON CONFLICT DO NOTHING";

pub(crate) async fn connect(url: &DatabaseUrl) -> Result<AnyConnection, StoreError> {
    if !cfg!(feature = "postgres") {
        let cause = "this Posel was built without the `cluster` feature".to_owned();
        return Err(StoreError::Open { place: url.to_string(), cause });
    }
    sqlx::any::install_default_drivers();
    let mut connection = AnyConnection::connect(url.for_driver().as_str()).await?;
    set_up(&mut connection).await?;
    let encoding: Vec<String> = sql("SELECT current_setting('server_encoding')").rows(&mut connection, scalar).await?;
    if encoding != ["UTF8"] {
        let cause = format!("its encoding is {}, and Posel needs UTF8", encoding.concat());
        return Err(StoreError::Open { place: url.to_string(), cause });
    }
    Ok(connection)
}

/// Brings the schema up to date, and keeps out those that would do the same until the transaction ends.
pub(crate) async fn prepare(transaction: &mut AnyConnection) -> Result<String, StoreError> {
    sqlx::raw_sql(ALONE).execute(&mut *transaction).await?;
    migrate(transaction, Dialect::Postgres).await
}

async fn set_up(connection: &mut AnyConnection) -> sqlx::Result<()> {
    sqlx::raw_sql(SETUP).execute(connection).await.map(drop)
}
