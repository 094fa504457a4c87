//! Opening a database, and bringing its schema up to date.

use std::{
    fs::{File, OpenOptions},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::{AnyPool, AssertSqlSafe, any::AnyPoolOptions};

use crate::{Store, StoreError, error::cause};

/// Element `n` takes a database from format `n` to `n + 1`. A released element never changes.
const MIGRATIONS: &[&[&str]] = &[&[
    include_str!("../schema/sessions.sql"),
    include_str!("../schema/access.sql"),
    include_str!("../schema/workers.sql"),
    include_str!("../schema/cron.sql"),
    include_str!("../schema/recall.sql"),
    crate::full_text::SCHEMA,
]];
const FORMAT: i64 = MIGRATIONS.len() as i64;

/// FULL, because a command starts on the strength of a commit: it must survive a power cut too.
const SQLITE_SETUP: &str = "PRAGMA busy_timeout = 30000; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST";

impl Store {
    /// Opens the SQLite database at `path`, and makes it if it is not there.
    pub async fn open(path: &Path) -> Result<Self, StoreError> {
        let failed = |cause: String| StoreError::Open { path: path.to_owned(), cause };
        sqlx::any::install_default_drivers();
        // SQLite would make it readable by everybody, and gives its WAL the same mode.
        // An existing file must not be opened here: closing it would drop this process's locks on it.
        if let Err(error) = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
            && error.kind() != std::io::ErrorKind::AlreadyExists
        {
            return Err(failed(error.to_string()));
        }
        let url = format!("sqlite:{}", percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC));
        let pool = AnyPoolOptions::new()
            .max_connections(4)
            .test_before_acquire(false)
            .idle_timeout(None)
            .max_lifetime(None)
            .after_connect(|connection, _| {
                // The pool would hide an error here and try again until it times out. The first query meets it too.
                Box::pin(async move { sqlx::raw_sql(SQLITE_SETUP).execute(connection).await.map(drop).or(Ok(())) })
            })
            .connect_lazy(&url)?;

        let opened = match identify(&pool).await {
            Ok((id, FORMAT)) => Ok(id),
            _ => migrate_sqlite(&pool, path).await,
        };
        match opened {
            Ok(id) => Ok(Self { pool, id, writer: Default::default(), appends: Default::default() }),
            Err(StoreError::Sql(error)) => Err(failed(cause(&error))),
            Err(error) => Err(error),
        }
    }
}

async fn identify(executor: impl sqlx::AnyExecutor<'_>) -> sqlx::Result<(String, i64)> {
    sqlx::query_as("SELECT id, format FROM store").fetch_one(executor).await
}

async fn migrate_sqlite(pool: &AnyPool, path: &Path) -> Result<String, StoreError> {
    // Switching to WAL does not wait for a busy database, so two first runs take turns by a lock of their own.
    let directory = path.parent().unwrap_or(path).to_owned();
    let lock = tokio::task::spawn_blocking(move || File::open(directory).and_then(|file| file.lock().map(|()| file)));
    let _turn = lock.await;
    sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(pool).await?;

    let mut transaction = pool.begin_with("BEGIN IMMEDIATE").await?;
    sqlx::raw_sql(
        "CREATE TABLE IF NOT EXISTS store (id TEXT NOT NULL, format BIGINT NOT NULL);
         INSERT INTO store SELECT lower(hex(randomblob(16))), 0 WHERE NOT EXISTS (SELECT 1 FROM store)",
    )
    .execute(&mut *transaction)
    .await?;
    let (id, found) = identify(&mut *transaction).await?;
    let pending = usize::try_from(found).ok().and_then(|found| MIGRATIONS.get(found..));
    for script in pending.ok_or(StoreError::TooNew { found, known: FORMAT })?.concat() {
        sqlx::raw_sql(AssertSqlSafe(script.replace(" BYTES ", " BLOB "))).execute(&mut *transaction).await?;
    }
    sqlx::query("UPDATE store SET format = $1").bind(FORMAT).execute(&mut *transaction).await?;
    transaction.commit().await?;
    Ok(id)
}
