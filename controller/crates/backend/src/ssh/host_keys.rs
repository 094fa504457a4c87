//! Decides whether a server is the one that was meant, by OpenSSH's rules.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use parking_lot::Mutex;
use russh::keys::ssh_key::{known_hosts::Marker, public::KeyData};
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};
use tokio::process::Command;

use super::host::{Host, Route, expand_tilde};
use super::known_hosts::{Known, KnownHosts};
use super::options::{expand_tokens, wildcard_matches};
use super::questions::{Expected, Gathering};
use super::slots::Slots;
use crate::{ConnectError, Operator};

/// What is known about the keys of one host.
#[derive(Default)]
pub(super) struct Trust {
    known: Vec<Known>,
    /// Filed under its name alone. As in OpenSSH, these vouch for a key on another port, but contradict none.
    known_without_port: Vec<Known>,
}

pub(super) enum Verdict {
    Trusted,
    /// A changed key that `StrictHostKeyChecking no` lets through. It is not trusted with a password.
    Tolerated,
    Unknown(KeyData),
}

impl Trust {
    pub fn has_authority(&self) -> bool {
        self.marked(Some(Marker::CertAuthority)).next().is_some()
    }

    pub fn knows_type(&self, algorithm: &Algorithm) -> bool {
        let same = |other: Algorithm| other == *algorithm || (other.is_rsa() && algorithm.clone().is_rsa());
        self.marked(None).any(|known| same(known.key.algorithm()))
    }

    pub fn judge(&self, host: &Host, shown: &PublicKeyOrCertificate) -> Result<Verdict, ConnectError> {
        let key = shown.public_key().key_data().clone();
        let signer = shown.certificate().map(Certificate::signature_key);
        if let Some(revoked) = self.marked(Some(Marker::Revoked)).find(|it| it.key == key || Some(&it.key) == signer) {
            let (key, place) = (describe(&key), &revoked.place);
            return Err(ConnectError::Refused(format!("the host key of {host} ({key}) is revoked by {place}")));
        }
        let required_bits = host.options.number("requiredrsasize").unwrap_or(1024);
        if key.rsa().is_some_and(|rsa| rsa.key_size() < required_bits) {
            return Err(ConnectError::Refused(format!("the host key of {host} is shorter than RequiredRSASize")));
        }
        if is_exempt(host)
            || shown.certificate().is_some_and(|certificate| self.certifies(host, certificate))
            || self.marked(None).any(|known| known.key == key)
        {
            return Ok(Verdict::Trusted);
        }
        let others = self.known.iter().filter(|known| known.marker.is_none());
        match others.max_by_key(|known| known.key.algorithm() == key.algorithm()) {
            None => Ok(Verdict::Unknown(key)),
            Some(_) if host.options.is_off("stricthostkeychecking") => Ok(Verdict::Tolerated),
            Some(old) => Err(ConnectError::Refused(format!(
                "the host key of {host} has changed: it is now {}, and {} has another. Somebody may be intercepting \
                 the connection. If the change is expected, remove the old key with `ssh-keygen -R '{}'`",
                describe(&key),
                old.place,
                host.known_as()
            ))),
        }
    }

    fn certifies(&self, host: &Host, certificate: &Certificate) -> bool {
        let authorities: Vec<_> =
            self.marked(Some(Marker::CertAuthority)).map(|known| known.key.fingerprint(HashAlg::Sha256)).collect();
        let (name, principals) = (host.key_name(), certificate.valid_principals());
        certificate.cert_type().is_host()
            && certificate.critical_options().is_empty()
            && (principals.is_empty() || principals.iter().any(|principal| wildcard_matches(principal, &name)))
            && host.options.allows("casignaturealgorithms", certificate.signature().algorithm().as_str())
            && certificate.validate(&authorities).is_ok()
    }

    fn marked(&self, marker: Option<Marker>) -> impl Iterator<Item = &Known> {
        // Once the port has a key of its own, the name's key says nothing about it.
        let superseded = marker.is_none() && self.known.iter().any(|known| known.marker.is_none());
        let without_port = self.known_without_port.iter().filter(move |_| !superseded);
        self.known.iter().chain(without_port).filter(move |known| known.marker == marker)
    }
}

#[derive(Default)]
pub(super) struct HostKeys {
    files: Slots<PathBuf, Mutex<KnownHosts>>,
    unknown: Gathering<bool>,
}

impl HostKeys {
    pub async fn trust(&self, host: &Host) -> Result<Trust, ConnectError> {
        let (name, bare_name) = (host.known_as(), host.key_name());
        let mut trust = Trust { known: revoked_keys(host)?, ..Trust::default() };
        let mut consult = |known_hosts: &KnownHosts| {
            trust.known.extend(known_hosts.find(&name).cloned());
            if bare_name != name {
                trust.known_without_port.extend(known_hosts.find(&bare_name).cloned());
            }
        };
        for path in ["userknownhostsfile", "globalknownhostsfile"].iter().flat_map(|list| host.options.paths(list)) {
            let path = expand_tilde(&path);
            let file = self.files.get(path.clone());
            let mut file = file.lock();
            match file.refresh(&path) {
                Ok(()) => consult(&file),
                // `ssh` too goes on without a file that belongs to somebody else.
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                Err(error) => return Err(ConnectError::Refused(format!("cannot read {}: {error}", path.display()))),
            }
        }
        if let Some(command) = host.options.get("knownhostscommand") {
            consult(&run_known_hosts_command(host, command).await?);
        }
        Ok(trust)
    }

    /// Asks about an unknown key, together with those of the other hosts that the operator is connecting to.
    pub async fn confirm(
        &self,
        host: &Host,
        key: &KeyData,
        operator: &Arc<dyn Operator>,
        expected: &Expected,
    ) -> Result<(), ConnectError> {
        let refuse = |why| ConnectError::Refused(format!("unknown host key for {host} ({}): {why}", describe(key)));
        if host.options.is_on("stricthostkeychecking") {
            return Err(refuse("StrictHostKeyChecking is on, so add it to known_hosts"));
        }
        if host.options.is_on("batchmode") || !operator.attended() {
            return Err(refuse(
                "nobody can be asked. Connect once from a terminal, add it to known_hosts, or set \
                 StrictHostKeyChecking accept-new",
            ));
        }
        let ask = |keys: Vec<String>| async move {
            let question = match keys.len() {
                1 => "Trust this unknown host key?".to_owned(),
                count => format!("Trust these {count} unknown host keys?"),
            };
            operator.confirm(&question, &keys.join("\n")).await
        };
        let line = format!("{} {}", host.known_as(), describe(key));
        if self.unknown.join(operator, "", line, expected, ask).await { Ok(()) } else { Err(refuse("not accepted")) }
    }

    /// Failing to record a key does not stop the connection: it is only asked about again.
    pub fn record(&self, host: &Host, key: &KeyData, operator: &dyn Operator) {
        let Some(path) = host.options.paths("userknownhostsfile").first().map(|path| expand_tilde(path)) else {
            return;
        };
        let (file, hashed) = (self.files.get(path.clone()), host.options.is_on("hashknownhosts"));
        if let Err(error) = file.lock().record(&path, &host.known_as(), key, hashed) {
            operator.progress(&format!("cannot add the host key to {}: {error}", path.display()));
        }
    }
}

pub(super) fn accepts_new_keys(host: &Host) -> bool {
    host.options.is_off("stricthostkeychecking") || host.options.get("stricthostkeychecking") == Some("accept-new")
}

fn describe(key: &KeyData) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}

fn is_exempt(host: &Host) -> bool {
    host.options.is_on("nohostauthenticationforlocalhost")
        && host.route == Route::Direct
        && (host.hostname == "localhost" || host.hostname.parse().is_ok_and(|address: IpAddr| address.is_loopback()))
}

/// A list that cannot be read refuses every host, as it does in `ssh`.
fn revoked_keys(host: &Host) -> Result<Vec<Known>, ConnectError> {
    let Some(path) = host.options.get("revokedhostkeys") else { return Ok(Vec::new()) };
    let path = host.expand_path(path)?;
    let refuse = |why: String| ConnectError::Refused(format!("RevokedHostKeys must list public keys: {why}"));
    let text = posel_config::file::read_text(&path, 16).map_err(|error| refuse(error.to_string()))?;
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    lines
        .map(|(number, line)| {
            let place = format!("{}:{number}", path.display());
            let key = PublicKey::from_openssh(line).map_err(|error| refuse(format!("{place}: {error}")))?;
            Ok(Known { marker: Some(Marker::Revoked), key: key.into(), place })
        })
        .collect()
}

async fn run_known_hosts_command(host: &Host, command: &str) -> Result<KnownHosts, ConnectError> {
    let refuse = |why: String| ConnectError::Refused(format!("KnownHostsCommand {command:?} failed: {why}"));
    let token = |token| match token {
        'H' => Some(host.known_as()),
        'I' => Some("ORDER".to_owned()),
        'f' | 'K' | 't' => Some("NONE".to_owned()),
        token => host.token(token),
    };
    let words = shlex::split(command).unwrap_or_default();
    let words = words.iter().map(|word| expand_tokens(word, token)).collect::<Result<Vec<_>, _>>()?;
    let (program, arguments) = words.split_first().ok_or_else(|| refuse("its quotes do not match".to_owned()))?;
    let running = Command::new(program).args(arguments).stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(host.connect_timeout(), running).await.unwrap_or_else(|late| Err(late.into()));
    match output.map_err(|error| refuse(error.to_string()))? {
        output if output.status.success() => {
            Ok(KnownHosts::parse(&String::from_utf8_lossy(&output.stdout), Path::new("KnownHostsCommand")))
        }
        output => Err(refuse(output.status.to_string())),
    }
}
