//! The browser, as an agent waits for it.

use posel_tests::{Rig, Step, WebServer, json};

use crate::measure::Times;

const ELEMENTS: usize = 2000;
const RUNS: usize = 20;

/// A table with a link and a button in each row: 2,000 references, in 6,000 elements.
pub fn snapshot() {
    let row = |n| format!("<tr><td><a href=/{n}>host{n}</a><td>up<td><button>Restart</button>");
    let page = format!("<!doctype html><table>{}</table>", (0..ELEMENTS / 2).map(row).collect::<String>());
    let (rig, site) = (Rig::new(), WebServer::start());
    rig.model().lenient();
    rig.config(json!({"security": {"allow_private_urls": ["127.0.0.1"]}, "model": {"context_length": 2_000_000}}));
    let snapshots = (0..RUNS).map(|_| Step::call("browser_snapshot", json!({})));
    let results = rig.agent(
        [Step::call("browser_navigate", json!({"url": site.page("/", "text/html", page)}))]
            .into_iter()
            .chain(snapshots),
    );
    assert!(results.len() == RUNS + 1 && results.iter().all(|result| result["element_count"] == ELEMENTS));

    let requests = rig.model().requests();
    let mut steps = requests.windows(2).map(|pair| pair[1].received - *pair[0].answered.get().unwrap());
    steps.by_ref().take(1).collect::<Times>().print("posel: start Chromium and open the page");
    steps.collect::<Times>().print("posel: a snapshot of 2,000 controls");
}
