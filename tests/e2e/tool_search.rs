//! Many tools: what the model is shown, and how it finds and calls the rest.

use std::net::TcpListener;
use std::time::Duration;

use posel_tests::{Launch, McpMock, Rig, Step, Value, assert_contains, eventually, json, repository, skip};

use crate::toolsets::{listing, names};

pub fn tool(name: &str, description: &str) -> Value {
    let parameters = json!({"type": "object", "properties": {"id": {"type": "string", "description": "Which one"}}});
    json!({"name": name, "description": description, "inputSchema": parameters})
}

pub fn serve<'r>(rig: &'r Rig, name: &str, tools: Vec<Value>) -> McpMock<'r> {
    let server = McpMock::new(rig, name);
    server.offer(tools.into()).configure(json!({"tools": {"resources": false}}));
    server
}

fn similar(count: usize) -> Vec<Value> {
    let one = |n| tool(&format!("get_rack_{n}"), &format!("Get the map of rack {n}, and send it to the caller"));
    (0..count).map(one).collect()
}

fn with_many_tools() -> Rig {
    let rig = Rig::new();
    serve(&rig, "racks", similar(200));
    serve(&rig, "dcim", vec![tool("get_rack_map", ""), tool("power.off", "Cuts the power of a machine")]);
    rig
}

fn search(query: &str) -> Step {
    Step::call("tool_search", json!({"query": query}))
}

fn found(result: &Value) -> Vec<String> {
    names(result["matches"].as_array().unwrap())
}

#[test]
fn exact_names_and_servers_come_first_and_weak_hits_are_called_weak() {
    let rig = with_many_tools();
    let queries = ["get_rack_map", "mcp__dcim__get_rack_map", "dcim", "send fax"];
    let results = rig.agent(queries.map(search));
    for exact in &results[..2] {
        assert_eq!((found(exact)[0].as_str(), &exact["note"]), ("mcp__dcim__get_rack_map", &Value::Null));
        assert_eq!(exact["matches"][0]["parameters"]["properties"]["id"]["type"], "string");
    }
    assert!(found(&results[2])[..2].iter().all(|name| name.starts_with("mcp__dcim__")));
    assert_contains(&results[3]["note"], "Nothing matches well");
    assert_contains(&results[3]["toolsets"], "mcp-racks (200)");
    assert!(results[3]["matches"].as_array().unwrap().iter().all(|hit| hit["weak_match"] == true));

    let shown = listing(&rig, &[]).into_iter().filter(|tool| tool["enabled"] == true && tool["deferred"] == false);
    assert_eq!(rig.model().last().tools(), names(&shown.collect::<Vec<_>>()));
    assert_contains(rig.model().requests()[0].text(), "mcp-racks (200 tools), such as get_rack_0");
}

#[test]
fn rules_the_journal_and_the_audit_see_the_tool_inside_tool_call() {
    let rig = with_many_tools();
    let rules = json!([{"action": "deny", "tool": "mcp__dcim__power_off"}]);
    rig.config(json!({"approvals": {"rules": rules}, "tools": {"disabled": ["mcp__racks__get_rack_7"]}}));
    rig.write("data/keep", "");
    let call = |name: &str, arguments: Value| Step::call("tool_call", json!({"name": name, "arguments": arguments}));
    let model = rig.script([
        call("mcp__dcim__get_rack_map", json!({"id": "object"})),
        call("mcp__dcim__get_rack_map", json!(r#"{"id": "text"}"#)),
        Step::call("mcp__dcim__get_rack_map", json!({"id": "direct"})),
        call("mcp__dcim__power_off", json!({})),
        call("terminal", json!({"command": "rm -rf data"})),
        call("mcp__racks__get_rack_7", json!({})),
        Step::call("tool_describe", json!({"name": "mcp__racks__get_rack_8"})),
        Step::call("tool_describe", json!({"name": "mcp__racks__get_rack_7"})),
        search("get_rack_7"),
        call("tool_call", json!({})),
        Step::say("done"),
    ]);
    let run = rig.posel(["run", "--json", "go"]).ok();
    let results = model.last().results();
    results.iter().zip(["object", "text", "direct"]).for_each(|(result, id)| assert_contains(result, id));
    assert_contains(&results[3]["error"], "denied");
    assert!(results[4]["error"].is_string() && rig.exists("data/keep"));
    assert_contains(&results[5]["error"], "disabled");
    assert_eq!(results[6]["parameters"]["type"], "object");
    assert_contains(&results[7]["error"], "disabled");
    assert!(!found(&results[8]).contains(&"mcp__racks__get_rack_7".to_owned()));
    assert_contains(&results[9]["error"], "not tool_call");
    assert_eq!(run.events("tool_call")[0]["tool"], "mcp__dcim__get_rack_map");
    assert_contains(rig.posel(["audit", "--json"]).ok().stdout, "mcp__dcim__power_off");
}

#[test]
fn search_starts_above_the_threshold_or_when_it_is_switched_on() {
    let rig = Rig::new();
    rig.config(json!({"toolsets": ["terminal", "racks"]}));
    serve(&rig, "racks", similar(6));
    for (settings, searchable, deferred) in [
        (json!({"threshold": 10}), true, 0),
        (json!({"threshold": 9}), true, 6),
        (json!({"enabled": "off"}), false, 0),
        (json!({"enabled": "on", "threshold": 100}), true, 6),
    ] {
        rig.config(json!({"tools": {"tool_search": settings}})).agent([]);
        let request = rig.model().last();
        assert_eq!(request.tools().contains(&"tool_search"), searchable, "{settings}");
        assert_eq!(request.tools().iter().filter(|tool| tool.starts_with("mcp__")).count(), 6 - deferred);
        assert_eq!(listing(&rig, &[]).iter().filter(|tool| tool["deferred"] == true).count(), deferred);
    }
}

#[test]
fn the_list_stays_through_a_resume_and_a_newcomer_is_found_by_search() {
    let rig = Rig::new();
    serve(&rig, "racks", similar(2));
    let model = rig.script([Step::say("hello"), search("reboot a switch"), Step::say("done")]);
    rig.posel(["run", "hi"]).ok();
    serve(&rig, "network", vec![tool("reboot_switch", "Reboots a switch")]);
    rig.posel(["run", "--continue", "more"]).ok();
    assert_eq!(model.last().body()["tools"], model.requests()[0].body()["tools"]);
    assert_eq!(found(&model.last().last_result())[0], "mcp__network__reboot_switch");
}

#[test]
fn a_tool_that_a_server_adds_meanwhile_is_found_and_called() {
    let rig = Rig::new();
    let server = serve(&rig, "racks", similar(1));
    let model = rig.model().respond(|request| match request.turn() {
        0 => Step::call("mcp__racks__get_rack_0", json!({})),
        _ if request.last_result().to_string().contains("unlocked") => Step::say("done"),
        _ if request.last_result().to_string().contains("open_door") => {
            Step::call("tool_call", json!({"name": "mcp__racks__open_door", "arguments": {"id": "unlocked"}}))
        }
        _ => search("open a door").after(Duration::from_millis(100)),
    });
    let run = rig.spawn(["run", "--max-turns", "500", "go"]);
    model.wait_for_requests(3);
    server.offer(json!([tool("open_door", "Opens a door")]));
    run.wait().ok();
    assert_eq!(server.calls().last().unwrap()["name"], "open_door");
    assert_eq!(model.last().body()["tools"], model.requests()[0].body()["tools"]);
}

#[test]
fn the_first_request_is_small_however_many_tools_there_are() {
    let rig = Rig::new();
    let first_request = || {
        rig.agent([]);
        rig.model().last().bytes.len()
    };
    let alone = first_request();
    serve(&rig, "racks", similar(5000));
    let with_mcp = first_request();
    println!("the first request has {alone} bytes, and {with_mcp} with 5,000 MCP tools");
    assert!(alone <= 15_000 && with_mcp <= 20_000);

    let result = &rig.agent([Step::call("tool_search", json!({"query": "rack 4321", "limit": 1000}))])[0];
    assert_eq!((found(result)[0].as_str(), found(result).len()), ("mcp__racks__get_rack_4321", 20));
}

#[test]
fn piped_queries_get_a_line_each_and_words_do_when_the_model_cannot_be_had() {
    let rig = with_many_tools();
    let command = || rig.command(["tools", "search", "--limit", "2", "--json"]);
    let output = command().run_with("\u{feff}cut the power\r\n\nzebra\nread_file").ok().says("only lexical");
    let lines: Vec<_> = output.lines().iter().map(|line| names(line.as_array().unwrap())).collect();
    let first: Vec<_> = lines.iter().map(|line| line.first().map(String::as_str)).collect();
    assert_eq!((first, lines[3].len()), (vec![Some("mcp__dcim__power_off"), None, None, Some("read_file")], 2));
    assert_contains(rig.posel(["tools"]).ok().stdout, "lexical until");
    rig.posel(["tools", "search", "send", "fax"]).ok().says("Nothing matches well");
}

#[test]
fn the_hub_is_asked_only_for_many_hidden_tools_and_never_waited_for() {
    let (rig, hub) = (Rig::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    hub.set_nonblocking(true).unwrap();
    rig.env("HF_ENDPOINT", format!("http://{}", hub.local_addr().unwrap()));
    serve(&rig, "racks", similar(30));
    rig.posel(["tools", "search", "rack"]).ok().hides("lexical");
    serve(&rig, "dcim", similar(1));
    rig.config(json!({"tools": {"tool_search": {"semantic": false}}}));
    rig.posel(["tools", "search", "rack"]).ok().hides("lexical");
    assert!(hub.accept().is_err());

    // This hub takes the connection, and never answers.
    rig.config(json!({"tools": null}));
    let asked = std::sync::Mutex::new(None);
    let once_asked = Step::with(move |_| {
        eventually("the download", || hub.accept().map(|link| *asked.lock().unwrap() = Some(link)).is_ok());
        search("rack 7")
    });
    assert_eq!(found(&rig.agent([once_asked])[0])[0], "mcp__racks__get_rack_7");
}

#[test]
fn with_the_real_model_a_tool_is_found_by_meaning() {
    let rig = Rig::new();
    let cache = repository().join("target/embeddings");
    std::fs::create_dir_all(&cache).unwrap();
    std::fs::create_dir_all(rig.profile().join("cache")).unwrap();
    std::os::unix::fs::symlink(&cache, rig.profile().join("cache/embeddings")).unwrap();
    rig.env("HF_ENDPOINT", std::env::var("HF_ENDPOINT").unwrap_or_default());
    for name in ["SSL_CERT_FILE", "SSL_CERT_DIR", "HTTPS_PROXY", "https_proxy"] {
        std::env::var_os(name).map(|value| rig.env(name, value));
    }
    serve(&rig, "racks", [similar(31), vec![tool("forecast", "Tomorrow's weather in a city")]].concat());

    let (query, wanted) = ("is rain likely", "mcp__racks__forecast");
    let best = || rig.posel(["tools", "search", query, "--json"]).ok();
    let first = best();
    if first.stderr.contains("cannot download") {
        return skip(first.stderr.trim());
    }
    assert_eq!(first.json()[0]["name"], wanted);
    assert_contains(rig.posel(["tools"]).ok().stdout, "semantic");

    rig.env("HF_ENDPOINT", "http://127.0.0.1:1");
    rig.config(json!({"tools": {"tool_search": {"model_dir": cache.join("all-MiniLM-L6-v2")}}}));
    let _server = rig.serve();
    assert_eq!(best().json()[0]["name"], wanted);
    assert_eq!(found(&rig.agent([search(query)])[0])[0], wanted);
    rig.config(json!({"tools": {"tool_search": {"semantic": false}}}));
    assert_eq!(best().json(), json!([]));
}
