//! Posel beside its peers, on one machine, one scripted model and one sshd. `tests/bench` runs it.
//! Every result is checked before its time counts.

#![allow(clippy::panic, clippy::unwrap_used, reason = "a wrong result must stop the benchmark")]

mod agent;
mod browser;
mod cluster;
mod fleet;
mod goals;
mod measure;
mod peers;
mod recall;
mod subagents;
mod transfer;
mod web;
mod wide;

use std::{process::ExitCode, time::Instant};

const SCENARIOS: &[(&str, fn())] = &[
    ("step", agent::step),
    ("ssh-step", agent::ssh_step),
    ("read-step", agent::read_step),
    ("start", agent::start),
    ("long-session", agent::long_session),
    ("session-search", recall::session_search),
    ("snapshot", browser::snapshot),
    ("fan-out", fleet::warm),
    ("cold-fan-out", fleet::cold),
    ("joined", fleet::joined),
    ("takeover", cluster::takeover),
    ("thousand-workers", cluster::thousand_workers),
    ("many-sessions", cluster::many_sessions),
    ("sub-agents", subagents::on_each_host),
    ("output", transfer::local_output),
    ("ssh-output", transfer::ssh_output),
    ("copy", transfer::copy),
    ("delayed-link", transfer::delayed_link),
    ("search-files", transfer::search_files),
    ("web-extract", web::extract),
    ("wide-inventory", wide::inventory),
    ("wide-history", wide::history),
    ("wide-jobs", wide::jobs),
    ("wide-tools", wide::tools),
    ("wide-files", wide::files),
];

fn main() -> ExitCode {
    let chosen: Vec<String> = std::env::args().skip(1).collect();
    let names: Vec<_> = SCENARIOS.iter().map(|(name, _)| *name).collect();
    assert!(chosen.iter().all(|name| names.contains(&name.as_str())), "the scenarios are: {}", names.join(" "));
    for (name, scenario) in SCENARIOS.iter().filter(|(name, _)| chosen.is_empty() || chosen.contains(&(*name).into())) {
        println!("\n{name}");
        let started = Instant::now();
        if std::panic::catch_unwind(scenario).is_err() {
            goals::fail(name);
        }
        println!("  (took {:.0?})", started.elapsed());
    }
    if goals::report() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
