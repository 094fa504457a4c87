use tempfile::TempDir;

use crate::{JobFilter, JobRow, Lease, OutputRow, SessionRow, Store, StoreError, Write};

async fn store_with_session() -> (TempDir, Store, Lease) {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(&directory.path().join("a b?c#%.db")).await.unwrap();
    let lease = Lease::first("abc123".into());
    let row = SessionRow {
        id: lease.session.clone(),
        kind: "agent".into(),
        title: "it's a title".into(),
        user: "ops".into(),
        holder: "first".into(),
        status: SessionRow::RUNNING.into(),
        created_ms: 1_800_000_000_000,
        updated_ms: 1_800_000_000_000,
    };
    store.append(&lease, 1, vec![Write::Session(row.clone()), event(1)]).await.unwrap();
    assert_eq!(store.sessions_starting_with("abc").await.unwrap(), [row]);
    (directory, store, lease)
}

fn event(position: u64) -> Write {
    Write::Event { position, body: format!("event {position}") }
}

#[tokio::test]
async fn a_takeover_fences_the_previous_holder() {
    let (_directory, store, old) = store_with_session().await;
    let new = store.take_session(&old.session, "second").await.unwrap();
    assert!(matches!(store.append(&old, 2, vec![event(2)]).await, Err(StoreError::Fenced)));
    assert!(!store.holds(&old).await.unwrap());
    store.append(&new, 2, vec![event(2)]).await.unwrap();
    assert_eq!(store.events(&old.session, 0).await.unwrap(), ["event 1", "event 2"]);
}

#[tokio::test]
async fn a_failed_append_writes_nothing() {
    let (_directory, store, lease) = store_with_session().await;
    assert!(store.append(&lease, 2, vec![event(2), event(1)]).await.is_err());
    assert_eq!(store.events(&lease.session, 0).await.unwrap(), ["event 1"]);
}

#[tokio::test]
async fn long_output_comes_back_whole_and_goes_with_its_session() {
    let (_directory, store, lease) = store_with_session().await;
    let data: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
    let output = || Write::Output(OutputRow { digest: "d".into(), data: data.clone() });
    store.append(&lease, 2, vec![output(), output()]).await.unwrap();
    assert!(store.output(&lease.session, "d").await.unwrap() == data);
    store.delete_session(&lease.session).await.unwrap();
    assert!(store.output(&lease.session, "d").await.unwrap().is_empty());
}

#[tokio::test]
async fn the_first_end_of_a_job_stands() {
    let (_directory, store, lease) = store_with_session().await;
    let job = |ended_ms, body: &str| JobRow {
        id: "proc_1".into(),
        target: "web".into(),
        session: lease.session.clone(),
        started_ms: 1,
        ended_ms,
        body: body.into(),
    };
    store.append(&lease, 2, vec![Write::Job(job(0, "running"))]).await.unwrap();
    store.end_job(&job(5, "exited"), None).await.unwrap();
    store.end_job(&job(6, "lost"), None).await.unwrap();
    assert_eq!(store.jobs(JobFilter::IdPrefix("proc_")).await.unwrap(), [job(5, "exited")]);
    assert_eq!(store.jobs(JobFilter::AliveSince(5)).await.unwrap(), []);
}

#[tokio::test]
async fn a_newer_format_is_refused_and_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("posel.db");
    let store = Store::open(&path).await.unwrap();
    sqlx::query("UPDATE store SET format = 999").execute(&store.pool).await.unwrap();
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

#[tokio::test]
async fn appends_that_share_a_commit_succeed_and_fail_alone() {
    let (_directory, store, lease) = store_with_session().await;
    let stale = Lease { epoch: 0, ..lease.clone() };
    let appends = [(&lease, 2), (&lease, 3), (&stale, 4), (&lease, 1), (&lease, 5)];
    let appends = appends.map(|(lease, position)| store.append(lease, 2, vec![event(position)]));
    let results = futures::future::join_all(appends).await;
    assert!(matches!(results[..], [Ok(()), Ok(()), Err(StoreError::Fenced), Err(StoreError::Sql(_)), Ok(())]));
    assert_eq!(store.events(&lease.session, 0).await.unwrap().len(), 4);
}
