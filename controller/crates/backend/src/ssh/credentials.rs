//! Lists the keys and certificates to offer to a host, best first.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::ssh_key::public::KeyData;
use tokio::net::UnixStream;
use tokio::time::timeout;

use super::host::Host;
use super::key_files::{KeyFile, KeyFiles, read_certificate};
use crate::ConnectError;

/// A forwarded agent whose link is gone accepts connections and never answers.
const AGENT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) type Agent = AgentClient<UnixStream>;

#[derive(Clone)]
pub(super) struct Credential {
    /// What the server is shown. None for a key file that hides even that until it is unlocked.
    pub public: Option<AgentIdentity>,
    /// What can sign for it: a file, an identity in the agent, or both.
    pub file: Option<Arc<KeyFile>>,
    pub in_agent: Option<AgentIdentity>,
}

impl Credential {
    fn is_for(&self, key: &KeyData) -> bool {
        self.public.as_ref().is_some_and(|public| public.public_key().key_data() == key)
    }
}

pub(super) struct Credentials {
    pub list: Vec<Credential>,
    pub agent: Option<Agent>,
    /// Why keys that were asked for are not in the list.
    pub notes: Vec<String>,
}

impl Credentials {
    /// Keys that the configuration names come before the agent's, because a server allows only a few tries.
    pub async fn gather(host: &Host, files: &KeyFiles) -> Result<Self, ConnectError> {
        let (agent, held) = connect_agent(host).await.unzip();
        let held = held.unwrap_or_default();
        let from_agent =
            |it: &AgentIdentity| Credential { public: Some(it.clone()), file: None, in_agent: Some(it.clone()) };

        // `ssh -G` lists its default files, all of this form, when none is configured.
        let listed = host.options.all("identityfile");
        let are_defaults = listed.len() > 2 && listed.iter().all(|path| path.starts_with("~/.ssh/id_"));
        let mut paths: Vec<PathBuf> = host.key.iter().cloned().collect();
        let named = !are_defaults || !paths.is_empty();
        for path in listed.iter().filter(|path| *path != "none" && !(are_defaults && named)) {
            paths.push(host.expand_path(path)?);
        }

        let (mut keys, mut notes) = (Vec::new(), Vec::new());
        for path in &paths {
            match files.get(path) {
                Ok(file) => {
                    let is_same = |it: &&AgentIdentity| match (it, file.public()) {
                        (AgentIdentity::PublicKey { key, .. }, Some(public)) => key.key_data() == public.key_data(),
                        _ => false,
                    };
                    let in_agent = held.iter().find(is_same).cloned();
                    keys.push(Credential {
                        public: file.public().cloned().map(Into::into),
                        file: Some(file),
                        in_agent,
                    });
                }
                Err(why) if named => notes.push(why),
                Err(_) => {}
            }
        }
        let (agent_certificates, agent_keys): (Vec<_>, Vec<_>) =
            held.iter().partition(|it| matches!(it, AgentIdentity::Certificate { .. }));
        let signers: Vec<_> = keys.iter().cloned().chain(agent_keys.iter().copied().map(from_agent)).collect();

        // A certificate comes before the bare keys, which a server that trusts its authority seldom takes.
        let mut certificate_paths: Vec<_> =
            host.options.all("certificatefile").iter().map(|path| host.expand_path(path)).collect::<Result<_, _>>()?;
        certificate_paths.extend(paths.iter().map(|path| PathBuf::from(format!("{}-cert.pub", path.display()))));
        let mut list = Vec::new();
        for certificate in certificate_paths.iter().filter_map(|path| read_certificate(path)) {
            if let Some(signer) = signers.iter().find(|signer| signer.is_for(certificate.public_key())) {
                list.push(Credential { public: Some(certificate.into()), ..signer.clone() });
            }
        }
        let is_named = |it: &&AgentIdentity| keys.iter().any(|key| key.is_for(it.public_key().key_data()));
        let (of_named_keys, other_certificates): (Vec<_>, Vec<_>) = agent_certificates.into_iter().partition(is_named);
        list.extend(of_named_keys.into_iter().map(from_agent));
        list.extend(keys.iter().cloned());
        if !host.options.is_on("identitiesonly") {
            list.extend(other_certificates.into_iter().map(from_agent));
            list.extend(agent_keys.into_iter().filter(|it| !is_named(it)).map(from_agent));
        }
        if !named {
            // The agent may spare the operator the passphrase of a key that nobody asked for.
            list.sort_by_key(|credential| credential.in_agent.is_none());
        }
        Ok(Self { list, agent, notes })
    }
}

/// Like `ssh`, this goes on without an agent that does not answer.
async fn connect_agent(host: &Host) -> Option<(Agent, Vec<AgentIdentity>)> {
    let socket = match host.options.all("identityagent").first().map(String::as_str) {
        Some("none") => return None,
        None | Some("SSH_AUTH_SOCK") => std::env::var_os("SSH_AUTH_SOCK")?.into(),
        Some(socket) => match socket.strip_prefix('$').filter(|name| !name.starts_with('{')) {
            Some(variable) => std::env::var_os(variable)?.into(),
            None => host.expand_path(socket).ok()?,
        },
    };
    let listing = async {
        let mut agent = Agent::connect_uds(socket).await.ok()?;
        let identities = agent.request_identities().await.ok()?;
        Some((agent, identities))
    };
    timeout(AGENT_TIMEOUT, listing).await.ok()?
}
