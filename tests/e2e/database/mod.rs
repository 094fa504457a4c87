//! Databases that earlier versions wrote, a profile's move into PostgreSQL, and what a cluster keeps there.

mod fixture;
mod writing;

use std::fs;

use posel_store::Store;
use posel_tests::{Cluster, Hub, Launch, Output, Postgres, Rig, Step, WebServer, assert_contains, eventually, json};

use self::fixture::Fixture;

fn import(rig: &Rig, database: &Postgres) -> Output {
    let mut command = rig.command(["database", "import", &database.url()]);
    command.env("POSEL_CLUSTER_KEY", Cluster::KEY).run().hides(Postgres::PASSWORD)
}

#[test]
fn every_earlier_sqlite_database_opens_whole() {
    for fixture in Fixture::all() {
        let rig = fixture.profile();
        let hub = Hub::start(&rig);
        fixture.assert_whole(&rig, &hub.url);
    }
}

#[test]
fn every_earlier_postgres_database_opens_whole() {
    for fixture in Fixture::all() {
        let cluster = Cluster::builder().controllers(1).rig(Fixture::rig()).database(fixture.postgres()).start();
        fixture.assert_whole(&cluster.rig, &cluster.urls());
    }
}

#[test]
fn a_profile_moves_into_postgres_whole_or_not_at_all() {
    let (fixture, database) = (Fixture::all().pop().unwrap(), Postgres::start());
    let rig = fixture.profile();
    rig.posel(["database", "import", &database.url()]).exits(2).says("POSEL_CLUSTER_KEY is not set");

    // Files are copied last.
    let folder = fs::read_dir(rig.profile().join("session-files")).unwrap().next().unwrap().unwrap().path();
    fs::create_dir(folder.join("unreadable")).unwrap();
    import(&rig, &database).exits(1).says("unreadable");
    assert_eq!(database.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"), "");
    fs::remove_dir(folder.join("unreadable")).unwrap();

    // A controller that has only been started has made a key.
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let store = runtime.block_on(Store::connect(&database.url().parse().unwrap())).unwrap();
    runtime.block_on(store.sealing_key_or("another")).unwrap();
    import(&rig, &database).exits(2).says("a controller is connected");
    runtime.block_on(store.close());
    eventually("its connections to end", || {
        database.sql("SELECT 1 FROM pg_stat_activity WHERE usename = 'posel'").is_empty()
    });

    let listing = import(&rig, &database).ok().stdout;
    assert!(listing.lines().count() > 10 && !listing.lines().any(|line| line.ends_with(" 0")), "{listing}");
    let dump = database.dump();
    import(&rig, &database).ok().says("already");
    assert!(database.dump() == dump, "the second import changed something");
    for secret in ["PRIVATE KEY", &rig.read(rig.profile().join("posel.key")), Cluster::KEY] {
        assert!(!dump.contains(secret), "the database holds {secret}");
    }
    rig.posel(["memory", "add", "something new"]).ok();
    import(&rig, &database).exits(2).says("has changed since");
    let other = Rig::new();
    other.sh("true");
    import(&other, &database).exits(2).says("is in use");

    let cluster = Cluster::builder().controllers(1).rig(Fixture::rig()).database(database).start();
    fixture.assert_whole(&cluster.rig, &cluster.urls());
}

#[test]
fn controllers_share_keys_files_and_notes() {
    let (rig, speech, token) = (Rig::new(), WebServer::start(), "ghp_abcdefghijklmnopqrstuvwxyz0123456789");
    speech.page("/v1/audio/speech", "audio/mpeg", "ID3 sound");
    rig.config(json!({"tts": {"openai": {"base_url": speech.url("/v1"), "api_key": "speech-key-1"}}}));
    rig.script([Step::say("noted")]);
    let cluster = Cluster::builder().controllers(2).rig(rig).start();
    let (first, second) = (cluster.node(0), cluster.node(1));

    first.posel(["cron", "add", "job", "every 52w", "--command", &format!("printf {token} | rev")]).ok();
    second.posel(["cron", "run", "job"]).ok().prints(&token.chars().rev().collect::<String>());
    first.posel(["memory", "add", "db02 is the standby"]).ok();
    second.posel(["run", "look"]).ok();
    assert_contains(cluster.rig.model().last().system(), "db02 is the standby");
    second.posel(["audit"]).ok().prints("cron add");
    let look = json!({"command": format!("cat /proc/{}/cmdline; env", first.pid())}).to_string();
    let shown = first.posel(["tools", "call", "terminal", &look]).ok();
    shown.prints("--database").hides(Postgres::PASSWORD).hides(Cluster::KEY);
    let dump = cluster.database.dump();
    assert!([token, "PRIVATE KEY", Postgres::PASSWORD].iter().all(|secret| !dump.contains(secret)));

    let made = first.posel(["tools", "call", "text_to_speech", r#"{"text": "Hello"}"#]).ok().json();
    let download: Vec<_> = made["download"].as_str().unwrap().split(' ').skip(1).collect();
    first.kill();
    second.posel(download.iter().chain(&["-o", "saved"])).ok();
    assert_eq!(cluster.rig.read("saved"), "ID3 sound");
    second.posel(["sessions", "rm", download[2]]).ok();

    for (key, complaint) in [("0".repeat(64), "is not the key that this database"), ("abc".into(), "64 hex digits")] {
        first.adjust(|command| command.env("POSEL_CLUSTER_KEY", key));
        first.launch();
        eventually(complaint, || first.has_said(complaint) && !first.is_running());
    }
    assert!(cluster.rig.exists(made["file_path"].as_str().unwrap()));
    first.adjust(|command| command.env("POSEL_CLUSTER_KEY", Cluster::KEY));
    first.start();
    assert!(!cluster.rig.exists(made["file_path"].as_str().unwrap()), "a deleted session's file is still there");
}
