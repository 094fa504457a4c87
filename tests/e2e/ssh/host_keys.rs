//! Checking that a server is the one that was meant.

use std::time::Duration;

use posel_tests::{SshLab, Sshd, assert_contains, eventually};

use super::{answer, attend, exec, reach, refused};

fn fingerprint(lab: &SshLab, key: &str) -> String {
    lab.keygen(&["-l", "-f", key]).split(' ').nth(1).unwrap().to_owned()
}

fn know(lab: &SshLab, sshd: &Sshd, lines: &[(&str, &str)]) {
    let lines: String = lines.iter().map(|(marker, key)| format!("{marker} {} {key}\n", sshd.known_as())).collect();
    lab.write("known_hosts", &lines);
}

#[test]
fn a_key_is_found_among_other_types_and_when_hashed() {
    lab!(rig, lab);
    let sshd = lab.server("host").start();
    let (rsa, ecdsa) = (lab.key("rsa", &["-t", "rsa", "-b", "2048"]), lab.key("ecdsa", &["-t", "ecdsa"]));
    know(&lab, &sshd, &[("", &rsa), ("", &ecdsa), ("", &lab.public_key("host/host"))]);
    reach(&rig, "host");

    lab.keygen(&["-H", "-f", "known_hosts"]);
    assert!(!lab.read("known_hosts").contains("127."));
    reach(&rig, "host");
}

#[test]
fn a_server_with_several_keys_is_asked_for_the_known_one() {
    lab!(rig, lab);
    let rsa = lab.key("rsa", &["-t", "rsa", "-b", "2048"]);
    let sshd = lab.server("host").config(&format!("HostKey {}", lab.path("rsa").display())).start();
    know(&lab, &sshd, &[("", &rsa)]);
    reach(&rig, "host");
}

#[test]
fn the_global_file_patterns_aliases_and_a_command_all_vouch() {
    lab!(rig, lab);
    let sshd = lab.server("web").hosts(3).start();
    let key = lab.public_key("web/host");
    lab.write("known_hosts", &format!("the-alias {key}\n"));
    let global = lab.write("all hosts", &format!("[127.*.1]:{} {key}\n", sshd.address().port()));
    lab.configure(&format!(
        "Host web1\nUserKnownHostsFile /dev/null \"{0}\"\nGlobalKnownHostsFile \"{0}\"\nHost web2\n\
         HostKeyAlias The-Alias\nHost web3\nKnownHostsCommand /bin/echo %H {key}",
        global.display()
    ));
    exec(&rig, "web*", "true").ok();
}

#[test]
fn changed_and_revoked_keys_are_refused_before_any_login() {
    lab!(rig, lab);
    let sshd = lab.server("host").start();
    let (key, other, shown) = (lab.public_key("host/host"), lab.key("other", &[]), fingerprint(&lab, "host/host"));
    lab.configure("Host host\nStrictHostKeyChecking accept-new");

    know(&lab, &sshd, &[("", &other)]);
    refused(&rig, "host").says("has changed").says(&shown).says("known_hosts:1");
    know(&lab, &sshd, &[("", &key), ("@revoked", &key)]);
    refused(&rig, "host").says("revoked").says(&shown);
    know(&lab, &sshd, &[("", &key)]);
    lab.configure(&format!("Host host\nRevokedHostKeys {}", lab.path("host/host.pub").display()));
    refused(&rig, "host").says("revoked");
    assert!(!sshd.log().contains(SshLab::USER), "{}", sshd.log());
}

#[test]
fn an_unknown_key_is_refused_unattended_even_beside_an_unrelated_authority() {
    lab!(rig, lab);
    let sshd = lab.server("host").start();
    know(&lab, &sshd, &[("@cert-authority", &lab.key("ca", &[]))]);
    let refusal = refused(&rig, "host").says("unknown host").hides("changed");
    refusal.says(&fingerprint(&lab, "host/host")).says("accept-new");
}

#[test]
fn a_host_certificate_counts_only_for_its_names_its_time_and_its_authority() {
    lab!(rig, lab);
    let authority = lab.key("ca", &[]);
    lab.key("other-ca", &[]);
    for (alias, signer, name, validity, is_good) in [
        ("good", "ca", "*.example.org", "-1d:+1d", true),
        ("misnamed", "ca", "db.example.org", "-1d:+1d", false),
        ("expired", "ca", "web.example.org", "-2d:-1d", false),
        ("foreign", "other-ca", "web.example.org", "-1d:+1d", false),
    ] {
        let key = format!("{alias}/host");
        lab.key(&key, &[]);
        lab.keygen(&["-s", signer, "-h", "-I", alias, "-n", name, "-V", validity, &key]);
        let _sshd = lab.server(alias).config(&format!("HostCertificate {}-cert.pub", lab.path(&key).display())).start();
        lab.write("known_hosts", &format!("@cert-authority *.example.org {authority}\n"));
        lab.configure(&format!("Host {alias}\nHostKeyAlias web.example.org"));
        if is_good {
            reach(&rig, alias);
        } else {
            refused(&rig, alias).says("unknown host key");
        }
    }
}

#[test]
fn strict_checking_asks_nobody() {
    lab!(rig, lab);
    let _sshd = lab.server("host").start();
    lab.write("known_hosts", "");
    lab.configure("Host host\nStrictHostKeyChecking yes");
    let mut terminal = attend(&rig, "host");
    assert_eq!(terminal.wait(), super::UNREACHABLE);
    assert_contains(terminal.screen(), "StrictHostKeyChecking");
}

#[test]
fn accept_new_records_the_key_as_ssh_would() {
    lab!(rig, lab);
    let sshd = lab.server("host").start();
    std::fs::remove_file(lab.path("known_hosts")).unwrap();
    lab.configure("Host host\nStrictHostKeyChecking accept-new\nHashKnownHosts yes");
    reach(&rig, "host");
    assert!(lab.read("known_hosts").starts_with("|1|"));
    assert_contains(lab.keygen(&["-F", &sshd.known_as(), "-f", "known_hosts"]), &lab.public_key("host/host"));
}

#[test]
fn without_checking_a_changed_key_gets_a_signature_but_no_password() {
    lab!(rig, lab);
    let sshd = lab.server("host").config("PasswordAuthentication yes").start();
    know(&lab, &sshd, &[("", &lab.key("other", &[]))]);
    lab.configure("Host host\nStrictHostKeyChecking no");
    reach(&rig, "host");

    lab.authorize("");
    assert_eq!(attend(&rig, "host").wait(), super::UNREACHABLE);
}

#[test]
fn many_unknown_keys_make_one_question_that_delays_no_known_host() {
    lab!(rig, lab);
    let new = lab.server("new").hosts(6).config("LoginGraceTime 3").start();
    lab.write("known_hosts", "");
    let old = lab.server("old").start();

    let mut terminal = rig.terminal(["exec", "--on", "new*,old", "--", "touch ran"]);
    terminal.wait_for("these 6 unknown host keys");
    eventually("the known host to run", || old.home().join("ran").exists());
    assert_contains(terminal.screen(), &fingerprint(&lab, "new/host"));
    assert!(!new.log().contains(SshLab::USER), "{}", new.log());
    // The operator takes longer than the servers wait for a login.
    std::thread::sleep(Duration::from_secs(4));
    terminal.send("y\r");
    assert_eq!(terminal.wait(), 0, "{}", terminal.screen());
    assert_eq!(lab.read("known_hosts").lines().count(), 7);
}

#[test]
fn a_key_that_the_operator_declines_is_not_recorded() {
    lab!(rig, lab);
    let _sshd = lab.server("host").start();
    lab.write("known_hosts", "");
    let mut terminal = attend(&rig, "host");
    answer(&mut terminal, "unknown host key", "n");
    assert_eq!(terminal.wait(), super::UNREACHABLE);
    assert_eq!(lab.read("known_hosts"), "");
}

#[test]
fn a_rollout_asks_once_about_the_keys_of_all_its_batches() {
    lab!(rig, lab);
    let _sshd = lab.server("new").hosts(3).start();
    lab.write("known_hosts", "");
    let mut terminal = rig.terminal(["exec", "--on", "new*", "--batch", "1", "--", "true"]);
    answer(&mut terminal, "these 3 unknown host keys", "y");
    assert_eq!(terminal.wait(), 0, "{}", terminal.screen());
}

#[test]
fn a_question_about_a_batch_that_never_starts_is_withdrawn() {
    lab!(rig, lab);
    let _new = lab.server("new").start();
    lab.write("known_hosts", "");
    let known = lab.server("known").start();
    let fails = "until [ -e go ]; do sleep 0.05; done; false";
    let mut terminal = rig.terminal(["exec", "--on", "known,new", "--batch", "1", "--", fails]);
    terminal.wait_for("unknown host key");
    rig.write(known.home().join("go"), "");
    assert_eq!(terminal.wait(), 1, "{}", terminal.screen());
    assert_contains(terminal.screen(), "1 failed, 1 skipped");
}

#[test]
fn a_check_at_a_terminal_asks_about_unknown_keys() {
    lab!(rig, lab);
    let _sshd = lab.server("new").hosts(2).start();
    lab.write("known_hosts", "");
    rig.posel(["targets", "new*", "--check"]).exits(1).prints("nobody can be asked");
    let mut terminal = rig.terminal(["targets", "new*", "--check"]);
    answer(&mut terminal, "these 2 unknown host keys", "y");
    assert_eq!(terminal.wait(), 0, "{}", terminal.screen());
}
