//! Secrets are usable by name, and never shown. Dropping a rig checks its model's requests and its files for them.

use std::time::Duration;

use posel_tests::{Rig, Signal, Step, assert_contains, docker, eventually, json, process};

const VALUE: &str = "zq7Wk2xv-9Jr4Lm8c";
const LONGER: &str = "zq7Wk2xv-9Jr4Lm8c+Tb5Yh3nd";

fn with_secrets(rig: Rig) -> Rig {
    rig.write(
        rig.profile().join(".env"),
        format!("FOO={VALUE}\nLONGER={LONGER}\nOPENAI_API_KEY=provider-0123456789\n"),
    );
    rig
}

#[track_caller]
fn assert_no_fragment(text: &str) {
    for start in 0..LONGER.len() - 4 {
        assert!(!text.contains(&LONGER[start..start + 5]), "{} shows in {text}", &LONGER[start..start + 5]);
    }
}

#[test]
fn only_a_command_that_mentions_a_secret_gets_it() {
    let rig = with_secrets(Rig::new());
    rig.env("OPENAI_API_KEY", "provider-0123456789");
    let commands = [r#"printf %s "$FOO" | tee got; printenv LONGER"#, "printenv FOO", r#"echo "[$OPENAI_API_KEY]""#];
    let results = rig.agent(commands.map(Step::run));
    assert_eq!((rig.read("got").as_str(), &results[0]["output"]), (VALUE, &json!("***FOO***")));
    assert_eq!(results[1]["exit_code"], 1);
    assert_contains(&results[2]["output"], "[]");
    let system = rig.model().last().system();
    assert!(system.contains("FOO, LONGER") && !system.contains("OPENAI_API_KEY"), "{system}");
}

#[test]
fn selectors_and_passthrough_decide_which_targets_get_a_secret() {
    let rig = with_secrets(Rig::new());
    let passing = json!({"backend": "local", "env_passthrough": ["FOO", "LONGER", "OPENAI_API_KEY"]});
    rig.config(json!({"targets": {"db": passing, "web": passing}, "secrets": {"FOO": {"on": "db"}}}));
    let seen =
        |target| rig.posel(["exec", "--on", target, "--", "echo ${#FOO} $(env | grep -c '^LONGER=\\|^OPENAI')"]).ok();
    seen("db").prints("17 1\n");
    seen("web").prints("0 1\n");
}

#[test]
fn a_container_gets_only_the_secrets_listed_for_it() {
    let Some(image) = docker::busybox() else { return };
    let rig = with_secrets(docker::rig());
    let container = json!({"backend": "docker", "docker_image": image, "docker_forward_env": ["OPENAI_API_KEY"]});
    rig.config(json!({"targets": {"box": container}, "secrets": {"LONGER": {"on": "box"}}}));
    rig.posel(["exec", "--on", "box", "--", "echo ${#FOO} ${#LONGER} ${#OPENAI_API_KEY}"]).ok().prints("0 26 0\n");
}

#[test]
fn an_injected_secret_is_in_no_file_after_the_worker_is_killed() {
    let rig = with_secrets(Rig::new());
    let results =
        rig.agent(["export COPY=$FOO; cd /", "test -n \"$FOO\"", "printenv FOO; echo ${#COPY}"].map(Step::run));
    assert_eq!(results[2]["output"].as_str().unwrap().trim(), "17");
    let workers = rig.processes_with("posel-worker");
    assert!(!workers.is_empty());
    workers.iter().for_each(|pid| process::signal(*pid, Signal::KILL));
    assert_eq!(rig.files_holding(VALUE), [rig.profile().join(".env")]);
}

#[test]
fn a_mask_never_replaces_the_secret_and_the_file_can_still_be_edited() {
    let rig = with_secrets(Rig::new());
    let original = format!("TOKEN={VALUE}\nGH=ghp_abcdefghijklmnopqrstuvwxyz0123456789\nPORT=80\n");
    rig.write("app.conf", &original);
    let masked = "TOKEN=***FOO***\nGH=***REDACTED_TOKEN***\nPORT=81\n";
    let results = rig.agent([
        Step::run("cat app.conf"),
        Step::call("write_file", json!({"path": "app.conf", "content": masked})),
        Step::run(&format!("cat > app.conf <<'EOF'\n{masked}EOF")),
        Step::call("patch", json!({"path": "app.conf", "old_string": "PORT=80", "new_string": "PORT=82"})),
    ]);
    assert_eq!(results[0]["output"].as_str().unwrap().trim(), masked.replace("81", "80").trim());
    results[1..3].iter().for_each(|result| assert_contains(&result["error"], "is a mask"));
    assert_eq!(rig.read("app.conf"), original.replace("=80", "=82"));
}

#[test]
fn a_token_that_the_model_writes_is_stored_and_run_as_it_is() {
    let rig = Rig::new();
    let script = "printf %s \"Authorization: Bearer dummy-token-123456\" > sent\n";
    let results = rig.agent([
        Step::call("write_file", json!({"path": "call.sh", "content": script})),
        Step::run("sh call.sh"),
        Step::call("read_file", json!({"path": "call.sh"})),
    ]);
    assert_eq!([rig.read("call.sh"), rig.read("sent")], [script, "Authorization: Bearer dummy-token-123456"]);
    assert_contains(results[2]["content"].as_str().unwrap(), "\"Authorization: Bearer ***REDACTED_TOKEN***\" > sent");
}

#[test]
fn a_secret_split_at_every_byte_shows_as_one_mask() {
    let rig = with_secrets(Rig::new());
    rig.config(json!({"tool_output": {"max_bytes": 2000}}));
    let bytewise = r#"for ((i = 0; i < ${#LONGER}; i++)); do printf %s "${LONGER:i:1}"; sleep 0.01; done"#;
    let across_cuts = r#"for i in $(seq 500); do printf %s "$LONGER"; done"#;
    let said = Step::say_in_pieces(LONGER.chars()).paced(Duration::from_millis(2));
    let model = rig.script([Step::run(bytewise), Step::run(across_cuts), said]);
    let run = rig.posel(["run", "--yes", "--json", "do it"]).ok();

    let joined = |kind, field: &str| {
        run.events(kind).iter().map(|event| event[field].as_str().unwrap().to_owned()).collect::<String>()
    };
    assert_eq!(joined("output", "text"), "***LONGER***".repeat(501));
    assert_eq!([joined("text", "text").as_str(), run.end()["answer"].as_str().unwrap()], ["***LONGER***"; 2]);
    assert_eq!(model.last().results()[0]["output"], "***LONGER***");
    for text in [&model.last().text(), &rig.posel(["sessions", "export", &run.session()]).ok().stdout, &run.stdout] {
        assert_no_fragment(text);
    }
}

#[test]
fn a_secret_is_masked_in_jobs_searches_notices_and_errors() {
    let rig = with_secrets(Rig::new());
    rig.write("notes", format!("key {VALUE}\n"));
    let start = json!({"command": format!("echo {VALUE} | tee ran"), "background": true, "notify_on_complete": true});
    let about_job = |action: &'static str| {
        Step::with(move |request| {
            Step::call("process", json!({"action": action, "session_id": request.results()[0]["session_id"]}))
        })
    };
    let steps = [
        Step::call("terminal", start.clone()),
        about_job("wait"),
        about_job("poll"),
        about_job("log"),
        Step::call("process", json!({"action": "list"})),
        Step::call("search_files", json!({"pattern": "^key"})),
        Step::call("read_file", json!({"path": format!("missing-{VALUE}")})),
        Step::call("terminal", json!({"command": "true", "on": VALUE})),
    ];
    let model =
        rig.script(steps.into_iter().chain([Step::call("terminal", start), Step::say("done"), Step::say("done")]));
    let run = rig.posel(["run", "--yes", &format!("use {VALUE}")]).ok();

    assert_eq!(rig.read("ran").trim(), VALUE);
    model.last().results()[1..8].iter().for_each(|result| assert_contains(result, "***FOO***"));
    assert_contains(model.last().user_texts().last().unwrap(), "`echo ***FOO*** | tee ran`");
    let listings = [rig.posel(["jobs", "list", "--json"]).ok(), rig.posel(["sessions", "list"]).ok(), run];
    listings.iter().for_each(|output| assert_no_fragment(&format!("{}{}", output.stdout, output.stderr)));
}

#[test]
fn data_stays_exact_and_displays_are_masked() {
    let rig = with_secrets(Rig::new());
    rig.posel(["exec", "--", "printf %s $FOO"]).ok().prints(VALUE);
    assert_eq!(rig.posel(["exec", "--json", "--", "echo $FOO | base64"]).ok().lines()[0]["stdout"], "***FOO***\n");
    let mut terminal = rig.terminal(["exec", "--", "echo $FOO"]);
    assert_eq!(terminal.wait(), 0);
    assert_contains(terminal.screen(), "***FOO***");
}

#[test]
fn a_resumed_session_has_the_real_value_behind_its_references() {
    let rig = with_secrets(Rig::new());
    let wait = "touch waiting; until [ -e go ]; do sleep 0.02; done";
    let calls = Step::run(wait).and_call("terminal", json!({"command": format!("printf {VALUE} > got")}));
    rig.model().script_by_turn([calls, Step::say("done")]);
    let run = rig.spawn(["run", "--yes", "--json", "do it"]);
    eventually("the first command", || rig.exists("waiting"));
    let session = run.kill().session();
    rig.write("go", "");
    rig.posel(["run", "--resume", &session]).ok();
    assert_eq!(rig.read("got"), VALUE);
}

#[test]
fn an_unregistered_token_is_stored_sealed_and_outlasts_a_crash() {
    let (rig, token) = (Rig::new(), "ghp_abcdefghijklmnopqrstuvwxyz0123456789");
    let wait = "touch waiting; until [ -e go ]; do sleep 0.02; done";
    let calls = Step::run(wait).and_call("terminal", json!({"command": format!("printf {token} | rev > got")}));
    rig.model().script_by_turn([calls, Step::say("done")]);
    let run = rig.spawn(["run", "--yes", "--json", &format!("use {token}")]);
    eventually("the first command", || rig.exists("waiting"));
    let session = run.kill().session();
    rig.write("go", "");
    rig.posel(["run", "--resume", &session]).ok();
    assert_eq!(rig.read("got").trim(), token.chars().rev().collect::<String>());
    assert_eq!(rig.files_holding(token), [""; 0].map(std::path::PathBuf::from));
    assert_contains(rig.model().last().text(), "use ***REDACTED_TOKEN***");
}

#[test]
fn a_secret_that_is_added_or_changed_during_a_session_is_masked_in_it() {
    let rig = with_secrets(Rig::new());
    rig.write("notes", format!("{VALUE} rotated-4Xk9 added-7Qp2"));
    let env = rig.profile().join(".env");
    let add = Step::with(move |_| {
        std::fs::write(&env, "FOO=rotated-4Xk9\nNEW=added-7Qp2\n").unwrap();
        Step::run("cat notes")
    });
    assert_eq!(rig.agent([Step::run("true"), add])[1]["output"], "***FOO*** ***FOO_2*** ***NEW***");
}

#[test]
fn an_inventory_s_password_is_a_known_secret() {
    let rig = Rig::new();
    rig.config(json!({"inventory": [rig.write("hosts.ini", format!("web1 ansible_password={VALUE}\n"))]}));
    let cut = Step::call("terminal", json!({"command": "cut -d= -f2 hosts.ini", "on": "local"}));
    assert_contains(&rig.agent([cut])[0]["output"], "***SSH_PASSWORD_1***");
}

#[test]
#[should_panic(expected = "the secret FOO is in")]
fn the_harness_notices_a_leak() {
    let rig = with_secrets(Rig::new());
    rig.write(rig.profile().join("serve.log"), VALUE);
}
