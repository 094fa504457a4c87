//! An etcd cluster of a test's own.

use std::net::SocketAddr;
use std::ops::Deref;
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;

use super::{Daemon, own_address};
use crate::{Launch, Output, Relay};

pub struct Etcd {
    members: Vec<EtcdMember>,
    _directory: TempDir,
}

pub struct EtcdMember {
    /// For clients.
    pub address: SocketAddr,
    scheme: &'static str,
    server: Daemon,
    index: usize,
    /// Each member's way in for the others.
    peers: Arc<Vec<Relay>>,
}

impl Etcd {
    pub fn start(members: usize) -> Self {
        Self::start_with(members, &[])
    }

    /// With more arguments for each member. `--cert-file` among them makes its clients' URL `https`.
    pub fn start_with(members: usize, arguments: &[&str]) -> Self {
        let directory = tempfile::Builder::new().prefix("posel-etcd-").tempdir().unwrap();
        let scheme =
            if arguments.iter().any(|argument| argument.starts_with("--cert-file")) { "https" } else { "http" };
        let inner: Vec<_> = (0..members).map(|_| own_address()).collect();
        let peers = Arc::new(inner.iter().copied().map(Relay::to).collect::<Vec<_>>());
        let all: Vec<_> = peers.iter().enumerate().map(|(n, peer)| format!("m{n}=http://{}", peer.address())).collect();
        let member = |index: usize| {
            let (address, mut command) = (own_address(), Command::new("etcd"));
            let words = format!(
                "--name m{index} --logger zap --pre-vote --initial-cluster {} \
                 --listen-client-urls {scheme}://{address} --advertise-client-urls {scheme}://{address} \
                 --listen-peer-urls http://{} --initial-advertise-peer-urls http://{}",
                all.join(","),
                inner[index],
                peers[index].address(),
            );
            command.args(words.split_whitespace()).args(arguments).current_dir(directory.path());
            let server = Daemon::new(command);
            server.launch();
            EtcdMember { address, scheme, server, index, peers: peers.clone() }
        };
        let members: Vec<_> = (0..members).map(member).collect();
        members.iter().for_each(EtcdMember::start);
        Self { members, _directory: directory }
    }

    pub fn member(&self, index: usize) -> &EtcdMember {
        &self.members[index]
    }

    pub fn members(&self) -> &[EtcdMember] {
        &self.members
    }

    /// With commas.
    pub fn endpoints(&self) -> String {
        self.members.iter().map(|member| member.url_at(member.address)).collect::<Vec<_>>().join(",")
    }

    /// Runs `etcdctl`.
    pub fn ctl(&self, arguments: &[&str]) -> Output {
        Command::new("etcdctl").args(["--endpoints", &self.endpoints()]).args(arguments).run()
    }
}

impl EtcdMember {
    /// Starts it unless it is running, and waits until it serves, for which it needs a quorum.
    pub fn start(&self) {
        self.launch();
        self.wait_for("serving client traffic");
    }

    /// Cuts it off from the other members, both ways. Its clients still reach it.
    pub fn isolate(&self) {
        self.gates().for_each(|(relay, mark)| relay.hold_those_with(&mark));
    }

    pub fn rejoin(&self) {
        self.gates().for_each(|(relay, mark)| relay.release_those_with(&mark));
    }

    pub(super) fn url_at(&self, address: SocketAddr) -> String {
        format!("{}://{address}", self.scheme)
    }

    /// All that comes to it, and what it sends to the others, whose headers name its own address.
    fn gates(&self) -> impl Iterator<Item = (&Relay, String)> {
        let sender = format!("X-Peerurls: http://{}", self.peers[self.index].address());
        let mark = move |to| if to == self.index { String::new() } else { sender.clone() };
        self.peers.iter().enumerate().map(move |(to, relay)| (relay, mark(to)))
    }
}

impl Deref for EtcdMember {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.server
    }
}
