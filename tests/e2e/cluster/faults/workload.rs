//! What the cluster is doing meanwhile: agents, sub-agents, rolling commands and a schedule.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use posel_tests::{Cluster, DEADLINE, Launch, Output, Request, Step, json};

use super::EACH;

pub const SLOT_MS: u64 = 2000;
/// Every command of the schedule makes up its own line, and prints it.
const SCHEDULED: &str = "line=cron-$(cat /proc/sys/kernel/random/uuid); echo $line | tee -a ~/lines; sleep 0.3";
const STEPS: usize = 3;

/// One run of a client.
pub struct Errand {
    /// It begins each of the errand's lines.
    pub name: String,
    pub is_agent: bool,
    pub output: Output,
}

impl Errand {
    /// For a moment, no controller may be able to serve.
    pub fn was_turned_away(&self) -> bool {
        self.output.stdout.is_empty() && self.output.stderr.contains("cannot reach the controller")
    }
}

/// It stays in flight for a while after it has had its effect.
fn append(line: &str) -> String {
    format!("echo {line} >> ~/lines; sleep 0.6")
}

/// The line that a call with these arguments appends, if it is known beforehand.
pub fn line_of(arguments: &str) -> Option<&str> {
    arguments.split_once(" >> ~/lines")?.0.rsplit(' ').next()
}

/// The same request gets the same reply, so a step that is done again writes its line again.
pub fn reply(request: &Request) -> Step {
    let texts = request.user_texts();
    let (task, turn) = (texts[0].split_whitespace().next().unwrap(), request.turn());
    match (task.ends_with("-parent"), turn) {
        (true, 0) => {
            let tasks = ["a", "b"].map(|child| json!({"goal": format!("{task}-{child}")}));
            Step::call("delegate_task", json!({"tasks": tasks}))
        }
        (false, ..STEPS) => Step::run(&append(&format!("{task}-{turn}"))),
        _ => Step::say("done"),
    }
}

/// Runs one errand after another, each with the controllers' addresses in some order.
pub fn client(cluster: &Cluster, seed: u64, number: usize, is_over: &AtomicBool) -> Vec<Errand> {
    let mut random = fastrand::Rng::with_seed(seed.wrapping_add(1 + number as u64));
    let errand = |count| {
        let (mut nodes, machine) = (Vec::from_iter(0..EACH), format!("m{}", random.usize(..EACH)));
        random.shuffle(&mut nodes);
        let kind = random.choice(["one", "all", "parent", "rolling"]).unwrap();
        let name = format!("c{number}-{count}-{kind}");
        let arguments = match kind {
            "rolling" => {
                ["exec", "-n", "--json", "--on", "m*", "--batch", "1", "--", &append(&name)].map(String::from).to_vec()
            }
            _ => ["run", "--yes", "--json", "--on", if kind == "all" { "m*" } else { &machine }, &name]
                .map(String::from)
                .to_vec(),
        };
        let running = cluster.rig.command(arguments).env("POSEL_CONTROLLER", cluster.urls_of(&nodes)).start();
        Errand { name, is_agent: kind != "rolling", output: running.wait_within(DEADLINE * 3) }
    };
    (0_u32..).take_while(|_| !is_over.load(Ordering::Relaxed)).map(errand).collect()
}

pub fn schedule(cluster: &Cluster) {
    let every = format!("every {}s", SLOT_MS / 1000);
    cluster.rig.posel(["cron", "add", "tick", &every, "--on", "m0", "--overlap", "allow", "--command", SCHEDULED]).ok();
}

/// Gives what is under way time to end. The checker reports what has not.
pub fn settle(cluster: &Cluster) {
    cluster.rig.posel(["cron", "pause", "tick"]).ok();
    let open = "SELECT id FROM sessions WHERE status = 'running' UNION ALL SELECT job FROM cron_runs WHERE open = 1";
    let began = Instant::now();
    while !cluster.database.sql(open).is_empty() && began.elapsed() < DEADLINE {
        std::thread::sleep(Duration::from_millis(300));
    }
}
