use posel_tests::{Launch, Rig, Value, WebServer, assert_contains, json};

use crate::toolsets::listing;

const DUCKDUCKGO: &str = r#"
<div class="result result--ad"><a class="result__a" href="https://duckduckgo.com/y.js">Buy</a></div>
<div class="result web-result"><h2><a class="result__a" href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fexample.org%2F&amp;rut=1">
  Title</a></h2><a class="result__snippet">Some <b>words</b></a></div>"#;

fn service(backend: &str) -> (Rig, WebServer) {
    let (rig, server) = (Rig::new(), WebServer::start());
    rig.config(json!({"web": {"backend": backend, "base_url": server.url("")}}));
    rig.env("BRAVE_SEARCH_API_KEY", "brave-key-123").env("TAVILY_API_KEY", "tavily-key-123");
    (rig, server)
}

fn search(rig: &Rig) -> Value {
    rig.call("web_search", json!({"query": "a&b c"}))
}

#[test]
fn each_service_is_asked_in_its_own_way() {
    let results = json!({"results": [{"title": "Title", "url": "https://example.org/", "content": "Some words"}]});
    let brave = json!({"title": "Title", "url": "https://example.org/", "description": "Some <strong>words</strong>"});
    let cases = [
        ("ddgs", "/html/", DUCKDUCKGO.to_owned(), ["GET", "?q=a%26b+c&b="]),
        ("searxng", "/search", results.to_string(), ["GET", "?q=a%26b+c&format=json"]),
        ("tavily", "/search", results.to_string(), ["Bearer tavily-key-123", r#"{"query":"a&b c","max_results":5}"#]),
        (
            "brave",
            "/res/v1/web/search",
            json!({"web": {"results": [brave]}}).to_string(),
            ["x-subscription-token: brave-key-123", "?q=a%26b+c&count=5"],
        ),
    ];
    for (backend, path, answer, sent) in cases {
        let (rig, server) = service(backend);
        server.page(path, "text/plain", answer);
        let hit = json!({"title": "Title", "url": "https://example.org/", "description": "Some words", "position": 1});
        assert_eq!(search(&rig), json!({"success": true, "data": {"web": [hit]}}), "{backend}");
        let visit = server.visits().remove(0);
        sent.iter().for_each(|part| assert_contains(format!("{}{}", visit.head, visit.body), part));
    }
}

#[test]
fn a_block_page_or_rate_limit_is_not_an_empty_result() {
    let (rig, server) = service("ddgs");
    for (status, cause) in [(202, "blocking"), (429, "rate limit"), (200, "block page")] {
        server.answer("/html/", status, "content-type: text/html", "<div class=anomaly-modal>Select the ducks</div>");
        assert_contains(&search(&rig)["error"], cause);
    }
    server.page("/html/", "text/html", "<div class='result result--no-result'><div class=no-results>No results.");
    assert_eq!(search(&rig)["data"]["web"], json!([]));
    assert_contains(rig.call("web_search", json!({"query": "is tavily-key-123 valid"})), "may not be sent");

    let (rig, server) = service("tavily");
    server.answer("/search", 432, "x: y", r#"{"detail": {"error": "over the plan"}}"#);
    assert_contains(&search(&rig)["error"], "quota is used up (over the plan)");
}

#[test]
fn a_real_searx_gives_results_none_or_its_failure() {
    let (rig, engine) = (Rig::new(), WebServer::start());
    let found = |found: Value| engine.page("/", "application/json", json!({"found": found}).to_string());
    let url = found(json!([{"link": "https://example.org/", "name": "Title", "text": "Some words"}]));
    // Debian's packages are for Debian's Python.
    let searx = rig.program("/usr/bin/python3").args(["-c", include_str!("serve_searx.py"), &url]).start();
    let port = searx.until("its port", || Some(searx.stdout().strip_suffix('\n')?.to_owned()));
    rig.env("SEARXNG_URL", format!("http://127.0.0.1:{port}")).config(json!({"web": {"timeout": 90}}));
    let hit = json!({"title": "Title", "url": "https://example.org/", "description": "Some words", "position": 1});
    assert_eq!(search(&rig)["data"]["web"], json!([hit]));
    assert_contains(&engine.visits()[0].head, "?q=a%26b+c ");
    found(json!([]));
    assert_eq!(search(&rig)["data"]["web"], json!([]));
    engine.answer("/", 429, "x: y", "slow down");
    assert_contains(&search(&rig)["error"], "got no answer from its engines");
}

#[test]
fn web_search_belongs_to_web_and_not_to_browser() {
    for (on, off, expected) in [("web", "browser", true), ("browser", "web", false)] {
        let rig = Rig::new();
        rig.config(json!({"toolsets": [on], "agent": {"disabled_toolsets": [off]}}));
        let listed = listing(&rig, &[]).into_iter().find(|tool| tool["name"] == "web_search").unwrap();
        rig.agent([]);
        assert_eq!(
            (listed["enabled"] == true, rig.model().last().tools().contains(&"web_search")),
            (expected, expected)
        );
    }
}
