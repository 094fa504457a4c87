//! A catalogue's embeddings. Each is worked out once, and kept in a file under the hash of its text.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::Write,
    path::Path,
    sync::Arc,
};

use sha2::{Digest, Sha256};

use crate::{Document, Embedder, ModelError};

const KEY_BYTES: usize = 16;
const WIDTH: usize = 384;
/// A record is the key, the vector as little-endian floats, and the key again to show that it is whole.
const RECORD_BYTES: usize = 2 * KEY_BYTES + 4 * WIDTH;

pub struct Vectors {
    embedder: Arc<Embedder>,
    rows: Vec<[f32; WIDTH]>,
}

impl Vectors {
    /// Blocks while it embeds what the cache lacks. `go_on` is told how many of the documents are done, and
    /// can stop it; the work so far is kept.
    pub fn new(
        embedder: Arc<Embedder>,
        documents: &[Document],
        cache: &Path,
        mut go_on: impl FnMut(usize) -> bool,
    ) -> Result<Self, ModelError> {
        let path = cache.join(format!("vectors-{}", embedder.id));
        let stored = fs::read(&path).unwrap_or_default();
        let (records, torn) = stored.as_chunks::<RECORD_BYTES>();
        let known: HashMap<_, _> = records.iter().map_while(parse).collect();
        // Without a place to write, the vectors are only worked out again next time.
        let mut file =
            fs::create_dir_all(cache).and_then(|()| File::options().create(true).append(true).open(&path)).ok();
        let whole = records.iter().map_while(parse).count();
        if whole < records.len() || !torn.is_empty() {
            file = file.filter(|file| file.set_len((whole * RECORD_BYTES) as u64).is_ok());
        }

        let mut rows = Vec::with_capacity(documents.len());
        for document in documents {
            let sentence = document.sentence();
            let key = &Sha256::digest(&sentence)[..KEY_BYTES];
            if let Some(bytes) = known.get(key) {
                let floats = bytes.as_chunks().0;
                rows.push(std::array::from_fn(|at| f32::from_le_bytes(floats[at])));
                continue;
            }
            if !go_on(rows.len()) {
                return Err(ModelError::Stopped);
            }
            let row = embed(&embedder, &sentence)?;
            let record = [key, row.map(f32::to_le_bytes).as_flattened(), key].concat();
            file = file.filter(|mut file| file.write_all(&record).is_ok());
            rows.push(row);
        }
        Ok(Self { embedder, rows })
    }

    /// The cosine between the query and each document.
    pub(crate) fn similarities(&self, query: &str) -> Result<Vec<f32>, ModelError> {
        let query = embed(&self.embedder, query)?;
        Ok(self.rows.iter().map(|row| dot(row, &query)).collect())
    }
}

fn parse(record: &[u8; RECORD_BYTES]) -> Option<(&[u8], &[u8])> {
    let (key, rest) = record.split_at(KEY_BYTES);
    Some((key, rest.strip_suffix(key)?))
}

fn embed(embedder: &Embedder, text: &str) -> Result<[f32; WIDTH], ModelError> {
    let wrong =
        |vector: Vec<f32>| ModelError::Run(format!("its vectors have {} dimensions, not {WIDTH}", vector.len()));
    embedder.embed(text)?.try_into().map_err(wrong)
}

/// With separate sums, since the compiler may not reorder one sum of floats to use vector instructions.
fn dot(a: &[f32; WIDTH], b: &[f32; WIDTH]) -> f32 {
    let mut sums = [0.0; 16];
    for (a, b) in a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums.iter().sum()
}
