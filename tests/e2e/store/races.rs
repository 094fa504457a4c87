//! Several controllers at once.

use futures::future::join_all;
use posel_store::{
    AuthorityRow, CronJobRow, CronRunRow, JoinTokenRow, Lease, NotebookRow, Store, StoreError, TokenRow, WorkerRow,
    Write,
};

use super::{Place, event, on_both, row, session};

on_both!(a_takeover_fences_the_previous_holder, a_takeover_fences_the_whole_tree, of_those_that_race_one_wins);

const RIVALS: usize = 4;

async fn a_takeover_fences_the_previous_holder(place: &Place) {
    let (first, second) = (place.open().await, place.open().await);
    let old = session(&first, "abc123").await;
    let keep_writing = async {
        let mut position = 2;
        loop {
            match first.append(&old, 2, vec![event(position)]).await {
                Ok(()) => position += 1,
                Err(error) => return (position, error),
            }
        }
    };
    let take = async {
        while second.events(&old.session, 3).await.unwrap().is_empty() {}
        let new = second.take_session(&old.session, "second").await.unwrap();
        (second.events(&old.session, 0).await.unwrap().len() as u64, new)
    };
    let ((refused, error), (seen, new)) = tokio::join!(keep_writing, take);
    assert!(matches!(error, StoreError::Fenced));
    assert_eq!(
        seen + 1,
        refused,
        "the new holder reads all that the old one was told is stored, and nothing comes later"
    );
    assert!(!first.holds(&old).await.unwrap());

    let note = NotebookRow { user: "ops".into(), target: "memory".into(), revision: 0, body: "[]".into() };
    assert!(matches!(first.write_notebook(&note, Some((&old, 1))).await, Err(StoreError::Fenced)));
    assert!(second.write_notebook(&note, Some((&new, 1))).await.unwrap());
    assert!(first.has_written_notebook(&old.session, 1).await.unwrap());

    assert_eq!(first.running_sessions().await.unwrap()[0].holder, "second");
    second.append(&new, 2, vec![event(refused), Write::Status("completed")]).await.unwrap();
    assert!(first.take_session_from(&old.session, "second", "first").await.unwrap().is_none());
}

async fn a_takeover_fences_the_whole_tree(place: &Place) {
    let store = place.open().await;
    let start = async |id: &str, parent: &Lease| {
        let (lease, first) = (Lease::first(id.into()), Write::Subagent { row: row(id), parent: parent.clone() });
        store.append(&lease, 1, vec![first, event(1)]).await.map(|()| lease)
    };
    let old = session(&store, "abc").await;
    let child = start("abc.1.0", &old).await.unwrap();
    let new = store.take_session("abc", "second").await.unwrap();

    assert!(matches!(store.append(&child, 2, vec![event(2)]).await, Err(StoreError::Fenced)));
    assert!(matches!(start("abc.1.1", &old).await, Err(StoreError::Fenced)));
    assert!(matches!(start("abc.1.0.1.0", &child).await, Err(StoreError::Fenced)));
    let child = store.take_subagent("abc.1.0", &new, "second").await.unwrap();
    assert!(matches!(store.take_subagent("abc.1.0", &old, "first").await, Err(StoreError::Fenced)));
    store.append(&child, 2, vec![event(2)]).await.unwrap();
    start("abc.1.1", &new).await.unwrap();
}

async fn of_those_that_race_one_wins(place: &Place) {
    let stores = join_all((0..RIVALS).map(|_| place.open())).await;
    assert!(stores.iter().all(|store| store.id() == stores[0].id()));
    let winners = async |attempt: &dyn for<'a> Fn(&'a Store, String) -> futures::future::LocalBoxFuture<'a, bool>| {
        let attempts = stores.iter().enumerate().map(|(rival, store)| attempt(store, format!("rival{rival}")));
        join_all(attempts).await.into_iter().filter(|won| *won).count()
    };
    let job = |id: &str, name: &str, revision| CronJobRow {
        id: id.into(),
        user: "ops".into(),
        name: name.into(),
        revision,
        due_ms: 1,
        body: String::new(),
    };
    macro_rules! race {
        (|$store:ident, $rival:ident| $attempt:expr) => {
            assert_eq!(
                winners(&|$store, $rival| Box::pin(async move { $attempt })).await,
                1,
                "{}",
                stringify!($attempt)
            );
        };
    }

    session(&stores[0], "abc").await;
    race!(|store, rival| store.take_session_from("abc", "first", &rival).await.unwrap().is_some());
    race!(|store, rival| {
        let candidate = AuthorityRow { certificate: rival.clone(), private_key: rival.clone() };
        store.authority_or(&candidate).await.unwrap().certificate == rival
    });
    race!(|store, rival| {
        let token = TokenRow { name: "ci".into(), hash: rival, body: String::new(), created_ms: 1, expires_ms: 9 };
        store.add_token(&token).await.unwrap()
    });
    race!(|store, rival| {
        let token = JoinTokenRow { hash: String::new(), body: String::new(), created_ms: 1, expires_ms: 9 };
        let worker =
            WorkerRow { name: "web".into(), fingerprint: rival, labels: "{}".into(), joined_ms: 1, revoked_ms: 0 };
        store.enrol_worker(&worker, &token).await.unwrap()
    });
    for revision in 0..2 {
        race!(|store, rival| {
            let note = NotebookRow { user: "ops".into(), target: "memory".into(), revision, body: rival };
            store.write_notebook(&note, None).await.unwrap()
        });
    }

    for (rival, store) in stores.iter().enumerate() {
        assert!(store.write_cron_job(&job(&format!("rival{rival}"), &rival.to_string(), 0), &[]).await.unwrap());
    }
    race!(|store, rival| {
        let run = CronRunRow { job: "rival0".into(), number: 1, revision: 1, open: true, body: rival };
        store.write_cron_job(&job("rival0", "0", 1), &[run]).await.unwrap()
    });
    race!(|store, rival| {
        store
            .write_cron_run(&CronRunRow { job: "rival0".into(), number: 1, revision: 1, open: false, body: rival })
            .await
            .unwrap()
    });
    race!(|store, rival| store.write_cron_job(&job(&rival, "one name", 1), &[]).await.unwrap());
    assert_eq!(stores[0].cron_runs("rival0", i64::MAX, 10).await.unwrap().len(), 1);
}
