//! Commands over a kept connection, and what becomes of them when it breaks.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use posel_tests::{Relay, Step, assert_contains, eventually, json};

use super::exec;

#[test]
fn a_command_runs_on_its_target_or_not_at_all() {
    lab!(rig, lab);
    let sshd = Arc::new(Mutex::new(lab.server("host").start()));
    let marker = sshd.lock().home().join("marker");
    rig.config(json!({"targets": {"db": {"backend": "ssh", "ssh_host": "host", "lifetime_seconds": 1}}}));
    let (stopped, restarted, absent) = (sshd.clone(), sshd.clone(), marker.clone());
    let model = rig.script([
        Step::run("true"),
        Step::with(move |_| {
            eventually("the idle connection to close", || stopped.lock().connections() == 0);
            stopped.lock().stop();
            Step::run("touch marker")
        }),
        Step::with(move |_| {
            assert!(!absent.exists());
            restarted.lock().start();
            Step::run("touch marker")
        }),
        Step::say("done"),
    ]);
    rig.posel(["run", "--on", "db", "--yes", "do it"]).ok();

    let results = model.last().results();
    results.iter().for_each(|result| assert_contains(result, "db"));
    assert_contains(&results[1], "unreachable");
    assert!(marker.exists() && !rig.exists("marker") && !rig.home().join("marker").exists());
}

#[test]
fn the_flag_wins_over_the_file_and_the_file_over_the_default() {
    lab!(rig, lab);
    let (in_file, in_flag) = (lab.server("in-file").start(), lab.server("in-flag").start());
    let home = |sshd: &posel_tests::Sshd| format!("{}\n", sshd.home().display());
    assert_eq!(rig.sh("echo $POSEL_TARGET"), "local\n");

    rig.config(json!({"terminal": {"backend": "ssh", "ssh_host": "in-file"}}));
    assert_eq!(rig.sh("echo $HOME"), home(&in_file));
    assert_contains(rig.call("terminal", json!({"command": "echo $HOME"})), "in-file/home");
    assert_contains(&rig.agent([Step::run("echo $HOME")])[0], "in-file/home");
    assert_eq!(exec(&rig, "in-flag", "echo $HOME").ok().stdout, home(&in_flag));
    rig.posel(["config", "show"]).ok().prints("in-file").prints("config.yaml");
}

#[test]
fn paths_mean_what_they_mean_on_the_target() {
    lab!(rig, lab);
    let sshd = lab.server("host").start();
    rig.config(json!({"terminal": {"backend": "ssh", "ssh_host": "host"}}));
    let write = |path| Step::call("write_file", json!({"path": path, "content": "text"}));
    let results = rig.agent([Step::run("mkdir sub && cd sub"), write("~/a.txt"), write("b.txt")]);

    for (result, path) in results[1..].iter().zip(["a.txt", "sub/b.txt"].map(|name| sshd.home().join(name))) {
        assert_eq!(rig.read(&path), "text");
        assert_contains(result, path.to_str().unwrap());
    }
    assert!(!rig.home().join("a.txt").exists() && !rig.exists("b.txt"));
}

#[test]
fn timeouts_and_crowds_use_up_no_sessions_on_the_one_connection() {
    lab!(rig, lab);
    let sshd = lab.server("host").config("MaxSessions 2").start();
    let _server = rig.serve();
    let together = |count, arguments: &[&str]| -> Vec<_> {
        (0..count).map(|_| rig.spawn([&["exec", "--on", "host"], arguments].concat())).collect()
    };
    for _ in 0..3 {
        together(5, &["--timeout", "1", "--", "sleep 60"]).into_iter().for_each(|it| drop(it.wait().exits(124)));
    }
    together(25, &["--", "echo fine"]).into_iter().for_each(|it| drop(it.wait().ok().prints("fine")));
    assert_eq!(sshd.logged("Connection from"), 1);
}

#[test]
fn the_exit_status_is_never_lost_or_made_up() {
    lab!(rig, lab);
    let _sshd = lab.server("host").start();
    let _server = rig.serve();
    (0..200).for_each(|_| drop(exec(&rig, "host", "exit 3").exits(3)));

    let killed = rig.posel(["exec", "--on", "host", "--json", "--", "kill -KILL $$"]).exits(137).json();
    assert_eq!(killed["outcome"], "failed");
    assert_contains(killed, "signal");
}

#[test]
fn a_cut_link_is_reattached_with_no_byte_lost_or_repeated() {
    lab!(rig, lab);
    let sshd = lab.server("host").start();
    let relay = Relay::to(sshd.address());
    lab.configure(&relay.route("host", &sshd));
    let mut running = rig.spawn(["exec", "--on", "host", "--", "echo >> started; cat; exit 7"]);

    let mut sent = String::new();
    for round in 0..4 {
        let lines: String = (0..50_000).map(|line| format!("{round} {line}\n")).collect();
        running.write(&lines);
        sent += &lines;
        // The rest of the round is still on its way, in both directions.
        running.wait_for(&format!("{round} 0\n"));
        relay.cut();
    }
    let output = running.wait().exits(7);
    assert!(output.stdout == sent, "sent {} bytes, and got {}", sent.len(), output.stdout.len());
    assert_eq!(rig.read(sshd.home().join("started")), "\n");
    assert!(sshd.logged("Accepted publickey") > 1);
}

#[test]
fn a_command_outlives_a_restart_of_sshd() {
    lab!(rig, lab);
    let mut sshd = lab.server("host").start();
    let running = rig.spawn(["exec", "--on", "host", "--", "echo one; until [ -e go ]; do sleep 0.05; done; echo two"]);
    running.wait_for("one");
    sshd.stop();
    rig.write(sshd.home().join("go"), "");
    sshd.start();
    assert_eq!(running.wait().ok().stdout, "one\ntwo\n");
}

#[test]
fn a_copy_crosses_a_cut_link_in_both_directions() {
    lab!(rig, lab);
    let sshd = lab.server("host").start();
    // The delay keeps the copy under way for long enough to be cut.
    let relay = Relay::delayed(sshd.address(), Duration::from_millis(30));
    lab.configure(&relay.route("host", &sshd));
    let mut random = fastrand::Rng::with_seed(3);
    let content: Vec<u8> = std::iter::repeat_with(|| random.u64(..).to_le_bytes()).take(1 << 17).flatten().collect();
    for number in 10..34 {
        rig.write(format!("tree/{number}"), &content);
    }

    for (from, to, copy) in
        [("tree", "host:copy", sshd.home().join("copy")), ("host:copy", "back", rig.work().join("back"))]
    {
        let (logins, running) = (sshd.logged("Accepted publickey"), rig.spawn(["cp", from, to]));
        running.until("the copy to begin", || copy.exists().then_some(()));
        relay.cut();
        running.wait().ok();
        assert_eq!(sshd.logged("Accepted publickey"), logins + 2);
        assert!((10..34).all(|number| std::fs::read(copy.join(number.to_string())).unwrap() == content));
    }
}

#[test]
fn hosts_that_fail_alike_fold_and_so_does_their_progress() {
    lab!(rig, lab);
    let mut down = lab.server("down").hosts(3).start();
    down.stop();
    let _new = ["new1", "new2"].map(|alias| lab.server(alias).start());
    let _locked = lab.server("locked").hosts(2).config("PubkeyAuthentication no").start();

    let output = exec(&rig, "down*,locked*,new*", "true").exits(1);
    let output = output.prints("down[1-3] (3): unreachable").prints("locked[1-2] (2): unreachable");
    assert_eq!(output.stderr.matches("uploading the worker").count(), 1, "{output}");
}
