//! What is Vercel's own, and the proof that its emulator is like it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use posel_tests::cloud::Cloud;
use posel_tests::cloud::vercel::Account;
use posel_tests::process::signal;
use posel_tests::{Launch, Rig, Signal, assert_contains, eventually, json, python_tool, repository, skip};

use super::{nothing_is_left, shorten_lifetime};

fn rig() -> Option<(Rig, Arc<Account>)> {
    let rig = Rig::new();
    let account = Account::open(&rig)?;
    rig.config(json!({"terminal": account.target()}));
    Some((rig, account))
}

fn kill_keepers(rig: &Rig) {
    let keepers = rig.processes_with("--keep-sandboxes");
    assert!(!keepers.is_empty());
    keepers.into_iter().for_each(|keeper| signal(keeper, Signal::KILL));
}

/// All the time that the first live sandbox has been granted, in seconds.
fn granted(account: &Account) -> u64 {
    account.state()["live"][0]["timeout"].as_u64().expect("the sandbox has ended") / 1000
}

#[test]
fn vercels_own_sdk_works_against_the_emulator() {
    let Some((rig, account)) = rig() else { return };
    let mut python = rig.program(python_tool(&["vercel-sandbox==0.10.0"]).join("python"));
    python.env("VERCEL_TELEMETRY_DISABLED", "1").arg(repository().join("tests/e2e/cloud/vercel_sdk.py"));
    python.run().ok().prints("all done");
    assert_eq!((account.created(), account.live()), (4, 0));
}

#[test]
fn the_settings_reach_vercel() {
    let Some((rig, account)) = rig() else { return };
    let made_with = |settings| {
        rig.config(json!({"terminal": settings})).sh("true");
        account.state()["requests"].as_array().unwrap().last().unwrap().clone()
    };
    let made = made_with(json!({"container_memory": null}));
    assert_eq!((&made["timeout"], &made["persistent"]), (&json!(75_000), &json!(false)));
    assert_eq!((&made["resources"]["vcpus"], &made["networkPolicy"]), (&json!(2), &json!({"mode": "allow-all"})));
    assert_eq!(rig.sh("pwd"), "/vercel/sandbox\n");

    let made = made_with(json!({
        "vercel_runtime": "node24",
        "container_memory": 6000,
        "sandbox_allow": ["*.example.org", "192.0.2.7"],
    }));
    assert_eq!((&made["runtime"], &made["resources"]["vcpus"]), (&json!("node24"), &json!(4)));
    assert_eq!(made["networkPolicy"], json!({"allow": ["*.example.org"], "subnets": {"allow": ["192.0.2.7/32"]}}));

    let made = made_with(json!({"vercel_runtime": null, "vercel_image": "mine:1", "sandbox_network": false}));
    assert_eq!((&made["image"], &made["networkPolicy"]), (&json!("mine:1"), &json!({"mode": "deny-all"})));
    assert_eq!((account.created(), account.live()), (3, 1));

    rig.config(json!({"terminal": {"container_cpu": 16}}));
    rig.posel(["exec", "--", "true"]).exits(255).says("Vercel refused").says("vcpus");
}

#[test]
fn a_short_lifetime_is_renewed_for_a_job_without_a_controller() {
    let Some((rig, account)) = rig() else { return };
    shorten_lifetime(&rig);
    account.limit_deadlines(10);
    rig.posel(["exec", "--background", "--", "until [ -e go ]; do sleep 1; done"]).ok();
    eventually("twice the first lifetime to have been granted anew", || granted(&account) > 30);

    let run = rig.spawn(["exec", "--", "echo began; read line; echo $line"]);
    run.wait_for("began");
    let (mut run, before) = (run, granted(&account));
    account.cut_streams();
    rig.posel(["exec", "--timeout", "1", "--", "sleep 600"]).exits(124);
    run.write("still here\n");
    run.wait().ok().prints("still here");
    assert!(granted(&account) >= before);
    assert_eq!(rig.posel(["jobs", "list", "--json"]).ok().json()[0]["status"], "running");

    rig.sh("touch go");
    eventually("the sandbox to be deleted", || account.state()["names"] == json!([]));
    eventually("the keeper to exit", || rig.processes().is_empty());
    assert_eq!((account.created(), account.live()), (1, 0));
}

#[test]
fn renewals_stop_at_the_greatest_lifetime() {
    let Some((rig, account)) = rig() else { return };
    account.limit_deadlines(10);
    rig.config(json!({"terminal": {"lifetime_seconds": 8, "max_lifetime_seconds": 20}}));
    let output = rig.posel(["exec", "--", "sleep 600"]).exits(255).says("Vercel").says("lost");
    assert!(output.elapsed.as_secs() >= 18, "it was not renewed");
    nothing_is_left(&*account);
}

#[test]
fn a_lost_keeper_is_replaced_and_without_any_the_sandbox_expires() {
    let Some((rig, account)) = rig() else { return };
    shorten_lifetime(&rig);
    let run = rig.spawn(["exec", "--", "echo began; sleep 600"]);
    run.wait_for("began");
    kill_keepers(&rig);
    eventually("another keeper to renew it", || granted(&account) > 55);

    run.kill();
    kill_keepers(&rig);
    assert!(account.state()["live"][0]["left"].as_u64().unwrap() <= 47_000);
    nothing_is_left(&*account);
    rig.posel(["exec", "--", "true"]).ok().says("lost");
    assert_eq!(account.state()["names"].as_array().unwrap().len(), 1);
}

#[test]
fn the_public_port_serves_no_stranger() {
    let Some((rig, account)) = rig() else { return };
    shorten_lifetime(&rig);
    let run = rig.spawn(["exec", "--", "echo began; cat"]);
    run.wait_for("began");
    let route = account.state()["live"][0]["routes"][0]["url"].take();
    let knock = || {
        let mut stream = TcpStream::connect(route.as_str()?.strip_prefix("http://")?).ok()?;
        let request = "GET / HTTP/1.1\r\nhost: sandbox\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
            sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
        let mut status = [0; 12];
        stream.write_all(request.as_bytes()).and_then(|()| stream.read_exact(&mut status)).ok()?;
        Some(String::from_utf8_lossy(&status).into_owned())
    };
    assert_contains(knock().unwrap(), "401");
    run.wait().ok();
    eventually("the sandbox to end while strangers knock", || knock().is_none() && account.live() == 0);
}

#[test]
fn a_slow_boot_a_lost_start_and_a_deleted_or_dead_worker_are_got_over() {
    let Some((rig, account)) = rig() else { return };
    account.fault("long_throttle", 1);
    rig.posel(["exec", "--", "true"]).exits(255).says("Vercel is throttling");

    account.fault("slow_boot", 1);
    account.fault("lost_start_answer", 2);
    assert_eq!(rig.sh("echo kept > note; rm -r /tmp/.posel; pgrep -cf '^/tmp/.posel/.* expose'"), "1\n");
    assert_eq!((rig.sh("cat note"), account.created()), ("kept\n".to_owned(), 1));

    rig.posel(["exec", "--", "kill -9 $(pgrep -f '^/tmp/.posel/.* expose'); sleep 600"]).exits(255);
    nothing_is_left(&*account);
    rig.posel(["exec", "--", "test ! -e note"]).ok().says("lost");
}

#[test]
fn credentials_come_from_vercels_files_or_its_oidc_token() {
    let Some((rig, account)) = rig() else { return };
    let Account { token, team, project } = &*account;
    let check = || rig.posel(["targets", "terminal", "--check"]).hides(token);
    let login = |text: String| rig.write(rig.home().join(".local/share/com.vercel.cli/auth.json"), text);
    rig.env("VERCEL_TOKEN", "").env("VERCEL_TEAM_ID", "");
    login(format!("\u{feff}{{\r\n\"// Note\": \"private\",\r\n\"token\": \"{token}\"\r\n}}"));
    check().exits(1).prints("VERCEL_TEAM_ID");
    rig.env("VERCEL_PROJECT_ID", "");
    check().exits(1).prints("vercel link");
    rig.write("../.vercel/project.json", json!({"orgId": team, "projectId": project}).to_string());
    check().ok();
    let show = "cat ~/.local/share/com.vercel.cli/auth.json";
    rig.posel(["exec", "--json", "--on", "local", "--", show]).ok().prints("***VERCEL_TOKEN");
    login(format!("\n\"{token}\""));
    check().exits(1).prints("auth.json, line 2");

    let oidc = |expiry: u64| {
        let claims = json!({"owner_id": team, "project_id": project, "exp": expiry}).to_string();
        let encoded = rig.program("basenc").args(["--base64url", "--wrap=0"]).run_with(claims).ok().stdout;
        let token = format!("e30.{}.signature", encoded.trim_end_matches('='));
        account.accept(&token);
        rig.env("VERCEL_OIDC_TOKEN", token);
        check()
    };
    rig.write("../.vercel/project.json", "{}");
    oidc(u32::MAX.into()).ok();
    rig.env("VERCEL_API_URL", "ftp://127.0.0.1:1");
    check().exits(1).prints("must be an https: address");
    oidc(1).exits(1).prints("has expired");
}

/// It costs a minute of one small sandbox.
#[test]
fn a_real_account_runs_a_command_and_is_left_with_nothing() {
    let rig = Rig::new();
    let set = |name: &str| std::env::var(name).is_ok_and(|value| (!value.is_empty(), rig.env(name, value)).0);
    if !set("VERCEL_OIDC_TOKEN") && !["VERCEL_TOKEN", "VERCEL_TEAM_ID", "VERCEL_PROJECT_ID"].into_iter().all(set) {
        return skip("neither VERCEL_OIDC_TOKEN nor VERCEL_TOKEN with its team and project is set");
    }
    super::round_trip_and_end(&rig, json!({"backend": "vercel_sandbox", "container_memory": 2048}));
}
