//! Telling the agent when a job ends, or prints what it is watching for.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use indexmap::IndexMap;
use parking_lot::Mutex;
use posel_inventory::fold_names;
use posel_proto::Follow;
use posel_store::JobFilter;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{Job, Log};
use crate::{
    RequestError,
    journal::{Notice, NoticeCause, Watch, reveal},
    session::Session,
    tools::excerpt,
};

/// A job that keeps matching makes one notice in this time, or it would crowd out all else.
const MATCH_INTERVAL: Duration = Duration::from_secs(15);
const MATCHED_LINES: usize = 10;
const LINE_BYTES: usize = 500;
/// A longer line is looked through in parts.
const LONGEST_LINE: usize = 64 << 10;
const LAST_OUTPUT_BYTES: usize = 1000;

/// What has happened to watched jobs since the agent last heard.
#[derive(Default)]
pub struct Watchers {
    news: Mutex<IndexMap<String, News>>,
    arrived: Notify,
    /// The jobs whose end the agent has seen for itself.
    seen: Mutex<HashSet<String>>,
    pub(super) attended: Mutex<HashSet<String>>,
    pub(super) stop: CancellationToken,
}

#[derive(Default)]
struct News {
    /// Each matching line, with the targets that printed it.
    lines: IndexMap<String, Vec<String>>,
    more_lines: usize,
    offsets: BTreeMap<String, u64>,
    last_told: Option<Instant>,
    ended: Option<String>,
}

impl Watchers {
    /// Watches until the job ends or this run of the session does.
    pub fn start(session: &Arc<Session>, mut watch: Watch) {
        let session = session.clone();
        watch.patterns.retain_mut(|pattern| reveal(session.masker(), pattern).is_ok());
        tokio::spawn(session.watchers.stop.clone().run_until_cancelled_owned(async move {
            let summary = follow_all(&session, &watch).await.unwrap_or_else(|error| format!("It is lost: {error}"));
            let ended = if watch.on_exit { summary } else { String::new() };
            session.watchers.news.lock().entry(watch.job).or_default().ended = Some(ended);
            session.watchers.arrived.notify_one();
        }));
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// The agent needs no notice of this job's end.
    pub fn saw_end(&self, job: &str) {
        self.seen.lock().insert(job.to_owned());
    }

    /// Returns when there may be something to take.
    pub async fn arrived(&self) {
        self.arrived.notified().await;
    }

    /// The notices that are due. One with no text only marks that its job needs no more watching.
    pub fn take(&self) -> Vec<Notice> {
        let mut notices = Vec::new();
        self.news.lock().retain(|job, news| {
            let due = news.ended.is_some() || news.last_told.is_none_or(|told| told.elapsed() >= MATCH_INTERVAL);
            if due && !news.lines.is_empty() {
                let mut text = format!("Job {job} printed a watched pattern:");
                for (line, targets) in news.lines.drain(..) {
                    text +=
                        &format!("\n{}: {line}", fold_names(&targets.iter().map(String::as_str).collect::<Vec<_>>()));
                }
                if news.more_lines > 0 {
                    text += &format!("\n(and {} more lines)", std::mem::take(&mut news.more_lines));
                }
                let cause = NoticeCause::JobPrinted { job: job.clone(), offsets: std::mem::take(&mut news.offsets) };
                notices.push(Notice { text, cause });
                news.last_told = Some(Instant::now());
            }
            let Some(text) = news.ended.take() else { return true };
            let text = if self.seen.lock().contains(job) { String::new() } else { text };
            notices.push(Notice { text, cause: NoticeCause::JobEnded { job: job.clone() } });
            false
        });
        notices
    }

    fn matched(&self, job: &Job, line: &str, offset: u64) {
        let mut all = self.news.lock();
        let news = all.entry(job.id.clone()).or_default();
        let (line, target) = (excerpt::start(line, LINE_BYTES), &job.target.name);
        if news.lines.len() < MATCHED_LINES || news.lines.contains_key(&line) {
            let targets = news.lines.entry(line).or_default();
            if !targets.contains(target) {
                targets.push(target.clone());
            }
        } else {
            news.more_lines += 1;
        }
        news.offsets.insert(target.clone(), offset);
        self.arrived.notify_one();
    }
}

/// Follows the job on all its targets, and sums up how it ended.
async fn follow_all(session: &Session, watch: &Watch) -> Result<String, RequestError> {
    session.journal.sync().await?;
    let jobs = super::stored(&session.controller, JobFilter::IdPrefix(&watch.job)).await?;
    let ended = futures::future::try_join_all(jobs.into_iter().map(|job| follow(session, watch, job))).await?;

    let mut groups = IndexMap::<_, Vec<&Job>>::new();
    for job in &ended {
        groups.entry((job.status, job.exit_code, job.signal)).or_default().push(job);
    }
    let command = ended.first().map(|job| excerpt::start(&job.command, 200)).unwrap_or_default();
    let mut text = format!("Job {} (`{command}`) has ended.", watch.job);
    for ((status, code, signal), jobs) in groups {
        let Some(first) = jobs.first() else { continue };
        let targets = fold_names(&jobs.iter().map(|job| job.target.name.as_str()).collect::<Vec<_>>());
        let detail = code.map(|code| format!(" with code {code}")).or(signal.map(|n| format!(" by signal {n}")));
        text += &format!("\n{targets}: {}{}", status.as_str(), detail.unwrap_or_default());
        let output =
            excerpt::readable(session.masker(), first.output.read(&session.controller.store, &first.session).await?);
        if !output.is_empty() {
            text += &format!(". Last output on {}:\n{}", first.target.name, excerpt::end(&output, LAST_OUTPUT_BYTES));
        }
    }
    Ok(text)
}

async fn follow(session: &Session, watch: &Watch, mut job: Job) -> Result<Job, RequestError> {
    let controller = &session.controller;
    let seen = watch.offsets.get(&job.target.name).copied().unwrap_or_default();
    let mut from = if watch.patterns.is_empty() { u64::MAX } else { seen };
    loop {
        let mut log = Log::open(controller, &job, Follow::Tree, from).await?;
        // The unfinished last line is looked at too, since a prompt has no newline. It is reported once.
        let (mut line, mut reported) = (Vec::new(), false);
        while let Ok(Some(masked)) = log.next().await {
            for piece in masked.data.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                // As the agent would read it, since colour may lie in the middle of a pattern.
                let text = excerpt::readable(session.masker(), line.clone());
                if !reported && watch.patterns.iter().any(|pattern| text.contains(pattern)) {
                    session.watchers.matched(&job, &text, log.offset());
                    reported = true;
                }
                if line.ends_with(b"\n") || line.len() > LONGEST_LINE {
                    (line, reported) = (Vec::new(), false);
                }
            }
        }
        from = from.max(log.offset());
        job = job.refreshed(controller).await?;
        if !job.may_be_running() {
            return Ok(job);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
