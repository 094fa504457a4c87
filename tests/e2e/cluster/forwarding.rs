//! Any controller serves any client, as that client.

use std::sync::Arc;

use posel_pki::{Address, Protocol, Token};
use posel_tests::{Cluster, Launch, Step, eventually};
use tokio::io::AsyncReadExt;

use super::takeover::{await_end, detach, gated, open_approval};

#[test]
fn a_call_that_is_passed_on_keeps_its_callers_name_and_limits() {
    let cluster = Cluster::start(2);
    let rig = &cluster.rig;
    let token = |name, limits: &[&str]| rig.posel([&["token", "create", name, "--local"], limits].concat()).ok().stdout;
    let (ann, bob) = (token("ann", &["--no-self-approval"]), token("bob", &[]));
    let cy = token("cy", &["--all-sessions"]);
    let at = |node: usize, token: &str, arguments: &[&str]| {
        let mut command = rig.command(arguments);
        command.env("POSEL_CONTROLLER", &cluster.node(node).url).env("POSEL_TOKEN", token.trim());
        command
    };
    let doomed = rig.write("doomed", "");
    let wait = format!("cd {}; {}", rig.work().display(), gated("waiting"));
    rig.model().script_by_turn([Step::run(&format!("rm {}", doomed.display())), Step::run(&wait)]);
    let session = at(0, &ann, &["run", "--detach", "go"]).run().ok().stdout.trim().to_owned();
    let approval = open_approval(cluster.node(1));

    at(1, &bob, &["approvals", "list", "--json"]).run().ok().hides(&session);
    at(1, &bob, &["sessions", "cancel", &session]).run().exits(2).says("other people's sessions");
    at(1, &ann, &["approvals", "approve", &approval]).run().exits(2).says("approve its own calls");
    let watcher = at(1, &cy, &["sessions", "attach", "--json", &session]).start();
    watcher.wait_for("\"prompt\"");
    at(1, &cy, &["approvals", "approve", &approval]).run().ok();
    watcher.until("the next command", || rig.exists("log").then_some(()));
    assert!(!doomed.exists());

    cluster.node(1).posel(["token", "revoke", "ann"]).ok();
    let watched = watcher.wait();
    assert_eq!([&watched.events("answer")[0]["actor"], &watched.end()["status"]], ["cy", "cancelled"]);
    assert_eq!(cluster.database.sql("SELECT epoch FROM sessions"), "1", "it never moved");
}

#[test]
fn only_a_controller_may_vouch_for_a_caller() {
    let cluster = Cluster::start(1);
    let token: Token = cluster.rig.posel(["token", "create", "ann"]).ok().stdout.trim().parse().unwrap();
    let address: Address = cluster.node(0).url.parse().unwrap();
    let is_served = |protocol: &[u8]| {
        let mut tls = posel_pki::client_config(token.pin(), Protocol::Grpc).unwrap();
        tls.alpn_protocols = vec![protocol.to_vec()];
        // An HTTP/2 server speaks first.
        let greeted = async { address.connect(Arc::new(tls)).await.unwrap().read_u8().await.is_ok() };
        tokio::runtime::Runtime::new().unwrap().block_on(greeted)
    };
    assert_eq!([is_served(b"h2"), is_served(Protocol::PEER)], [true, false]);
}

#[test]
fn controllers_find_each_other_with_no_address_given() {
    let cluster = Cluster::builder().controllers(1).start();
    let rig = &cluster.rig;
    let profile = rig.profile().join("bare");
    rig.model().script_by_turn([Step::run(&gated("one")), Step::say("done")]);
    rig.write(profile.join("config.yaml"), rig.read(rig.profile().join("config.yaml")));
    let bare = |arguments: &[&str]| {
        let mut command = cluster.node(0).command(arguments);
        command.env("POSEL_HOME", &profile);
        command
    };
    let server = bare(&["serve", "--etcd", &cluster.etcd.endpoints(), "--database", &cluster.database.url()]).start();
    server.wait_for("joined the cluster");
    let theirs = bare(&["run", "--detach", "--yes", "go"]).run().ok().stdout.trim().to_owned();
    let ours = detach(cluster.node(0), &["--yes", "go"]);
    eventually("both commands", || rig.read("log") == "one\none\n");
    cluster.node(0).posel(["sessions", "cancel", &theirs]).ok();
    bare(&["sessions", "cancel", &ours]).run().ok();
    [theirs, ours].iter().for_each(|session| assert_eq!(await_end(cluster.node(0), session)["status"], "cancelled"));
    assert_eq!(cluster.database.sql("SELECT max(epoch) FROM sessions"), "1", "neither had to be taken");
}
