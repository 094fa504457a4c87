//! Where pages may connect, and which of them get a secret.

use posel_tests::{Step, WebServer, assert_contains, json};

use super::{click, on, open, rig, site, type_secret};

#[test]
fn no_request_of_a_page_reaches_an_address_that_is_not_allowed() {
    let (rig, allowed, private) = (rig(), site(), WebServer::start_at("127.0.0.2"));
    let there = private.page("/", "text/plain", "private");
    allowed.answer("/away", 302, &format!("location: {there}"), "");
    let page = format!(
        "<img src={there}><iframe src={there}></iframe><script>
         const socket = new Promise((done) => (new WebSocket('{there}'.replace('http', 'ws')).onerror = done));
         const ended = Promise.allSettled([socket, fetch('{there}')]).then(() => 'ended')</script>"
    );
    allowed.page("/", "text/html", page);
    let file = format!("file://{}", rig.write("page.html", "local").display());
    let results = rig.agent([
        open(&private.url("/")),
        open(&allowed.url("/away")),
        open(&allowed.url("/")),
        Step::call("browser_console", json!({"expression": "ended"})),
        open(&file),
        open(&format!("view-source:{file}")),
    ]);
    results[..3].iter().for_each(|result| assert_contains(result, "127.0.0.2 is not a public address"));
    assert_eq!(results[3]["result"], "ended");
    results[4..].iter().for_each(|result| assert_contains(&result["error"], "only http:// and https://"));
    assert!(private.visits().is_empty());
}

#[test]
fn a_secret_goes_unasked_only_to_its_own_sites() {
    let (rig, own, other) = (rig(), site(), site());
    rig.env("LOOSE", "loose-0123456789")
        .config(json!({"secrets": {"ADMIN": {"sites": [own.url("")]}, "LOOSE": {"sites": []}}}));
    let model = rig.script([
        open(&other.url("/console")),
        type_secret("ADMIN"),
        type_secret("LOOSE"),
        type_secret("OPENAI_API_KEY"),
        on("browser_type", "\"Password\"", json!({"text": "$ADMIN"})),
        open(&own.url("/console")),
        type_secret("ADMIN"),
        Step::call("browser_console", json!({"expression": "document.title"})),
        Step::say("done"),
    ]);
    rig.posel(["run", "log in"]);
    let results = model.last().results();
    let refusals = ["sites does not list", "needs approval", "not one of the secrets", "as `secret`"];
    results[1..].iter().zip(refusals).for_each(|(result, why)| assert_contains(&result["error"], why));
    assert_contains(&results[6], "(hidden)");
    assert_contains(&results[7]["error"], "needs approval");
}

#[test]
fn a_read_only_run_reads_and_gives_no_input() {
    let (rig, site) = (rig(), site());
    let model = rig.script([
        open(&site.url("/widgets")),
        click("\"Delete\""),
        on("browser_type", "\"Find\"", json!({"text": "x"})),
        Step::call("browser_press", json!({"key": "Enter"})),
        Step::call("browser_console", json!({"expression": "1"})),
        Step::call("browser_snapshot", json!({"full": true})),
        Step::say("done"),
    ]);
    rig.posel(["run", "--read-only", "look"]);
    let results = model.last().results();
    results[1..5].iter().for_each(|result| assert_contains(&result["error"], "read-only"));
    assert_contains(&results[5]["snapshot"], "nothing yet");
    assert_contains(&results[5]["snapshot"], &site.url("/other"));
    assert_contains(&results[5]["snapshot"], &format!("{}]", site.url("/login")));
}
