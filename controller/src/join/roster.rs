//! Who may join, and who has.

use posel_backend::ByteStream;
use posel_config::BackendKind;
use posel_inventory::{check_name, natural_order};
use posel_pki::{Authority, Holder, KeyRequest, PkiError, Token};
use posel_proto::{CreateJoinTokenRequest, EnrolRequest, JoinToken, JoinedWorker, RenewRequest, WorkerPresence};
use posel_store::{AuthorityRow, JoinTokenRow, WorkerRow};
use serde_json::json;

use super::grant::{Grant, Labels};
use crate::{Controller, RequestError, journal::now_ms};

const MAX_TOKEN_SECONDS: u64 = 366 * 24 * 60 * 60;

#[derive(Clone, Copy)]
pub(crate) struct Roster<'a>(pub &'a Controller);

impl Roster<'_> {
    /// The store's certificate authority, which the first call makes.
    pub async fn authority(self) -> Result<Authority, RequestError> {
        let (store, cluster_key) = (&self.0.store, self.0.shared_keys.as_ref().map(|keys| &keys.cluster));
        let stored = match store.authority().await? {
            Some(stored) => stored,
            None => {
                let fresh = Authority::generate()?;
                let private_key = cluster_key.map_or(Ok(fresh.key_pem()), |key| key.close(&fresh.key_pem()))?;
                store.authority_or(&AuthorityRow { certificate: fresh.certificate_pem().into(), private_key }).await?
            }
        };
        let opened = cluster_key.map(|key| key.open(&stored.private_key)).transpose()?;
        Ok(Authority::from_pem(&stored.certificate, &opened.unwrap_or(stored.private_key))?)
    }

    pub async fn create_token(self, request: CreateJoinTokenRequest) -> Result<JoinToken, RequestError> {
        let grant = Grant::new(request.names, request.labels)?;
        if !(1..=MAX_TOKEN_SECONDS).contains(&request.lifetime_seconds) {
            return Err(RequestError::Invalid("a join token lasts between a second and a year".into()));
        }
        let token = Token::generate(self.authority().await?.pin())?;
        let created_ms = now_ms();
        let expires_ms = created_ms.saturating_add_unsigned(request.lifetime_seconds * 1000);
        let row = JoinTokenRow { hash: token.hash(), body: json!(grant).to_string(), created_ms, expires_ms };
        self.0.store.add_join_token(&row).await?;
        Ok(JoinToken { token: token.expose(), ..describe_token(&row)? })
    }

    pub async fn tokens(self) -> Result<Vec<JoinToken>, RequestError> {
        self.0.store.join_tokens(now_ms()).await?.iter().map(describe_token).collect()
    }

    /// Says whether there was such a token. The machines that have joined with it stay.
    pub async fn revoke_token(self, name: &str) -> Result<bool, RequestError> {
        let rows = self.0.store.join_tokens(now_ms()).await?;
        let Some(row) = rows.iter().find(|row| token_name(row) == name) else { return Ok(false) };
        self.0.store.remove_join_token(&row.hash).await?;
        Ok(true)
    }

    /// Returns the machine's certificate, or `None` if the token is unknown or has expired.
    pub async fn enrol(self, authority: &Authority, request: EnrolRequest) -> Result<Option<String>, RequestError> {
        let token = self.0.store.join_token(&request.token.parse::<Token>()?.hash()).await?;
        let Some(token) = token.filter(|token| token.expires_ms > now_ms()) else { return Ok(None) };
        let name = request.name;
        let labels = json!(grant_of(&token)?.admit(&name, request.labels)?).to_string();
        check_name(&name).map_err(|error| RequestError::Invalid(error.to_string()))?;
        let key = KeyRequest::verify(&request.certificate_request)?;

        let configured = self.0.snapshot()?.inventory(&[])?.named(&name)?;
        if configured.is_some_and(|target| target.settings.backend != BackendKind::Joined) {
            return Err(RequestError::Denied(format!("the name {name} is taken by another target")));
        }
        let row = WorkerRow {
            name: name.clone(),
            fingerprint: key.fingerprint(),
            labels,
            joined_ms: now_ms(),
            revoked_ms: 0,
        };
        if !self.0.store.enrol_worker(&row, &token).await? {
            return Err(RequestError::Denied(match self.0.store.worker(&name).await? {
                Some(holder) if holder.revoked_ms > 0 => format!("{name} has been revoked, and needs a newer token"),
                _ => format!("the name {name} is taken by another machine: `posel worker revoke {name}` frees it"),
            }));
        }
        Ok(Some(authority.issue_worker(&name, &key)?))
    }

    /// Needs no login: the certificate is of use only to whoever has the key.
    pub async fn renew(self, authority: &Authority, request: RenewRequest) -> Result<String, RequestError> {
        let key = KeyRequest::verify(&request.certificate_request)?;
        let holder = Holder { name: request.name, fingerprint: key.fingerprint() };
        if !self.is_enrolled(&holder).await? {
            return Err(RequestError::Denied("this machine has been revoked, and needs a new token".into()));
        }
        Ok(authority.issue_worker(&holder.name, &key)?)
    }

    /// Hands a machine's stream to the back end, and returns when it has ended.
    pub async fn receive(self, holder: &Holder, stream: impl ByteStream) {
        let pass = self.0.links.arrivals().pass(&holder.name);
        // However the stream ends, it is for the machine to dial again.
        let _ = match self.is_enrolled(holder).await {
            Ok(true) => {
                let _listed = self.0.cluster().map(|cluster| cluster.announce_worker(&holder.name));
                pass.admit(stream, &holder.fingerprint).await
            }
            Ok(false) => pass.refuse(stream).await,
            Err(_) => return,
        };
    }

    pub async fn revoke(self, name: &str) -> Result<(), RequestError> {
        if !self.0.store.revoke_worker(name, now_ms()).await? {
            return Err(RequestError::NotFound(format!("no worker named {name} has joined")));
        }
        self.0.links.arrivals().revoke(name);
        if let Some(cluster) = self.0.cluster() {
            super::rounds::tell_of_revocation(cluster, name).await;
        }
        Ok(())
    }

    pub async fn list(self) -> Result<Vec<JoinedWorker>, RequestError> {
        let mut rows = self.0.store.workers().await?;
        rows.sort_by(|a, b| natural_order(&a.name, &b.name));
        let describe = |row: WorkerRow| {
            let presence = match row.revoked_ms {
                0 if self.is_online(&row.name) => WorkerPresence::Online,
                0 => WorkerPresence::Offline,
                _ => WorkerPresence::Revoked,
            };
            JoinedWorker {
                labels: labels_of(&row),
                name: row.name,
                presence: presence.into(),
                joined_ms: row.joined_ms,
            }
        };
        Ok(rows.into_iter().map(describe).collect())
    }

    /// Those that belong in the inventory. One that is offline does, so that a command reports it as unreachable.
    pub async fn members(self) -> Result<impl Iterator<Item = (String, Labels)> + use<>, RequestError> {
        let rows = self.0.store.workers().await?.into_iter();
        Ok(rows.filter(|row| row.revoked_ms == 0).map(|row| (row.name.clone(), labels_of(&row))))
    }

    fn is_online(self, name: &str) -> bool {
        let is_elsewhere = self.0.cluster().is_some_and(|cluster| !cluster.worker_holders(name).is_empty());
        is_elsewhere || self.0.links.arrivals().is_online(name)
    }

    async fn is_enrolled(self, holder: &Holder) -> Result<bool, RequestError> {
        let row = self.0.store.worker(&holder.name).await?;
        Ok(row.is_some_and(|row| row.revoked_ms == 0 && row.fingerprint == holder.fingerprint))
    }
}

impl From<PkiError> for RequestError {
    fn from(error: PkiError) -> Self {
        Self::Invalid(error.to_string())
    }
}

fn labels_of(row: &WorkerRow) -> Labels {
    serde_json::from_str(&row.labels).unwrap_or_default()
}

fn grant_of(token: &JoinTokenRow) -> Result<Grant, RequestError> {
    serde_json::from_str(&token.body)
        .map_err(|error| RequestError::Unavailable(format!("the stored token is damaged: {error}")))
}

/// The colon keeps it apart from the names of people's tokens.
fn token_name(token: &JoinTokenRow) -> String {
    format!("join:{:.12}", token.hash)
}

fn describe_token(token: &JoinTokenRow) -> Result<JoinToken, RequestError> {
    let Grant { names, labels } = grant_of(token)?;
    Ok(JoinToken { token: String::new(), expires_ms: token.expires_ms, name: token_name(token), names, labels })
}
