use std::collections::HashSet;

use futures::future::join_all;
use posel_proto::*;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};
use tokio::process::Command;

use crate::harness::*;

async fn start(identity: &str) -> String {
    let output = Command::new(BINARY).arg("start").args(flags(identity)).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[tokio::test]
async fn starters_that_race_share_one_daemon() {
    let identity = identity();
    let workers = join_all((0..8).map(|_| Worker::reach(&identity))).await;
    assert_eq!(workers.iter().map(|worker| &worker.info.incarnation).collect::<HashSet<_>>().len(), 1);
    assert_ne!(Worker::start().await.info.pid, workers[0].info.pid);
}

#[tokio::test]
async fn a_taken_address_is_passed_over_for_good() {
    let identity = identity();
    let first = Worker::reach(&identity).await;
    let (address, pid) = (start(&identity).await, first.info.pid);
    drop(first);
    eventually("the daemon is gone", || !is_alive(pid)).await;

    let taken =
        rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, rustix::net::SocketFlags::CLOEXEC, None);
    let taken = taken.unwrap();
    rustix::net::bind(&taken, &SocketAddrUnix::new_abstract_name(&address.as_bytes()[1..]).unwrap()).unwrap();
    let second = Worker::reach(&identity).await;
    drop(taken);
    assert_ne!(start(&identity).await, address);
    assert_eq!(Worker::reach(&identity).await.info.incarnation, second.info.incarnation);
}

#[tokio::test]
async fn a_result_outlives_the_link_and_then_the_daemon_exits() {
    let identity = identity();
    let mut first = Worker::reach(&identity).await;
    let ticket = first.ticket();
    first.begin(&ticket, command("sleep 0.2; echo kept")).await.unwrap().next().await;
    first.bridge.kill().await.unwrap();
    // Longer than the idle time.
    tokio::time::sleep(std::time::Duration::from_millis(2500)).await;

    let mut second = Worker::reach(&identity).await;
    assert_eq!(second.begin(&ticket, None).await.unwrap().finish().await.1, "kept\n");
    second.acknowledge(&ticket).await;
    second.bridge.kill().await.unwrap();
    eventually("the daemon has exited", || !is_alive(second.info.pid)).await;
}

#[tokio::test]
async fn it_retires_only_when_it_holds_nothing() {
    let identity = identity();
    let mut old = Worker::reach(&identity).await;
    let ticket = old.ticket();
    old.begin(&ticket, command("true")).await.unwrap().finish().await;
    assert!(!old.client.retire(RetireRequest {}).await.unwrap().into_inner().retiring);
    old.acknowledge(&ticket).await;
    assert!(old.client.retire(RetireRequest {}).await.unwrap().into_inner().retiring);
    assert_ne!(Worker::reach(&identity).await.info.incarnation, old.info.incarnation);
    eventually("the old daemon has exited", || !is_alive(old.info.pid)).await;
}

#[tokio::test]
async fn a_killed_daemon_takes_running_commands_but_not_services() {
    let (worker, directory) = (Worker::start().await, tempfile::tempdir().unwrap());
    let (go, done) = (directory.path().join("go"), directory.path().join("done"));
    let wait = format!("for _ in $(seq 800); do [ -e {} ] && break; sleep 0.05; done", go.display());
    let (exit, _) = worker.run(command(&format!("({wait}; seq 100000 && touch {}) &", done.display()))).await;
    assert!(!exit.remaining_pids.is_empty());
    let mut running = worker.begin(&worker.ticket(), command("setsid sleep 60 & echo $! $$; wait")).await.unwrap();
    running.until("\n").await;

    drop(worker);
    eventually("the command is dead", || !pids(&running.text()).into_iter().any(is_alive)).await;
    std::fs::write(go, "").unwrap();
    eventually("the service has printed and gone on", || done.exists()).await;
}

#[tokio::test]
async fn it_works_on_after_its_binary_is_deleted() {
    let directory = tempfile::tempdir().unwrap();
    let copy = directory.path().join("worker");
    assert!(Command::new("cp").arg(BINARY).arg(&copy).status().await.unwrap().success());
    let worker = Worker::through(Command::new(&copy).env("HOME", directory.path()), &identity()).await;
    std::fs::remove_file(copy).unwrap();
    let (exit, output) = worker.run(command("$EDITOR notes")).await;
    assert_eq!(exit.code, Some(1));
    assert!(output.contains("no editor can be opened"), "{output}");
}

#[tokio::test]
async fn commands_inherit_nothing_from_the_starter_or_the_daemon() {
    let mut starter = Command::new("sh");
    starter.args(["-c", r#"trap '' INT HUP CHLD; ulimit -Sn 300; exec "$@" 7</dev/null"#, "sh", BINARY]);
    let worker = Worker::through(starter.env("SHELL", "/bin/false"), &identity()).await;
    let (_, output) =
        worker.run(command("grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n; ls /proc/$$/fd; :")).await;
    assert_eq!(output, "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n300\n0\n1\n2\n");
}

#[tokio::test]
async fn the_login_environment_is_read_once_from_any_shell() {
    let profiles = [
        ("/bin/bash", ".bash_profile", "echo noise; read line; echo x >> ~/reads; export FROM='a b'; sleep 5 &"),
        ("/bin/zsh", ".zprofile", "echo noise >&2; echo x >> ~/reads; export FROM='a b'"),
        ("/bin/fish", ".config/fish/config.fish", "echo noise; echo x >> ~/reads; set -x FROM 'a b'"),
        ("/bin/sh", ".profile", "echo x >> ~/reads; sleep 600"),
    ];
    join_all(profiles.map(|(shell, file, text)| async move {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(home.path().join(".config/fish")).unwrap();
        // Without this, fish starts a generator of completions that outlives the test.
        std::fs::create_dir_all(home.path().join(".local/share/fish/generated_completions")).unwrap();
        std::fs::write(home.path().join(file), text).unwrap();
        let mut starter = Command::new(BINARY);
        starter.env_clear().env("HOME", home.path()).env("SHELL", shell);
        let worker = Worker::through(&mut starter, &identity()).await;
        let expected = if shell == "/bin/sh" { "none box\nx\n" } else { "a b box\nx\n" };
        for _ in 0..2 {
            assert_eq!(worker.run(command("echo ${FROM:-none} $POSEL_TARGET; cat reads")).await.1, expected, "{shell}");
        }
    }))
    .await;
}

#[tokio::test]
async fn the_next_work_can_acknowledge_a_result() {
    let worker = Worker::start().await;
    let first = worker.ticket();
    worker.begin(&first, command("true")).await.unwrap().finish().await;
    let (ticket, work, acknowledged) = (Some(worker.ticket()), Some(command("true")), vec![first.clone()]);
    worker.open(StartExecution { ticket, work, acknowledged, ..Default::default() }).await.unwrap().finish().await;
    assert_eq!(worker.begin(&first, None).await.err().unwrap().code(), tonic::Code::AlreadyExists);
}

#[tokio::test]
async fn a_command_that_needs_no_shell_ends_as_it_would_in_one() {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in [("dies", "#!/bin/sh\nkill -9 $$"), ("headless", "echo $1")] {
        let write = format!("printf '%s\\n' '{text}' >{name}; chmod +x {name}");
        assert!(Command::new("sh").args(["-c", &write]).current_dir(&directory).status().await.unwrap().success());
    }
    let mut starter = Command::new(BINARY);
    starter.env("SHELL", "/bin/false").env("PATH", format!("{}:/usr/bin:/bin", directory.path().display()));
    let worker = Worker::through(&mut starter, &identity()).await;
    for (text, code, output) in [("dies", 137, ""), ("headless word", 0, "word\n"), ("absent", 127, "not found\n")] {
        let (exit, printed) = worker.run(command(text)).await;
        assert!(exit.code == Some(code) && printed.ends_with(output), "{text}: {exit:?} {printed}");
    }
}
