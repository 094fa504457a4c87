use posel_store::{OutputRow, Store, StoreError};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::is_default;

const INLINE_BYTES: usize = 4096;

/// Masked output: in its event when it is short text, and in the store's table when it is not.
/// Equal output compares equal, so results fold without being read back.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Output {
    #[serde(skip_serializing_if = "is_default")]
    text: String,
    #[serde(skip_serializing_if = "is_default")]
    digest: String,
    /// How many bytes were printed.
    pub total: u64,
    /// How many of them are not kept.
    #[serde(skip_serializing_if = "is_default")]
    pub omitted: u64,
}

impl Output {
    /// The row, if there is one, must be stored with whatever holds the output.
    pub fn new(kept: Vec<u8>, total: u64, omitted: u64) -> (Self, Option<OutputRow>) {
        let output = Self { total, omitted, ..Self::default() };
        if kept.len() <= INLINE_BYTES
            && let Ok(text) = str::from_utf8(&kept)
        {
            return (Self { text: text.to_owned(), ..output }, None);
        }
        let digest = hex::encode(Sha256::digest(&kept));
        (Self { digest: digest.clone(), ..output }, Some(OutputRow { digest, data: kept }))
    }

    pub fn whole(text: String) -> (Self, Option<OutputRow>) {
        let total = text.len() as u64;
        Self::new(text.into_bytes(), total, 0)
    }

    /// Text that is at hand, and needs no storing.
    pub fn held(text: String) -> Self {
        Self { total: text.len() as u64, text, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.total == 0
    }

    pub fn is_inline(&self) -> bool {
        self.digest.is_empty()
    }

    /// Empty unless it [is inline](Self::is_inline).
    pub fn inline(&self) -> &str {
        &self.text
    }

    pub async fn read(&self, store: &Store, session: &str) -> Result<Vec<u8>, StoreError> {
        if self.is_inline() { Ok(self.text.clone().into_bytes()) } else { store.output(session, &self.digest).await }
    }
}
