//! Searching a long history, which real sessions have written.

use posel_tests::{Rig, Step, json};

use crate::measure::{Times, time};

const SESSIONS: usize = 1000;
/// Each is two messages: a reply, and its call's result.
const STEPS: usize = 50;
const WORDS: usize = 40;

/// The word of rank `n` is about `n` times rarer than the first, as in real text.
fn sentence() -> String {
    let word = |_| format!("w{}", 50_000_f64.powf(fastrand::f64()) as u32);
    (0..WORDS).map(word).collect::<Vec<_>>().join(" ")
}

pub fn session_search() {
    let rig = Rig::new();
    rig.model().lenient().respond(|request| match request.turn() {
        STEPS => Step::say("done"),
        _ => Step::say(&sentence()).and_call("todo", json!({"todos": [{"id": "1", "content": sentence()}]})),
    });
    let _server = rig.serve();
    std::thread::scope(|scope| {
        for half in 0..2 {
            let rig = &rig;
            scope.spawn(move || {
                for number in (half..SESSIONS).step_by(2) {
                    rig.posel(["run", "-t", "todo", &format!("task number{number}")]).ok();
                }
            });
        }
    });

    println!("  {} messages; each time includes starting `posel`", SESSIONS * (2 * STEPS + 2));
    let search = |query: &str| {
        let command = rig.command(["tools", "call", "session_search", &json!({"query": query}).to_string()]);
        time(command, |result| result.contains("snippet"))
    };
    [search("number7")].into_iter().collect::<Times>().print("posel: the first search");
    let queries = [
        ("a word of one message", "number7"),
        ("a word of 1% of them", "w500"),
        ("a word of nearly all", "w1"),
        ("three common words", "w1 w2 w3"),
        ("a phrase of common words", "\"w1 w2\""),
        ("words that never meet", "w1 w40 w900 number7"),
    ];
    for (name, query) in queries {
        Times::of(30, || search(query)).print(&format!("posel: {name}"));
    }
}
