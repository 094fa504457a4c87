//! Real OpenSSH servers on loopback addresses, and the client's side of reaching them.
//!
//! Each server runs in a mount namespace with its own accounts and temporary directories, so the machine's users
//! and `~/.ssh` are never touched. That takes root.

mod sshd;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

pub use self::sshd::{Sshd, SshdBuilder};
use crate::{Launch, Rig, skip};

/// A rig's SSH set-up: its `ssh_config`, with the key `id` and the file `known_hosts` beside it.
pub struct SshLab<'a> {
    rig: &'a Rig,
}

impl<'a> SshLab<'a> {
    /// The account on every server.
    pub const USER: &'static str = "tester";
    /// Its password, on servers that take one.
    pub const PASSWORD: &'static str = "correct horse";

    /// None, after a `skip`, where servers cannot be started.
    pub fn new(rig: &'a Rig) -> Option<Self> {
        let can_isolate =
            Command::new("unshare").args(["--mount", "true"]).output().is_ok_and(|it| it.status.success());
        if !can_isolate || !Path::new(sshd::PROGRAM).exists() {
            skip("SSH tests need sshd, and root to give it a mount namespace");
            return None;
        }
        let lab = Self { rig };
        lab.write("known_hosts", "");
        lab.authorize(&lab.key("id", &[]));
        lab.configure(&format!(
            "Host *\nUser {}\nIdentityFile {}\nUserKnownHostsFile {}\nGlobalKnownHostsFile none",
            Self::USER,
            lab.path("id").display(),
            lab.path("known_hosts").display()
        ));
        rig.config(json!({"ssh_config": lab.path("config")}));
        Some(lab)
    }

    /// A rig whose default target is an SSH host.
    pub fn default_target() -> Option<Rig> {
        let rig = Rig::new();
        rig.keep(SshLab::new(&rig)?.server("remote").start());
        rig.config(json!({"terminal": {"backend": "ssh", "ssh_host": "remote"}}));
        Some(rig)
    }

    /// A server that, once started, has a `Host` alias and is in `known_hosts`.
    pub fn server(&self, alias: &str) -> SshdBuilder<'_> {
        SshdBuilder::new(self, alias)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.rig.root().join("ssh").join(name)
    }

    pub fn read(&self, name: &str) -> String {
        self.rig.read(self.path(name))
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        self.rig.write(self.path(name), text)
    }

    /// Puts lines at the top of the client's configuration, where they win.
    pub fn configure(&self, lines: &str) {
        self.write("config", &format!("{lines}\n{}", self.read("config")));
    }

    /// Makes a key pair, Ed25519 without a passphrase unless the options say otherwise, and gives the public key.
    pub fn key(&self, name: &str, options: &[&str]) -> String {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        self.keygen(&[&["-t", "ed25519", "-N", "", "-C", "", "-f", name], options].concat());
        self.public_key(name)
    }

    pub fn public_key(&self, name: &str) -> String {
        self.read(&format!("{name}.pub")).trim().to_owned()
    }

    /// Runs `ssh-keygen` beside the keys, and gives its stdout.
    pub fn keygen(&self, arguments: &[&str]) -> String {
        self.rig.program("ssh-keygen").arg("-q").args(arguments).current_dir(self.path("")).run().ok().stdout
    }

    /// Makes these the only keys that the servers take.
    pub fn authorize(&self, authorized_keys: &str) {
        self.write("authorized_keys", authorized_keys);
    }
}
