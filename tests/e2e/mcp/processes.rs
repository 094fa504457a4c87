//! No process of a stdio server is left behind.

use std::fs;

use posel_tests::{McpMock, Rig, Signal, eventually, json};

use super::call;

/// A server behind a shell, with one child that ignores SIGTERM and one that has left the process group.
fn wrapped(rig: &Rig) -> McpMock<'_> {
    let mock = McpMock::unlisted(rig, "s");
    let wrapper = "(trap '' TERM; exec sleep 7001) & setsid sleep 7002 & \"$@\"; sleep 7003";
    let args = [vec!["-c".to_owned(), wrapper.to_owned(), "wrapper".to_owned()], mock.command()].concat();
    mock.configure(json!({"command": "sh", "args": args}));
    mock
}

fn left(rig: &Rig) -> usize {
    let mut pids = ["sleep 700", "mcp_mock", "watchdog"].map(|text| rig.processes_with(text)).concat();
    pids.sort_unstable();
    pids.dedup();
    pids.len()
}

#[test]
fn sessions_and_reloads_leave_no_process_or_descriptor() {
    let rig = Rig::new();
    let mock = wrapped(&rig);
    let mut server = rig.serve();
    let descriptors = |pid: u32| {
        let links = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
        // The database opens further connections as it needs them.
        links.filter(|entry| fs::read_link(entry.path()).is_ok_and(|to| !to.starts_with(rig.profile()))).count()
    };
    call(&rig, "mcp__s__echo");
    let baseline = (left(&rig), descriptors(server.pid()));
    assert_eq!(baseline.0, 5);

    for reload in 0..10 {
        // Every other change leaves the server's own settings alone.
        rig.config(json!({"agent": {"max_turns": 10 + reload}}));
        mock.configure(json!({"env": {"PROJECT": (reload / 2).to_string()}}));
        for _ in 0..5 {
            assert_eq!(call(&rig, "mcp__s__project")["result"], (reload / 2).to_string());
        }
    }
    assert_eq!(mock.starts(), 6);
    eventually("the baseline", || left(&rig) == baseline.0 && descriptors(server.pid()) <= baseline.1);

    server.signal(Signal::TERM);
    server.wait();
    eventually("the last server's end", || left(&rig) == 0);
}

#[test]
fn a_killed_controller_leaves_no_process() {
    let rig = Rig::new();
    wrapped(&rig);
    let server = rig.serve();
    call(&rig, "mcp__s__echo");
    assert_eq!(left(&rig), 5);
    server.kill();
    eventually("the server's end", || left(&rig) == 0);
}

#[test]
fn a_command_ends_its_servers_before_it_exits() {
    let rig = Rig::new();
    McpMock::new(&rig, "s");
    assert_eq!((&call(&rig, "mcp__s__echo")["result"], left(&rig)), (&json!("{}"), 0));
}
