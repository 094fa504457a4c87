//! The static workers that `posel` can put on a target: those embedded by `build.rs`, then those in `POSEL_WORKERS`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;

use flate2::Compression;
use flate2::bufread::{GzDecoder, GzEncoder};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::ConnectError;

/// Architecture, hash and compressed binary.
static EMBEDDED: &[(&str, &str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

static LOADED: Mutex<BTreeMap<String, &Carried>> = Mutex::new(BTreeMap::new());

/// The worker for Linux on one architecture.
pub(crate) struct Carried {
    hash: String,
    gzip: Cow<'static, [u8]>,
    binary: OnceLock<Vec<u8>>,
}

impl Carried {
    /// Takes the architecture as `uname -m` or Docker names it.
    pub fn for_architecture(architecture: &str) -> Result<&'static Self, ConnectError> {
        let architecture = match architecture {
            "amd64" => "x86_64",
            "arm64" => "aarch64",
            other => other,
        };
        let mut loaded = LOADED.lock();
        if let Some(carried) = loaded.get(architecture) {
            return Ok(carried);
        }
        let carried = match EMBEDDED.iter().find(|(name, ..)| *name == architecture) {
            Some(&(_, hash, gzip)) => Self { hash: hash.to_owned(), gzip: gzip.into(), binary: OnceLock::new() },
            None => Self::prebuilt(architecture)?,
        };
        Ok(loaded.entry(architecture.to_owned()).or_insert(Box::leak(Box::new(carried))))
    }

    /// The worker that runs on this machine, if there is one.
    pub fn native() -> Option<&'static Self> {
        cfg!(target_os = "linux").then(|| Self::for_architecture(std::env::consts::ARCH).ok()).flatten()
    }

    /// The SHA-256 of the binary, in hex.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    pub fn gzip(&self) -> &[u8] {
        &self.gzip
    }

    pub fn binary(&self) -> Result<&[u8], ConnectError> {
        if let Some(binary) = self.binary.get() {
            return Ok(binary);
        }
        let binary = read_all(GzDecoder::new(self.gzip()))
            .map_err(|error| ConnectError::Refused(format!("the worker inside posel is damaged: {error}")))?;
        Ok(self.binary.get_or_init(|| binary))
    }

    fn prebuilt(architecture: &str) -> Result<Self, ConnectError> {
        // The name comes from a target, and becomes part of a path.
        if !architecture.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(ConnectError::Refused(format!("{architecture:?} is not the name of an architecture")));
        }
        let name = format!("posel-worker-linux-{architecture}");
        let missing = |why: String| ConnectError::Refused(format!("posel carries no worker for {architecture}: {why}"));
        let directory = std::env::var_os("POSEL_WORKERS")
            .ok_or_else(|| missing(format!("set POSEL_WORKERS to a directory that holds {name}")))?;
        let path = Path::new(&directory).join(name);
        let unreadable = |error| missing(format!("cannot read {}: {error}", path.display()));
        let binary = std::fs::read(&path).map_err(unreadable)?;
        let gzip = read_all(GzEncoder::new(binary.as_slice(), Compression::fast())).map_err(unreadable)?;
        Ok(Self { hash: hex::encode(Sha256::digest(&binary)), gzip: gzip.into(), binary: binary.into() })
    }
}

fn read_all(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn the_hash_is_that_of_the_binary() {
        let carried = Carried::native().unwrap();
        assert_eq!(hex::encode(Sha256::digest(carried.binary().unwrap())), carried.hash());
    }

    #[test]
    fn an_architecture_without_a_worker_is_refused_with_the_file_to_supply() {
        let error = Carried::for_architecture("vax").err().unwrap().to_string();
        assert!(error.contains("posel-worker-linux-vax"), "{error}");
    }
}
