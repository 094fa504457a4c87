//! Model servers that refuse, stall, garble or are not there.

use std::net::TcpListener;
use std::time::Duration;

use posel_tests::{Output, Rig, ScriptedModel, Step, assert_contains, json};

/// An error that may be retried without waiting.
fn busy(status: u16) -> Step {
    Step::error(status, "busy").header("retry-after", "0")
}

#[track_caller]
fn failed_run(rig: &Rig) -> (String, Output) {
    let output = rig.posel(["run", "--json", "go"]).exits(1);
    assert_eq!(output.end()["status"], "failed");
    (output.end()["error"].as_str().unwrap().to_owned(), output)
}

#[test]
fn retry_after_is_honoured() {
    let rig = Rig::new();
    let model = rig.script([Step::error(429, "slow down").header("retry-after", "2"), Step::say("hello")]);
    rig.posel(["run", "go"]).ok().prints("hello").says("slow down");
    let requests = model.requests();
    assert!(requests[1].received - requests[0].received >= Duration::from_secs(2));
    assert_eq!(requests[0].bytes, requests[1].bytes);
}

#[test]
fn retries_are_limited() {
    let rig = Rig::new();
    rig.config(json!({"agent": {"api_max_retries": 2}})).model().respond(|_| busy(503));
    assert_contains(failed_run(&rig).0, "503");
    assert_eq!(rig.model().requests().len(), 3);
}

#[test]
fn a_wait_of_hours_is_reported_and_not_sat_out() {
    let rig = Rig::new();
    rig.script([Step::error(429, "daily quota").header("retry-after", "86400")]);
    assert_contains(failed_run(&rig).0, "86400 s");
}

#[test]
fn nothing_of_a_reply_that_broke_off_is_used() {
    let partial = || Step::say("Half of it").and_call("terminal", json!({"command": "touch ran"}));
    let error = r#"data: {"error":{"message":"overloaded","code":502}}"#;
    for broken in [partial().cut(), partial().stall(), Step::chunks([error]), Step::say(" \n")] {
        let rig = Rig::new();
        let model = rig.script([broken, Step::say("All of it")]);
        rig.config(json!({"model": {"stale_timeout_seconds": 2}}));
        assert_eq!(rig.posel(["run", "go"]).ok().stdout, "All of it\n");
        assert!(!rig.exists("ran") && !model.last().text().contains("Half of it"));
    }
}

#[test]
fn fallbacks_are_tried_in_order_and_the_one_that_works_is_kept() {
    let (rig, second, third) = (Rig::new(), ScriptedModel::start(), ScriptedModel::start());
    rig.model().respond(|_| busy(529));
    second.respond(|_| Step::error(404, "no such model"));
    third.script([Step::run("echo step"), Step::say("hello")]);
    let mut last = third.config();
    last["api_mode"] = json!("anthropic_messages");
    rig.config(json!({"fallback_providers": [second.config(), last], "agent": {"api_max_retries": 1}}));
    rig.posel(["run", "go"]).ok().prints("hello").says("falling back");
    assert_eq!([rig.model(), &second, &third].map(|model| model.requests().len()), [2, 1, 2]);
}

#[test]
fn a_fallback_without_its_key_is_left_out_and_a_misspelt_one_is_an_error() {
    let rig = Rig::new();
    rig.script([Step::say("hello")]);
    rig.config(json!({"fallback_providers": [{"provider": "groq"}]}));
    rig.posel(["run", "go"]).ok().prints("hello").says("GROQ_API_KEY");
    rig.config(json!({"fallback_providers": [{"provider": "gruq"}]}));
    rig.posel(["run", "go"]).exits(2).says("gruq");
}

#[test]
fn a_wrong_key_is_one_message_without_the_key_and_the_session_can_go_on() {
    let rig = Rig::new();
    let model = rig.script([
        Step::run("echo once >> log"),
        Step::error(401, &format!("Incorrect API key provided: {}", ScriptedModel::KEY)),
        Step::say("hello"),
    ]);
    let (error, output) = failed_run(&rig);
    for part in [&model.url(), "401", "Incorrect API key", "check the API key"] {
        assert_contains(&error, part);
    }
    assert_eq!(model.requests().len(), 2);
    rig.posel(["run", "--resume", &output.hides(ScriptedModel::KEY).session()]).ok().prints("hello");
    assert_eq!(rig.read("log"), "once\n");
}

#[test]
fn an_unreachable_server_is_named() {
    let rig = Rig::new();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let model = json!({"base_url": format!("http://{closed}/v1"), "default": "m"});
    rig.config(json!({"model": model, "agent": {"api_max_retries": 0}}));
    rig.posel(["run", "go"]).exits(1).says(&closed.to_string()).says("Connection refused");
}

#[test]
fn a_garbling_server_gets_one_line_that_names_the_cause() {
    let rig = Rig::new();
    rig.config(json!({"agent": {"api_max_retries": 0}}));
    let elsewhere = ScriptedModel::start();
    for (step, cause) in [
        (Step::body(200, "text/html", "<html>\n<h1>Please log in</h1>\n</html>"), "Please log in"),
        (Step::body(502, "text/html", "<h1>Bad\n\x1b[2JGateway</h1>".repeat(20_000)), "502"),
        (Step::body(200, "application/json", r#"{"status":"ok"}"#), "not a model's reply"),
        (Step::body(200, "application/json", r#"{"error":"model is loading"}"#), "model is loading"),
        (Step::body(200, "text/event-stream", ""), "empty reply"),
        (Step::chunks(["data: {\"choices\": [{]\n\n"]), "invalid JSON"),
        (Step::chunks([b"data: \xff\xfe\n\n"]), "malformed event stream"),
        (Step::chunks(["data: 7\n\ndata: {\"choices\": [7]}\n\n"]), "before its reply was complete"),
        (Step::body(200, "application/json", vec![b'{'; 65 << 20]), "64 MiB"),
        (Step::error(307, "").header("location", &elsewhere.url()), "redirects"),
    ] {
        rig.script([step]);
        let (error, _) = failed_run(&rig);
        assert_contains(&error, cause);
        assert_contains(&error, &rig.model().url());
        assert!(error.len() < 1000 && !error.contains(char::is_control), "{error}");
    }
    assert!(elsewhere.requests().is_empty());
}
