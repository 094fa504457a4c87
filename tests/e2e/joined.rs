//! Machines that dial in.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use posel_proto::{EnrolRequest, PROTOCOL_MAJOR, enrolment_client::EnrolmentClient};
use posel_tests::{Hub, Launch, Rig, Signal, assert_contains, eventually, json, process};

fn state_of(rig: &Rig, name: &str) -> String {
    let workers = rig.posel(["worker", "list", "--json"]).ok().json();
    workers.as_array().unwrap().iter().find(|worker| worker["name"] == name).unwrap()["state"].as_str().unwrap().into()
}

#[test]
fn a_machine_joins_with_the_labels_that_its_token_decides() {
    let rig = Rig::new();
    let hub = Hub::start(&rig);
    let token = hub.token(&["--worker", "edge-*", "--label", "env=prod", "--label", "site={brno,praha}"]);
    let mut command = hub.command("one", &["--name", "edge-1", "--label", "site=brno"]);
    let machine = command.env("POSEL_JOIN_TOKEN", &token).env("OPENAI_API_KEY", "a-provider-key").start();
    machine.wait_for("posel: joined");

    let target = rig.posel(["targets", "--json"]).ok().json()[0].take();
    assert_eq!(target, json!({"name": "edge-1", "backend": "joined", "labels": {"env": "prod", "site": "brno"}}));
    let seen = rig.posel(["exec", "--on", "site=brno", "--", "env"]).ok().hides("POSEL_JOIN_TOKEN").hides("OPENAI");
    seen.prints(&format!("HOME={}", hub.home_of("one").display()));

    let kept = std::fs::read_dir(hub.home_of("one").join(".posel/joined")).unwrap().next().unwrap().unwrap();
    assert_eq!(kept.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    rig.program("grep").args(["-rqF", &token]).arg(rig.root()).run().exits(1);
}

#[test]
fn an_entry_adds_settings_and_keeps_the_tokens_labels() {
    let rig = Rig::new();
    rig.config(json!({"targets": {"edge": {"backend": "joined", "cwd": "/usr", "labels": {"role": "cache"}}}}));
    let hub = Hub::start(&rig);
    let token = hub.token(&["--worker", "edge", "--label", "env=prod"]);
    let machine = hub.command("edge", &["--name", "edge", "--token", &token]).start();
    machine.wait_for("posel: joined");
    assert_eq!(rig.posel(["exec", "--on", "env=prod,&role=cache", "--", "pwd"]).ok().stdout, "/usr\n");
}

#[test]
fn a_machine_gets_only_what_its_token_allows() {
    let rig = Rig::new();
    rig.config(json!({"targets": {"edge-db": {"backend": "local"}}}));
    let hub = Hub::start(&rig);
    let _first = hub.join("edge-1");
    let token = hub.token(&["--worker", "edge-*", "--worker", "local", "--label", "env=test"]);
    let attempt = |arguments: &[&str]| hub.command("other", &[&["--token", &token], arguments].concat()).run();

    attempt(&["--name", "db"]).exits(1).says("not db");
    attempt(&["--name", "edge-2", "--label", "env=prod"]).exits(1).says("env=prod");
    attempt(&["--name", "edge-2", "--label", "role=db"]).exits(1).says("role=db");
    attempt(&["--name", "edge-2,all"]).exits(2).says("cannot be a worker's name");
    for taken in ["edge-1", "edge-db", "local"] {
        attempt(&["--name", taken]).exits(1).says("is taken");
    }
    assert_eq!(rig.posel(["worker", "list", "--json"]).ok().json().as_array().unwrap().len(), 1);
    rig.posel(["exec", "--on", "edge-1", "--", "echo $HOME"]).ok().prints("machines/edge-1");
}

#[test]
fn a_join_token_is_listed_and_revoked_and_its_machines_stay() {
    let rig = Rig::new();
    let hub = Hub::start(&rig);
    let token = hub.token(&["--worker", "edge-*", "--label", "env=prod"]);
    let join = |name: &str| hub.command(name, &["--name", name, "--token", &token]);
    let machine = join("edge-1").start();
    machine.wait_for("posel: joined");

    let listed = rig.posel(["token", "list", "--json"]).ok().hides(&token).json()[0].take();
    assert_eq!(listed["limits"], json!({"names": ["edge-*"], "labels": ["env=prod"]}));
    rig.posel(["token", "revoke", listed["name"].as_str().unwrap()]).ok();
    join("edge-2").run().exits(1).says("revoked");
    assert_eq!(rig.posel(["token", "list", "--json"]).ok().json(), json!([]));
    rig.posel(["exec", "--on", "edge-1", "--", "true"]).ok();
}

#[test]
fn a_token_works_only_in_its_time_and_with_its_controller() {
    let (rig, stranger) = (Rig::new(), Rig::new());
    let hub = Hub::start(&rig);
    let attempt = |token: &str| hub.command("one", &["--name", "one", "--token", token]).run();

    let foreign = stranger.posel(["token", "create", "--worker", "one"]).ok().stdout;
    attempt(&foreign).exits(1).says("is not the controller that issued the token");
    attempt(&foreign[..40]).exits(2).says("not a Posel token").hides(&foreign[..40]);
    let brief = hub.token(&["--worker", "one", "--expires", "1s"]);
    std::thread::sleep(std::time::Duration::from_millis(1100));
    attempt(&brief).exits(1).says("expired");
    hub.command("one", &[]).run().exits(2).says("--token");
}

#[test]
fn either_end_can_restart_and_a_job_goes_on() {
    let rig = Rig::new();
    let hub = Hub::start(&rig);
    let machine = hub.join("edge");
    rig.posel(["exec", "--on", "edge", "--background", "--", "until test -e ~/go; do sleep 0.05; done; echo late"])
        .ok();
    let certificate = || {
        let kept = std::fs::read_dir(hub.home_of("edge").join(".posel/joined")).unwrap().next().unwrap().unwrap();
        rig.read(kept.path())
    };
    let first = certificate();

    machine.kill();
    eventually("the machine to be offline", || state_of(&rig, "edge") == "offline");
    let machine = hub.command("edge", &[]).start();
    machine.wait_for("posel: joined");
    assert_ne!(certificate(), first, "the certificate is renewed");

    let address = hub.url.replace("https://", "");
    hub.server.kill();
    rig.posel(["exec", "--on", "edge", "--", "true"]).exits(255).says("posel serve --listen");
    let _hub = Hub::start_at(&rig, &address);
    rig.posel(["exec", "--on", "edge", "--", "touch ~/go"]).ok();
    let job = rig.posel(["jobs", "list", "--json"]).ok().json()[0]["id"].take();
    rig.posel(["jobs", "logs", "-f", job.as_str().unwrap()]).ok().prints("late");
}

#[test]
fn a_cut_in_mid_command_loses_and_repeats_nothing() {
    let rig = Rig::new();
    let hub = Hub::start(&rig);
    let machine = hub.join("edge");
    let run = rig.spawn(["exec", "--on", "edge", "--", "seq 3; until test -e ~/go; do sleep 0.05; done; seq 4 6"]);
    run.wait_for("3\n");
    machine.kill();
    rig.write(hub.home_of("edge").join("go"), "");
    let _machine = hub.command("edge", &[]).start();
    assert_eq!(run.wait().ok().stdout, "1\n2\n3\n4\n5\n6\n");
}

#[test]
fn a_revoked_machine_is_cut_off_until_it_has_a_newer_token() {
    let rig = Rig::new();
    let hub = Hub::start(&rig);
    let old_token = hub.token(&["--worker", "edge"]);
    let machine = hub.join("edge");
    let run = rig.spawn(["exec", "--on", "edge", "--", "echo began; sleep 600"]);
    run.wait_for("began");

    // Stopped, the machine cannot be the one that hangs up.
    process::signal(machine.pid(), Signal::STOP);
    rig.posel(["worker", "revoke", "edge"]).ok();
    run.wait().exits(255).says("unknown").says("revoked");
    process::signal(machine.pid(), Signal::CONT);
    machine.wait().exits(1).says("revoked");
    assert_eq!(state_of(&rig, "edge"), "revoked");
    rig.posel(["exec", "--on", "edge", "--", "true"]).exits(2);
    hub.command("edge", &[]).run().exits(1).says("revoked");
    hub.command("edge", &["--name", "edge", "--token", &old_token]).run().exits(1).says("newer token");

    let _again = hub.join("edge");
    rig.posel(["exec", "--on", "edge", "--", "true"]).ok();
}

#[test]
fn two_processes_cannot_share_a_name() {
    let rig = Rig::new();
    let hub = Hub::start(&rig);
    let first = hub.join("edge");
    let _second = hub.command("edge", &[]).start();
    first.wait().exits(1).says("another process");
    rig.posel(["exec", "--on", "edge", "--", "true"]).ok();
}

#[test]
fn a_machine_of_another_protocol_is_told_so() {
    let rig = Rig::new();
    let hub = Hub::start(&rig);
    let token = hub.token(&["--worker", "edge"]);
    let enrol = async {
        let mut client = EnrolmentClient::new(crate::teams::channel_to(&hub.url, &token).await);
        let (token, protocol) = (token.clone(), PROTOCOL_MAJOR + 1);
        client.enrol(EnrolRequest { token, name: "edge".into(), protocol, ..Default::default() }).await
    };
    let refusal = tokio::runtime::Runtime::new().unwrap().block_on(enrol).unwrap_err();
    assert_eq!(refusal.code(), tonic::Code::Unimplemented);
    assert_contains(refusal.message(), "Upgrade Posel on the controller");
}

#[test]
fn the_port_speaks_only_tls() {
    let rig = Rig::new();
    let hub = Hub::start(&rig);
    let mut stream = TcpStream::connect(hub.url.replace("https://", "")).unwrap();
    stream.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").unwrap();
    let mut record_type = [0];
    stream.read_exact(&mut record_type).unwrap();
    assert_eq!(record_type, [21], "a TLS alert");
    rig.posel(["worker", "join", &hub.url.replace("https", "http")]).exits(2).says("TLS only");
}
