//! Logging in with passwords.

use posel_tests::{SshLab, eventually, json};

use super::{answer, attend, exec, refused};

const PASSWORDS: &str = "PubkeyAuthentication no\nPasswordAuthentication yes";
const CHALLENGES: &str = "PubkeyAuthentication no\nKbdInteractiveAuthentication yes\nUsePAM yes";

#[test]
fn a_refused_password_is_sent_once_and_then_asked_for_again() {
    lab!(rig, lab);
    for (alias, method, failure) in [("plain", PASSWORDS, "Failed password"), ("pam", CHALLENGES, "Failed keyboard")] {
        let sshd = lab.server(alias).config(method).start();
        refused(&rig, alias).says("nobody can be asked for a password");

        let mut terminal = attend(&rig, alias);
        answer(&mut terminal, &format!("Password for tester@{alias}"), "wrong horse");
        answer(&mut terminal, "Refused. Password for", SshLab::PASSWORD);
        assert_eq!(terminal.wait(), 0, "{}", terminal.screen());
        assert_eq!(sshd.logged(failure), 1, "{}", sshd.log());
        assert!(!terminal.transcript().contains("horse"));
    }
}

#[test]
fn a_password_goes_to_the_hosts_that_its_prompt_names() {
    lab!(rig, lab);
    let sshd = lab.server("web").hosts(3).config(PASSWORDS).start();
    let mut terminal = attend(&rig, "web*");
    answer(&mut terminal, "on all of web1", SshLab::PASSWORD);
    assert_eq!(terminal.wait(), 0, "{}", terminal.screen());

    let mut terminal = attend(&rig, "web1,web2");
    answer(&mut terminal, "(2 hosts", "");
    for asked in 1..=2 {
        terminal.wait_until("a host's own prompt", |screen| screen.matches("Password for tester@web").count() == asked);
        eventually("only the hosts so far to log in", || sshd.logged("Accepted password") == 2 + asked);
        terminal.send(&format!("{}\r", SshLab::PASSWORD));
    }
    assert_eq!(terminal.wait(), 0, "{}", terminal.screen());
}

#[test]
fn time_at_a_prompt_runs_out_neither_clock() {
    lab!(rig, lab);
    let sshd = lab.server("host").config(PASSWORDS).config("LoginGraceTime 4").start();
    lab.configure("ConnectTimeout 3");
    let mut terminal = attend(&rig, "host");
    terminal.wait_for("Password for");
    eventually("the server to give up", || sshd.connections() == 0);
    answer(&mut terminal, "Password for", SshLab::PASSWORD);
    assert_eq!(terminal.wait(), 0, "{}", terminal.screen());
}

#[test]
fn an_inventorys_password_is_used_and_not_repeated_once_refused() {
    lab!(rig, lab);
    let sshd = lab.server("web").hosts(2).config(PASSWORDS).start();
    let hosts = format!("web1 ansible_password='{}'\nweb2 ansible_password=outdated\n", SshLab::PASSWORD);
    rig.config(json!({"inventory": [rig.write("hosts.ini", hosts)]}));
    let _server = rig.serve();

    exec(&rig, "web1", "true").ok();
    refused(&rig, "web2").says("password was refused").hides("outdated");
    refused(&rig, "web2");
    assert_eq!(sshd.logged("Failed password"), 1);
}

#[test]
fn a_rollout_asks_once_for_the_password_of_all_its_batches() {
    lab!(rig, lab);
    let _sshd = lab.server("web").hosts(3).config(PASSWORDS).start();
    let mut terminal = rig.terminal(["exec", "--on", "web*", "--batch", "1", "--", "true"]);
    answer(&mut terminal, "(3 hosts", SshLab::PASSWORD);
    assert_eq!(terminal.wait(), 0, "{}", terminal.screen());
}

#[test]
fn a_job_behind_a_password_can_be_followed_and_killed() {
    lab!(rig, lab);
    let _sshd = lab.server("host").config(PASSWORDS).start();
    let logged_in = |arguments: &[&str]| {
        let mut terminal = rig.terminal(arguments);
        answer(&mut terminal, "Password for", SshLab::PASSWORD);
        terminal
    };
    assert_eq!(logged_in(&["exec", "--on", "host", "--background", "--", "echo begun; sleep 600"]).wait(), 0);
    let unattended = rig.posel(["jobs", "list", "--json"]).ok().json()[0].take();
    assert_eq!(unattended["status"], "unreachable");
    let job = unattended["id"].as_str().unwrap();

    let mut following = logged_in(&["jobs", "logs", "-f", job]);
    following.wait_for("begun");
    following.send("\x03");
    assert_eq!(following.wait(), 130);
    assert_eq!(logged_in(&["jobs", "kill", job]).wait(), 0);
    rig.posel(["jobs", "list"]).ok().prints("killed");
}
