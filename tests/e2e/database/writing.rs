//! Writes this version's fixture. That of a released version must never be written again.

use std::fs;

use posel_store::{Store, VisitRow, Write};
use posel_tests::{Hub, Postgres, Step, WebServer, eventually, json};

use super::fixture::{Fixture, NAMED_SECRET, SPEECH, UNNAMED_SECRET, User, copy};

/// In the year 2200.
const NEVER_MS: i64 = 7_258_118_400_000;
const VIEWS: [&str; 10] = [
    "sessions list --all --json",
    "sessions search standby --json",
    "jobs list --all --json",
    "audit --json",
    "memory list --json",
    "cron list --json",
    "cron history nightly --json",
    "token list --json",
    "worker list --json",
    "targets --json",
];

#[tokio::test]
#[ignore = "it changes the repository: see docs/database.md"]
async fn write_the_fixture() {
    let (rig, speech) = (Fixture::rig(), WebServer::start());
    speech.page("/v1/audio/speech", "audio/mpeg", SPEECH);
    let tts = json!({"openai": {"base_url": speech.url("/v1"), "api_key": "speech-key-1"}});
    rig.config(json!({"tts": tts, "toolsets": ["terminal", "memory", "delegation", "todo", "tts"]})).model();
    let hub = Hub::start(&rig);
    let (token, join_token) = (hub.token(&["ann", "--role", "admin"]), hub.token(&["--worker", "spare"]));
    let user = User { rig: &rig, url: &hub.url, token: &token };
    let machine = hub.join("edge");
    rig.script([
        Step::run("seq 2000").thinking("Counting first."),
        Step::call("memory", json!({"action": "add", "target": "memory", "content": "db02 is the standby"})),
        Step::call("delegate_task", json!({"goal": "Say hello"})),
        Step::say("Hello"),
        Step::say("db02 is the standby. Žluťoučký kůň."),
    ]);
    let agent = user.posel(&["run", "--yes", "--json", "--on", "edge", "Find the standby"]).session();
    user.posel(&["exec", "--on", "edge", "--background", "--", "echo in the background"]);
    eventually("the job's end", || !user.posel(&["jobs", "list"]).stdout.contains("running"));
    let made = user.posel(&["tools", "call", "text_to_speech", r#"{"text": "Hello"}"#]).json();
    let command = format!("printf '{NAMED_SECRET} {UNNAMED_SECRET}' | rev");
    user.posel(&["cron", "add", "nightly", "0 3 * * *", "--timezone", "UTC", "--on", "local", "--command", &command]);
    user.posel(&["cron", "run", "nightly"]);
    user.posel(&["cron", "pause", "nightly"]);
    user.posel(&["sessions", "search", "standby"]);
    drop((machine, hub));

    // No command makes a token that lasts, and only a container leaves a visit.
    let store = Store::open(&rig.profile().join("posel.db")).await.unwrap();
    for row in store.tokens().await.unwrap() {
        store.remove_token(&row.name).await.unwrap();
        store.add_token(&posel_store::TokenRow { expires_ms: NEVER_MS, ..row }).await.unwrap();
    }
    for row in store.join_tokens(0).await.unwrap() {
        store.remove_join_token(&row.hash).await.unwrap();
        store.add_join_token(&posel_store::JoinTokenRow { expires_ms: NEVER_MS, ..row }).await.unwrap();
    }
    let row = store.sessions_starting_with(&agent).await.unwrap().remove(0);
    let visit = VisitRow { user: "ann".into(), target: "scratch".into(), incarnation: "1".into() };
    let lease = store.take_session(&agent, &row.holder).await.unwrap();
    store.append(&lease, row.updated_ms, vec![Write::Visit(visit)]).await.unwrap();
    store.close().await;

    let directory = Fixture::directory().join(env!("CARGO_PKG_VERSION"));
    drop(fs::remove_dir_all(&directory));
    fs::create_dir_all(directory.join("profile")).unwrap();
    for name in ["posel.db", "posel.key", "session-files"] {
        copy(&rig, &rig.profile().join(name), &directory.join("profile"));
    }
    let database = Postgres::start();
    super::import(&rig, &database).ok();
    fs::write(directory.join("postgres.sql"), database.dump()).unwrap();

    let hub = Hub::start(&rig);
    let user = User { rig: &rig, url: &hub.url, token: &token };
    let sessions = user.view(VIEWS[0]);
    let exports =
        sessions[0].as_array().unwrap().iter().map(|row| format!("sessions export {}", row["id"].as_str().unwrap()));
    let views =
        VIEWS.map(String::from).into_iter().chain(exports).map(|command| (command.clone(), user.view(&command)));
    let views: serde_json::Map<_, _> = views.collect();
    let known = json!({"token": token, "join_token": join_token, "download": made["download"], "views": views});
    fs::write(directory.join("known.json"), format!("{known:#}\n")).unwrap();
}
