//! What a name means, and the ways to a host.

use std::net::{TcpListener, TcpStream};

use posel_tests::{Launch, SshLab, eventually, json};

use super::{exec, reach, refused};

#[test]
fn each_hop_has_its_own_settings_and_its_key_is_checked() {
    lab!(rig, lab);
    let jump_keys = lab.write("jump-keys", &lab.key("jump-key", &[]));
    let outer = lab
        .server("outer")
        .config(&format!("AuthorizedKeysFile {}\nAllowUsers guest", jump_keys.display()))
        .setup("echo guest:x:61023:61022::/:/bin/sh >>/etc/passwd")
        .start();
    let (inner, host) = (lab.server("inner").start(), lab.server("host").start());
    lab.write("conf.d/1.conf", &format!("Host outer\nUser guest\nIdentityFile {}\n", lab.path("jump-key").display()));
    lab.configure(&format!(
        "Include {}\nMatch originalhost host\nProxyJump outer,inner\nMatch final all\nServerAliveInterval 30",
        lab.path("conf.d/*.conf").display()
    ));

    let by_ssh = rig.program("ssh").arg("-F").arg(lab.path("config")).args(["host", "echo $HOME"]).run().ok().stdout;
    assert_eq!(exec(&rig, "host", "echo $HOME").ok().stdout, by_ssh);
    assert_eq!(outer.logged("Accepted publickey for guest"), 2);
    assert_eq!([&inner, &host].map(|sshd| sshd.logged("Accepted publickey for tester")), [2, 2]);

    lab.keygen(&["-R", &inner.known_as(), "-f", "known_hosts"]);
    refused(&rig, "host").says("jump host inner: unknown host key");
    assert_eq!(host.logged("Connection from"), 2);
}

#[test]
fn forty_hosts_share_one_connection_to_a_busy_bastion() {
    lab!(rig, lab);
    let bastion = lab.server("bastion").config("MaxStartups 3").start();
    let hosts = lab.server("web").hosts(40).start();
    lab.configure("Host web*\nProxyJump bastion");

    exec(&rig, "web*", "echo $POSEL_TARGET >> ran").ok();
    let mut ran: Vec<u32> = rig.read(hosts.home().join("ran")).lines().map(|name| name[3..].parse().unwrap()).collect();
    ran.sort_unstable();
    assert_eq!(ran, (1..=40).collect::<Vec<u32>>());
    assert_eq!(bastion.logged("Connection from"), 1);
}

#[test]
fn a_server_that_turns_connections_away_is_tried_again() {
    lab!(rig, lab);
    let sshd = lab.server("web").hosts(12).config("MaxStartups 2").start();
    let crowd = [(); 2].map(|()| TcpStream::connect(sshd.address()).unwrap());
    eventually("the server to be full", || sshd.connections() == 2);
    let running = rig.spawn(["exec", "--on", "web*", "--", "echo >> ran"]);
    running.until("a connection to be turned away", || (sshd.logged("MaxStartups") > 0).then_some(()));
    drop(crowd);
    running.wait().ok();
    assert_eq!(rig.read(sshd.home().join("ran")).len(), 12);
}

#[test]
fn a_proxy_command_gets_its_tokens_and_ends_with_posel() {
    lab!(rig, lab);
    let sshd = lab.server("host").start();
    let proxy = lab.write("proxy", "echo \"$@\" > tokens; exec busybox nc \"$1\" \"$2\"\n");
    lab.configure(&format!("Host host\nProxyCommand sh {} %h %p %r %n 100%%", proxy.display()));
    reach(&rig, "host");
    assert_eq!(rig.read("tokens"), format!("{} {} tester host 100%\n", sshd.address().ip(), sshd.address().port()));
    eventually("the proxy to end", || rig.processes_with("busybox nc").is_empty());
}

#[test]
fn a_route_that_cannot_be_taken_is_an_error_and_never_a_direct_dial() {
    lab!(rig, lab);
    let sshd = lab.server("host").start();
    let _closed = lab.server("closed").config("AllowTcpForwarding no").start();
    let config = lab.read("config");
    for (route, error) in [
        ("ProxyCommand true\nProxyUseFdpass yes", "ProxyUseFdpass is not supported"),
        ("BindInterface lo", "BindInterface is not supported"),
        ("ProxyCommand sh -c 'echo no tunnel today >&2'", "no tunnel today"),
        ("ProxyJump closed", "does not allow forwarding"),
        ("ProxyJump closed\nHost closed\nProxyJump host", "loops"),
        ("ProxyJmup closed", "proxyjmup"),
    ] {
        lab.write("config", &format!("Host host\n{route}\n{config}"));
        refused(&rig, "host").says(error);
    }
    assert_eq!(sshd.logged("Connection from"), 0);
}

#[test]
fn a_url_needs_no_entry() {
    lab!(rig, lab);
    let sshd = lab.server("host").start();
    reach(&rig, &format!("ssh://{}@{}", SshLab::USER, sshd.address()));
    refused(&rig, &format!("ssh://nobody@{}", sshd.address())).says("cannot log in as nobody");
}

#[test]
fn without_an_ssh_client_only_a_configuration_file_is_out_of_reach() {
    lab!(rig, lab);
    let sshd = lab.server("host").start();
    rig.env("PATH", rig.work());
    refused(&rig, "host").says("install OpenSSH");

    lab.write("config", "");
    rig.config(json!({"targets": {"db": {
        "backend": "ssh",
        "ssh_host": sshd.address().ip(),
        "ssh_port": sshd.address().port(),
        "ssh_user": SshLab::USER,
        "ssh_key": lab.path("id"),
        "ssh_options": [format!("UserKnownHostsFile={}", lab.path("known_hosts").display())],
    }}}));
    reach(&rig, "db");
}

#[test]
fn the_ciphers_that_the_configuration_allows_are_the_only_ones_used() {
    lab!(rig, lab);
    let _sshd = lab.server("host").config("Ciphers aes256-ctr\nKexAlgorithms ecdh-sha2-nistp256").start();
    reach(&rig, "host");
    lab.configure("Ciphers aes128-gcm@openssh.com");
    refused(&rig, "host").says("aes256-ctr");
}

#[test]
fn a_server_that_never_speaks_times_out() {
    lab!(rig, lab);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = silent.local_addr().unwrap().port();
    lab.configure(&format!("Host silent\nHostName 127.0.0.1\nPort {port}\nConnectTimeout 1"));
    refused(&rig, "silent").says("timed out after 1 s");
}
