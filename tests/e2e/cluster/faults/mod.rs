//! Sessions append unique lines on machines while parts of the cluster fail. Then the history is checked.
//!
//! `POSEL_FAULTS` sets the number of faults, and `POSEL_FAULT_SEED` their order and lengths.

mod check;
mod history;
mod inflict;
mod machine;
mod plan;
mod workload;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use posel_tests::{Cluster, Rig, assert_contains, eventually, json, skip};

use self::check::Verdict;
use self::history::History;
use self::machine::Machine;
use self::plan::{Fault, Kind};

/// Of controllers, of etcd's members, and of machines.
const EACH: usize = 3;
const CLIENTS: usize = 8;
const SHORT_FORM: u64 = 20;

#[test]
fn the_history_is_sound_after_seeded_faults() {
    let setting = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().expect(name));
    let (seed, count) = (setting("POSEL_FAULT_SEED").unwrap_or(1), setting("POSEL_FAULTS").unwrap_or(SHORT_FORM));
    let faults = plan::draw(seed, count);
    let verdict = Trial::start(Rig::new(), EACH).run(seed, |trial| trial.inflict_all(&faults));
    println!("seed {seed}, {count} faults: {:?}\n{verdict}", plan::tally(&faults));
    assert!(verdict.violations.is_empty(), "seed {seed}: the history is not sound");
    assert!(verdict.lines as u64 >= count, "too little was done to show anything");
}

#[test]
fn the_checker_fails_without_deduplication() {
    if !cfg!(debug_assertions) {
        return skip("only a debug build can switch de-duplication off");
    }
    let rig = Rig::new();
    rig.env("POSEL_DEBUG_NO_DEDUPLICATION", "1");
    let verdict = Trial::start(rig, 1).run(1, |trial| {
        eventually("the first line", || trial.machines.iter().any(|machine| !machine.lines().is_empty()));
        let mut victims = (0..EACH).cycle();
        eventually("a controller to be killed during a command", || {
            trial.inflict(&Fault::now(Kind::KillController, victims.next().unwrap()));
            trial.machines.iter().any(Machine::has_a_line_twice)
        });
    });
    assert_contains(verdict, "was written 2 times");
}

struct Trial {
    machines: Vec<Machine>,
    cluster: Cluster,
}

impl Trial {
    fn start(rig: Rig, etcd_members: usize) -> Self {
        rig.config(json!({"toolsets": ["terminal", "delegation"]})).model().respond(workload::reply);
        let cluster = Cluster::builder().rig(rig).controllers(EACH).etcd_members(etcd_members).start();
        Self { machines: (0..EACH).map(|index| Machine::join(&cluster, index)).collect(), cluster }
    }

    fn run(&self, seed: u64, trouble: impl FnOnce(&Self)) -> Verdict {
        workload::schedule(&self.cluster);
        let is_over = &AtomicBool::new(false);
        let client = |number| workload::client(&self.cluster, seed, number, is_over);
        let errands: Vec<_> = thread::scope(|scope| {
            let clients: Vec<_> = (0..CLIENTS).map(|number| scope.spawn(move || client(number))).collect();
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| trouble(self)));
            is_over.store(true, Ordering::Relaxed);
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
        });
        workload::settle(&self.cluster);
        check::check(&History::read(&self.cluster), &self.machines, &errands)
    }
}
