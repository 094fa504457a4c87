//! Opening a profile's own database.

use std::{
    fs::{File, OpenOptions},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::{AnyPool, any::AnyPoolOptions};

use crate::{
    Store, StoreError,
    database::Dialect,
    migrations::{FORMAT, identify, migrate},
};

/// FULL, because a command starts on the strength of a commit: it must survive a power cut too.
const SETUP: &str = "PRAGMA busy_timeout = 30000; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST";

impl Store {
    /// Opens the SQLite database at `path`, and makes it if it is not there.
    pub async fn open(path: &Path) -> Result<Self, StoreError> {
        sqlx::any::install_default_drivers();
        // SQLite would make it readable by everybody, and gives its WAL the same mode.
        // An existing file must not be opened here: closing it would drop this process's locks on it.
        if let Err(error) = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
            && error.kind() != std::io::ErrorKind::AlreadyExists
        {
            return Err(StoreError::Open { place: path.display().to_string(), cause: error.to_string() });
        }
        let url = format!("sqlite:{}", percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC));
        let pool = AnyPoolOptions::new()
            .max_connections(4)
            .test_before_acquire(false)
            .idle_timeout(None)
            .max_lifetime(None)
            .after_connect(|connection, _| {
                // The pool would hide an error here and try again until it times out. The first query meets it too.
                Box::pin(async move { sqlx::raw_sql(SETUP).execute(connection).await.map(drop).or(Ok(())) })
            })
            .connect_lazy(&url)?;

        let id = match identify(&pool).await {
            Ok((id, FORMAT)) => id,
            _ => prepare(&pool, path).await.map_err(|error| error.opening(path.display()))?,
        };
        Ok(Self::new(pool, Dialect::Sqlite, id))
    }
}

async fn prepare(pool: &AnyPool, path: &Path) -> Result<String, StoreError> {
    // Switching to WAL does not wait for a busy database, so two first runs take turns by a lock of their own.
    let directory = path.parent().unwrap_or(path).to_owned();
    let lock = tokio::task::spawn_blocking(move || File::open(directory).and_then(|file| file.lock().map(|()| file)));
    let _turn = lock.await;
    sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(pool).await?;

    let mut transaction = pool.begin_with("BEGIN IMMEDIATE").await?;
    let id = migrate(&mut transaction, Dialect::Sqlite).await?;
    transaction.commit().await?;
    Ok(id)
}
