//! The two full-text indexes answer alike.

use posel_store::{Indexed, MessageRow, Phrase, SearchFilter, SearchOrder, Store, Write};

use super::{Place, event, on_both, session};

on_both!(phrases_prefixes_and_rare_words_are_found);

async fn phrases_prefixes_and_rare_words_are_found(place: &Place) {
    let store = place.open().await;
    let long_word = "f".repeat(3000);
    let texts = [
        ("a1", "disk full on web 01".to_owned()),
        ("b2", "web disk 01 is full".to_owned()),
        // Further in, and more often, than PostgreSQL keeps positions for.
        ("c3", format!("{}cache miss {long_word}", "cache hit ".repeat(9000))),
        ("d4", "the quota 障 害".to_owned()),
        ("e5", String::new()),
        ("f6", "the disk".to_owned()),
    ];
    for (time_ms, (id, words)) in (1..).zip(texts) {
        session(&store, id).await;
        let backlog = store.backlogs().await.unwrap().pop().unwrap();
        let message = MessageRow { position: 1, role: "user", time_ms, words };
        let batch = [Indexed { backlog, through: 1, messages: vec![message] }];
        store.index(&batch).await.unwrap();
        store.index(&batch).await.unwrap();
    }
    for (query, expected) in [
        ("disk & full", "a1 b2"),
        ("web 01", "a1"),
        ("disk ful*", "a1"),
        ("ful", ""),
        ("cache miss", "c3"),
        ("miss cache", ""),
        (&long_word, "c3"),
        (&long_word[1..], ""),
        ("障 害 | is full", "b2 d4"),
    ] {
        assert_eq!(find(&store, query, SearchOrder::Oldest).await, expected, "{query:.40}");
    }
    assert!(find(&store, "disk | quota", SearchOrder::Best).await.starts_with("d4 f6"));
    assert_eq!(store.messages_from("a1", 0, 5).await.unwrap(), ["event 1"]);

    let lease = store.take_session("b2", "second").await.unwrap();
    store.append(&lease, 9, vec![event(2), Write::Status("completed")]).await.unwrap();
    assert_eq!(store.backlogs().await.unwrap().pop().map(|backlog| backlog.indexed), Some(1));
    store.delete_session("a1").await.unwrap();
    assert_eq!(find(&store, "disk", SearchOrder::Newest).await, "f6 b2");
}

async fn find(store: &Store, query: &str, order: SearchOrder) -> String {
    let phrase = |text: &str| Phrase {
        words: text.trim_end_matches('*').split(' ').map(String::from).collect(),
        open_ended: text.ends_with('*'),
    };
    let alternatives: Vec<_> = query.split(" | ").map(|all| all.split(" & ").map(phrase).collect()).collect();
    let filter = SearchFilter { user: Some("ops"), except_session: None, roles: &["user"], order, sessions: 9 };
    let hits = store.search(&alternatives, &filter).await.unwrap();
    hits.into_iter().map(|hit| hit.session).collect::<Vec<_>>().join(" ")
}
