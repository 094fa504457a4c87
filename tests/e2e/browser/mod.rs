//! The browser tools, in real Chromium, on pages that the tests serve. Dropping a rig checks it for leaked secrets.

mod frames;
mod lifetime;
mod limits;
mod pages;

use posel_tests::{Rig, Step, Value, WebServer, json};

const PASSWORD: &str = "vN4-q8Lw2zRk7Tp";

fn rig() -> Rig {
    let rig = Rig::new();
    rig.config(json!({"security": {"allow_private_urls": ["127.0.0.1"]}, "browser": {"command_timeout": 60}}));
    rig.write(rig.profile().join(".env"), format!("ADMIN={PASSWORD}\nOPENAI_API_KEY=provider-0123456789\n"));
    rig
}

fn site() -> WebServer {
    let site = WebServer::start();
    for (path, html) in [
        ("/console", include_str!("console.html")),
        ("/login", "yes"),
        ("/restart", "is running again"),
        ("/widgets", include_str!("widgets.html")),
        ("/other", "<h1>Another page</h1>"),
        ("/careless", &format!("Your password is {PASSWORD}")),
    ] {
        site.page(path, "text/html; charset=utf-8", html);
    }
    site
}

fn visits(site: &WebServer, path: &str) -> usize {
    site.visits().iter().filter(|visit| visit.head.starts_with(&format!("GET {path} "))).count()
}

fn open(url: &str) -> Step {
    Step::call("browser_navigate", json!({"url": url}))
}

/// A call on the element whose reference last followed `label` in a result, as a model would find it.
fn on(tool: &'static str, label: &'static str, arguments: Value) -> Step {
    Step::with(move |request| {
        let shown = |result: &Value| result["snapshot"].as_str().or(result["changes"].as_str()).map(str::to_owned);
        let shown: String = request.results().iter().filter_map(shown).collect();
        let reference =
            shown.rsplit_once(label).and_then(|(_, after)| after.split([' ', ']']).find(|word| word.starts_with('@')));
        let mut arguments = arguments.clone();
        arguments["ref"] = reference.unwrap_or(&shown).into();
        Step::call(tool, arguments)
    })
}

fn click(label: &'static str) -> Step {
    on("browser_click", label, json!({}))
}

fn type_secret(name: &str) -> Step {
    on("browser_type", "\"Password\"", json!({"secret": name}))
}
