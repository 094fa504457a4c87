//! Sessions and what belongs to them.

use futures::future::join_all;
use posel_store::{
    AuditFilter, AuditKey, AuditRow, JobFilter, JobRow, Lease, OutputRow, SessionRow, StoreError, Write,
};

use super::{Place, event, on_both, row, session};

on_both!(
    an_append_is_whole_or_nothing_and_fails_alone,
    what_belongs_to_a_session_comes_back_and_goes_with_it,
    ids_and_texts_mean_the_same_on_both,
);

async fn an_append_is_whole_or_nothing_and_fails_alone(place: &Place) {
    let store = place.open().await;
    let lease = session(&store, "abc123").await;
    assert!(store.append(&lease, 2, vec![event(2), event(1)]).await.is_err());
    assert_eq!(store.events(&lease.session, 0).await.unwrap(), ["event 1"]);

    let stale = Lease { epoch: 0, ..lease.clone() };
    let appends = [(&lease, 2), (&lease, 3), (&stale, 4), (&lease, 1), (&lease, 5)];
    let results = join_all(appends.map(|(lease, position)| store.append(lease, 2, vec![event(position)]))).await;
    assert!(matches!(results[..], [Ok(()), Ok(()), Err(StoreError::Fenced), Err(StoreError::Sql(_)), Ok(())]));
    assert_eq!(store.events(&lease.session, 1).await.unwrap(), ["event 2", "event 3", "event 5"]);

    store.append(&lease, 3, (6..50).map(event).collect()).await.unwrap();
    assert_eq!(store.events(&lease.session, 5).await.unwrap().len(), 44);
    let again = store.append(&lease, 4, vec![Write::Session(row("abc123")), event(50)]).await;
    assert!(matches!(again, Err(StoreError::Fenced)));
}

async fn what_belongs_to_a_session_comes_back_and_goes_with_it(place: &Place) {
    let store = place.open().await;
    let lease = session(&store, "abc123").await;
    let data: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
    let output = || Write::Output(OutputRow { digest: "d".into(), data: data.clone() });
    let job = |ended_ms, body: &str| {
        let (id, target, session) = ("proc_1".into(), "web".into(), lease.session.clone());
        JobRow { id, target, session, started_ms: 1, ended_ms, body: body.into() }
    };
    let key = AuditKey { time_ms: i64::MAX - 1, session: lease.session.clone(), position: 1 << 40 };
    let deed = AuditRow { key: key.clone(), user: "ops".into(), body: "{}".into(), results: String::new() };
    let writes = vec![output(), output(), Write::Job(job(0, "running")), Write::Audit(deed.clone())];
    store.append(&lease, 2, writes).await.unwrap();
    store.append(&lease, 3, vec![Write::AuditEnd { key, results: "ok".into() }]).await.unwrap();
    store.add_file(&lease.session, "a.png", vec![0, 255]).await.unwrap();
    assert!(store.output(&lease.session, "d").await.unwrap() == data);
    assert_eq!(store.file(&lease.session, "a.png").await.unwrap(), [0, 255]);

    // The first end stands.
    store.end_job(&job(5, "exited"), None).await.unwrap();
    store.end_job(&job(6, "lost"), None).await.unwrap();
    assert_eq!(store.jobs(JobFilter::IdPrefix("proc_")).await.unwrap(), [job(5, "exited")]);
    assert_eq!(store.jobs(JobFilter::AliveSince(5)).await.unwrap(), []);

    store.delete_session(&lease.session).await.unwrap();
    assert!(store.output(&lease.session, "d").await.unwrap().is_empty());
    assert!(store.file(&lease.session, "a.png").await.unwrap().is_empty());
    assert_eq!(store.jobs(JobFilter::IdPrefix("")).await.unwrap(), []);
    let trail = store.audit(&AuditFilter::default(), None, 10).await.unwrap();
    assert_eq!(trail, [AuditRow { results: "ok".into(), ..deed }]);
}

async fn ids_and_texts_mean_the_same_on_both(place: &Place) {
    let store = place.open().await;
    // A language's order ignores the dots, which would put the last two among the first one's sub-agents.
    for id in ["ab", "ab.3.0", "ab.3.0.2.1", "ab3", "abc"] {
        session(&store, id).await;
    }
    assert_eq!(store.sessions_starting_with("abc").await.unwrap(), [row("abc")]);
    store.delete_session("ab").await.unwrap();
    let mut left: Vec<_> =
        store.sessions(None, None, None, true).await.unwrap().into_iter().map(|row| row.id).collect();
    left.sort();
    assert_eq!(left, ["ab3", "abc"]);

    let odd = SessionRow { title: "a\0b 'ž' \\ $1 🦀".into(), ..row("f00") };
    store.append(&Lease::first("f00".into()), 1, vec![Write::Session(odd)]).await.unwrap();
    assert_eq!(store.sessions_starting_with("f").await.unwrap()[0].title, "a\u{FFFD}b 'ž' \\ $1 🦀");
    assert_eq!(store.sessions_starting_with("\0").await.unwrap(), []);
    assert!(store.events("abc", u64::MAX).await.unwrap().is_empty());
}
