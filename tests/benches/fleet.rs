//! One command on many hosts.

use std::{process::Command, time::Duration};

use posel_tests::{Hub, Rig, SshLab, Sshd, process, repository};

use crate::{
    goals,
    measure::{Times, print_memory, shell, time},
    peers::{self, Masters},
};

const HOSTS: usize = 100;

fn all_answered(hosts: usize) -> impl Fn(&str) -> bool {
    move |output| output.matches("Linux").count() == hosts
}

fn uname(rig: &Rig, on: &str, hosts: usize) -> Duration {
    time(rig.command(["exec", "--on", on, "--json", "--", "uname"]), all_answered(hosts))
}

fn openssh(rig: &Rig, options: &str) -> Duration {
    time(shell(rig, &format!("seq {HOSTS} | xargs -P{HOSTS} -I@ ssh {options} web@ uname")), all_answered(HOSTS))
}

fn parallel_ssh(rig: &Rig, lab: &SshLab, server: &Sshd, runs: usize) -> Command {
    let mut command = peers::program(rig, "python");
    command.arg(repository().join("tests/benches/parallel_ssh.py")).arg(SshLab::USER).arg(lab.path("id"));
    command.arg(runs.to_string()).args(server.addresses().iter().map(ToString::to_string));
    command
}

pub fn warm() {
    let rig = Rig::new();
    let lab = SshLab::new(&rig).unwrap();
    let server = lab.server("web").hosts(HOSTS).start();
    let _serve = rig.serve();
    let posel = Times::of(20, || uname(&rig, "web*", HOSTS)).print("posel: `uname` on 100 SSH hosts, warm");
    let through_bash = || time(rig.command(["exec", "--on", "web*", "--json", "--", "uname;"]), all_answered(HOSTS));
    Times::of(20, through_bash).print("posel: `uname;`, which needs bash");
    let daemons = rig.processes_with(" detached ");
    let idle = print_memory("posel: the largest idle worker", daemons.into_iter().map(process::rss).max().unwrap());
    goals::require("an idle worker's memory, against 6 MB", 6e6 / f64::from(1 << 20) / idle, 1.0);

    Times::printed_by(parallel_ssh(&rig, &lab, &server, 21)).print_against(
        "parallel-ssh, in its own process",
        &posel,
        1.4,
    );
    let masters = Masters::new(&rig, &lab);
    Times::of(10, || openssh(&rig, &masters.options)).print_against("ssh with ControlMaster", &posel, 3.0);
    let ansible = || {
        let mut ansible = peers::program(&rig, "ansible");
        let hosts: String = (1..=HOSTS).map(|n| format!("web{n},")).collect();
        ansible.args(["all", "-i", &hosts, "-f", "25", "-u", SshLab::USER, "-m", "command", "-a", "uname"]);
        ansible.env("ANSIBLE_SSH_ARGS", &masters.options);
        ansible.envs([("ANSIBLE_PIPELINING", "1"), ("ANSIBLE_PYTHON_INTERPRETER", "/usr/bin/python3")]);
        time(ansible, all_answered(HOSTS))
    };
    Times::from_iter([ansible()]).print_against("Ansible `command`, pipelining", &posel, 100.0);
}

pub fn cold() {
    let rig = Rig::new();
    let lab = SshLab::new(&rig).unwrap();
    let server = lab.server("web").hosts(HOSTS).start();
    Times::from_iter([uname(&rig, "web*", HOSTS)]).print("posel: first contact with 100 SSH hosts");
    let from_cache = || {
        rig.processes_with("posel-worker").into_iter().for_each(|pid| process::signal(pid, process::Signal::KILL));
        uname(&rig, "web*", HOSTS)
    };
    let posel = Times::of(5, from_cache).print("posel: 100 SSH hosts, only the worker cached");
    Times::of(3, || uname(&rig, "web*", HOSTS)).print("posel: the same with the worker running");
    Times::of(3, || time(parallel_ssh(&rig, &lab, &server, 1), |_| true)).print_against("parallel-ssh", &posel, 1.0);
    Times::of(2, || openssh(&rig, &format!("-F {}", lab.path("config").display()))).print_against("ssh", &posel, 2.0);
}

pub fn joined() {
    let rig = Rig::new();
    let hub = Hub::start(&rig);
    let _machines: Vec<_> = (1..=10).map(|n| hub.join(&format!("edge{n}"))).collect();
    let posel = Times::of(30, || uname(&rig, "edge*", 10)).print("posel: `uname` on 10 joined workers");
    Times::printed_by(peers::salt(&rig, 10, 16)).print_against("Salt's API, in its own process", &posel, 20.0);
}
