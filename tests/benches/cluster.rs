//! A cluster on etcd and PostgreSQL: how soon it takes over, and how much it holds.

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    process::{Child, Stdio},
    time::{Duration, Instant},
};

use posel_tests::{Cluster, Launch, Rig, Step, eventually, process};

use crate::{
    goals,
    measure::{Times, print_memory, time},
};

const TAKEOVER_GOAL: Duration = Duration::from_secs(5);
const MACHINES: usize = 1000;
const MACHINES_GOAL: Duration = Duration::from_millis(2500);
const MEMORY_GOAL_BYTES: f64 = 300e6;
const SESSIONS: usize = 500;
const STEPS: usize = 10;
/// How many processes start at once. Real machines and clients would not start on their controller's cores.
const WAVE: usize = 25;

fn cluster_of(controllers: usize) -> Cluster {
    Cluster::builder().controllers(controllers).without_partitions().start()
}

/// From `kill -9` until the client of a command that ended at that moment has its last line, and has exited.
pub fn takeover() {
    let cluster = cluster_of(3);
    let (rig, _machine) = (&cluster.rig, cluster.join("edge"));
    let gate = rig.write("gate", "");
    let command = format!("echo before; flock -s {} echo after", gate.display());
    let sample = |_| {
        let closed = File::open(&gate).unwrap();
        closed.lock().unwrap();
        let run = rig.spawn(["exec", "-n", "--on", "edge", "--", &command]);
        run.wait_for("before");
        let session = rig.posel(["sessions", "list", "--json"]).ok().json()[0]["id"].take();
        let holder = cluster.node(cluster.holder(session.as_str().unwrap()).unwrap());
        let killed = Instant::now();
        holder.kill();
        closed.unlock().unwrap();
        assert_eq!(run.wait().ok().stdout, "before\nafter\n");
        let elapsed = killed.elapsed();
        holder.start();
        elapsed
    };
    let samples: Vec<_> = (0..10).map(sample).collect();
    let slowest = samples.iter().max().unwrap();
    goals::require("the slowest takeover, against 5 s", TAKEOVER_GOAL.div_duration_f64(*slowest), 1.0);
    Times::from_iter(samples).print("posel: takeover after kill -9");
}

/// Processes of `posel worker join`, without the threads and pipes that the harness would give each.
struct Machines(Vec<Child>);

impl Machines {
    fn join(rig: &Rig, url: &str, count: usize) -> Self {
        let token = rig.posel(["token", "create", "--worker", "edge*"]).ok().stdout;
        // With one copy of the worker's binary, as a thousand would not fit in the page cache.
        let cache = rig.root().join("machines/cache");
        fs::create_dir_all(&cache).unwrap();
        let start = |number| {
            let (name, home) = (format!("edge{number}"), rig.root().join(format!("machines/{number}")));
            fs::create_dir(&home).and_then(|()| symlink(&cache, home.join("cache"))).unwrap();
            let mut join = rig.command(["worker", "join", url, "--name", &name, "--token", token.trim()]);
            join.env("POSEL_HOME", home).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            join.spawn().unwrap()
        };
        let mut machines = Self(Vec::new());
        while machines.0.len() < count {
            let started = count.min(machines.0.len() + WAVE);
            machines.0.extend((machines.0.len() + 1..=started).map(start));
            eventually("every machine to be online", || {
                rig.posel(["worker", "list", "--json"]).ok().stdout.matches("online").count() == started
            });
        }
        machines
    }
}

impl Drop for Machines {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|child| drop(child.kill()));
        self.0.iter_mut().for_each(|child| drop(child.wait()));
    }
}

pub fn thousand_workers() {
    let cluster = cluster_of(2);
    let (holder, other) = (cluster.node(0), cluster.node(1));
    print_memory("posel: a controller with no worker", process::rss(holder.pid()));
    let began = Instant::now();
    let _machines = Machines::join(&cluster.rig, &holder.url, MACHINES);
    Times::from_iter([began.elapsed()]).print("posel: starting and joining 1,000 workers");
    print_memory("posel: their controller, before any command", process::rss(holder.pid()));

    let uname = |node: usize| {
        let command = cluster.node(node).command(["exec", "--on", "edge*", "--json", "--", "uname"]);
        time(command, |output| output.matches("Linux").count() == MACHINES)
    };
    Times::from_iter([uname(0)]).print("posel: `uname` on all, starting the workers");
    let busy = process::cpu_time(holder.pid());
    let warm: Times = (0..5).map(|_| uname(0)).collect();
    Times::from_iter([(process::cpu_time(holder.pid()) - busy) / 5]).print("posel: the controller's CPU time for one");
    goals::require("a command on 1,000 workers, against 2.5 s", MACHINES_GOAL.div_duration_f64(warm.median()), 1.0);
    warm.print("posel: `uname` on all, warm");
    let peak = process::peak_rss(holder.pid());
    print_memory("posel: their controller's peak", peak);
    goals::require("its memory, against 300 MB", MEMORY_GOAL_BYTES / peak as f64, 1.0);

    let (busy, quiet) = (process::cpu_time(holder.pid()), 10);
    std::thread::sleep(Duration::from_secs(quiet.into()));
    Times::from_iter([(process::cpu_time(holder.pid()) - busy) / quiet]).print("posel: its CPU time in an idle second");
    Times::of(3, || uname(1)).print("posel: the same through another controller");
    print_memory("posel: that controller's peak", process::peak_rss(other.pid()));
    print_memory("posel: the first's peak, with its tunnels", process::peak_rss(holder.pid()));
}

/// Every session's first command waits until all have begun theirs, so all are under way at once.
pub fn many_sessions() {
    let cluster = cluster_of(3);
    let rig = &cluster.rig;
    let _machines = Machines::join(rig, &cluster.urls(), 10);
    let (gate, begun, log) = (rig.write("gate", ""), rig.write("begun", ""), rig.write("log", ""));
    let closed = File::open(&gate).unwrap();
    closed.lock().unwrap();
    let first = Step::run(&format!("echo >> {}; flock -s {} true", begun.display(), gate.display()));
    let steps = (0..STEPS).map(|step| Step::run(&format!("echo {step} >> {}", log.display())));
    rig.model().script_by_turn([first].into_iter().chain(steps).chain([Step::say("done")]));

    let start = |number: usize| {
        let (on, url) = (format!("edge{}", number % 10 + 1), &cluster.node(number % 3).url);
        rig.command(["--controller", url, "run", "--yes", "--on", &on, "go"]).start()
    };
    let mut runs = Vec::new();
    while runs.len() < SESSIONS {
        runs.extend((runs.len()..SESSIONS.min(runs.len() + WAVE)).map(start));
        eventually("every session's first command", || rig.read("begun").len() == runs.len());
    }
    let began = Instant::now();
    closed.unlock().unwrap();
    runs.into_iter().for_each(|run| assert_eq!(run.wait().ok().stdout, "done\n"));
    let elapsed = began.elapsed();
    assert_eq!(rig.read("log").lines().count(), SESSIONS * STEPS);
    Times::from_iter([elapsed]).print("posel: 500 sessions at once, 10 steps each");
    println!("  {:<44} {:.0}", "posel: steps a second", (SESSIONS * STEPS) as f64 / elapsed.as_secs_f64());
    let peaks = (0..3).map(|node| process::peak_rss(cluster.node(node).pid()));
    print_memory("posel: the largest controller's peak", peaks.max().unwrap());
}
