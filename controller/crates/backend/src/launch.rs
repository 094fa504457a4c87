use posel_proto::PROTOCOL_MAJOR;
use sha2::{Digest, Sha256};

use crate::{Dial, Settings};

/// Which worker to find or start on a machine.
pub(crate) struct Launch {
    /// The same for every controller of one store, and different for each of its targets.
    pub identity: String,
    idle_seconds: u64,
    /// Where the machine's main process waits for the worker's binary, if it is to run it.
    pub handover: Option<&'static str>,
}

impl Launch {
    pub fn new(settings: &Settings, dial: &Dial) -> Self {
        Self::of(&[&settings.store_id, &dial.name], dial.settings.lifetime_seconds)
    }

    pub fn of(identity: &[&str], idle_seconds: u64) -> Self {
        let protocol = PROTOCOL_MAJOR.to_string();
        let identity = fingerprint(identity.iter().copied().chain([&*protocol]));
        // A worker that may not be idle at all would be gone before its first link.
        Self { identity, idle_seconds: idle_seconds.max(1), handover: None }
    }

    pub fn handed_over_at(self, path: &'static str) -> Self {
        Self { handover: Some(path), ..self }
    }

    /// The flags that the worker's `bridge`, `start` and `serve` share.
    pub fn arguments(&self, build: &str) -> Vec<String> {
        ["--identity", &self.identity, "--build", build, "--idle", &self.idle_seconds.to_string()]
            .map(String::from)
            .into()
    }
}

/// A short name for a list of texts, in lower-case hex.
pub(crate) fn fingerprint<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update(part);
        digest.update([0]);
    }
    hex::encode(&digest.finalize()[..8])
}
