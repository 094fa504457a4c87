//! A controller that listens on loopback, and machines that join it. Each machine is a profile of its own.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::{Launch, Rig, Running};

pub struct Hub<'a> {
    rig: &'a Rig,
    pub server: Running,
    pub url: String,
}

impl<'a> Hub<'a> {
    /// Starts `posel serve --listen` on a free port.
    #[track_caller]
    pub fn start(rig: &'a Rig) -> Self {
        Self::start_at(rig, "127.0.0.1:0")
    }

    #[track_caller]
    pub fn start_at(rig: &'a Rig, address: &str) -> Self {
        let server = rig.spawn(["serve", "--listen", address]);
        let url = server.until("the controller's address", || {
            let said = server.stderr();
            Some(format!("https://{}", said.split_once("https://")?.1.split_once('\n')?.0))
        });
        Self { rig, server, url }
    }

    /// A rig whose default target is a joined machine.
    pub fn default_target() -> Option<Rig> {
        let rig = Rig::new();
        rig.config(json!({"terminal": {"backend": "joined"}}));
        let hub = Hub::start(&rig);
        let machine = hub.join("terminal");
        rig.keep((hub.server, machine));
        Some(rig)
    }

    /// Runs `posel token create` with these arguments.
    #[track_caller]
    pub fn token(&self, arguments: &[&str]) -> String {
        self.rig.posel([&["token", "create"], arguments].concat()).ok().stdout.trim().into()
    }

    /// The profile, and the home, of one of the machines.
    pub fn home_of(&self, machine: &str) -> PathBuf {
        self.rig.root().join("machines").join(machine)
    }

    /// `posel worker join URL` with these arguments on one of the machines, not started yet.
    pub fn command(&self, machine: &str, arguments: &[&str]) -> Command {
        let home = self.home_of(machine);
        std::fs::create_dir_all(&home).unwrap();
        let mut command = self.rig.command([&["worker", "join", &self.url], arguments].concat());
        command.env("POSEL_HOME", home.join(".posel")).env("HOME", home);
        command
    }

    /// Has a new machine join under this name, and waits until it has.
    #[track_caller]
    pub fn join(&self, name: &str) -> Running {
        let machine = self.command(name, &["--name", name, "--token", &self.token(&["--worker", name])]).start();
        machine.wait_for("posel: joined");
        machine
    }
}
