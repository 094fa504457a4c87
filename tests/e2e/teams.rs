//! Remote clients: tokens, roles, limits, and the audit trail.

use std::{process::Command, sync::Arc};

use posel_pki::{Address, Protocol, Token};
use posel_tests::{
    Hub, Launch, Output, Rig, SshLab, Step, Value, assert_contains, eventually, eventually_some, json, repository,
};
use tonic::{
    Code,
    transport::{Channel, Endpoint},
};

use crate::subagents;

/// Somebody at another machine, with a profile of their own.
pub struct Person<'a> {
    rig: &'a Rig,
    url: String,
    name: &'a str,
    token: String,
}

impl<'a> Person<'a> {
    pub fn new(rig: &'a Rig, hub: &Hub, name: &'a str, limits: &[&str]) -> Self {
        Self { rig, url: hub.url.clone(), name, token: hub.token(&[&[name], limits].concat()) }
    }

    fn bare(&self, arguments: &[&str]) -> Command {
        let mut command = self.rig.command(arguments);
        command.env("POSEL_HOME", self.rig.root().join(self.name));
        command
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.bare(arguments);
        command.env("POSEL_CONTROLLER", &self.url).env("POSEL_TOKEN", &self.token);
        command
    }

    #[track_caller]
    pub fn posel(&self, arguments: &[&str]) -> Output {
        self.command(arguments).run()
    }
}

/// `web1`, `web2` and `db` are this machine under other names, so their tokens need `--local`.
fn fleet() -> Rig {
    let rig = Rig::new();
    let target = |role| json!({"backend": "local", "cwd": rig.work(), "labels": {"role": role}});
    rig.config(json!({"targets": {"web[1-2]": target("web"), "db": target("db")}}));
    rig
}

/// The token only names the authority: it is not sent.
pub async fn channel_to(url: &str, pinned: &str) -> Channel {
    let address: Address = url.parse().unwrap();
    let tls = Arc::new(posel_pki::client_config(pinned.parse::<Token>().unwrap().pin(), Protocol::Grpc).unwrap());
    let connector = tower::service_fn(move |_| {
        let (address, tls) = (address.clone(), tls.clone());
        async move { address.connect(tls).await.map(hyper_util::rt::TokioIo::new) }
    });
    Endpoint::from_static("http://posel").connect_with_connector(connector).await.unwrap()
}

/// The status of an empty request, which every message type can decode.
async fn status_of(url: &str, method: &str, pinned: &str, token: Option<&str>) -> Code {
    let mut client = tonic::client::Grpc::new(channel_to(url, pinned).await);
    let mut request = tonic::Request::new(());
    if let Some(token) = token {
        request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    }
    client.ready().await.unwrap();
    let reply =
        client.server_streaming(request, method.parse().unwrap(), tonic_prost::ProstCodec::<(), ()>::default()).await;
    reply.map_or_else(|status| status.code(), |_| Code::Ok)
}

#[test]
fn every_call_of_every_service_is_denied_unless_a_role_allows_it() {
    let rig = Rig::new();
    let hub = Hub::start(&rig);
    let tokens = ["viewer", "operator", "admin"].map(|role| hub.token(&[role, "--role", role]));
    let join_token = hub.token(&["--worker", "edge"]);
    let root = repository().join("proto");
    let files = std::fs::read_dir(root.join("posel/v1")).unwrap().map(|entry| entry.unwrap().path());
    let descriptors = protox::compile(files, [&root]).unwrap();
    let services = descriptors.file.iter().flat_map(|file| &file.service);
    let methods: Vec<_> =
        services.flat_map(|service| service.method.iter().map(|method| (service.name(), method.name()))).collect();
    assert!(methods.len() > 25);

    let runtime = tokio::runtime::Runtime::new().unwrap();
    for (service, method) in methods {
        let path = format!("/posel.v1.{service}/{method}");
        let status = |token: Option<&str>| runtime.block_on(status_of(&hub.url, &path, &tokens[0], token));
        if service == "Enrolment" {
            // Its credentials are in its messages.
            assert_ne!(status(Some(&tokens[2])), Code::Ok, "{path}");
            continue;
        }
        for token in [None, Some("nonsense"), Some(join_token.as_str())] {
            assert_eq!(status(token), Code::Unauthenticated, "{path}");
        }
        let [viewer, operator, admin] = tokens.each_ref().map(|token| status(Some(token)) != Code::PermissionDenied);
        assert_eq!(admin, service == "Controller", "{path}");
        let administers = method.contains("Token") || method == "RevokeWorker";
        assert!(!operator || (admin && !administers), "an operator can call {path}");
        let reads = ["List", "Read", "Search", "Attach", "Identify"].iter().any(|verb| method.starts_with(verb));
        assert!(!viewer || (admin && reads && !administers), "a viewer can call {path}");
    }
}

#[test]
fn a_login_is_kept_privately_until_its_token_is_revoked() {
    use std::os::unix::fs::PermissionsExt;
    let rig = fleet();
    let hub = Hub::start(&rig);
    let ann = Person::new(&rig, &hub, "ann", &["--local"]);
    ann.bare(&["login", &hub.url]).run_with(format!("{}\r\n", ann.token)).ok().says("as ann (operator)");
    assert_eq!(rig.root().join("ann/login.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let mut exec = ann.bare(&["exec", "--on", "db", "--", "echo $POSEL_TARGET ${ONLY_AT_ANNS-unset}"]);
    exec.env("ONLY_AT_ANNS", "leaked");
    exec.run().ok().prints("db unset\n");

    let listed = rig.posel(["token", "list", "--json"]).ok().hides(&ann.token).json();
    assert_eq!((&listed[0]["name"], &listed[0]["limits"]["local"]), (&json!("ann"), &json!(true)));
    for file in ["posel.db", "posel.db-wal"] {
        let stored = std::fs::read(rig.profile().join(file)).unwrap();
        assert!(memchr::memmem::find(&stored, ann.token.as_bytes()).is_none());
    }

    let running = ann.bare(&["exec", "--on", "db", "--", "echo up; sleep 904"]).start();
    running.wait_for("up");
    rig.posel(["token", "revoke", "ann"]).ok();
    assert_ne!(running.wait().code(), 0);
    assert_eq!(rig.processes_with("sleep 904"), [0; 0]);
    ann.bare(&["targets"]).run().exits(2).says("revoked");
}

#[test]
fn a_token_expires_and_is_shown_only_to_its_own_controller() {
    let (rig, other) = (fleet(), Rig::new());
    let (hub, other_hub) = (Hub::start(&rig), Hub::start(&other));
    let brief = Person::new(&rig, &hub, "brief", &["--expires", "1s"]);
    eventually("the token to expire", || brief.posel(&["targets"]).stderr.contains("expired"));

    let ci = Person::new(&rig, &hub, "ci", &[]);
    let with_authority = |rig: &Rig| ci.command(&["targets"]).env("POSEL_CA", rig.profile().join("ca.pem")).run();
    with_authority(&rig).ok();
    with_authority(&other).exits(2).says("authority");
    Person { url: other_hub.url.clone(), ..ci }.posel(&["targets"]).exits(2).says("authority");
}

#[test]
fn the_controller_and_ad_hoc_targets_are_closed_unless_granted() {
    let rig = fleet();
    let hub = Hub::start(&rig);
    let ann = Person::new(&rig, &hub, "ann", &[]);
    for on in ["local", "db"] {
        ann.posel(&["exec", "--on", on, "--", "touch marker"]).exits(2).says("controller's own machine");
    }
    ann.posel(&["tools", "call", "terminal", r#"{"command": "touch marker"}"#]).exits(1);
    ann.posel(&["exec", "--on", "ssh://127.0.0.1:1", "--", "true"]).exits(2).says("not in the inventory");
    ann.posel(&["-i", "127.0.0.1,", "exec", "--on", "all", "--", "true"]).exits(2).says("own inventory");
    ann.posel(&["token", "create", "more"]).exits(2).says("admin");
    assert!(!rig.exists("marker") && !rig.home().join("marker").exists());
}

#[test]
fn a_selector_and_toolsets_limit_the_operator_and_the_agent() {
    let rig = fleet();
    let model = rig.model();
    let hub = Hub::start(&rig);
    let ann = Person::new(&rig, &hub, "ann", &["--local", "--on", "role=web", "-t", "terminal"]);
    assert_eq!(ann.posel(&["targets", "--json"]).ok().json().as_array().unwrap().len(), 2);
    assert_eq!(ann.posel(&["exec", "--on", "all", "--json", "--", "true"]).ok().lines().len(), 2);
    ann.posel(&["exec", "--on", "web1,db", "--", "touch marker"]).exits(2).says("role=web");
    rig.write("source", "text");
    assert_ne!(ann.posel(&["cp", "source", "web1:marker"]).code(), 0);

    rig.script([
        Step::call("terminal", json!({"command": "touch marker", "on": "db"})),
        Step::call("write_file", json!({"path": "marker", "content": ""})),
        Step::say("done"),
    ]);
    ann.posel(&["run", "go", "--on", "web1", "--yes", "-t", "terminal,file"]).ok();
    assert!(model.last().results().iter().all(|result| result["error"].is_string()));
    assert!(!model.last().tools().contains(&"write_file"));
    assert!(!rig.exists("marker"));
}

#[test]
fn a_token_s_limits_follow_into_sub_agents() {
    let rig = fleet();
    let steps = vec![
        Step::call("terminal", json!({"command": "touch marker", "on": "db"})),
        Step::call("write_file", json!({"path": "marker", "content": "", "on": "web1"})),
        Step::call("terminal", json!({"command": "echo $POSEL_TARGET", "on": "web1"})),
    ];
    let call = subagents::delegate(json!({"goal": "child", "toolsets": ["terminal", "file"]}));
    subagents::cast(&rig, [("root", vec![call]), ("child", steps)]);
    let hub = Hub::start(&rig);
    let ann = Person::new(&rig, &hub, "ann", &["--local", "--on", "role=web", "-t", "terminal,delegation"]);
    ann.posel(&["run", "root", "--on", "all", "--yes"]).ok();
    let results = subagents::results_of(&rig, "child");
    assert!(results[0]["error"].is_string() && results[1]["error"].is_string() && !rig.exists("marker"));
    assert_eq!(results[2]["output"], "web1\n");
}

#[test]
fn command_rules_hold_for_every_part_of_a_command() {
    let rig = fleet();
    let hub = Hub::start(&rig);
    let ci =
        Person::new(&rig, &hub, "ci", &["--local", "--allow", "echo *", "--allow", "touch ok*", "--deny", "*okay*"]);
    let exec = |command| ci.posel(&["exec", "--on", "db", "--", command]);
    exec("touch ok && echo made").ok().prints("made\n");
    for command in
        ["echo a; touch marker", "echo $(touch marker)", "echo a > marker", "cat /etc/hostname", "touch okay"]
    {
        assert_ne!(exec(command).says("denied").code(), 0, "{command}");
    }
    ci.posel(&["exec", "--on", "db", "--verify", "touch marker", "--", "echo a"]).says("denied");
    ci.posel(&["tools", "call", "write_file", r#"{"path": "marker", "content": "", "on": "db"}"#]).exits(1);
    assert!(rig.exists("ok") && !rig.exists("marker") && !rig.exists("okay"));
}

#[test]
fn a_token_can_be_held_to_one_ssh_user() {
    let rig = Rig::new();
    let Some(lab) = SshLab::new(&rig) else { return };
    let _server = lab.server("web").start();
    rig.config(json!({"targets": {"web": {"backend": "ssh", "ssh_user": "somebody-else"}}}));
    let hub = Hub::start(&rig);
    rig.posel(["exec", "--on", "web", "--", "id -un"]).exits(255);
    let ann = Person::new(&rig, &hub, "ann", &["--ssh-user", "tester", "--local"]);
    ann.posel(&["exec", "--on", "web", "--", "id -un"]).ok().prints("tester\n");
    ann.posel(&["exec", "--on", "local", "--", "id -un"]).exits(2).says("SSH as tester");
}

#[test]
fn other_peoples_sessions_and_jobs_are_closed_unless_granted() {
    let rig = fleet();
    let hub = Hub::start(&rig);
    let [ann, bob] = ["ann", "bob"].map(|name| Person::new(&rig, &hub, name, &["--local"]));
    ann.posel(&["exec", "--on", "db", "--background", "--", "sleep 905"]).ok();
    let job = ann.posel(&["jobs", "list", "--json"]).ok().json()[0].clone();
    let (job, session) = (job["id"].as_str().unwrap(), job["session"].as_str().unwrap());

    for listing in [&["sessions", "list", "--json"][..], &["jobs", "list", "--json"], &["audit", "--json"]] {
        assert_eq!(bob.posel(listing).ok().json(), json!([]));
    }
    for verb in ["show", "attach", "cancel", "export", "rm"] {
        bob.posel(&["sessions", verb, session]).exits(2).says("other people's");
    }
    for arguments in
        [["jobs", "logs", job], ["jobs", "kill", job], ["run", "--resume", session], ["exec", "--retry", session]]
    {
        bob.posel(&arguments).exits(2).says("other people's");
    }

    ann.posel(&["cron", "create", "nightly", "every 24h", "--on", "db", "--command", "true"]).ok();
    bob.posel(&["cron", "list"]).ok().hides("nightly");
    for verb in ["history", "pause", "run", "remove"] {
        bob.posel(&["cron", verb, "nightly"]).exits(2).says("there is no job");
    }
    let of_bob = |tool, arguments: Value| bob.posel(&["tools", "call", tool, &arguments.to_string()]);
    of_bob("process", json!({"action": "kill", "session_id": job})).exits(1).hides("sleep 905");
    of_bob("session_search", json!({"session_id": session})).exits(1).hides("sleep 905");

    let viewer = Person::new(&rig, &hub, "viewer", &["--role", "viewer"]);
    viewer.posel(&["sessions", "show", session]).ok();
    viewer.posel(&["jobs", "kill", job]).exits(2).says("only reads");
    Person::new(&rig, &hub, "lead", &["--local", "--all-sessions"]).posel(&["jobs", "kill", job]).ok();
}

#[test]
fn without_self_approval_somebody_else_must_say_yes() {
    let rig = fleet();
    rig.write("data/file", "");
    rig.script([Step::run("rm -rf data"), Step::say("gone")]);
    let hub = Hub::start(&rig);
    let ann = Person::new(&rig, &hub, "ann", &["--local", "--no-self-approval"]);
    ann.posel(&["run", "go", "--on", "db", "--yes"]).exits(2).says("--yes");
    ann.posel(&["exec", "--on", "db", "--", "rm -rf data"]).says("approval");

    ann.posel(&["run", "go", "--on", "db", "--detach"]).ok();
    let waiting =
        eventually_some("the question", || ann.posel(&["approvals", "list", "--json"]).ok().json().get(0).cloned());
    let approve = ["approvals", "approve", waiting["id"].as_str().unwrap()];
    ann.posel(&approve).exits(2).says("its own");
    Person::new(&rig, &hub, "webby", &["--local", "--all-sessions", "--on", "role=web"]).posel(&approve).exits(2);
    assert!(rig.exists("data/file"));
    Person::new(&rig, &hub, "bob", &["--local", "--all-sessions"]).posel(&approve).ok();
    eventually("the removal", || !rig.exists("data"));

    let trail = rig.posel(["audit", "--json", "--user", "ann"]).ok().json();
    let row = |row: &Value| json!([row["actor"], row["command"], row["approved_by"]]);
    let rows: Vec<_> = trail.as_array().unwrap().iter().map(row).collect();
    assert_eq!(rows, [json!(["ann", "rm -rf data", null]), json!(["model", "rm -rf data", "bob"])]);
    assert_eq!(trail[0]["outcome"], "refused");
}

#[test]
fn the_audit_trail_has_each_targets_outcome_and_outlives_its_session() {
    let rig = fleet();
    rig.write(rig.profile().join(".env"), "DEPLOY_KEY=kumquat-7731-zebra\n");
    rig.env("USER", "owner").write("source", "text");
    rig.posel(["exec", "--on", "all", "--", "test $POSEL_TARGET != db # kumquat-7731-zebra"]).exits(1);
    rig.posel(["cp", "source", "web1:copy"]).ok();
    for session in rig.posel(["sessions", "list", "--json"]).ok().json().as_array().unwrap() {
        rig.posel(["sessions", "rm", session["id"].as_str().unwrap()]).ok();
    }

    let trail = |filter: &[&str]| {
        let rows = rig.posel([&["audit", "--json"], filter].concat()).ok().hides("kumquat").json();
        let row = |row: &Value| json!([row["user"], row["tool"], row["target"], row["outcome"], row["exit_code"]]);
        rows.as_array().unwrap().iter().map(row).collect::<Vec<_>>()
    };
    assert_eq!(trail(&["--on", "role=db"]), [json!(["owner", "exec", "db", "failed", 1])]);
    assert_eq!(
        trail(&["--on", "web1"]),
        [json!(["owner", "exec", "web1", "ok", 0]), json!(["owner", "cp", "web1", "ok", 0])]
    );
    assert_eq!(trail(&["--limit", "1"]), [json!(["owner", "sessions rm", null, "ok", null])]);
    assert_eq!(trail(&["--user", "nobody"]), [Value::Null; 0]);
    assert_contains(rig.posel(["audit"]).ok().stdout, "web[1-2]");
}
