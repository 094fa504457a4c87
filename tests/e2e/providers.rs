//! The wire APIs, and the ways in which servers bend them.

use std::time::Duration;

use posel_tests::{Api, Rig, ScriptedModel, Step, Value, assert_contains, json};

fn rig_speaking(api: Api) -> Rig {
    let rig = Rig::new();
    rig.model();
    rig.config(json!({"model": {"api_mode": api.mode()}}));
    rig
}

fn call_delta(call: Value) -> Value {
    json!({"tool_calls": [call]})
}

#[test]
fn every_api_runs_calls_replays_reasoning_and_counts_tokens() {
    for api in Api::ALL {
        let rig = rig_speaking(api);
        let model = rig.script([
            Step::say("Two things.")
                .thinking("a private thought")
                .and_call("terminal", json!({"command": "echo žluť$((6 * 7))"}))
                .and_call("terminal", json!({"command": "echo second$((1 + 1))"}))
                .usage(100, 7),
            Step::say_in_pieces(["It is ", "done."]).usage(200, 3),
        ]);
        let end = rig.posel(["run", "--json", "go"]).ok().end();
        assert_eq!((&end["status"], &end["answer"]), (&json!("completed"), &json!("It is done.")), "{api:?}");
        assert_eq!((&end["usage"]["input_tokens"], &end["usage"]["output_tokens"]), (&json!(300), &json!(10)));

        let last = model.last();
        assert_eq!(last.api, api);
        assert_contains(&last.results()[0], "žluť42");
        assert_contains(&last.results()[1], "second2");
        assert_contains(last.text(), "a private thought");
        assert_eq!(last.text().contains("sealed-"), api != Api::Chat);
        let key = if api == Api::Anthropic { "x-api-key" } else { "authorization" };
        assert_contains(&last.headers[key], ScriptedModel::KEY);
    }
}

#[test]
fn requests_share_their_prefix_and_their_connection_and_the_prefix_survives_a_resume() {
    let rig = Rig::new();
    let model = rig.script([Step::run("echo 1"), Step::run("cd /; echo 2"), Step::say("one"), Step::say("two")]);
    let session = rig.posel(["run", "--json", "go"]).ok().session();
    assert!(model.requests().iter().all(|request| request.connection == 0));
    rig.posel(["run", "--resume", &session, "more"]).ok();
    for pair in model.requests().windows(2) {
        assert_contains(pair[1].text(), pair[0].text().strip_suffix("]}").unwrap());
    }
}

#[test]
fn anthropic_requests_mark_what_to_cache() {
    let rig = rig_speaking(Api::Anthropic);
    rig.agent((0..5).map(|number| Step::run(&format!("echo {number}"))));
    let last = rig.model().last();
    assert!(last.body()["system"][0]["cache_control"].is_object());
    assert!(last.messages().last().unwrap()["content"][0]["cache_control"].is_object());
    assert!(last.text().matches("\"cache_control\"").count() <= 4, "the API takes four breakpoints");
}

#[test]
fn one_call_is_one_call_however_it_is_streamed() {
    let arguments = json!({"command": "echo once >> log"});
    let fragments = [r#"{"command":"#, r#""echo once"#, r#" >> log"}"#];
    let name_repeated =
        fragments.map(|part| json!({"index": 0, "id": "a", "function": {"name": "terminal", "arguments": part}}));
    let mut new_ids = vec![json!({"index": 0, "id": "first", "function": {"name": "terminal"}})];
    new_ids.extend(
        fragments.iter().zip(1..).map(|(part, n)| json!({"id": format!("id{n}"), "function": {"arguments": part}})),
    );
    let object = json!({"index": 0, "function": {"name": "terminal", "arguments": arguments}});
    let whole = json!({"choices": [{"message": {"content": null, "tool_calls": [object]}, "finish_reason": "stop"}]});
    for step in [
        Step::deltas(name_repeated.map(call_delta), "tool_calls"),
        Step::deltas(new_ids.into_iter().map(call_delta), "tool_calls"),
        Step::deltas([call_delta(object)], "stop"),
        Step::body(200, "application/json", format!("{whole:#}")),
    ] {
        let rig = Rig::new();
        rig.agent([step]);
        assert_eq!(rig.read("log"), "once\n");
        assert_eq!(rig.model().last().calls(), [("terminal", arguments.clone())]);
    }
}

#[test]
fn calls_that_share_an_id_each_get_their_own_result() {
    let call = |index: u32, word: &str| {
        let arguments = json!({"command": format!("echo {word}")}).to_string();
        call_delta(json!({"index": index, "id": "call_0", "function": {"name": "terminal", "arguments": arguments}}))
    };
    let steps =
        [Step::deltas([call(0, "one"), call(1, "two")], "tool_calls"), Step::deltas([call(0, "three")], "stop")];
    let results = Rig::new().agent(steps);
    assert_eq!(results.len(), 3);
    results.iter().zip(["one", "two", "three"]).for_each(|(result, word)| assert_contains(result, word));
}

#[test]
fn a_stream_is_read_whatever_its_framing() {
    let text = r#"data: {"choices":[{"delta":{"content":"příliš 🐎"}}]}"#;
    let finish = r#"data:{"choices":[{"delta":{},"finish_reason":"stop"}]}"#;
    let byte_by_byte = format!(": waiting\r\n\r\n{text}\r\n\r\n{finish}\r\n\r\ndata: [DONE]\r\n\r\n").into_bytes();
    for step in [
        Step::chunks(byte_by_byte.into_iter().map(|byte| [byte])).paced(Duration::from_millis(1)),
        Step::chunks([format!("{text}\n\n{finish}")]),
        Step::chunks([format!("{text}\n{finish}\ndata: [DONE]\n")]),
        Step::chunks([format!("{text}\n\ndata: [DONE]\n\n")]).stall(),
        Step::chunks([format!("{text}\n\n{finish}\n\n")]).cut(),
    ] {
        let rig = Rig::new();
        rig.script([step]);
        assert_eq!(rig.posel(["run", "go"]).ok().stdout, "příliš 🐎\n");
    }
}

#[test]
fn a_call_that_was_cut_off_does_not_run() {
    for api in Api::ALL {
        let rig = rig_speaking(api);
        let results = rig.agent([
            Step::call("write_file", json!(r#"{"path": "a.txt", "content": "the first ha"#)),
            Step::run("touch whole").and_call("terminal", json!(r#"{"command": "touch cut""#)).out_of_tokens(),
        ]);
        assert_eq!([rig.exists("a.txt"), rig.exists("whole"), rig.exists("cut")], [false, true, false], "{api:?}");
        assert_contains(&results[0]["error"], "cut off");
        assert_contains(&results[2]["error"], "cut off");
    }
}

#[test]
fn malformed_calls_go_back_to_the_model() {
    let rig = Rig::new();
    let results = rig.agent([
        Step::call("terminal", json!("{command: touch ran}")),
        Step::call("terminal", json!(["touch ran"])),
        Step::call("functions.terminal ", json!({"command": "touch ran"})),
        Step::call("terminal", json!({"command": "touch ran", "colour": "red"})),
    ]);
    assert!(!rig.exists("ran"));
    assert_eq!(results.iter().filter(|result| result["error"].is_string()).count(), 4, "{results:?}");
    assert_contains(&results[3]["error"], "colour");
}

#[test]
fn reasoning_fields_return_to_their_issuer_after_a_restart_and_to_nobody_else() {
    let rig = Rig::new();
    let extra = json!({"google": {"thought_signature": "c2lnbmVk"}});
    let function = json!({"name": "terminal", "arguments": r#"{"command":"true"}"#});
    let call = call_delta(json!({"index": 0, "id": "a", "function": function, "extra_content": extra}));
    let deltas = [json!({"reasoning_content": "let me "}), json!({"reasoning_content": "see\n"}), call];
    let model = rig.script([Step::deltas(deltas, "tool_calls"), Step::say("").stall(), Step::say("done")]);
    let run = rig.spawn(["run", "--json", "go"]);
    model.wait_for_requests(2);
    let session = run.kill().session();

    rig.posel(["run", "--resume", &session]).ok().prints("done");
    let replayed = model.last().messages().iter().find(|message| message["role"] == "assistant").cloned().unwrap();
    assert_eq!(replayed["reasoning_content"], "let me see\n");
    assert_eq!(replayed["tool_calls"][0]["extra_content"], extra);

    let other = ScriptedModel::start();
    other.script([Step::say("hello")]);
    model.script([Step::error(404, "gone")]);
    rig.config(json!({"fallback_providers": [other.config()]}));
    rig.posel(["run", "--resume", &session, "again"]).ok();
    assert!(!other.last().text().contains("let me see") && !other.last().text().contains("c2lnbmVk"));
}

#[test]
fn a_providers_usual_key_is_all_the_set_up() {
    for (provider, api) in [("ANTHROPIC", Api::Anthropic), ("OPENAI", Api::Chat), ("OPENROUTER", Api::Chat)] {
        let (rig, model) = (Rig::new(), ScriptedModel::start());
        model.script([Step::run("env"), Step::say("hello")]);
        rig.env(&format!("{provider}_API_KEY"), "dummy-key-71c3a9").env(&format!("{provider}_BASE_URL"), model.url());
        rig.posel(["run", "--yes", "hi"]).ok().prints("hello").hides("dummy-key-71c3a9");
        let last = model.last();
        assert_eq!(last.api, api);
        assert!(last.headers.values().any(|value| value.ends_with("dummy-key-71c3a9")));
        assert!(!last.last_result().to_string().contains("_API_KEY"), "commands inherit the key");
    }
}

#[test]
fn without_a_key_two_lines_say_what_to_set() {
    let output = Rig::new().posel(["run", "hi"]).exits(2).says("ANTHROPIC_API_KEY").says("config.yaml");
    assert_eq!(output.stderr.lines().count(), 2, "{output}");
}

#[test]
fn the_model_flag_wins_and_stays_with_the_session() {
    let rig = Rig::new();
    let model = rig.script([Step::say("one"), Step::say("two")]);
    rig.posel(["run", "-m", "other:7b", "hi"]).ok();
    rig.posel(["run", "--continue", "more"]).ok();
    assert!(model.requests().iter().all(|request| request.body()["model"] == "other:7b"));
}

#[test]
fn an_option_that_the_server_refuses_is_left_out() {
    let rig = Rig::new();
    rig.model().respond(|request| match request.body().get("stream_options") {
        Some(_) => Step::error(422, "Extra inputs are not permitted: stream_options"),
        None => Step::say("hello"),
    });
    rig.posel(["run", "hi"]).ok().prints("hello");
}

#[test]
fn thinking_that_the_server_no_longer_accepts_is_left_out_and_later_thinking_is_not() {
    let rig = rig_speaking(Api::Anthropic);
    let refusal = "messages.1.content.0: Invalid `signature` in `thinking` block.";
    let model = rig.script([
        Step::run("echo 1").thinking("an old thought"),
        Step::error(400, refusal),
        Step::run("echo 2").thinking("a new thought"),
        Step::say("done"),
    ]);
    rig.posel(["run", "go"]).ok().prints("done");
    assert_contains(model.last().text(), "a new thought");
    assert!(!model.last().text().contains("an old thought"));

    rig.model().respond(move |_| Step::error(400, refusal));
    rig.posel(["run", "--continue", "more"]).exits(1).says("signature");
}
