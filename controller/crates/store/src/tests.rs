//! What only SQLite has. The tests of both databases are in `tests/e2e/store`, where there is a PostgreSQL.

use crate::{Store, StoreError};

#[tokio::test]
async fn a_newer_format_is_refused_and_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("posel.db");
    let store = Store::open(&path).await.unwrap();
    sqlx::query("UPDATE store SET format = 999").execute(&store.database.pool).await.unwrap();
    for _ in 0..2 {
        assert!(matches!(Store::open(&path).await, Err(StoreError::TooNew { found: 999, .. })));
    }
}

#[tokio::test]
async fn a_file_that_is_no_database_is_named() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("posel.db");
    std::fs::write(&path, "not a database, but long enough to have been one ".repeat(50)).unwrap();
    let error = Store::open(&path).await.err().unwrap().to_string();
    assert!(error.contains("posel.db") && error.contains("not a database"), "{error}");
}
