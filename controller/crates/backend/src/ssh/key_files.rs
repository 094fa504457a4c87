//! Private key files, each read once and unlocked once however many hosts take it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use posel_config::file::{Watch, read_text};
use russh::keys::{Certificate, PrivateKey, PublicKey, decode_secret_key};
use tokio::time::Instant;

use super::known_hosts::watch;
use super::slots::Slots;
use crate::Operator;

const MAX_KEY_MIB: u64 = 1;
const PASSPHRASE_TRIES: usize = 3;
/// The other hosts of a fan-out do not ask again for a passphrase that was not given.
const REFUSAL_LIFE: Duration = Duration::from_secs(60);

type Loaded = Option<(Watch, Result<Arc<KeyFile>, String>)>;
type Refusal = Option<(Weak<dyn Operator>, Instant)>;

#[derive(Default)]
pub(super) struct KeyFiles(Slots<PathBuf, Mutex<Loaded>>);

impl KeyFiles {
    /// The error says why the file is of no use.
    pub fn get(&self, path: &Path) -> Result<Arc<KeyFile>, String> {
        let slot = self.0.get(path.to_owned());
        let mut loaded = slot.lock();
        loaded.take_if(|(watch, _)| watch.changed());
        loaded.get_or_insert_with(|| (watch(path), KeyFile::read(path).map(Arc::new))).1.clone()
    }
}

pub(super) struct KeyFile {
    pub path: PathBuf,
    /// An encrypted PEM file shows it only once it is unlocked.
    public: Option<PublicKey>,
    private: OnceLock<Arc<PrivateKey>>,
    encrypted: Option<String>,
    /// Held while the passphrase is being asked for.
    refusal: tokio::sync::Mutex<Refusal>,
}

impl KeyFile {
    /// The file may also hold just a public key, to choose one of the agent's.
    fn read(path: &Path) -> Result<Self, String> {
        let public_beside = || PublicKey::from_openssh(read_line(&path.with_added_extension("pub"))?.as_str()).ok();
        let mut file = Self {
            path: path.to_owned(),
            public: None,
            private: OnceLock::new(),
            encrypted: None,
            refusal: tokio::sync::Mutex::default(),
        };
        let text = match read_text(path, MAX_KEY_MIB) {
            Ok(text) => text,
            Err(error) => return Ok(Self { public: Some(public_beside().ok_or(error.to_string())?), ..file }),
        };
        match decode_secret_key(&text, None) {
            Ok(private) => file.private = Arc::new(private).into(),
            Err(error) if matches!(error, russh::keys::Error::KeyIsEncrypted) || text.contains("ENCRYPTED") => {
                file.public = PrivateKey::from_openssh(&text).ok().map(PublicKey::from).or_else(public_beside);
                file.encrypted = Some(text);
            }
            Err(error) => {
                let public = PublicKey::from_openssh(text.trim());
                file.public = Some(public.map_err(|_| format!("{} is not a usable key: {error}", path.display()))?);
            }
        }
        Ok(file)
    }

    pub fn public(&self) -> Option<&PublicKey> {
        self.private.get().map(|private| private.public_key()).or(self.public.as_ref())
    }

    /// The key, if it can sign without a question. A security key signs only through an agent.
    pub fn private(&self) -> Option<Arc<PrivateKey>> {
        self.private.get().filter(|key| !key.algorithm().as_str().starts_with("sk-")).cloned()
    }

    pub fn is_locked(&self) -> bool {
        self.encrypted.is_some() && self.private.get().is_none()
    }

    pub async fn unlock(&self, operator: &Arc<dyn Operator>) -> Option<Arc<PrivateKey>> {
        let mut refusal = self.refusal.lock().await;
        let refused =
            |(by, at): &(Weak<_>, Instant)| by.ptr_eq(&Arc::downgrade(operator)) && at.elapsed() < REFUSAL_LIFE;
        if self.is_locked() && !refusal.as_ref().is_some_and(refused) {
            match self.ask_and_decrypt(&**operator).await {
                Some(key) => _ = self.private.set(Arc::new(key)),
                None => *refusal = Some((Arc::downgrade(operator), Instant::now())),
            }
        }
        self.private()
    }

    async fn ask_and_decrypt(&self, operator: &dyn Operator) -> Option<PrivateKey> {
        for attempt in 0..PASSPHRASE_TRIES {
            let preface = if attempt == 0 { "" } else { "That did not unlock it. " };
            let question = format!("{preface}Passphrase for the key {}", self.path.display());
            let passphrase = operator.secret(&question).await.filter(|passphrase| !passphrase.is_empty())?;
            let text = self.encrypted.clone()?;
            // Deriving the key is slow on purpose.
            if let Ok(Ok(key)) = tokio::task::spawn_blocking(move || decode_secret_key(&text, Some(&passphrase))).await
            {
                return Some(key);
            }
        }
        None
    }
}

pub(super) fn read_certificate(path: &Path) -> Option<Certificate> {
    Certificate::from_openssh(&read_line(path)?).ok()
}

fn read_line(path: &Path) -> Option<String> {
    Some(read_text(path, MAX_KEY_MIB).ok()?.trim().to_owned())
}
