//! One controller of a cluster.

use std::ffi::OsStr;
use std::fs;
use std::net::SocketAddr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use super::{Daemon, Etcd, Postgres, own_address};
use crate::{Launch, Output, Relay, Rig};

pub struct Node {
    /// For clients, machines and the other controllers.
    pub url: String,
    server: Daemon,
    rig: Arc<Rig>,
    profile: PathBuf,
    /// None of these in a cluster without partitions.
    inbound: Option<Relay>,
    to_database: Option<Relay>,
    to_etcd: Vec<Relay>,
}

impl Node {
    pub(super) fn new(rig: &Arc<Rig>, index: usize, etcd: &Etcd, database: &Postgres, has_relays: bool) -> Self {
        // Inside the rig's profile, where secrets are looked for when the test ends.
        let profile = rig.profile().join(format!("controller-{index}"));
        fs::create_dir(&profile).unwrap();
        for file in ["config.yaml", ".env"] {
            std::os::unix::fs::symlink(rig.profile().join(file), profile.join(file)).unwrap();
        }
        let way_to = |address: SocketAddr| {
            let relay = has_relays.then(|| Relay::to(address));
            (relay.as_ref().map_or(address, Relay::address), relay)
        };
        let listen = own_address();
        let ((public, inbound), (database, to_database)) = (way_to(listen), way_to(database.address));
        let way_to_member = |member: &super::EtcdMember| {
            let (address, relay) = way_to(member.address);
            (member.url_at(address), relay)
        };
        let (endpoints, to_etcd): (Vec<_>, Vec<_>) = etcd.members().iter().map(way_to_member).unzip();

        let (endpoints, database) = (endpoints.join(","), Postgres::url_at(database));
        let words = format!("serve --listen {listen} --advertise {public} --etcd {endpoints} --database {database}");
        let server = Daemon::new(in_profile(rig, &profile, words.split(' ')));
        let (url, to_etcd) = (format!("https://{public}"), to_etcd.into_iter().flatten().collect());
        Self { url, server, rig: rig.clone(), profile, inbound, to_database, to_etcd }
    }

    pub fn profile(&self) -> &Path {
        &self.profile
    }

    /// A client on this controller's own machine, which uses its socket. Not started yet.
    pub fn command(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        in_profile(&self.rig, &self.profile, arguments)
    }

    #[track_caller]
    pub fn posel(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Output {
        self.command(arguments).run()
    }

    /// Starts it unless it is running, and waits until it serves.
    #[track_caller]
    pub fn start(&self) {
        self.launch();
        self.wait_for("listening on https://");
    }

    /// Nothing passes between it and etcd or PostgreSQL, and nothing reaches its port. It can still call out to
    /// other controllers.
    pub fn isolate(&self) {
        self.relays().for_each(Relay::hold);
    }

    pub fn cut_from_etcd(&self) {
        self.to_etcd.iter().for_each(Relay::hold);
    }

    pub fn cut_from_database(&self) {
        self.to_database.iter().for_each(Relay::hold);
    }

    /// Ends any partition. What was held up arrives late, as TCP would deliver it.
    pub fn rejoin(&self) {
        self.relays().for_each(Relay::release);
    }

    fn relays(&self) -> impl Iterator<Item = &Relay> {
        self.inbound.iter().chain(&self.to_database).chain(&self.to_etcd)
    }
}

impl Deref for Node {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.server
    }
}

/// Without the variables that make the rig's own commands remote.
pub(super) fn in_profile(rig: &Rig, profile: &Path, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
    let mut command = rig.command(arguments);
    command.env("POSEL_HOME", profile).env_remove("POSEL_CONTROLLER").env_remove("POSEL_TOKEN");
    command
}
