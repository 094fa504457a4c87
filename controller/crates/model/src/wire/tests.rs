use serde_json::{Value, json};

use super::*;
use crate::message::Finish;

fn dialect(api: Api) -> Dialect {
    let (model, issuer) = ("m".to_owned(), "here".to_owned());
    let (extra_body, quirks) = Default::default();
    Dialect { api, model, issuer, max_tokens: None, reasoning_effort: None, extra_body, quirks }
}

fn decode(api: Api, events: impl IntoIterator<Item = Value>) -> Reply {
    let mut draft = Draft::default();
    events.into_iter().for_each(|event| api.wire().decode(event, &mut draft, &mut |_| {}));
    draft.into_reply("m", "here")
}

fn encode(dialect: Dialect, messages: &[Message]) -> Value {
    serde_json::from_slice(&Request::new(dialect, "system", &[]).body(messages, false)).unwrap()
}

fn user(text: &str) -> Message {
    Message::User { text: text.to_owned() }
}

fn result(id: &str) -> Message {
    Message::ToolResult { call_id: id.to_owned(), name: "t".to_owned(), content: "ok".to_owned(), is_error: false }
}

/// Index, id, name and arguments; empty strings are left out.
type Piece<'a> = (Option<u64>, &'a str, &'a str, &'a str);

fn chunk((index, id, name, arguments): &Piece<'_>) -> Value {
    let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let call =
        json!({"index": index, "id": given(id), "function": {"name": given(name), "arguments": given(arguments)}});
    json!({"choices": [{"delta": {"tool_calls": [call]}}]})
}

#[test]
fn calls_are_read_however_they_are_cut() {
    let (zero, one) = (Some(0), Some(1));
    let single: &[&[Piece<'_>]] = &[
        &[(zero, "a", "run", ""), (zero, "", "", r#"{"x":"#), (zero, "", "", r#"{"y":1}}"#)],
        &[(zero, "a", "run", r#"{"x":"#), (zero, "b", "run", r#"{"y":1}"#), (zero, "c", "run", "}")],
        &[(None, "a", "run", r#"{"x":"#), (None, "b", "", r#"{"y":1}}"#)],
        &[(zero, "a", "run", r#"{"x":"#), (one, "b", "", r#"{"y":1}}"#)],
        &[(one, "a", "r", ""), (one, "", "un", r#"{"x":{"y":1}}"#)],
        &[(zero, "a", "", ""), (zero, "", "run", "{}"), (zero, "", "", r#"{"x":{"y":1}}"#)],
        &[(zero, "a", "run", r#"{"x":"#), (zero, "", "", r#"{"y":1}}"#), (zero, "a", "run", r#"{"x":{"y":1}}"#)],
    ];
    let double: &[&[Piece<'_>]] = &[
        &[(zero, "a", "run", r#"{"x""#), (one, "b", "run", r#"{"x""#), (zero, "", "", ":1}"), (one, "", "", ":2}")],
        &[(zero, "a", "run", r#"{"x":1}"#), (zero, "b", "run", ""), (zero, "", "", r#"{"x":2}"#)],
        &[(zero, "a", "run", r#"{"x":1}"#), (one, "a", "run", r#"{"x":2}"#)],
        &[(None, "", "run", r#"{"x":1}"#), (None, "", "run", r#"{"x":2}"#)],
    ];
    for (streams, expected) in [(single, &[r#"run{"x":{"y":1}}"#][..]), (double, &[r#"run{"x":1}"#, r#"run{"x":2}"#])] {
        for pieces in streams {
            let calls = decode(Api::Chat, pieces.iter().map(chunk)).calls;
            let calls: Vec<_> = calls.iter().map(|call| format!("{}{}", call.name, call.arguments)).collect();
            assert_eq!(calls, expected, "{pieces:?}");
        }
    }
}

#[test]
fn only_arguments_that_stop_early_are_truncated() {
    for (arguments, finish, truncated) in [
        (r#"{"path":"a","content":"he"#, "tool_calls", true),
        (r#"{"path":"a""#, "stop", true),
        ("", "length", true),
        ("", "tool_calls", false),
        (r#"{"path":"a"}"#, "length", false),
        ("{path: a}", "tool_calls", false),
    ] {
        let events = [chunk(&(Some(0), "a", "run", arguments)), json!({"choices": [{"finish_reason": finish}]})];
        assert_eq!(decode(Api::Chat, events).calls[0].truncated, truncated, "{arguments} {finish}");
    }
}

#[test]
fn reasoning_details_go_back_whole_and_only_to_their_issuer() {
    let detail = |detail| json!({"choices": [{"delta": {"content": "x", "reasoning_details": [detail]}}]});
    let pieces = [
        json!({"type": "reasoning.text", "index": 0, "text": "a", "signature": null}),
        json!({"type": "reasoning.text", "index": 0, "text": "b", "signature": "s"}),
        json!({"type": "reasoning.encrypted", "index": 0, "data": "d"}),
    ];
    let messages = [Message::Assistant(decode(Api::Chat, pieces.clone().map(detail)))];
    let whole = json!([{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}, pieces[2]]);
    assert_eq!(encode(dialect(Api::Chat), &messages)["messages"][1]["reasoning_details"], whole);
    let other = Dialect { issuer: "there".to_owned(), ..dialect(Api::Chat) };
    assert_eq!(encode(other, &messages)["messages"][1], json!({"role": "assistant", "content": "xxx"}));
}

#[test]
fn anthropic_blocks_keep_their_order_and_results_share_a_message() {
    let blocks = json!([
        {"type": "thinking", "thinking": "hm", "signature": "s"},
        {"type": "text", "text": "first"},
        {"type": "tool_use", "id": "a", "name": "t", "input": {"x": 1}},
        {"type": "redacted_thinking", "data": "d"},
        {"type": "tool_use", "id": "b", "name": "t", "input": {}},
    ]);
    let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300});
    let reply = decode(Api::Anthropic, [json!({"type": "message", "content": blocks, "usage": usage})]);
    assert_eq!((reply.usage.input_tokens, reply.finish), (321, Finish::Stop));
    let request = encode(dialect(Api::Anthropic), &[user("go"), Message::Assistant(reply), result("a"), result("b")]);
    let messages = &request["messages"];
    assert_eq!(messages[1]["content"], blocks);
    let marked = |message: usize, block: usize| messages[message]["content"][block]["cache_control"].is_object();
    assert_eq!([marked(0, 0), marked(2, 0), marked(2, 1)], [true, false, true]);
}

#[test]
fn each_request_starts_with_the_one_before() {
    let reply = Reply { text: "hi".to_owned(), ..Default::default() };
    let messages = [user("one"), Message::Assistant(reply), user("two")];
    for api in [Api::Chat, Api::Responses] {
        let mut request = Request::new(dialect(api), "system", &[]);
        let (first, second) = (request.body(&messages[..1], false), request.body(&messages, true));
        assert!(second.starts_with(first.strip_suffix(b"]}").unwrap()));
        assert_eq!(serde_json::from_slice::<Value>(&second).unwrap()["tool_choice"], "none");
    }
}

#[test]
fn plain_schemas_lose_keywords_and_keep_properties_of_the_same_name() {
    let parameters = json!({"properties": {"pattern": {"type": "string", "pattern": "(?=a)", "maxLength": 10000}}});
    let tool = ToolSpec { name: "t".to_owned(), description: String::new(), parameters };
    assert_eq!(schema::acceptable(&tool, Quirks::default()), tool);
    let plain = schema::acceptable(&tool, Quirks { plain_schemas: true, ..Default::default() });
    assert_eq!(plain.parameters, json!({"properties": {"pattern": {"type": "string"}}}));
}
