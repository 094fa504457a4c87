//! A joined machine that can die, freeze and lose its network.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use posel_tests::{Cluster, Daemon, Node, Relay, Rig, Signal, process};

use super::history::now_ms;

pub struct Machine {
    pub name: String,
    /// `posel worker join`.
    pub link: Daemon,
    /// When its worker was killed.
    pub deaths_ms: Mutex<Vec<u64>>,
    to_controllers: Vec<Relay>,
    home: PathBuf,
    rig: Arc<Rig>,
}

impl Machine {
    pub fn join(cluster: &Cluster, index: usize) -> Self {
        let name = format!("m{index}");
        let relay = |node: &Node| Relay::to(node.url.trim_start_matches("https://").parse().unwrap());
        let to_controllers: Vec<_> = cluster.nodes().iter().map(relay).collect();
        let urls: Vec<_> = to_controllers.iter().map(|relay| format!("https://{}", relay.address())).collect();
        let link = Daemon::new(cluster.join_command(&name, &urls.join(",")));
        link.launch();
        link.wait_for("joined");
        let (home, rig) = (cluster.home_of(&name), cluster.rig.clone());
        Self { name, link, deaths_ms: Mutex::default(), to_controllers, home, rig }
    }

    pub fn lines(&self) -> Vec<String> {
        fs::read_to_string(self.home.join("lines")).unwrap_or_default().lines().map(String::from).collect()
    }

    pub fn has_a_line_twice(&self) -> bool {
        let mut seen = HashSet::new();
        !self.lines().into_iter().all(|line| seen.insert(line))
    }

    /// All of its processes end at one moment, so none can report the end of another.
    pub fn crash(&self) {
        self.assert_running();
        self.deaths_ms.lock().push(now_ms());
        self.signal(Signal::STOP);
        self.signal(Signal::KILL);
        self.link.kill();
    }

    pub fn kill_link(&self) {
        self.assert_running();
        self.link.kill();
    }

    pub fn signal(&self, signal: Signal) {
        let home = format!("HOME={}", self.home.display());
        let is_here = |pid: &u32| {
            let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            variables.split(|byte| *byte == 0).any(|variable| variable.starts_with(home.as_bytes()))
        };
        self.rig.processes().into_iter().filter(is_here).for_each(|pid| process::signal(pid, signal));
    }

    pub fn isolate(&self) {
        self.to_controllers.iter().for_each(Relay::hold);
    }

    pub fn rejoin(&self) {
        self.to_controllers.iter().for_each(Relay::release);
    }

    pub fn assert_running(&self) {
        assert!(self.link.is_running(), "{} gave up by itself:\n{}", self.name, self.link.log());
    }
}
