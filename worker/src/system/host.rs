//! Facts about this machine and account.

use std::ffi::CStr;
use std::path::PathBuf;
use std::{env, fs};

use posel_proto::WorkerInfo;

/// The account that the worker runs as. It may have no entry in `/etc/passwd`, and a static binary can ask
/// no directory service, so the variables that a login sets count too.
pub struct Account {
    pub name: String,
    pub home: PathBuf,
    pub shell: PathBuf,
}

impl Account {
    pub fn current() -> Self {
        let uid = rustix::process::geteuid().as_raw().to_string();
        let passwd = read("/etc/passwd");
        let mut entries = passwd.lines().map(|line| line.split(':').collect::<Vec<_>>());
        let entry = entries.find(|fields| fields.get(2) == Some(&uid.as_str())).unwrap_or_default();
        let field = |index: usize| entry.get(index).filter(|field| !field.is_empty()).map(|field| field.to_string());
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        Self {
            name: field(0).or_else(|| variable("USER")).unwrap_or(uid),
            home: variable("HOME").or_else(|| field(5)).unwrap_or_else(|| "/".to_owned()).into(),
            shell: variable("SHELL").or_else(|| field(6)).unwrap_or_else(|| "/bin/sh".to_owned()).into(),
        }
    }
}

pub fn hostname() -> String {
    text(rustix::system::uname().nodename())
}

pub fn describe(account: &Account) -> WorkerInfo {
    let uname = rustix::system::uname();
    WorkerInfo {
        hostname: hostname(),
        system: text(uname.sysname()),
        release: text(uname.release()),
        architecture: text(uname.machine()),
        distribution: distribution().unwrap_or_default(),
        user: account.name.clone(),
        home: account.home.to_string_lossy().into_owned(),
        boot_id: boot_id(),
        pid: std::process::id(),
        ..WorkerInfo::default()
    }
}

fn distribution() -> Option<String> {
    ["/etc/os-release", "/usr/lib/os-release"].into_iter().find_map(|path| {
        let release = read(path);
        let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="))?;
        Some(name.trim().trim_matches(['"', '\'']).to_owned())
    })
}

/// A container shares the kernel's boot id, so the start time of its first process is added.
fn boot_id() -> String {
    let init = read("/proc/1/stat");
    let started = init.rsplit_once(") ").and_then(|(_, fields)| fields.split(' ').nth(19));
    format!("{}/{}", read("/proc/sys/kernel/random/boot_id").trim(), started.unwrap_or_default())
}

fn read(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn text(value: &CStr) -> String {
    value.to_string_lossy().into_owned()
}
