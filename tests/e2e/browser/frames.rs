//! Frames of other origins: one in the page's process, and one in a process of its own.

use posel_tests::{Step, WebServer, assert_contains, json};

use super::{PASSWORD, click, on, open, rig, site, type_secret, visits};

#[test]
fn frames_of_other_origins_are_read_and_used_in_their_place() {
    let (rig, portal, neighbour, foreign) = (rig(), site(), site(), WebServer::start_at("127.0.0.2"));
    foreign.page("/console", "text/html", include_str!("console.html"));
    foreign.page("/login", "text/plain", "yes");
    let button = "<button onclick=\"this.after(' pressed')\">Deep</button>";
    let deep = foreign.page("/deep", "text/html", button);
    let nested = neighbour.page("/nested", "text/html", format!("next door<iframe src={deep}></iframe>"));
    let page = format!(
        "<p style='height: 2000px'>top</p><iframe src={nested}></iframe><p>between</p><iframe src={}></iframe>
         <button onclick='frames[0].location = \"/other\"'>Replace</button>",
        foreign.url("/console")
    );
    let careless = foreign.page("/careless", "text/html", PASSWORD);
    rig.config(json!({
        "security": {"allow_private_urls": ["127.0.0.1", "127.0.0.2"]},
        "secrets": {"ADMIN": {"sites": [foreign.url("")]}},
    }));
    let results = rig.agent([
        open(&portal.page("/", "text/html", page)),
        click("\"Deep\""),
        on("browser_type", "\"User\"", json!({"text": "ada"})),
        type_secret("ADMIN"),
        Step::call("browser_press", json!({"key": "Enter"})),
        click("\"Replace\""),
        click("\"Deep\""),
        open(&portal.page("/shown", "text/html", format!("<iframe src={careless}></iframe>"))),
        Step::call("browser_vision", json!({"question": "What is there?"})),
    ]);
    let snapshot = results[0]["snapshot"].as_str().unwrap();
    assert_contains(snapshot, "\n next door\n frame: 127.0.0.2:");
    assert_contains(snapshot, "]\nbetween\n");
    assert_contains(&results[1]["changes"], "pressed");
    assert_contains(&results[3]["changes"], "(hidden)");
    assert_contains(&results[4]["changes"], "# Welcome");
    assert_eq!(visits(&foreign, &format!("/login?ada:{PASSWORD}")), 1);
    assert_contains(&results[5]["changes"], "# Another page");
    assert_contains(&results[6]["error"], "is stale");
    assert_contains(&results[8]["error"], "the page shows ***ADMIN***");
}
