//! One OpenSSH server, on as many loopback addresses as it is to be hosts.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::chown;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::SshLab;
use crate::process::{self, Signal};
use crate::wait::{DEADLINE, poll};

pub(super) const PROGRAM: &str = "/usr/sbin/sshd";
const ADDRESSES_PER_LISTENER: usize = 16;
const USER_ID: u32 = 61022;
/// Of [`SshLab::PASSWORD`].
const PASSWORD_HASH: &str =
    "$6$poseltests$qxwn6i.fhLW.tT2jSjHdDdtFLglPqglwR1sgXQ7dX1aO45xQa.x0RWEdqWCIdxuWLu9vz6un99GDv8VwaskKZ1";

/// Runs in the server's directory. Of this machine's `/tmp`, the server sees only the rig.
const ISOLATE: &str = r#"
for file in passwd group shadow; do mount --bind $file /etc/$file; done
mount --bind pam /etc/pam.d/sshd
cd "$RIG"
for directory in /tmp /var/tmp /dev/shm; do mount -t tmpfs tmpfs $directory; done
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /run/sshd "$RIG"
mount --no-canonicalize --bind . "$RIG"
"#;

pub struct SshdBuilder<'a> {
    lab: &'a SshLab<'a>,
    alias: String,
    hosts: usize,
    shell: String,
    config: String,
    setup: String,
}

impl<'a> SshdBuilder<'a> {
    pub(super) fn new(lab: &'a SshLab<'a>, alias: &str) -> Self {
        let (shell, config, setup) = ("/bin/bash".to_owned(), String::new(), String::new());
        Self { lab, alias: alias.to_owned(), hosts: 1, shell, config, setup }
    }

    /// Makes it many hosts that share one home, with aliases from `ALIAS1` up.
    pub fn hosts(self, hosts: usize) -> Self {
        Self { hosts, ..self }
    }

    /// The account's login shell.
    pub fn shell(self, shell: &str) -> Self {
        Self { shell: shell.to_owned(), ..self }
    }

    /// Lines of sshd_config, which win over the defaults.
    pub fn config(self, lines: &str) -> Self {
        Self { config: format!("{}{lines}\n", self.config), ..self }
    }

    /// Commands that root runs in the server's namespace before it starts. `$HOME` is the account's.
    pub fn setup(self, script: &str) -> Self {
        Self { setup: script.to_owned(), ..self }
    }

    /// Its host key is the lab's key `ALIAS/host`, which is made unless it exists.
    pub fn start(self) -> Sshd {
        let (lab, alias) = (self.lab, &self.alias);
        let host_key = format!("{alias}/host");
        if !lab.path(&host_key).exists() {
            lab.key(&host_key, &[]);
        }
        // In a network of its own, no other test can take its port.
        let (second, third) = (fastrand::u8(1..255), fastrand::u8(..));
        let port = TcpListener::bind((Ipv4Addr::new(127, second, third, 1), 0)).unwrap().local_addr().unwrap().port();
        let address = |host| SocketAddr::from(([127, second, third, u8::try_from(host).unwrap()], port));
        let mut sshd = Sshd {
            directory: lab.path(alias),
            rig: lab.rig.root().to_owned(),
            addresses: (1..=self.hosts).map(address).collect(),
            setup: self.setup.clone(),
            listeners: Vec::new(),
        };
        self.write_files(&sshd);

        let (mut aliases, mut known_hosts) = (String::new(), lab.read("known_hosts"));
        for (number, address) in (1..).zip(&sshd.addresses) {
            let number = if self.hosts > 1 { format!("{number}") } else { String::new() };
            aliases += &format!("Host {alias}{number}\nHostName {}\nPort {port}\n", address.ip());
            known_hosts += &format!("[{}]:{port} {}\n", address.ip(), lab.public_key(&host_key));
        }
        lab.configure(&aliases);
        lab.write("known_hosts", &known_hosts);
        sshd.start();
        sshd
    }

    fn write_files(&self, sshd: &Sshd) {
        let write = |name: &str, text: &str| self.lab.write(&format!("{}/{name}", self.alias), text);
        let (user, home) = (SshLab::USER, sshd.home());
        fs::create_dir_all(&home).unwrap();
        chown(&home, Some(USER_ID), Some(USER_ID)).unwrap();
        let account = format!("{user}:x:{USER_ID}:{USER_ID}::{}:{}", home.display(), self.shell);
        write("passwd", &format!("root:x:0:0::/:/bin/sh\nsshd:x:100:65534::/run/sshd:/bin/false\n{account}\n"));
        write("group", &format!("root:x:0:\ntty:x:5:\nnogroup:x:65534:\n{user}:x:{USER_ID}:\n"));
        write("shadow", &format!("{user}:{PASSWORD_HASH}:19000::::::\n"));
        write(
            "pam",
            "auth required pam_unix.so nodelay\naccount required pam_permit.so\nsession required pam_permit.so\n",
        );
        let defaults = format!(
            "HostKey {}\nAuthorizedKeysFile {}\nStrictModes no\nPidFile none\nLogLevel VERBOSE\nUsePAM no\n\
             PasswordAuthentication no\nKbdInteractiveAuthentication no\n",
            sshd.directory.join("host").display(),
            self.lab.path("authorized_keys").display()
        );
        // Unlike other settings, the last `MaxStartups` wins.
        write("sshd_config", &format!("MaxStartups 200\n{}{defaults}", self.config));
    }
}

/// It stops when this is dropped. Workers that it has started end with the rig.
pub struct Sshd {
    directory: PathBuf,
    rig: PathBuf,
    addresses: Vec<SocketAddr>,
    setup: String,
    listeners: Vec<Child>,
}

impl Sshd {
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// The first, or only, address.
    pub fn address(&self) -> SocketAddr {
        self.addresses[0]
    }

    /// That address as known_hosts writes it.
    pub fn known_as(&self) -> String {
        format!("[{}]:{}", self.address().ip(), self.address().port())
    }

    /// The account's home, which has the same path on this machine.
    pub fn home(&self) -> PathBuf {
        self.directory.join("home")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.directory.join("log")).unwrap_or_default()
    }

    /// How often the log holds `text`, such as `Accepted publickey`.
    pub fn logged(&self, text: &str) -> usize {
        self.log().matches(text).count()
    }

    /// How many connections are open, logged in or not.
    pub fn connections(&self) -> usize {
        self.listeners.iter().map(|listener| servers_under(listener.id()).len()).sum()
    }

    /// Starts it again after a `stop`.
    pub fn start(&mut self) {
        let expected = self.logged("Server listening") + self.addresses.len();
        for addresses in self.addresses.chunks(ADDRESSES_PER_LISTENER) {
            let listen: String = addresses.iter().map(|address| format!(" -o ListenAddress={address}")).collect();
            let serve = format!(r#"exec {PROGRAM} -D -f "$SERVER/sshd_config" -E "$SERVER/log"{listen}"#);
            let mut unshare = Command::new("unshare");
            unshare.args(["--mount", "sh", "-ec", &format!("{ISOLATE}{}\n{serve}", self.setup)]);
            unshare.env("RIG", &self.rig).env("SERVER", &self.directory).env("HOME", self.home());
            self.listeners.push(unshare.current_dir(&self.directory).stdin(Stdio::null()).spawn().unwrap());
        }
        poll(DEADLINE, || {
            let has_failed = self.listeners.iter_mut().any(|listener| listener.try_wait().unwrap().is_some());
            (has_failed || self.logged("Server listening") == expected).then_some(())
        });
        assert_eq!(self.logged("Server listening"), expected, "sshd did not start:\n{}", self.log());
    }

    /// Stops listening, and cuts every connection.
    pub fn stop(&mut self) {
        for mut listener in self.listeners.drain(..) {
            kill_servers_under(listener.id());
            let _ = listener.kill();
            let _ = listener.wait();
        }
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.stop();
    }
}

fn servers_under(parent: u32) -> Vec<u32> {
    let children = fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap_or_default();
    let children = children.split_whitespace().map(|pid| pid.parse().unwrap());
    children.filter(|&child| process::command_line(child).contains("sshd")).collect()
}

fn kill_servers_under(parent: u32) {
    for server in servers_under(parent) {
        kill_servers_under(server);
        process::signal(server, Signal::KILL);
    }
}
