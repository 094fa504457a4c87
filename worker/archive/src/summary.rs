use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

/// What was packed, or written and checked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// The source, or where the copy now is.
    pub path: String,
    pub files: u64,
    pub directories: u64,
    pub symlinks: u64,
    pub bytes: u64,
    /// XXH3-128 in hex: a single file's own, and otherwise chained over all the files in order.
    pub checksum: String,
    /// What was left out, and metadata that could not be kept.
    pub notes: Vec<String>,
}

impl Summary {
    const MAX_NOTES: usize = 100;

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("strings and numbers are always valid JSON")
    }

    pub(crate) fn add_file(&mut self, bytes: u64, checksum: u128) {
        let chained = match self.files {
            0 => checksum,
            _ => XxHash3_128::oneshot(&[self.checksum.as_bytes(), &checksum.to_be_bytes()].concat()),
        };
        self.checksum = format!("{chained:032x}");
        self.files += 1;
        self.bytes += bytes;
    }

    pub(crate) fn note(&mut self, note: String) {
        if self.notes.len() < Self::MAX_NOTES {
            self.notes.push(note);
        } else if self.notes.len() == Self::MAX_NOTES {
            self.notes.push("and more".to_owned());
        }
    }
}
