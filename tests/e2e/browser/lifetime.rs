//! When the browser starts and ends, and whose it is.

use posel_tests::{Launch, Rig, Step, assert_contains, eventually, eventually_some, json};

use super::{open, rig, site, visits};

fn is_tidy(rig: &Rig) -> bool {
    let is_browsers = |entry: std::fs::DirEntry| {
        ["posel-browser", "chromium"].iter().any(|part| entry.file_name().to_string_lossy().contains(part))
    };
    rig.processes_with("posel-browser-").is_empty()
        && !std::fs::read_dir(rig.root().join("tmp")).unwrap().flatten().any(is_browsers)
}

fn evaluate(expression: &str) -> Step {
    Step::call("browser_console", json!({"expression": expression}))
}

#[test]
fn a_sub_agent_has_its_own_context_and_the_browser_ends_with_the_session() {
    let (rig, site) = (rig(), site());
    let _server = rig.serve();
    let results = rig.agent([
        open(&site.url("/other")),
        evaluate("document.cookie = 'who=parent'"),
        Step::call("delegate_task", json!({"goal": "look"})),
        open(&site.url("/other")),
        evaluate("`[${document.cookie}]`"),
        Step::with(|request| {
            Step::say(&format!("the child has {}", request.last_result()["result"].as_str().unwrap()))
        }),
        evaluate("document.cookie"),
    ]);
    assert_contains(&results[2], "the child has []");
    assert_eq!(results[3]["result"], "who=parent");
    eventually("the browser and its profile are gone", || is_tidy(&rig));
}

#[test]
fn a_killed_controller_leaves_no_browser_and_repeats_no_call() {
    let (rig, site) = (rig(), site());
    // The site never answers this.
    rig.model().script_by_turn([open(&site.url("/order")), Step::say("done")]);
    let run = rig.spawn(["run", "--json", "order"]);
    let session = run.session();
    run.until("the page is asked for", || site.visits().pop());
    assert!(!is_tidy(&rig));
    run.kill();
    eventually("the browser and its profile are gone", || is_tidy(&rig));
    rig.posel(["run", "--resume", &session]).ok();
    assert_eq!(rig.model().last().last_result()["outcome"], "unknown");
    assert_eq!(visits(&site, "/order"), 1);
}

#[test]
fn a_browser_at_a_cdp_url_is_used_and_left_running() {
    let (rig, site) = (rig(), site());
    let mut chromium = rig.program("chromium");
    chromium.args(["--headless", "--remote-debugging-port=0", "--user-data-dir=theirs", "--no-startup-window"]);
    chromium.args(["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]);
    let mut chromium = chromium.start();
    let port =
        eventually_some("its port", || Some(rig.read("theirs/DevToolsActivePort").split_once('\n')?.0.to_owned()));
    rig.config(json!({"browser": {"cdp_url": format!("http://127.0.0.1:{port}")}}));
    assert_contains(rig.call("browser_navigate", json!({"url": site.url("/other")})), "# Another page");
    rig.config(json!({"security": {"allow_private_urls": false}}));
    assert_contains(rig.call("browser_navigate", json!({"url": site.url("/other")})), "not a public address");
    assert!(chromium.is_running());
}

#[test]
fn a_browser_that_cannot_start_says_why() {
    let rig = rig();
    rig.config(json!({"browser": {"executable_path": rig.work().join("no-such-browser")}}));
    let result = rig.call("browser_navigate", json!({"url": "http://127.0.0.1:1/"}));
    assert_contains(&result["error"], "no-such-browser");
    assert!(is_tidy(&rig));
}
