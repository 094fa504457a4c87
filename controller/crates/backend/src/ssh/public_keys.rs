//! Logging in with keys and certificates.

use std::sync::Arc;

use russh::client::AuthResult;
use russh::keys::agent::AgentIdentity;
use russh::keys::{Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg};
use russh::{MethodKind, SendError, Signer};
use tokio::time::timeout;

use super::algorithms::certificate_name;
use super::credentials::{Agent, Credential, Credentials};
use super::key_files::KeyFile;
use super::login::{Login, LoginError, answer, reply_timeout};

/// How an offer that Posel holds no private key for has gone.
enum Offer {
    Answered(AuthResult),
    /// The server would take the key, but nothing signed.
    Unsigned,
}

impl Login<'_> {
    /// Offers the credentials that are left until one is accepted. They are gathered on the first call.
    pub async fn offer_keys(&mut self, credentials: &mut Option<Credentials>) -> Result<bool, LoginError> {
        let credentials = match credentials {
            Some(credentials) => credentials,
            None => credentials.insert(Credentials::gather(self.host, self.key_files).await?),
        };
        self.progress.notes.append(&mut credentials.notes);
        while self.progress.wants(MethodKind::PublicKey) && !credentials.list.is_empty() {
            let credential = credentials.list.remove(0);
            let Some(reply) = self.offer(&credential, credentials.agent.as_mut()).await? else { continue };
            if self.accepted(reply)? {
                return Ok(true);
            }
            if let Some(file) = credential.file {
                let is_certificate = matches!(credential.public, Some(AgentIdentity::Certificate { .. }));
                let what = if is_certificate { "the certificate of" } else { "the key" };
                self.progress.notes.push(format!("{what} {} was refused", file.path.display()));
            }
        }
        Ok(false)
    }

    /// None if the credential could not be used.
    async fn offer(&mut self, it: &Credential, agent: Option<&mut Agent>) -> Result<Option<AuthResult>, LoginError> {
        if let Some(key) = it.file.as_ref().and_then(|file| file.private()) {
            return self.offer_signed(it, key).await;
        }
        // A passphrase is asked for only when the server has shown an interest in the key.
        if let Some(public) = &it.public {
            let Some(hash) = self.signature_hash(public).await? else { return Ok(None) };
            let signer = AgentSigner(agent.zip(it.in_agent.as_ref()));
            if let Offer::Answered(reply) = self.offer_unsigned(public, hash, signer).await? {
                return Ok(Some(reply));
            }
        }
        match self.unlock(it.file.as_deref()).await {
            Some(key) => self.offer_signed(it, key).await,
            None => Ok(None),
        }
    }

    async fn offer_signed(&mut self, it: &Credential, key: Arc<PrivateKey>) -> Result<Option<AuthResult>, LoginError> {
        let public = it.public.clone().unwrap_or_else(|| key.public_key().clone().into());
        let Some(hash) = self.signature_hash(&public).await? else { return Ok(None) };
        let (host, key) = (self.host, PrivateKeyWithHashAlg::new(key, hash));
        let reply = match public {
            AgentIdentity::Certificate { certificate, .. } => {
                answer(host, self.handle.authenticate_openssh_cert(&host.user, key, certificate)).await
            }
            AgentIdentity::PublicKey { .. } => {
                answer(host, self.handle.authenticate_publickey_direct(&host.user, key)).await
            }
        };
        reply.map(Some)
    }

    async fn offer_unsigned(
        &mut self,
        public: &AgentIdentity,
        hash: Option<HashAlg>,
        mut signer: AgentSigner<'_>,
    ) -> Result<Offer, LoginError> {
        let (user, patience) = (&self.host.user, reply_timeout(self.host));
        let offering = async {
            if let (Some((agent, _)), Some(binding)) = (&mut signer.0, self.handle.agent_session_binding()) {
                // Keys that are restricted to certain hosts need this. Older agents do not know the request.
                _ = agent.bind_session(binding, false).await;
            }
            match public.clone() {
                AgentIdentity::PublicKey { key, .. } => {
                    self.handle.authenticate_publickey_with(user, key, hash, &mut signer).await
                }
                AgentIdentity::Certificate { certificate, .. } => {
                    self.handle.authenticate_certificate_with(user, certificate, hash, &mut signer).await
                }
            }
        };
        match timeout(patience, offering).await {
            Ok(Ok(reply)) => Ok(Offer::Answered(reply)),
            Ok(Err(SignError::Unsigned)) => Ok(Offer::Unsigned),
            Ok(Err(SignError::Dropped)) | Err(_) => Err(LoginError::Dropped),
        }
    }

    async fn unlock(&mut self, file: Option<&KeyFile>) -> Option<Arc<PrivateKey>> {
        let Some(file) = file else {
            self.progress.notes.push("the agent did not sign with a key that the server takes".to_owned());
            return None;
        };
        if file.is_locked() && self.can_ask() {
            self.progress.prompted = true;
            file.unlock(self.operator).await;
        }
        file.private().or_else(|| {
            let problem = if file.is_locked() { "needs its passphrase" } else { "cannot sign on its own" };
            self.progress.notes.push(format!("the key {} {problem}: add it to ssh-agent", file.path.display()));
            None
        })
    }

    /// The hash to sign with, which only RSA has a choice of. None if the configuration rules the key out.
    async fn signature_hash(&mut self, public: &AgentIdentity) -> Result<Option<Option<HashAlg>>, LoginError> {
        let options = &self.host.options;
        let allowed = |algorithm: &Algorithm| {
            let name = match public {
                AgentIdentity::Certificate { .. } => certificate_name(algorithm),
                AgentIdentity::PublicKey { .. } => algorithm.to_string(),
            };
            // The second is its name before OpenSSH 8.5.
            options.allows("pubkeyacceptedalgorithms", &name) && options.allows("pubkeyacceptedkeytypes", &name)
        };
        let algorithm = public.public_key().algorithm();
        let mut hashes = vec![None];
        if algorithm.clone().is_rsa() {
            // A server that does not say what it takes is from the days of SHA-1.
            let best = answer(self.host, self.handle.best_supported_rsa_hash()).await?.flatten();
            hashes = vec![best, Some(HashAlg::Sha256), Some(HashAlg::Sha512), None];
        }
        let signing = |hash| if hashes.len() > 1 { Algorithm::Rsa { hash } } else { algorithm.clone() };
        let hash = hashes.iter().copied().find(|&hash| allowed(&signing(hash)));
        if hash.is_none() {
            self.progress.notes.push(format!("PubkeyAcceptedAlgorithms rules out a key of type {algorithm}"));
        }
        Ok(hash)
    }
}

/// Signs with an identity in the agent. Without one, an offer only finds out whether the server would take the key.
struct AgentSigner<'a>(Option<(&'a mut Agent, &'a AgentIdentity)>);

enum SignError {
    Unsigned,
    Dropped,
}

impl From<SendError> for SignError {
    fn from(_: SendError) -> Self {
        Self::Dropped
    }
}

impl Signer for AgentSigner<'_> {
    type Error = SignError;

    async fn auth_sign(
        &mut self,
        _: &AgentIdentity,
        hash: Option<HashAlg>,
        data: Vec<u8>,
    ) -> Result<Vec<u8>, SignError> {
        let (agent, identity) = self.0.as_mut().ok_or(SignError::Unsigned)?;
        agent.sign_request(identity, hash, data).await.map_err(|_| SignError::Unsigned)
    }
}
