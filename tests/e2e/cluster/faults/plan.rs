//! Which faults a seed stands for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::EACH;

/// From the start of one fault to that of the next. It is shorter than most faults, so they overlap.
const GAP_MS: Range<u64> = 200..2000;
/// Some end before a controller's lease does, and some well after.
const LENGTH_MS: Range<u64> = 500..7000;
/// A restart takes its own time on top of this.
const DATABASE_DOWN_MS: Range<u64> = 0..1500;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    KillController,
    TerminateController,
    PauseController,
    IsolateController,
    CutControllerFromEtcd,
    CutControllerFromDatabase,
    /// With all that runs on its machine.
    KillWorker,
    /// Only `posel worker join`.
    KillWorkerLink,
    PauseWorker,
    IsolateWorker,
    KillEtcd,
    PauseEtcd,
    IsolateEtcd,
    RestartDatabase,
    CrashDatabase,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Part {
    Controller,
    Worker,
    Etcd,
    Database,
}

const KINDS: [(Kind, Part); 15] = [
    (Kind::KillController, Part::Controller),
    (Kind::TerminateController, Part::Controller),
    (Kind::PauseController, Part::Controller),
    (Kind::IsolateController, Part::Controller),
    (Kind::CutControllerFromEtcd, Part::Controller),
    (Kind::CutControllerFromDatabase, Part::Controller),
    (Kind::KillWorker, Part::Worker),
    (Kind::KillWorkerLink, Part::Worker),
    (Kind::PauseWorker, Part::Worker),
    (Kind::IsolateWorker, Part::Worker),
    (Kind::KillEtcd, Part::Etcd),
    (Kind::PauseEtcd, Part::Etcd),
    (Kind::IsolateEtcd, Part::Etcd),
    (Kind::RestartDatabase, Part::Database),
    (Kind::CrashDatabase, Part::Database),
];

#[derive(Debug)]
pub struct Fault {
    pub kind: Kind,
    pub part: Part,
    /// Which of the parts of that sort.
    pub index: usize,
    pub gap: Duration,
    pub length: Duration,
}

impl Fault {
    pub fn now(kind: Kind, index: usize) -> Self {
        let (_, part) = KINDS.into_iter().find(|(known, _)| *known == kind).unwrap();
        Self { kind, part, index, gap: Duration::ZERO, length: Duration::from_millis(LENGTH_MS.end / 2) }
    }
}

/// Every kind comes once before any comes again, and strikes a part that should be whole by then.
pub fn draw(seed: u64, count: u64) -> Vec<Fault> {
    let (mut random, mut deck, mut now, mut faults) = (fastrand::Rng::with_seed(seed), Vec::new(), 0, Vec::new());
    let mut whole_at = [[0; EACH]; 4];
    for _ in 0..count {
        if deck.is_empty() {
            deck = KINDS.to_vec();
            random.shuffle(&mut deck);
        }
        let (kind, part) = deck.pop().unwrap();
        let (parts, lengths) = if part == Part::Database { (1, DATABASE_DOWN_MS) } else { (EACH, LENGTH_MS) };
        let (gap, length, whole_at) = (random.u64(GAP_MS), random.u64(lengths), &mut whole_at[part as usize]);
        now += gap;
        let first = random.usize(..parts);
        let index = (first..first + parts).map(|n| n % parts).min_by_key(|index| now.max(whole_at[*index])).unwrap();
        whole_at[index] = now + length;
        faults.push(Fault {
            kind,
            part,
            index,
            gap: Duration::from_millis(gap),
            length: Duration::from_millis(length),
        });
    }
    faults
}

pub fn tally(faults: &[Fault]) -> BTreeMap<Kind, usize> {
    let mut tally = BTreeMap::new();
    faults.iter().for_each(|fault| *tally.entry(fault.kind).or_default() += 1);
    tally
}
