//! Files in the format of known_hosts, parsed once for all the hosts that are looked up in them.

use std::collections::HashMap;
use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use posel_config::file::Watch;
use ring::hmac;
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use russh::keys::{PublicKey, ssh_key::public::KeyData};

use super::options::wildcard_matches;

/// What one line says about a key.
#[derive(Clone)]
pub(super) struct Known {
    pub marker: Option<Marker>,
    pub key: KeyData,
    /// As `FILE:LINE`.
    pub place: String,
}

#[derive(Default)]
pub(super) struct KnownHosts {
    /// The state of the file when it was read. None before that.
    watch: Option<Watch>,
    lines: usize,
    by_name: HashMap<String, Vec<Known>>,
    by_pattern: Vec<(Names, Known)>,
}

enum Names {
    Patterns(Vec<String>),
    Hashed { salt: Box<hmac::Key>, hash: [u8; 20] },
}

impl KnownHosts {
    /// Like `ssh`, it passes over lines that it cannot read.
    pub fn parse(text: &str, source: &Path) -> Self {
        let mut known_hosts = Self::default();
        text.trim_start_matches('\u{feff}').lines().for_each(|line| known_hosts.add_line(line, source));
        known_hosts
    }

    /// Reads the file if it has changed. A missing one is empty.
    pub fn refresh(&mut self, path: &Path) -> io::Result<()> {
        if self.watch.as_ref().is_none_or(Watch::changed) {
            let watch = watch(path);
            let bytes = match std::fs::read(path) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Vec::new(),
                read => read?,
            };
            *self = Self { watch: Some(watch), ..Self::parse(&String::from_utf8_lossy(&bytes), path) };
        }
        Ok(())
    }

    pub fn find(&self, name: &str) -> impl Iterator<Item = &Known> {
        let by_pattern = self.by_pattern.iter().filter(move |(names, _)| names.contain(name));
        self.by_name.get(name).into_iter().flatten().chain(by_pattern.map(|(_, known)| known))
    }

    /// Adds a host's key to the file, unless another connection has just done so.
    pub fn record(&mut self, path: &Path, name: &str, key: &KeyData, hashed: bool) -> io::Result<()> {
        self.refresh(path)?;
        if self.find(name).any(|known| known.key == *key) {
            return Ok(());
        }
        let names = if hashed { hash_name(name)? } else { name.to_owned() };
        let line = format!("{names} {}", PublicKey::from(key.clone()).to_openssh().map_err(io::Error::other)?);
        if let Some(directory) = path.parent() {
            DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        }
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        let mut last = [b'\n'];
        file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        file.write_all(format!("{}{line}\n", if last == [b'\n'] { "" } else { "\n" }).as_bytes())?;
        // Reading a growing file again for each new host of a fleet would take quadratic time.
        if file.metadata()?.is_file() {
            self.add_line(&line, path);
            self.watch = Some(watch(path));
        }
        Ok(())
    }

    fn add_line(&mut self, line: &str, source: &Path) {
        self.lines += 1;
        let Some(entry) = Some(line.trim()).filter(|line| !line.starts_with('#')).and_then(|l| l.parse::<Entry>().ok())
        else {
            return;
        };
        let known = Known {
            marker: entry.marker().copied(),
            key: entry.public_key().key_data().clone(),
            place: format!("{}:{}", source.display(), self.lines),
        };
        match entry.host_patterns() {
            HostPatterns::HashedName { salt, hash } => {
                self.by_pattern.push((Names::Hashed { salt: Box::new(salt_key(salt)), hash: *hash }, known));
            }
            HostPatterns::Patterns(names) => {
                let names: Vec<_> = names.iter().map(|name| name.to_lowercase()).collect();
                if names.iter().any(|name| name.contains(['*', '?', '!'])) {
                    self.by_pattern.push((Names::Patterns(names), known));
                } else {
                    names.into_iter().for_each(|name| self.by_name.entry(name).or_default().push(known.clone()));
                }
            }
        }
    }
}

impl Names {
    fn contain(&self, name: &str) -> bool {
        match self {
            Self::Hashed { salt, hash } => hmac::sign(salt, name.as_bytes()).as_ref() == hash,
            Self::Patterns(patterns) => {
                let mut excluded = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!'));
                patterns.iter().any(|pattern| wildcard_matches(pattern, name))
                    && !excluded.any(|pattern| wildcard_matches(pattern, name))
            }
        }
    }
}

pub(super) fn watch(path: &Path) -> Watch {
    let mut watch = Watch::default();
    watch.add(path);
    watch
}

fn salt_key(salt: &[u8]) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt)
}

fn hash_name(name: &str) -> io::Result<String> {
    let mut salt = [0; 20];
    getrandom::fill(&mut salt).map_err(|error| io::Error::other(error.to_string()))?;
    let hash = hmac::sign(&salt_key(&salt), name.as_bytes());
    Ok(format!("|1|{}|{}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(hash)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILM+rvN+ot98qgEN796jTiQfZfG1KaT0PtFDJ/XFSqti";

    fn places(known_hosts: &KnownHosts, name: &str) -> Vec<String> {
        known_hosts.find(name).map(|known| known.place.clone()).collect()
    }

    #[test]
    fn names_lists_and_patterns_are_found_among_comments_and_damage() {
        let text = format!("\u{feff}DB,[db]:2222 {KEY} a comment\r\n#web1 {KEY}\nbroken\n  web*,!web9\t{KEY}\n");
        let known_hosts = KnownHosts::parse(&text, Path::new("f"));
        assert_eq!(places(&known_hosts, "db"), ["f:1"]);
        assert_eq!(places(&known_hosts, "[db]:2222"), ["f:1"]);
        assert_eq!(places(&known_hosts, "web1"), ["f:4"]);
        assert!(places(&known_hosts, "web9").is_empty());
    }

    #[test]
    fn a_key_is_recorded_once_and_on_a_line_of_its_own() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("known_hosts");
        std::fs::write(&path, format!("old {KEY}")).unwrap();
        let key = PublicKey::from_openssh(KEY).unwrap();
        for _ in 0..2 {
            KnownHosts::default().record(&path, "new", key.key_data(), true).unwrap();
        }

        let text = std::fs::read_to_string(&path).unwrap();
        let known_hosts = KnownHosts::parse(&text, Path::new("f"));
        assert_eq!([places(&known_hosts, "old"), places(&known_hosts, "new")], [["f:1"], ["f:2"]]);
        assert!(!text.contains("new "), "{text}");
    }
}
