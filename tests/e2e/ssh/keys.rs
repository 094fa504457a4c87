//! Logging in with keys, certificates and the agent.

use std::fs;

use posel_tests::{Launch, Rig, Running, SshLab, json};

use super::{UNREACHABLE, answer, attend, reach, refused};

/// Few rounds, so that the key is quick to unlock.
const ENCRYPTED: &[&str] = &["-N", "open sesame", "-a", "1"];

/// Starts an agent of the test's own, which holds these of the lab's keys.
fn agent(rig: &Rig, lab: &SshLab, keys: &[&str]) -> Running {
    let socket = lab.path("agent");
    let agent = rig.program("ssh-agent").args(["-D", "-a"]).arg(&socket).start();
    agent.until("the agent's socket", || socket.exists().then_some(()));
    rig.env("SSH_AUTH_SOCK", socket);
    rig.program("ssh-add").args(keys.iter().map(|key| lab.path(key))).run().ok();
    agent
}

#[test]
fn the_named_key_is_offered_before_those_of_a_crowded_agent() {
    lab!(rig, lab);
    let sshd = lab.server("host").config("MaxAuthTries 3").start();
    let unrelated = ["a", "b", "c", "d", "e", "f", "g", "h"];
    unrelated.iter().for_each(|name| drop(lab.key(name, &[])));
    let _agent = agent(&rig, &lab, &unrelated);
    lab.authorize(&lab.key("named", &[]));

    refused(&rig, "host").says("Too many authentication failures");
    let failures = sshd.logged("Failed publickey");
    rig.config(json!({"targets": {"db": {"backend": "ssh", "ssh_host": "host", "ssh_key": lab.path("named")}}}));
    reach(&rig, "db");
    assert_eq!(sshd.logged("Failed publickey"), failures);
}

#[test]
fn the_agent_signs_unless_the_configuration_rules_it_out() {
    lab!(rig, lab);
    let _sshd = lab.server("web").hosts(4).start();
    lab.authorize(&lab.key("held", &["-t", "rsa", "-b", "2048"]));
    let _agent = agent(&rig, &lab, &["held"]);
    fs::remove_file(lab.path("held")).unwrap();
    lab.configure(&format!(
        "Host web2 web3\nIdentitiesOnly yes\nHost web3\nIdentityFile {}\nHost web4\nIdentityAgent none",
        lab.path("held.pub").display()
    ));

    reach(&rig, "web1");
    refused(&rig, "web2").says("permission denied");
    reach(&rig, "web3");
    refused(&rig, "web4").says("permission denied");

    rig.env("SSH_AUTH_SOCK", lab.path("no-such-agent"));
    lab.configure(&format!("Host web4\nIdentityAgent {}", lab.path("agent").display()));
    reach(&rig, "web4");
}

#[test]
fn ecdsa_and_pem_keys_work_and_rsa_signs_with_a_hash_that_the_server_takes() {
    lab!(rig, lab);
    let _modern = lab.server("modern").start();
    let _legacy = lab.server("legacy").config("PubkeyAcceptedAlgorithms ssh-rsa").start();
    let (rsa, ecdsa) = (lab.key("rsa", &["-t", "rsa", "-b", "2048", "-m", "PEM"]), lab.key("ecdsa", &["-t", "ecdsa"]));
    lab.configure(&format!(
        "Host legacy\nPubkeyAcceptedAlgorithms ssh-rsa\nHost *\nIdentityFile {}\nIdentityFile {}",
        lab.path("rsa").display(),
        lab.path("ecdsa").display()
    ));

    lab.authorize(&rsa);
    reach(&rig, "modern");
    reach(&rig, "legacy");
    lab.authorize(&ecdsa);
    reach(&rig, "modern");
}

#[test]
fn a_user_certificate_is_taken_from_beside_its_key_or_from_the_agent() {
    lab!(rig, lab);
    lab.key("ca", &[]);
    let _sshd = lab.server("host").config(&format!("TrustedUserCAKeys {}", lab.path("ca.pub").display())).start();
    lab.authorize("");
    refused(&rig, "host").says("id was refused");

    lab.keygen(&["-s", "ca", "-I", "test", "-n", SshLab::USER, "id"]);
    reach(&rig, "host");

    let _agent = agent(&rig, &lab, &["id"]);
    ["id", "id.pub", "id-cert.pub"].iter().for_each(|file| fs::remove_file(lab.path(file)).unwrap());
    reach(&rig, "host");
}

#[test]
fn one_passphrase_unlocks_a_key_for_the_whole_fleet() {
    lab!(rig, lab);
    let _sshd = lab.server("web").hosts(5).start();
    lab.authorize(&lab.key("locked", ENCRYPTED));
    lab.configure(&format!("IdentityFile {}", lab.path("locked").display()));
    refused(&rig, "web1").says("needs its passphrase");

    let mut terminal = attend(&rig, "web*");
    answer(&mut terminal, "Passphrase for the key", "open barley");
    answer(&mut terminal, "did not unlock", "open sesame");
    assert_eq!(terminal.wait(), 0, "{}", terminal.screen());
    assert!(!terminal.transcript().contains("sesame"));
}

#[test]
fn a_key_that_the_server_does_not_want_needs_no_passphrase() {
    lab!(rig, lab);
    let _sshd = lab.server("host").start();
    lab.key("locked", ENCRYPTED);
    lab.configure(&format!("IdentityFile {}", lab.path("locked").display()));
    assert_eq!(attend(&rig, "host").wait(), 0);
}

#[test]
fn a_passphrase_that_is_not_given_is_not_asked_for_again_by_each_host() {
    lab!(rig, lab);
    let _sshd = lab.server("web").hosts(3).start();
    lab.authorize(&lab.key("locked", ENCRYPTED));
    lab.configure(&format!("IdentityFile {}", lab.path("locked").display()));
    let mut terminal = attend(&rig, "web*");
    answer(&mut terminal, "Passphrase for the key", "");
    assert_eq!(terminal.wait(), 1);

    lab.configure("BatchMode yes");
    assert_eq!(attend(&rig, "web1").wait(), UNREACHABLE);
}
