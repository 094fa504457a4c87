//! SSH targets, against real OpenSSH servers.

/// A rig and its SSH set-up. The test ends here if this machine cannot have one.
macro_rules! lab {
    ($rig:ident, $lab:ident) => {
        let $rig = posel_tests::Rig::new();
        let Some($lab) = posel_tests::SshLab::new(&$rig) else { return };
    };
}

mod accounts;
mod host_keys;
mod keys;
mod links;
mod passwords;
mod routes;

use posel_tests::{Output, Rig, Terminal};

/// The status of `exec` on one target that it could not reach.
const UNREACHABLE: i32 = 255;

#[track_caller]
fn exec(rig: &Rig, on: &str, command: &str) -> Output {
    rig.posel(["exec", "--on", on, "--", command])
}

#[track_caller]
fn reach(rig: &Rig, on: &str) {
    assert_eq!(exec(rig, on, "id -un").ok().stdout, "tester\n");
}

#[track_caller]
fn refused(rig: &Rig, on: &str) -> Output {
    exec(rig, on, "true").exits(UNREACHABLE)
}

/// Runs `true` with somebody there to ask.
fn attend(rig: &Rig, on: &str) -> Terminal {
    rig.terminal(["exec", "--on", on, "--", "true"])
}

#[track_caller]
fn answer(terminal: &mut Terminal, question: &str, text: &str) {
    terminal.wait_for(question);
    terminal.send(&format!("{text}\r"));
}
