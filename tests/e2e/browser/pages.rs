//! Reading pages and acting on them.

use posel_tests::{Step, assert_contains, json};

use super::{PASSWORD, click, on, open, rig, site, type_secret, visits};

#[test]
fn an_agent_logs_in_with_a_secret_and_restarts_a_service() {
    let (rig, site) = (rig(), site());
    let results = rig.agent([
        open(&site.url("/console")),
        on("browser_type", "\"User\"", json!({"text": "ada"})),
        type_secret("ADMIN"),
        click("\"Log in\""),
        click("link \"Services\""),
        click("billing |"),
        Step::call("browser_snapshot", json!({})),
        Step::call("browser_dialog", json!({"action": "accept"})),
        Step::call("browser_console", json!({})),
    ]);
    assert_contains(&results[2], "(hidden)");
    assert_contains(&results[3], "# Welcome");
    assert_contains(&results[4], "Name | Action");
    for result in &results[5..7] {
        assert_eq!(result["dialog"], json!({"type": "confirm", "message": "Restart billing?"}), "{result}");
    }
    assert_contains(&results[7]["changes"], "+billing is running again");
    assert_contains(&results[8], "logged in with ***ADMIN***");
    assert_eq!((visits(&site, &format!("/login?ada:{PASSWORD}")), visits(&site, "/restart?billing")), (1, 1));
    assert!(rig.model().requests().iter().all(|request| !request.text().contains(PASSWORD)));
}

#[test]
fn a_stale_reference_clicks_nothing() {
    let (rig, site) = (rig(), site());
    let delete = || Step::call("browser_click", json!({"ref": "@e1"}));
    let results = rig.agent([
        open(&site.url("/widgets")),
        click("\"Sort\""),
        delete(),
        click("\"Shy\""),
        Step::call("browser_snapshot", json!({})),
        open(&site.url("/widgets")),
        delete(),
        click("\"Delete\""),
    ]);
    assert_contains(results[0]["snapshot"].as_str().unwrap(), "* web1 [button \"Delete\" @e1]");
    assert_contains(&results[1]["notes"], "alert dialog: sorted");
    [2, 6].into_iter().for_each(|step| assert_contains(&results[step]["error"], "@e1 is stale"));
    assert_contains(&results[3]["error"], "nothing was clicked");
    assert_contains(&results[4]["snapshot"], "nothing yet");
    assert_contains(&results[7]["changes"], "+deleted web1");
}

#[test]
fn lists_keys_frames_tabs_and_downloads() {
    let (rig, site) = (rig(), site());
    let results = rig.agent([
        open(&site.url("/widgets")),
        on("browser_type", "\"Zone\"", json!({"text": "west"})),
        on("browser_type", "\"Find\"", json!({"text": "more than it can hold"})),
        on("browser_type", "\"Find\"", json!({"text": "žluť \"x\""})),
        Step::call("browser_press", json!({"key": "Enter"})),
        click("\"Inner\""),
        click("\"Other\""),
        Step::call("browser_back", json!({})),
        click("\"Save\""),
        Step::call("browser_scroll", json!({"direction": "down"})),
        Step::call("browser_console", json!({})),
        Step::call("browser_console", json!({"expression": "({sum: 1 + 1})"})),
        Step::call("browser_console", json!({"expression": "'😀😀'.slice(0, 3)"})),
        open(&site.url("/other")),
        Step::call("browser_back", json!({})),
    ]);
    let expected = [
        "in the shadow",
        "+zone west",
        "at most 12 characters",
        "value=",
        "+found žluť \\\"x\\\"",
        "framed",
        "# Another page",
        "found žluť",
        "was denied",
        "+more",
        "missing is not defined",
        "{\"sum\":2}",
        "😀\u{fffd}",
        "# Another page",
        "\"Widgets\"",
    ];
    assert_eq!(results.len(), expected.len());
    results.iter().zip(expected).for_each(|(result, part)| assert_contains(result, part));
    assert!(!results[0].to_string().contains("unseen"));
}

#[test]
fn a_script_takes_many_steps_and_a_screenshot_reaches_the_model() {
    let (rig, site) = (rig(), site());
    let code = format!(
        "from posel import *\nbrowser_navigate({:?})\nprint(browser_click('@e1')['changes'])",
        site.url("/widgets")
    );
    let results = rig.agent([
        Step::call("browser_exec", json!({"code": code})),
        Step::call("browser_vision", json!({"question": "What is there?", "annotate": true})),
        Step::say("some buttons"),
        open(&site.url("/careless")),
        Step::call("browser_vision", json!({"question": "And now?"})),
    ]);
    assert_contains(&results[0]["output"], "+deleted web1");
    assert_eq!(results[1]["analysis"], "some buttons", "{}", results[1]);
    assert!(std::fs::read(results[1]["file_path"].as_str().unwrap()).unwrap().starts_with(b"\x89PNG"));
    assert!(rig.model().requests()[2].text().contains("data:image/"));
    assert_contains(&results[3]["error"], "the page shows ***ADMIN***");
}
