//! The connections that are expected at the gate.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq;
use tokio::net::UnixStream;

const PASS_LIFETIME: Duration = Duration::from_secs(30);

pub type Digest = [u8; 32];

pub struct Passes(Mutex<Vec<Pass>>);

struct Pass {
    /// `None` stands in for the first controller, which has yet to ask.
    digest: Option<Digest>,
    /// Open already, so that the daemon does not go idle while its controller is on the way.
    link: UnixStream,
}

impl Passes {
    pub fn new(link: UnixStream) -> Arc<Self> {
        let passes = Arc::new(Self(Mutex::default()));
        passes.hold(Pass { digest: None, link });
        passes
    }

    pub fn add(self: &Arc<Self>, digest: Digest, link: UnixStream) {
        // A request that was sent again replaces its first copy.
        self.0.lock().retain(|pass| pass.digest.is_some_and(|held| held != digest));
        self.hold(Pass { digest: Some(digest), link });
    }

    /// The link to the daemon that this secret was admitted for. It is given once.
    pub fn redeem(&self, secret: &[u8]) -> Option<UnixStream> {
        let digest = Sha256::digest(secret);
        let mut passes = self.0.lock();
        let index = passes.iter().position(|pass| pass.digest.is_some_and(|held| held[..].ct_eq(&digest).into()))?;
        Some(passes.swap_remove(index).link)
    }

    fn hold(self: &Arc<Self>, pass: Pass) {
        let (passes, digest) = (self.clone(), pass.digest);
        self.0.lock().push(pass);
        tokio::spawn(async move {
            tokio::time::sleep(PASS_LIFETIME).await;
            passes.0.lock().retain(|pass| pass.digest != digest);
        });
    }
}
