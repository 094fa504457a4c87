//! Controllers on a real etcd and PostgreSQL, each part on a loopback address of its own, and ways to break them.

mod daemon;
mod etcd;
mod node;
mod postgres;

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use serde_json::json;

pub use self::daemon::Daemon;
pub use self::etcd::{Etcd, EtcdMember};
pub use self::node::Node;
pub use self::postgres::Postgres;
use crate::{Launch, Rig, Running};

pub struct Cluster {
    nodes: Vec<Node>,
    /// Its `config.yaml` and `.env` are every controller's. Its commands are those of a remote administrator who
    /// has all the addresses.
    pub rig: Arc<Rig>,
    pub etcd: Etcd,
    pub database: Postgres,
}

pub struct ClusterBuilder {
    controllers: usize,
    etcd_members: usize,
    has_relays: bool,
    rig: Option<Rig>,
    etcd: Option<Etcd>,
    database: Option<Postgres>,
}

impl ClusterBuilder {
    pub fn controllers(self, controllers: usize) -> Self {
        Self { controllers, ..self }
    }

    pub fn etcd_members(self, etcd_members: usize) -> Self {
        Self { etcd_members, ..self }
    }

    /// Leaves out the relays, which would slow a benchmark.
    pub fn without_partitions(self) -> Self {
        Self { has_relays: false, ..self }
    }

    /// The controllers start with its variables and configuration.
    pub fn rig(self, rig: Rig) -> Self {
        Self { rig: Some(rig), ..self }
    }

    pub fn etcd(self, etcd: Etcd) -> Self {
        Self { etcd: Some(etcd), ..self }
    }

    pub fn database(self, database: Postgres) -> Self {
        Self { database: Some(database), ..self }
    }

    #[track_caller]
    pub fn start(self) -> Cluster {
        let rig = Arc::new(self.rig.unwrap_or_default());
        rig.config(json!({})).env("POSEL_CLUSTER_KEY", Cluster::KEY);
        // The controllers' links to it must lead somewhere.
        File::options().append(true).create(true).mode(0o600).open(rig.profile().join(".env")).unwrap();
        rig.plant("POSEL_CLUSTER_KEY", Cluster::KEY);
        rig.plant("the database's password", Postgres::PASSWORD);
        let (etcd, database) = std::thread::scope(|scope| {
            let etcd = scope.spawn(|| self.etcd.unwrap_or_else(|| Etcd::start(self.etcd_members)));
            let database = self.database.unwrap_or_else(Postgres::start);
            (etcd.join().unwrap(), database)
        });
        let node = |index| Node::new(&rig, index, &etcd, &database, self.has_relays);
        let cluster = Cluster { nodes: (0..self.controllers).map(node).collect(), rig, etcd, database };
        cluster.nodes.iter().for_each(|node| node.launch());
        cluster.nodes.iter().for_each(Node::start);
        let token = cluster.node(0).posel(["token", "create", Cluster::ADMIN, "--role", "admin"]).ok().stdout;
        cluster.rig.env("POSEL_CONTROLLER", cluster.urls()).env("POSEL_TOKEN", token.trim());
        cluster
    }
}

impl Cluster {
    pub const KEY: &str = "5f0c1be7a94d3862c07e19b5d4a8f3216e9d70cb48a15f32b6c8e04d97a3f1e5";
    /// Whose token the rig's commands use.
    pub const ADMIN: &str = "admin";

    /// With one member of etcd.
    #[track_caller]
    pub fn start(controllers: usize) -> Self {
        Self::builder().controllers(controllers).start()
    }

    pub fn builder() -> ClusterBuilder {
        ClusterBuilder { controllers: 3, etcd_members: 1, has_relays: true, rig: None, etcd: None, database: None }
    }

    pub fn node(&self, index: usize) -> &Node {
        &self.nodes[index]
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Of all the controllers, with commas.
    pub fn urls(&self) -> String {
        self.urls_of(&Vec::from_iter(0..self.nodes.len()))
    }

    pub fn urls_of(&self, nodes: &[usize]) -> String {
        nodes.iter().map(|node| self.nodes[*node].url.as_str()).collect::<Vec<_>>().join(",")
    }

    /// The home of a joined machine, where its commands start.
    pub fn home_of(&self, machine: &str) -> PathBuf {
        self.rig.root().join("machines").join(machine)
    }

    /// `posel worker join` for a new machine, with a token and these addresses. Not started yet.
    #[track_caller]
    pub fn join_command(&self, name: &str, urls: &str) -> Command {
        let (home, token) = (self.home_of(name), self.rig.posel(["token", "create", "--worker", name]).ok().stdout);
        std::fs::create_dir_all(&home).unwrap();
        let arguments = ["worker", "join", urls, "--name", name, "--token", token.trim()];
        let mut command = node::in_profile(&self.rig, &home.join(".posel"), arguments);
        command.env("HOME", home).env_remove("POSEL_CLUSTER_KEY");
        command
    }

    /// Has a new machine join with all the addresses, and waits until it has.
    #[track_caller]
    pub fn join(&self, name: &str) -> Running {
        self.join_at(name, &Vec::from_iter(0..self.nodes.len()))
    }

    #[track_caller]
    pub fn join_at(&self, name: &str, nodes: &[usize]) -> Running {
        let machine = self.join_command(name, &self.urls_of(nodes)).start();
        machine.wait_for("posel: joined");
        machine
    }

    /// The controller that last took a session, if it is alive.
    pub fn holder(&self, session: &str) -> Option<usize> {
        let holder = self.database.sql(&format!("SELECT holder FROM sessions WHERE id = '{session}'"));
        let listing = self.etcd.ctl(&["get", "--prefix", ""]).ok().stdout;
        let lines: Vec<_> = listing.lines().collect();
        let entries: Vec<_> = lines.chunks(2).map(<[_]>::concat).filter(|entry| entry.contains(&holder)).collect();
        let is_named =
            |node: &Node| entries.iter().any(|entry| entry.contains(node.url.trim_start_matches("https://")));
        self.nodes.iter().position(is_named).filter(|_| !holder.is_empty())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for (index, node) in self.nodes.iter().enumerate() {
            let log = node.log();
            if std::thread::panicking() {
                eprintln!("--- controller {index}\n{log}");
            } else {
                let is_clean = [Postgres::PASSWORD, Self::KEY, "panicked at"].iter().all(|text| !log.contains(text));
                assert!(is_clean, "controller {index} logged a secret, or panicked:\n{log}");
            }
        }
    }
}

/// A server finds its address free again after a restart: nobody else has this host, and the kernel gives out no
/// port that is this low.
fn own_address() -> SocketAddr {
    let host = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(2..255));
    SocketAddr::from((host, fastrand::u16(10_000..30_000)))
}
