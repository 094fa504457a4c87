use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use posel_tests::{Rig, ScriptedModel, Step, assert_contains, eventually_some, json};

use super::{YEARLY, add, history, history_with, try_now};

const SECRET: &str = "dummy-webhook-90b1c37a";

/// A server that answers posts with these statuses, and then with 200.
fn receiver(statuses: &[u16]) -> ScriptedModel {
    let (server, answer) = (ScriptedModel::start(), |status| Step::body(status, "text/plain", "ok"));
    server.lenient().script(statuses.iter().copied().map(answer)).respond(move |_| answer(200));
    server
}

#[test]
fn a_result_is_posted_masked_and_as_text_until_it_is_taken() {
    let (rig, hook) = (Rig::new(), receiver(&[503, 429]));
    rig.write(rig.profile().join(".env"), format!("KEY={SECRET}\nHOOK={}/T0/private-part\n", hook.url()));
    add(&rig, "job", YEARLY, &["--webhook", "${HOOK}", "--command", r#"echo "<!channel> \"a\" & $KEY""#]);
    assert_eq!(try_now(&rig, "job")["delivery_error"], "the server answered 503 Service Unavailable");

    let _server = rig.serve();
    history_with(&rig, "job", |run| run["delivery"] == "sent");
    let posts = hook.requests();
    assert_eq!((posts.len(), posts[2].path.as_str()), (3, "/v1/T0/private-part"));
    assert_eq!(posts[0].headers["idempotency-key"], posts[2].headers["idempotency-key"]);
    let text = posts[2].body()["text"].as_str().unwrap();
    assert!(
        text.starts_with("Posel job job: ran (") && text.ends_with("\n&lt;!channel&gt; \"a\" &amp; ***KEY***"),
        "{text}"
    );
    rig.posel(["cron", "show", "job"]).ok().prints("127.0.0.1").hides("private-part");
}

#[test]
fn a_template_gets_only_failures_and_missed_slots() {
    let (rig, hook) = (Rig::new(), receiver(&[]));
    let options =
        ["--webhook", &hook.url(), "--failures-only", "--template", r#"{"state": "{{status}}", "log": "{{output}}"}"#];
    add(&rig, "lost", "1s", &[&options[..], &["--grace", "1s", "--command", "true"]].concat());
    add(&rig, "job", YEARLY, &[&options[..], &["--command", "cat output; test ! -e broken"]].concat());
    let output = "\", \"state\": \"ran\\ {{job}}\n";
    rig.write("output", output);
    assert_eq!(try_now(&rig, "job")["status"], "ran");
    rig.write("broken", "");
    assert_eq!(try_now(&rig, "job")["delivery"], "sent");

    std::thread::sleep(std::time::Duration::from_millis(3200));
    let _server = rig.serve();
    hook.wait_for_requests(2);
    let bodies: Vec<_> = hook.requests().iter().map(|post| post.body().clone()).collect();
    assert_eq!(bodies, [json!({"state": "failed", "log": output}), json!({"state": "missed", "log": ""})]);
}

#[test]
fn silence_is_not_posted_and_a_refusal_is_not_repeated() {
    let (rig, hook) = (Rig::new(), receiver(&[404]));
    rig.script([Step::say("[SILENT]"), Step::say("news")]);
    add(&rig, "job", YEARLY, &["--webhook", &hook.url(), "look"]);
    assert!(try_now(&rig, "job")["delivery"].is_null());
    rig.posel(["cron", "run", "job"]).ok().says("webhook failed: the server answered 404");
    assert_eq!((hook.requests().len(), &history(&rig, "job")[1]["output"]), (1, &json!("news")));
}

#[test]
fn a_running_controller_keeps_fetching_the_heartbeat_url() {
    let (rig, monitor) = (Rig::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    monitor.set_nonblocking(true).unwrap();
    let url = format!("http://{}/alive", monitor.local_addr().unwrap());
    rig.config(json!({"cron": {"heartbeat_url": url, "heartbeat_seconds": 1}}));
    let server = rig.serve();
    for status in [200, 500] {
        let (mut stream, _) = eventually_some("a beat", || monitor.accept().ok());
        let head: Vec<_> =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert_contains(&head[0], "GET /alive");
        write!(stream, "HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n").unwrap();
    }
    server
        .until("the warning", || server.stderr().contains("cron.heartbeat_url: the server answered 500").then_some(()));
}
