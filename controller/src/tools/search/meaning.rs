//! Getting a ranking its embeddings, in the background. Nothing has to wait for that, not even the process's exit.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use posel_search::{Embedder, ModelError, Vectors};
use tokio::{sync::Mutex, task::spawn_blocking};

use super::Ranking;
use crate::tools::{Enabled, Toolbox};

/// With no more hidden MCP tools than this, words find them well enough to do without a model.
const FEW_TOOLS: usize = 30;
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// How far the embeddings have come.
#[derive(Clone)]
pub enum Meaning {
    Unwanted,
    Downloading,
    /// Reading the model, and the vectors that are cached.
    Loading,
    /// This many tools are done.
    Embedding(usize),
    Ready(Arc<Vectors>),
    Failed {
        why: String,
        at: Instant,
    },
}

/// The model that was loaded last, and its folder. Holding the lock is the turn to download and embed.
pub type Embedders = Mutex<Option<(PathBuf, Arc<Embedder>)>>;

/// Where the model and the vectors come from.
#[derive(Clone, Hash)]
pub struct Source {
    folder: PathBuf,
    /// False for a folder that the user chose.
    downloads: bool,
    hub: Option<String>,
    cache: PathBuf,
}

impl Source {
    /// The error says why these tools get no embeddings.
    pub fn of(toolbox: &Toolbox, enabled: &Enabled) -> Result<Self, String> {
        let config = &toolbox.snapshot.config().tools.tool_search;
        if !config.semantic {
            return Err("tools.tool_search.semantic is false".to_owned());
        }
        if enabled.arrangement.hidden_mcp_tools <= FEW_TOOLS {
            return Err(format!("embeddings start above {FEW_TOOLS} deferred MCP tools"));
        }
        let cache = toolbox.controller.profile.cache_dir().join("embeddings");
        Ok(Self {
            folder: config.model_dir.clone().unwrap_or_else(|| cache.join("all-MiniLM-L6-v2")),
            downloads: config.model_dir.is_none(),
            hub: toolbox.snapshot.loaded.variables.get("HF_ENDPOINT").filter(|hub| !hub.is_empty()),
            cache,
        })
    }

    fn must_download(&self) -> bool {
        self.downloads && !Embedder::is_in(&self.folder)
    }

    fn load(&self) -> Result<Arc<Embedder>, ModelError> {
        let loaded = Embedder::load(&self.folder).map(Arc::new);
        // A proxy may have answered with a page of its own, which must not stand in for the model for good.
        if loaded.is_err() && self.downloads {
            drop(std::fs::remove_dir_all(&self.folder));
        }
        loaded
    }
}

/// How a search over these tools would rank them now, and why.
pub fn ranking_in_words(toolbox: &Toolbox, enabled: &Enabled) -> String {
    match Source::of(toolbox, enabled) {
        Err(why) => format!("lexical: {why}"),
        Ok(source) if source.must_download() => {
            "lexical until the embedding model is downloaded, by the next run or `posel tools search`".to_owned()
        }
        Ok(source) if !Embedder::is_in(&source.folder) => {
            format!("lexical: {} holds no embedding model", source.folder.display())
        }
        Ok(_) => "semantic: by words and by meaning".to_owned(),
    }
}

/// Does nothing if the work is under way or done, or has just failed.
pub fn start(ranking: &Arc<Ranking>, source: Source, embedders: &Arc<Embedders>) {
    let begun = ranking.meaning.send_if_modified(|meaning| {
        let due = match meaning {
            Meaning::Unwanted => true,
            Meaning::Failed { at, .. } => at.elapsed() > RETRY_AFTER,
            _ => false,
        };
        if due {
            *meaning = if source.must_download() { Meaning::Downloading } else { Meaning::Loading };
        }
        due
    });
    if begun {
        let (ranking, embedders) = (ranking.clone(), embedders.clone());
        let meaning = ranking.meaning.clone();
        tokio::spawn(async move {
            meaning.send_replace(match embed(ranking, source, &embedders).await {
                Ok(vectors) => Meaning::Ready(Arc::new(vectors)),
                Err(error) => Meaning::Failed { why: error.to_string(), at: Instant::now() },
            });
        });
    }
}

async fn embed(ranking: Arc<Ranking>, source: Source, embedders: &Embedders) -> Result<Vectors, ModelError> {
    let mut loaded = embedders.lock().await;
    if source.must_download() {
        posel_search::fetch_model(source.hub.as_deref(), &source.folder).await?;
    }
    let folder = source.folder.clone();
    let known = loaded.clone().filter(|(known, _)| *known == folder).map(|(_, embedder)| embedder);
    let work = move || {
        let embedder = known.map_or_else(|| source.load(), Ok)?;
        let vectors = Vectors::new(embedder.clone(), ranking.index().documents(), &source.cache, |done| {
            ranking.meaning.send_replace(Meaning::Embedding(done));
            // Otherwise nobody can search with it any more.
            Arc::strong_count(&ranking) > 1
        })?;
        Ok((embedder, vectors))
    };
    let (embedder, vectors) = spawn_blocking(work).await.map_err(|error| ModelError::Run(error.to_string()))??;
    *loaded = Some((folder, embedder));
    Ok(vectors)
}
