//! What the operator has typed before: a JSON string a line, in a file that only they can read.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};

use posel_config::{Config, Profile, file};

pub const MOST_ENTRIES: usize = 1000;
/// A pasted log is not worth keeping.
const LONGEST_ENTRY: usize = 8 << 10;
const FILE_NAME: &str = "chat_history";
const MOST_MIB: u64 = 128;
const PRIVATE: u32 = 0o600;

/// The latest entries, oldest first. A file that has grown to twice their number is cut back to them.
pub fn load(profile: &Profile) -> io::Result<Vec<String>> {
    let path = profile.dir().join(FILE_NAME);
    let text = file::read_optional(&path, MOST_MIB).map_err(io::Error::other)?;
    let lines: Vec<_> = text.lines().collect();
    let (old, latest) = lines.split_at(lines.len().saturating_sub(MOST_ENTRIES));
    if old.len() > MOST_ENTRIES {
        let mut shorter = tempfile::NamedTempFile::new_in(profile.dir())?;
        writeln!(shorter, "{}", latest.join("\n"))?;
        shorter.persist(path)?;
    }
    Ok(latest.iter().filter_map(|line| serde_json::from_str(line).ok()).collect())
}

/// Leaves out an entry that holds a secret, and any entry while the secrets cannot be read.
pub fn append(profile: &Profile, entry: &str) -> io::Result<()> {
    let is_harmless =
        || Config::load(profile).is_ok_and(|loaded| posel_controller::masker(profile, &loaded).mask(entry) == entry);
    if entry.len() > LONGEST_ENTRY || !is_harmless() {
        return Ok(());
    }
    let mut file = File::options().append(true).create(true).mode(PRIVATE).open(profile.dir().join(FILE_NAME))?;
    file.set_permissions(Permissions::from_mode(PRIVATE))?;
    // One write, since other chats append too.
    file.write_all((serde_json::to_string(entry)? + "\n").as_bytes())
}
