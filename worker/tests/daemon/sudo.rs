//! Real sudo with a real password, for an account that exists only in a mount namespace of the test's own.

use posel_proto::callback::Question;
use posel_proto::callback_answer::Answer;
use posel_proto::execute_request::Message;
use posel_proto::execution_event::Event;
use posel_proto::*;
use tempfile::TempDir;
use tokio::process::Command;

use crate::harness::*;

const PASSWORD: &str = "correct horse";
const SET_UP: &str = r#"set -e
chmod 755 "$1"; cp "$2" "$1/worker"; cp -a /etc "$1/etc"; mount --bind "$1/etc" /etc; mount -t tmpfs none /run
echo 'tester:x:61234:61234::/:/bin/sh' >> /etc/passwd
echo "tester:$(openssl passwd -6 'correct horse'):20000::::::" >> /etc/shadow
printf 'Defaults !fqdn, !lecture, use_pty\ntester ALL=(ALL) ALL\n' > /etc/sudoers
printf 'auth required pam_unix.so nodelay\n' > /etc/pam.d/common-auth
worker="$1/worker"; shift 2
exec setpriv --reuid 61234 --regid 61234 --clear-groups --reset-env "$worker" "$@""#;

async fn unprivileged() -> Option<(Worker, TempDir)> {
    if !Command::new("unshare").args(["--mount", "true"]).status().await.is_ok_and(|status| status.success()) {
        std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPED: no mount namespace can be made\n").unwrap();
        return None;
    }
    let directory = tempfile::tempdir().unwrap();
    let mut starter = Command::new("unshare");
    starter.args(["--mount", "sh", "-c", SET_UP, "sh"]).arg(directory.path()).arg(BINARY);
    Some((Worker::through(&mut starter, &identity()).await, directory))
}

/// Answers the next question, and returns whether it said that the last answer was refused.
async fn answer(call: &mut Call, answer: Answer) -> bool {
    loop {
        match call.next().await {
            Event::Callback(Callback { id, question: Some(Question::Askpass(askpass)) }) => {
                call.send(Message::Answer(CallbackAnswer { id, answer: Some(answer) }));
                return askpass.refused;
            }
            Event::Exit(exit) => panic!("no question was asked: {exit:?} {}", call.text()),
            _ => {}
        }
    }
}

async fn with_password(worker: &Worker, work: Work) -> (Exit, String) {
    let mut call = worker.begin(&worker.ticket(), work).await.unwrap();
    assert!(!answer(&mut call, Answer::Text(PASSWORD.into())).await);
    call.finish().await
}

#[tokio::test]
async fn sudo_asks_the_controller() {
    let Some((worker, _directory)) = unprivileged().await else { return };
    assert_eq!(with_password(&worker, command("echo data | env A=1 /usr/bin/sudo cat")).await.1, "data\n");
    let on_a_terminal = command_with("sudo id -u", Process { pty: true, open_stdin: true, ..Default::default() });
    assert_eq!(with_password(&worker, on_a_terminal).await.1.trim(), "0");

    let ticket = worker.ticket();
    let mut call = worker.begin(&ticket, command("sudo id -u")).await.unwrap();
    assert!(!answer(&mut call, Answer::Text("wrong".into())).await);
    while !matches!(call.next().await, Event::Callback(_)) {}
    let mut call = worker.begin(&ticket, None).await.unwrap();
    assert!(answer(&mut call, Answer::Refusal("not today".into())).await);
    let (exit, output) = call.finish().await;
    assert_eq!(exit.code, Some(1));
    assert!(output.contains("not today"), "{output}");

    let (exit, output) = worker.run(command("$SUDO_ASKPASS Password:")).await;
    assert_eq!(exit.code, Some(1));
    assert!(output.contains("only to an askpass that sudo started"), "{output}");
}

#[tokio::test]
async fn work_runs_as_root_with_its_directory_target_and_secrets() {
    let Some((worker, directory)) = unprivileged().await else { return };
    std::fs::write(directory.path().join("etc/shadow-"), "for root only\n").unwrap();
    let mut work = Work { sudo: true, ..command("echo $(id -u) $PWD $POSEL_TARGET $TOKEN; exit 3") };
    let context = work.context.as_mut().unwrap();
    context.secrets.insert("TOKEN".into(), "hidden".into());
    context.workdir = "/root".into();
    let (exit, output) = with_password(&worker, work).await;
    assert_eq!((exit.code, output.as_str()), (Some(3), "0 /root box hidden\n"));

    let read = file_operation::Operation::Read(ReadFile { path: "/etc/shadow-".into(), offset: 1, limit: 1 });
    let limits = Some(QuoteLimits { line_bytes: 100, page_bytes: 100, overlap_bytes: 0 });
    let work = Work {
        kind: Some(work::Kind::File(FileOperation { operation: Some(read), limits })),
        sudo: true,
        context: None,
    };
    let (exit, _) = with_password(&worker, work.clone()).await;
    assert!(format!("{:?}", exit.file).contains("for root only"), "{exit:?}");
    let mut call = worker.begin(&worker.ticket(), work).await.unwrap();
    answer(&mut call, Answer::Refusal("not today".into())).await;
    assert!(call.finish().await.0.error.contains("not today"));
}

#[tokio::test]
async fn what_runs_as_root_is_killed_too() {
    let Some((worker, _directory)) = unprivileged().await else { return };
    let stubborn = r#"trap "" TERM; setsid sleep 60 & echo $! $$; wait"#;
    for work in [command(&format!("sudo sh -c '{stubborn}'")), Work { sudo: true, ..command(stubborn) }] {
        let ticket = worker.ticket();
        let mut call = worker.begin(&ticket, work).await.unwrap();
        answer(&mut call, Answer::Text(PASSWORD.into())).await;
        call.until("\n").await;
        let state = worker.cancel(&ticket).await;
        assert!(state.drained && state.surviving_pids.is_empty(), "{state:?}");
        assert!(!pids(&call.text()).into_iter().any(is_alive));
        assert_eq!(call.finish().await.0.ending(), Ending::Cancelled);
    }
}

#[tokio::test]
async fn what_cannot_be_killed_is_reported() {
    let Some((worker, _directory)) = unprivileged().await else { return };
    let ticket = worker.ticket();
    let text = r#"sudo sh -c ': > /etc/sudoers; trap "" TERM; echo $$; exec sleep 60'"#;
    let mut call = worker.begin(&ticket, command(text)).await.unwrap();
    answer(&mut call, Answer::Text(PASSWORD.into())).await;
    call.until("\n").await;
    let survivor = pids(&call.text())[0];
    let state = worker.cancel(&ticket).await;
    kill(survivor);
    assert!(!state.drained && state.surviving_pids.contains(&survivor), "{state:?}");
    assert!(call.finish().await.0.remaining_pids.contains(&survivor));
}
