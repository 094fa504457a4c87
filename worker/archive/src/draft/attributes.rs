//! What a file has beside its content: owner, group, mode and extended attributes, which hold its ACL too.

use std::collections::BTreeMap;
use std::fs::{File, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr, lgetxattr, llistxattr};
use rustix::io::Errno;

const MODE_BITS: u32 = 0o7777;
const MAX_VALUE_BYTES: usize = 32 << 20;
/// The kernel works these out from the content.
const DERIVED: [&[u8]; 2] = [b"security.ima", b"security.evm"];
/// Privileges, which belong to the old content as a set-user-ID bit does.
const CAPABILITIES: &[u8] = b"security.capability";

type Extended = BTreeMap<Vec<u8>, Vec<u8>>;

pub(super) struct Attributes {
    owner: u32,
    group: u32,
    mode: u32,
    extended: Extended,
}

impl Attributes {
    pub fn of(path: &Path, metadata: &Metadata, new_mode: Option<u32>) -> Self {
        let mut extended = extended(|names| llistxattr(path, names), |name, value| lgetxattr(path, name, value));
        if new_mode.is_some() {
            extended.remove(CAPABILITIES);
        }
        let mode = new_mode.unwrap_or(metadata.mode() & MODE_BITS);
        Self { owner: metadata.uid(), group: metadata.gid(), mode, extended }
    }

    /// Sets whatever differs, and names what could not be set.
    pub fn give_to(&self, file: &File) -> Vec<String> {
        let mut lost = Vec::new();
        // Changing the owner clears privileges, and setting an ACL changes the mode: hence this order.
        let owned = file.metadata().is_ok_and(|now| (now.uid(), now.gid()) == (self.owner, self.group));
        if !owned && fchown(file, Some(self.owner), Some(self.group)).is_err() {
            lost.push("the owner".to_owned());
        }

        let present = extended(|names| flistxattr(file, names), |name, value| fgetxattr(file, name, value));
        // A new file may have inherited an ACL from its directory.
        let surplus = present.keys().filter(|name| !self.extended.contains_key(*name));
        let stuck = surplus.filter(|name| fremovexattr(file, name.as_slice()).is_err());
        let missing = self.extended.iter().filter(|(name, value)| present.get(*name) != Some(value));
        let refused =
            missing.filter(|(name, value)| fsetxattr(file, name.as_slice(), value, XattrFlags::empty()).is_err());
        let names = stuck.chain(refused.map(|(name, _)| name));
        lost.extend(names.map(|name| format!("the attribute {}", String::from_utf8_lossy(name))));

        // chmod drops the set-group-ID bit without a word if we are not in the group, so look again afterwards.
        let has_mode = || file.metadata().is_ok_and(|now| now.mode() & MODE_BITS == self.mode);
        if !has_mode() && (file.set_permissions(Permissions::from_mode(self.mode)).is_err() || !has_mode()) {
            lost.push(format!("the mode {:o}", self.mode));
        }
        lost
    }
}

fn extended(
    list: impl Fn(&mut [u8]) -> rustix::io::Result<usize>,
    get: impl Fn(&[u8], &mut [u8]) -> rustix::io::Result<usize>,
) -> Extended {
    let names = fetch(list).unwrap_or_default();
    let names = names.split(|&byte| byte == 0).filter(|name| !name.is_empty() && !DERIVED.contains(name));
    names.filter_map(|name| Some((name.to_vec(), fetch(|value| get(name, value))?))).collect()
}

/// Offers larger buffers until the answer fits.
fn fetch(call: impl Fn(&mut [u8]) -> rustix::io::Result<usize>) -> Option<Vec<u8>> {
    let mut buffer = vec![0; 1 << 10];
    loop {
        match call(&mut buffer) {
            Err(Errno::RANGE) if buffer.len() < MAX_VALUE_BYTES => buffer.resize(buffer.len() * 8, 0),
            length => return Some(buffer.get(..length.ok()?)?.to_vec()),
        }
    }
}
