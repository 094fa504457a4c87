//! The index of a list of tools. It is built on first use, and shared by all who have the same list.

use std::{
    collections::VecDeque,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use posel_search::{Document, Hit, Index};
use tokio::sync::watch;

use super::meaning::{self, Embedders, Meaning, Source};
use crate::{
    RequestError,
    tools::{Definition, Enabled, Toolbox, toolsets::server_of},
};

/// How many different lists keep their indexes.
const KEPT: usize = 4;

#[derive(Default)]
pub struct Rankings {
    /// The last used is at the back.
    kept: Mutex<VecDeque<Arc<Ranking>>>,
    embedders: Arc<Embedders>,
}

pub struct Ranking {
    key: u64,
    tools: Vec<Arc<dyn Definition>>,
    index: OnceLock<Index>,
    pub(super) meaning: watch::Sender<Meaning>,
}

impl Rankings {
    /// Starts on the embeddings, if these tools call for them, so that they are there by the first search.
    pub fn warm(&self, toolbox: &Toolbox, enabled: &Enabled) {
        if Source::of(toolbox, enabled).is_ok() {
            self.of(toolbox, enabled);
        }
    }

    /// A hit's place is that of its tool in `enabled`.
    pub fn of(&self, toolbox: &Toolbox, enabled: &Enabled) -> Arc<Ranking> {
        let source = Source::of(toolbox, enabled).ok();
        let mut hasher = DefaultHasher::new();
        (&source, toolbox.snapshot.mcp.generation()).hash(&mut hasher);
        enabled.tools.iter().for_each(|tool| (tool.name(), tool.description()).hash(&mut hasher));
        let key = hasher.finish();

        let mut kept = self.kept.lock();
        let known = kept.iter().position(|ranking| ranking.key == key).and_then(|at| kept.remove(at));
        let ranking = known.unwrap_or_else(|| {
            let meaning = watch::Sender::new(Meaning::Unwanted);
            Arc::new(Ranking { key, tools: enabled.tools.clone(), index: OnceLock::new(), meaning })
        });
        if kept.len() == KEPT {
            kept.pop_front();
        }
        kept.push_back(ranking.clone());
        if let Some(source) = source {
            meaning::start(&ranking, source, &self.embedders);
        }
        ranking
    }
}

impl Ranking {
    pub fn meaning(&self) -> watch::Receiver<Meaning> {
        self.meaning.subscribe()
    }

    /// The hits of each query: by meaning too if the embeddings are ready, else by words alone.
    pub async fn search(self: &Arc<Self>, queries: Vec<String>, limit: usize) -> Result<Vec<Vec<Hit>>, RequestError> {
        let vectors = match &*self.meaning.borrow() {
            Meaning::Ready(vectors) => Some(vectors.clone()),
            _ => None,
        };
        let ranking = self.clone();
        let search =
            move || queries.iter().map(|query| ranking.index().search(query, vectors.as_deref(), limit)).collect();
        let hits = tokio::task::spawn_blocking(search).await;
        hits.map_err(|error| RequestError::Unavailable(format!("the search failed: {error}")))
    }

    /// It blocks the first time.
    pub(super) fn index(&self) -> &Index {
        let document = |tool: &Arc<dyn Definition>| {
            let source = server_of(tool.toolset()).unwrap_or(tool.toolset());
            Document::new(tool.own_name(), source, tool.description(), &tool.parameters())
                .known_as(tool.name(), tool.toolset())
        };
        self.index.get_or_init(|| Index::new(self.tools.iter().map(document).collect()))
    }
}
