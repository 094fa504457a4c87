//! What a machine keeps about a controller that it has joined: a file of mode 0600 in the profile's `joined/`.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use posel_pki::{Addresses, MachineKey, Pin};
use serde::{Deserialize, Serialize};

use super::JoinError;

#[derive(Serialize, Deserialize)]
pub(super) struct Membership {
    pub name: String,
    /// Of the controller's authority.
    pub pin: String,
    /// Where the controller, or its cluster, was last reached.
    pub address: String,
    pub key: String,
    /// Empty until the controller has accepted the key.
    pub certificate: String,
}

impl Membership {
    pub fn load_all(directory: &Path) -> io::Result<Vec<Self>> {
        if !directory.exists() {
            return Ok(Vec::new());
        }
        let paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<PathBuf>>>()?;
        let load = |path: PathBuf| {
            serde_json::from_slice(&fs::read(&path)?)
                .map_err(|error| io::Error::other(format!("{} is damaged at line {}", path.display(), error.line())))
        };
        paths.into_iter().filter(|path| path.extension().is_some_and(|end| end == "json")).map(load).collect()
    }

    /// The membership under this name with the pinned controller, or a new one with a new key.
    pub fn find_or_begin(known: Vec<Self>, name: String, pin: Pin) -> Result<Self, JoinError> {
        let pin = pin.to_string();
        if let Some(found) = known.into_iter().find(|known| known.name == name && known.pin == pin) {
            return Ok(found);
        }
        let key = MachineKey::generate()?.to_pem();
        Ok(Self { name, pin, key, address: String::new(), certificate: String::new() })
    }

    /// The one that is meant when no token is given. The address only breaks a tie, since a controller may move.
    pub fn resume(mut known: Vec<Self>, name: Option<&str>, addresses: &Addresses) -> Result<Self, JoinError> {
        known.retain(|known| known.is_enrolled() && name.is_none_or(|name| name == known.name));
        let Some(last) = known.len().checked_sub(1) else {
            return Err(JoinError::Usage("this machine has not joined yet: give --token".into()));
        };
        known.retain(|known| last == 0 || known.address.parse().is_ok_and(|last| addresses.overlaps(&last)));
        let [only] = <[Self; 1]>::try_from(known)
            .map_err(|_| JoinError::Usage("this machine has joined more than once: give --name or --token".into()))?;
        Ok(only)
    }

    pub fn save(&self, directory: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(&serde_json::to_vec_pretty(self)?)?;
        file.as_file().sync_all()?;
        file.persist(directory.join(format!("{}.{:.16}.json", self.name, self.pin)))?;
        Ok(())
    }

    pub fn is_enrolled(&self) -> bool {
        !self.certificate.is_empty()
    }
}
