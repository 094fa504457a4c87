//! What only a database across a network can do to its clients.

use posel_store::{DatabaseUrl, Store, StoreError, TokenRow};
use posel_tests::{Launch, Postgres, Relay, Rig, assert_contains};

use super::{connect, event, session};

async fn refusal(url: &str) -> String {
    let error = Store::connect(&url.parse().unwrap()).await.err().expect("it is refused").to_string();
    assert!(!error.contains(Postgres::PASSWORD), "{error}");
    error
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn appends_ride_out_a_restart_and_a_crash() {
    let server = Postgres::start();
    let store = connect(&server.url()).await;
    let lease = session(&store, "abc").await;
    let restarts = tokio::task::spawn_blocking(move || {
        server.restart();
        server.crash();
        server.resume();
        server
    });
    let mut stored = 1;
    while !restarts.is_finished() {
        stored += 1;
        store.append(&lease, 2, vec![event(stored)]).await.unwrap();
        assert!(store.holds(&lease).await.unwrap());
    }
    let _server = restarts.await.unwrap();
    assert_eq!(store.events("abc", 0).await.unwrap(), Vec::from_iter((1..=stored).map(|n| format!("event {n}"))));
}

#[tokio::test]
async fn a_commit_that_gets_no_answer_counts_once() {
    let server = Postgres::start();
    let relay = Relay::to(server.address);
    let store = connect(&Postgres::url_at(relay.address())).await;
    let lease = session(&store, "abc").await;
    // The first is lost before its commit, and the second after it.
    for (position, lost) in [(2, "event 2"), (3, "COMMIT")] {
        relay.lose_answer_to(lost);
        store.append(&lease, 2, vec![event(position)]).await.unwrap();
        assert!(!relay.is_armed());
    }
    assert_eq!(store.events("abc", 0).await.unwrap(), ["event 1", "event 2", "event 3"]);

    // Repeating these would raise the epoch twice, and find the name taken.
    relay.lose_answer_to("COMMIT");
    assert_eq!(store.take_session("abc", "second").await.unwrap().epoch, 2);
    relay.lose_answer_to("COMMIT");
    let token = TokenRow { name: "ci".into(), hash: "h".into(), body: String::new(), created_ms: 1, expires_ms: 9 };
    assert!(store.add_token(&token).await.unwrap() && !relay.is_armed());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_controller_that_is_cut_off_in_a_transaction_loses_its_lock() {
    let server = Postgres::start();
    let relay = Relay::delayed(server.address, std::time::Duration::from_millis(20));
    let (first, second) = (connect(&Postgres::url_at(relay.address())).await, connect(&server.url()).await);
    let lease = session(&first, "abc").await;
    let long = tokio::spawn(async move { first.append(&lease, 2, (2..50_000).map(event).collect()).await });
    posel_tests::eventually("the append's lock", || {
        server.sql("SELECT count(*) FROM pg_locks WHERE relation = 'events'::regclass AND mode = 'RowExclusiveLock'")
            != "0"
    });
    relay.hold();
    second.take_session("abc", "second").await.unwrap();
    relay.release();
    assert!(matches!(long.await.unwrap(), Err(StoreError::Fenced)));
    assert_eq!(second.events("abc", 0).await.unwrap(), ["event 1"]);
}

#[tokio::test]
async fn a_database_that_cannot_be_used_is_refused_without_its_password() {
    let server = Postgres::start();
    assert_contains(&refusal(&server.url().replace("posel:", "posel:x")).await, "password authentication failed");
    assert_contains(&refusal(&(server.url() + "2")).await, "database \"postgres2\" does not exist");
    assert_contains(&refusal(&(server.url() + "?sslmode=require")).await, "does not support TLS");
    server.sql("CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' LOCALE_PROVIDER libc TEMPLATE template0");
    assert_contains(&refusal(&(server.url() + "?dbname=latin")).await, "Posel needs UTF8");

    connect(&server.url()).await.close().await;
    server.sql("UPDATE store SET format = 999");
    assert_contains(&refusal(&server.url()).await, "format 999");
    assert_eq!(server.sql("SELECT format FROM store"), "999");

    for url in ["mysql://u:hunter2@db/x", "postgres://u:1/hunter2@db/x", "postgres://db?sslmod=hunter2", "hunter2"] {
        assert!(!url.parse::<DatabaseUrl>().unwrap_err().to_string().contains("hunter2"));
    }
}

#[tokio::test]
async fn the_server_is_checked_against_the_authority_that_is_named() {
    let (rig, server) = (Rig::new(), Postgres::start());
    for name in ["right", "wrong"] {
        let words = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem \
             -addext subjectAltName=IP:{} -addext basicConstraints=critical,CA:FALSE",
            server.address.ip()
        );
        rig.program("openssl").args(words.split_whitespace()).run().ok();
    }
    server.require_tls(&rig.read("right.pem"), &rig.read("right.key"));
    let trusting = |name: &str| format!("{}?sslrootcert={}/{name}.pem", server.url(), rig.work().display());
    session(&connect(&trusting("right")).await, "abc").await;
    assert_contains(&refusal(&trusting("wrong")).await, "certificate");
    assert_contains(&refusal(&(trusting("wrong") + "&sslmode=require")).await, "certificate");
    assert_contains(&refusal(&(server.url() + "?sslmode=disable")).await, "no encryption");
}
