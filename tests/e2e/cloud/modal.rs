//! What is Modal's own, and the proof that its emulator is like it.

use std::sync::Arc;

use posel_tests::cloud::Cloud;
use posel_tests::cloud::modal::{Account, python};
use posel_tests::{Launch, Rig, eventually, json, repository, skip};

fn rig() -> Option<(Rig, Arc<Account>)> {
    let rig = Rig::new();
    let account = Account::open(&rig)?;
    rig.config(json!({"terminal": account.target()}));
    Some((rig, account))
}

#[test]
fn modals_own_sdk_works_against_the_emulator() {
    let Some((rig, account)) = rig() else { return };
    rig.program(python()).arg(repository().join("tests/e2e/cloud/modal_sdk.py")).run().ok().prints("all done");
    assert_eq!((account.created(), account.live()), (4, 0));
}

#[test]
fn our_messages_agree_with_the_sdks_descriptors() {
    let files = ["tests/e2e/cloud/modal_fields.py", "controller/crates/backend/src/modal/messages.rs"];
    Rig::new().program(python()).args(files.map(|file| repository().join(file))).run().ok().prints("fields agree");
}

#[test]
fn the_settings_and_the_identity_reach_modal() {
    let Some((rig, account)) = rig() else { return };
    rig.sh("true");
    let state = account.state();
    let made = &state["definitions"][0];
    assert_eq!((&made["timeout_secs"], &made["network_access"]["network_access_type"]), (&json!(3600), &json!("OPEN")));
    assert!(made["entrypoint_args"].as_array().unwrap().ends_with(&[json!("--idle"), json!("60")]));
    assert_eq!(state["headers"]["x-modal-client-type"], "0");
    assert_eq!(state["headers"]["x-modal-libmodal-version"], concat!("posel/", env!("CARGO_PKG_VERSION")));

    rig.env("MODAL_ENVIRONMENT", "staging").config(json!({"terminal": {
        "modal_image": "python:3.12",
        "modal_app": "mine",
        "modal_client": {"type": 9, "version": "1.0.0", "library": "other/2"},
        "container_cpu": 0.5,
        "container_memory": 256,
        "max_lifetime_seconds": 900,
        "sandbox_allow": ["*.example.org", "192.0.2.7", "198.51.100.9/24"],
    }}));
    rig.sh("true");
    let state = account.state();
    let (made, headers) = (&state["definitions"][1], &state["headers"]);
    assert_eq!((&state["apps"][1], &state["images"][1][0]), (&json!(["staging", "mine"]), &json!("FROM python:3.12")));
    assert_eq!(made["timeout_secs"], 900);
    assert_eq!(
        made["resources"],
        json!({"memory_mb": 256, "memory_mb_max": 256, "milli_cpu": 500, "milli_cpu_max": 500})
    );
    let allowed = json!({
        "network_access_type": "ALLOWLIST",
        "allowed_cidrs": ["192.0.2.7/32", "198.51.100.0/24"],
        "allowed_domains": ["*.example.org"],
    });
    assert_eq!(made["network_access"], allowed);
    let identity =
        ["client-type", "client-version", "libmodal-version"].map(|name| &headers[format!("x-modal-{name}")]);
    assert_eq!(identity, ["9", "1.0.0", "other/2"]);

    // At once, since a controller that exits leaves no link behind that would make the sandbox look busy.
    rig.config(json!({"terminal": {"sandbox_network": false}})).sh("true");
    assert_eq!(account.state()["definitions"][2]["network_access"], json!({"network_access_type": "BLOCKED"}));
}

#[test]
fn the_token_comes_from_modals_file_and_is_masked() {
    let Some((rig, account)) = rig() else { return };
    let Account { token_id, token_secret, .. } = &*account;
    let write = |text: String| rig.write(rig.home().join(".modal.toml"), text);
    let check = || rig.posel(["targets", "terminal", "--check"]).hides(token_secret);
    rig.env("MODAL_TOKEN_ID", "").env("MODAL_TOKEN_SECRET", "");
    let ours = format!("[work]\r\ntoken_id = '{token_id}'\r\ntoken_secret = \"{token_secret}\"\r\nactive = true\r\n");
    write(format!("\u{feff}[default]\r\ntoken_id = 'ak-other'\r\ntoken_secret = 'as-other-secret'\r\n{ours}"));
    check().ok();
    rig.posel(["exec", "--json", "--on", "local", "--", "cat ~/.modal.toml"])
        .ok()
        .prints("***MODAL_TOKEN")
        .hides(token_secret);
    rig.env("MODAL_PROFILE", "default");
    check().exits(1).prints("does not accept the credentials");
    rig.env("MODAL_PROFILE", "wrok");
    check().exits(1).prints("no profile `wrok`");

    rig.env("MODAL_PROFILE", "");
    write(format!("[other]\nactive = true\n{ours}"));
    check().exits(1).prints("more than one profile is active");
    write(format!("[default]\ntoken_secret = {token_secret}\n"));
    check().exits(1).prints(".modal.toml: line 2");
}

#[test]
fn tls_is_verified_and_a_dead_server_is_passed_over() {
    let Some((rig, account)) = rig() else { return };
    let certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=emulator -keyout key -out \
        certificate -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    rig.program("openssl").args(certify.split(' ')).run().ok();
    let (certificate, key) = (rig.work().join("certificate"), rig.work().join("key"));
    let url = account.order(json!({"do": "listen_with_tls", "certificate": certificate, "key": key}));
    let url = url.as_str().unwrap();
    rig.env("MODAL_SERVER_URL", url).posel(["exec", "--", "true"]).exits(255).says("Modal").says("certificate");

    // The second name is not in the certificate.
    let dead = url.replace("127.0.0.1", "localhost");
    rig.env("SSL_CERT_FILE", certificate).env("MODAL_SERVER_URL", format!("{dead}, {url}"));
    assert_eq!(rig.sh("echo through"), "through\n");
}

#[test]
fn waits_and_repeats_are_ridden_out_and_the_rest_is_explained() {
    let Some((rig, account)) = rig() else { return };
    account.fault("long_throttle", 1);
    rig.posel(["exec", "--", "true"]).exits(255).says("Modal is throttling");

    account.fault("queued", 2);
    account.fault("lost_write_answer", 3);
    let run = rig.spawn(["exec", "--", "echo began; sleep 600"]);
    run.wait_for("began");
    account.expire();
    run.wait().exits(255).says("it reached max_lifetime_seconds");
}

#[test]
fn a_reconnect_does_not_move_the_hard_limit_and_its_passing_is_told() {
    let Some((rig, account)) = rig() else { return };
    rig.config(json!({"terminal": {"max_lifetime_seconds": 20}}));
    let run = rig.spawn(["exec", "--", "echo began; sleep 600"]);
    run.wait_for("began");
    account.cut_streams();
    let output = run.wait().exits(255).says("it reached max_lifetime_seconds").says("are lost");
    assert!(output.elapsed.as_secs() >= 20, "it ended early");
    assert_eq!((account.created(), account.live()), (1, 0));
}

#[test]
fn a_sandbox_that_never_got_its_worker_is_resumed_or_ends() {
    let Some((rig, account)) = rig() else { return };
    rig.config(json!({"targets": {"a": account.target(), "b": account.target()}}));
    rig.config(json!({"targets": {"b": {"lifetime_seconds": 1}}}));
    account.fault("queued", u32::MAX);
    let run = rig.spawn(["exec", "--json", "--on", "a,b", "--", "true"]);
    eventually("both sandboxes", || account.created() == 2);
    run.kill();
    account.fault("queued", 0);

    rig.posel(["exec", "--background", "--on", "a", "--", "sleep 600"]).ok();
    eventually("the other to end", || account.live() == 1);
    assert_eq!(account.created(), 2);
    rig.posel(["targets", "a"]).ok().prints("(live)");
}

/// It costs a minute of one small sandbox.
#[test]
fn a_real_account_runs_a_command_and_is_left_with_nothing() {
    let names = ["MODAL_TOKEN_ID", "MODAL_TOKEN_SECRET"];
    let [Ok(id), Ok(secret)] = names.map(std::env::var) else {
        return skip("MODAL_TOKEN_ID and MODAL_TOKEN_SECRET are not set");
    };
    let rig = Rig::new();
    rig.env(names[0], id).env(names[1], &secret).plant(names[1], &secret);
    super::round_trip_and_end(
        &rig,
        json!({"backend": "modal", "modal_image": "debian:12-slim", "container_memory": 256}),
    );
}
