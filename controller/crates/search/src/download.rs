//! Getting the embedding model from a model hub.

use std::{
    error::Error,
    fs,
    io::{self, Write},
    path::Path,
    time::Duration,
};

use crate::{
    ModelError,
    embedder::{MODEL_FILES, TOKENIZER_FILE},
};

const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";
/// The model has 23 MB.
const MAX_BYTES: usize = 64 << 20;
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Puts the model's files in `folder`, unless they are there. `hub` is as in `HF_ENDPOINT`.
pub async fn fetch_model(hub: Option<&str>, folder: &Path) -> Result<(), ModelError> {
    let hub = hub.unwrap_or("https://huggingface.co").trim_end_matches('/');
    for file in [TOKENIZER_FILE, MODEL_FILES[0]] {
        let (url, path) = (format!("{hub}/{REPOSITORY}/resolve/main/{file}"), folder.join(file));
        if !path.is_file() {
            let downloaded = download(&url, &path).await;
            downloaded.map_err(|error| ModelError::Download { url, cause: posel_http::root_cause(&*error) })?;
        }
    }
    Ok(())
}

async fn download(url: &str, path: &Path) -> Result<(), Box<dyn Error + Send + Sync>> {
    let client = posel_http::client().read_timeout(STALL_TIMEOUT).build()?;
    let mut response = client.get(url).send().await?.error_for_status()?;
    // In memory, so that a process that ends meanwhile leaves no part of it behind.
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_BYTES {
            return Err("it is larger than the model".into());
        }
    }
    let path = path.to_owned();
    Ok(tokio::task::spawn_blocking(move || store(&bytes, &path)).await??)
}

fn store(bytes: &[u8], path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
