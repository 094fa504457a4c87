//! Waiting for the page to come to rest, and saying what it shows.

use std::{collections::HashMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;
use similar::TextDiff;
use tokio::time::{Instant, timeout_at};

use crate::{
    Context, Dialog, Error,
    frames::{Frame, Gap},
};

/// A page that polls or streams never rests, so this is as long as it is waited for.
const REQUESTS_PATIENCE: Duration = Duration::from_secs(5);
const DIFF_DEADLINE: Duration = Duration::from_millis(100);
/// Longer changes give way to the snapshot, if that is shorter.
const SHORT_CHANGES_BYTES: usize = 2000;
/// A page can go elsewhere while it is being read.
const ATTEMPTS: usize = 3;

#[derive(Default, Serialize)]
pub struct Observation {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub url: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub title: String,
    /// The document's HTTP status, if that is an error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u64>,
    /// While it is open, the page cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dialog: Option<Dialog>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// For a page that is longer than the window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scrolled_percent: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub element_count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    /// In place of the snapshot: the lines that differ from the last one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<String>,
}

/// What the agent was last shown.
#[derive(Default)]
pub struct Seen {
    /// No number is given out twice, so a reference from one document means nothing in another.
    pub last_reference: u64,
    /// The frames of the references that are not in the tab's own origin.
    pub homes: HashMap<u64, Arc<Frame>>,
    document: f64,
    tree: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reading {
    url: String,
    title: String,
    /// When the document was made, which tells it from others.
    document: f64,
    pub tree: String,
    pub is_cut: bool,
    scrolled: Option<u8>,
    pub references: Vec<u64>,
    pub last_reference: u64,
    pub gaps: Vec<Gap>,
    #[serde(skip)]
    pub homes: HashMap<u64, Arc<Frame>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Show {
    Changes,
    Page,
    /// With the addresses of links and images.
    Everything,
}

impl Context {
    pub async fn snapshot(&mut self, full: bool) -> Result<Observation, Error> {
        self.observe(if full { Show::Everything } else { Show::Page }).await
    }

    /// Forgets what the page was waiting for before an action.
    pub(crate) fn begin(&self) -> Result<(), Error> {
        self.activity
            .update(|state| {
                state.connection_failure = None;
                state.tabs.iter_mut().for_each(|tab| tab.requests.clear());
                state.dialog.clone()
            })
            .map_or(Ok(()), |dialog| Err(Error::Dialog(dialog)))
    }

    /// Ends an action. A dialog that cut it short is its result, not its failure.
    pub(crate) async fn after(&mut self, action: Result<(), Error>, show: Show) -> Result<Observation, Error> {
        match async {
            action?;
            self.settle().await
        }
        .await
        {
            Ok(()) | Err(Error::Dialog(_)) => self.observe(show).await,
            Err(error) => Err(error),
        }
    }

    async fn settle(&self) -> Result<(), Error> {
        let (started, state) = (Instant::now(), || self.activity.0.borrow());
        loop {
            let is_loading = self.tab(|tab| tab.loading)?;
            let deadline =
                started + if is_loading { REQUESTS_PATIENCE.max(self.patience / 2) } else { REQUESTS_PATIENCE };
            let idle = self.activity.until(|state| {
                state.dialog.is_some()
                    || !state.is_busy()
                    || state.tabs.last().is_some_and(|tab| tab.loading != is_loading)
            });
            if Instant::now() >= deadline || timeout_at(deadline, idle).await.is_err() {
                self.activity
                    .update(|state| state.note("the page is still loading; browser_snapshot looks again".to_owned()));
                return Ok(());
            }
            let stirrings = state().stirrings;
            match self.script("rest", json!([])).await {
                Ok(true) if state().stirrings == stirrings && !state().is_busy() => return Ok(()),
                // The document has made way for another.
                Ok(_) | Err(Error::Protocol(_)) => {}
                Err(error) => return Err(error),
            }
        }
    }

    async fn observe(&mut self, show: Show) -> Result<Observation, Error> {
        let mut observation = match self.read(show).await {
            Ok(reading) => self.present(reading, show),
            Err(Error::Dialog(dialog)) => Observation { dialog: Some(dialog), ..Observation::default() },
            Err(error) => return Err(error),
        };
        observation.status = self.tab(|tab| tab.status.filter(|status| *status >= 400))?;
        observation.notes.extend(self.activity.update(|state| std::mem::take(&mut state.notes)));
        Ok(observation)
    }

    async fn read(&self, show: Show) -> Result<Reading, Error> {
        let read = || self.read_frames(show == Show::Everything);
        for _ in 1..ATTEMPTS {
            match read().await {
                Err(Error::Protocol(_)) => {}
                outcome => return outcome,
            }
        }
        read().await
    }

    fn present(&mut self, reading: Reading, show: Show) -> Observation {
        let Reading { url, title, document, tree, is_cut, scrolled, references, last_reference, homes, .. } = reading;
        let elements = references.len() + homes.len();
        let is_comparable = show == Show::Changes && document == self.seen.document;
        let changes = is_comparable
            .then(|| changes(&self.seen.tree, &tree))
            .filter(|changes| changes.len() < tree.len().max(SHORT_CHANGES_BYTES));
        (self.seen.last_reference, self.seen.homes) = (last_reference, homes);
        if show != Show::Everything {
            (self.seen.document, self.seen.tree) = (document, tree.clone());
        }
        Observation {
            url,
            title,
            notes: is_cut.then(|| "the page is too long, and its end is left out".to_owned()).into_iter().collect(),
            scrolled_percent: scrolled,
            element_count: changes.is_none().then_some(elements),
            snapshot: changes.is_none().then_some(tree),
            changes,
            ..Observation::default()
        }
    }
}

fn changes(before: &str, after: &str) -> String {
    if before == after {
        return "none".to_owned();
    }
    let diff = TextDiff::configure().timeout(DIFF_DEADLINE).diff_lines(before, after);
    let lines = diff.grouped_ops(1).into_iter().map(|group| {
        let changes = group.iter().flat_map(|operation| diff.iter_changes(operation));
        changes.map(|change| format!("{}{}", change.tag(), change.value())).collect::<String>()
    });
    lines.collect::<Vec<_>>().join("…\n")
}
