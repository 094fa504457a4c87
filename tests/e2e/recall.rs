//! Memory, and the search of past sessions.

use posel_tests::{Hub, Launch, Rig, Step, Value, assert_contains, json};

use crate::teams::Person;

const SECRET: &str = "dummy-recall-7c41d09e";

fn notes(rig: &Rig) -> Vec<Value> {
    column(&rig.posel(["memory", "list", "--json"]).ok().json(), "content")
}

fn column(rows: &Value, name: &str) -> Vec<Value> {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

fn converse(rig: &Rig, task: &str, answer: &str) -> String {
    rig.script([Step::say(answer)]);
    rig.posel(["run", "--json", task]).ok().session()
}

fn found(rig: &Rig, query: &str) -> Vec<Value> {
    column(&rig.posel(["sessions", "search", "--json", "--", query]).ok().json(), "id")
}

#[test]
fn notes_reach_the_next_session_and_hold_no_secret() {
    let rig = Rig::new();
    rig.write(rig.profile().join(".env"), format!("DB_KEY={SECRET}\n"));
    rig.posel(["memory", "add", "--target", "user", "prefers short answers"]).ok();
    rig.posel(["memory", "add", &format!("the key is {SECRET}")]).ok();
    let add = || Step::call("memory", json!({"target": "memory", "action": "add", "content": "db2 is the replica"}));
    let model = rig.script([add(), add(), Step::say("noted")]);
    rig.posel(["run", "remember it"]).ok();
    assert_eq!(model.last().last_result(), json!({"success": true, "usage": "41/2200 characters", "entry_count": 2}));
    assert!(!model.last().system().contains("db2"), "the prompt must not change within a session");

    converse(&rig, "hello", "hi");
    assert_contains(model.last().system(), "- the key is ***DB_KEY***\n- db2 is the replica");
    assert_contains(model.last().system(), "- prefers short answers");
    rig.posel(["memory", "rm", "the"]).exits(2).says("2 entries hold that text");
    rig.posel(["memory", "edit", "db2", "db3 is the replica"]).ok();
    rig.posel(["memory", "rm", "key"]).ok();
    assert_eq!(notes(&rig), ["db3 is the replica", "prefers short answers"]);
}

#[test]
fn notes_are_bounded_changed_all_or_none_and_never_lost_to_a_race() {
    let rig = Rig::new();
    rig.config(json!({"memory": {"memory_char_limit": 20}}));
    let adding: Vec<_> = (0..6).map(|number| rig.spawn(["memory", "add", &format!("č{number}č")])).collect();
    adding.into_iter().for_each(|add| drop(add.wait().ok()));
    let before = notes(&rig);
    assert_eq!(before.len(), 6);

    let swap = |content| json!({"operations": [{"action": "remove", "old_text": "č0"}, {"action": "add", "content": content}]});
    let refused = rig.call("memory", swap("sixsix"));
    assert_contains(&refused["error"], "would hold 21 characters, and its limit is 20");
    assert_eq!((&refused["entries"], notes(&rig)), (&json!(before), before.clone()));
    assert_eq!(rig.call("memory", swap("fives"))["usage"], "20/20 characters");

    rig.config(json!({"memory": {"write_approval": true}}));
    let model = rig.script([Step::call("memory", json!({"action": "remove", "old_text": "fives"})), Step::say("no")]);
    rig.posel(["run", "forget it"]).ok();
    assert_contains(&model.last().last_result()["error"], "needs approval");
}

#[test]
fn a_write_whose_result_a_crash_lost_is_not_made_again() {
    let rig = Rig::new();
    rig.posel(["memory", "add", "tick"]).ok();
    let grow = Step::call("memory", json!({"action": "replace", "old_text": "tick", "content": "tick tock"}));
    let model = rig.model().script_by_turn([grow, Step::say("done")]);
    let session = rig.posel(["run", "--json", "grow it"]).ok().session();
    rig.posel(["memory", "edit", "tick", "tick, and edited since"]).ok();
    // The journal as it is when the controller dies between the write and the record of its result.
    let cut = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); \
        db.execute('DELETE FROM events WHERE position > (SELECT position FROM notebook_calls)'); db.commit()";
    rig.program("python3").args(["-c", cut]).arg(rig.profile().join("posel.db")).run().ok();
    rig.posel(["run", "--resume", &session]).ok();
    assert_eq!((model.requests().len(), &model.last().last_result()["success"]), (3, &json!(true)));
    assert_eq!(notes(&rig), ["tick, and edited since"]);
}

#[test]
fn any_text_is_a_query_and_the_best_session_comes_first() {
    let rig = Rig::new();
    let czech = converse(&rig, "Proč padá žluťoučký server?", "Disk na web-01.example je plný.");
    let japanese = converse(&rig, "東京のデータベースが落ちた", "再起動しました");
    let much = converse(&rig, "nginx", "I restarted nginx, and nginx is up.");
    let little =
        converse(&rig, "list all that runs here", "There are cron, sshd, postgres, redis, nginx and some others.");
    let cases = [
        ("ZLUTOUCKY", vec![&czech]),
        ("web-01.example", vec![&czech]),
        ("データベース", vec![&japanese]),
        ("起動", vec![&japanese]),
        ("nginx", vec![&much, &little]),
        ("restarting", vec![&much]),
        ("postg*", vec![&little]),
        ("\"nginx is up\"", vec![&much]),
        ("\"up is nginx\"", vec![]),
        ("redis nowhere", vec![&little]),
    ];
    for (query, sessions) in cases {
        assert_eq!(json!(found(&rig, query)), json!(sessions), "{query}");
    }
    for query in ["\"", "*", "", "NEAR(", "OR", "-x:y^", "'; DROP TABLE messages; --", "🙂", &"zz ".repeat(20_000)] {
        assert!(found(&rig, query).is_empty(), "{query}");
    }
    rig.posel(["sessions", "search", "plny"]).ok().prints("Disk na web-01.example je plný.");
}

#[test]
fn an_agent_finds_reads_and_scrolls_but_not_itself() {
    let rig = Rig::new();
    rig.write(rig.profile().join(".env"), format!("DB_KEY={SECRET}\n"));
    let steps = (1..=14).map(|step| Step::run(&format!("echo out$((100 + {step})) $DB_KEY")));
    rig.script(steps.chain([Step::say("the culprit was logrotate")]));
    let past = rig.posel(["run", "--json", "--yes", &format!("why is it slow? use {SECRET}")]).ok().session();

    let search = |arguments| Step::call("session_search", arguments);
    let scroll = Step::with(|request| {
        let hit = &request.last_result()["results"][0];
        Step::call(
            "session_search",
            json!({"session_id": hit["session_id"], "around_message_id": hit["match_message_id"], "window": 1}),
        )
    });
    let tools = search(json!({"query": "out107", "role_filter": "tool"}));
    let results = rig.agent([
        search(json!({"query": "culprit"})),
        tools,
        scroll,
        search(json!({"session_id": past})),
        search(json!({})),
    ]);
    let hit = &results[0]["results"][0];
    assert_eq!((&results[0]["count"], &hit["snippet"]), (&json!(1), &json!("the culprit was logrotate")));
    assert_eq!(hit["bookend_start"][0]["content"], "why is it slow? use ***DB_KEY***");
    assert_eq!(column(&results[2]["messages"], "role"), ["assistant", "tool", "assistant"]);
    assert_contains(&results[2]["messages"][1]["content"], "out107 ***DB_KEY***");
    assert_eq!(column(&results[3]["messages"], "id").len(), 20);
    assert_contains(&results[3]["note"], "the middle is left out");
    assert_eq!(column(&results[4]["results"], "session_id"), [past.as_str()]);
    assert_eq!(found(&rig, "culprit"), [past.as_str()], "a search must not be found by the next");
    assert!(found(&rig, "7c41d09e").is_empty());
}

#[test]
fn the_index_follows_a_session_that_goes_on_or_is_deleted_and_leaves_out_sub_agents() {
    let rig = Rig::new();
    let session = converse(&rig, "first", "aardvark");
    assert_eq!(found(&rig, "aardvark"), [session.as_str()]);
    let child = Step::call("delegate_task", json!({"goal": "look"}));
    rig.script([child, Step::say("okapi").and_call("todo", json!({})), Step::say("nothing"), Step::say("zebra")]);
    rig.posel(["run", "--continue", "second"]).ok();
    assert_eq!(found(&rig, "zebra"), [session.as_str()]);
    assert!(found(&rig, "okapi").is_empty());
    rig.posel(["sessions", "rm", &session]).ok();
    converse(&rig, "third", "yak");
    assert!(found(&rig, "aardvark OR zebra").is_empty());
}

#[test]
fn a_token_has_its_own_notes_and_finds_only_its_own_sessions() {
    let rig = Rig::new();
    let model = rig.model().respond(|_| Step::say("the payroll is fine"));
    let hub = Hub::start(&rig);
    let [ann, bob] = ["ann", "bob"].map(|name| Person::new(&rig, &hub, name, &["--local"]));
    ann.posel(&["memory", "add", "the payroll is on db9"]).ok();
    let session = ann.posel(&["run", "--json", "check the payroll"]).ok().session();
    assert_contains(model.last().system(), "db9");
    let own = bob.posel(&["run", "--json", "hello"]).ok().session();
    assert!(!model.last().text().contains("db9"));

    assert_eq!(bob.posel(&["memory", "list", "--json"]).ok().json(), json!([]));
    assert_eq!(column(&bob.posel(&["sessions", "search", "--json", "payroll"]).ok().json(), "id"), [own.as_str()]);
    for arguments in [json!({"query": "payroll"}), json!({})] {
        bob.posel(&["tools", "call", "session_search", &arguments.to_string()]).ok().prints(&own).hides(&session);
    }
    let read = json!({"session_id": session}).to_string();
    bob.posel(&["tools", "call", "session_search", &read]).exits(1).prints("there is no session");
    assert_eq!(found(&rig, "payroll").len(), 2);
}
