use posel_proto::execute_request::Message;
use posel_proto::execution_event::Event;
use posel_proto::*;

use crate::harness::*;

async fn inspect(worker: &Worker, ticket: &Ticket) -> ExecutionState {
    let request = InspectRequest { tickets: vec![ticket.clone()] };
    worker.client.clone().inspect(request).await.unwrap().into_inner().executions.remove(0)
}

#[tokio::test]
async fn lossless_output_waits_for_its_reader() {
    let worker = Worker::start().await;
    let (ticket, window) = (worker.ticket(), WINDOW_BYTES as usize);
    let lossless = Process { output: OutputMode::Lossless.into(), ..Default::default() };
    let mut call = worker.begin(&ticket, command_with("seq 3000000", lossless)).await.unwrap();
    while call.output.len() < window {
        call.next().await;
    }
    let state = inspect(&worker, &ticket).await;
    assert_eq!((state.printed.unwrap().stdout, state.exit), (window as u64, None));

    call.send(Message::Consumed(Offsets { stdout: window as u64, stderr: 0 }));
    let (exit, output) = call.finish().await;
    assert_eq!(exit.code, Some(0));
    assert!(output.as_bytes() == std::process::Command::new("seq").arg("3000000").output().unwrap().stdout);
}

#[tokio::test]
async fn a_stalled_reader_costs_no_memory_and_sees_a_gap() {
    let worker = Worker::start().await;
    let ticket = worker.ticket();
    let _stalled = worker.begin(&ticket, command("head -c 500M /dev/zero")).await.unwrap();
    while !inspect(&worker, &ticket).await.drained {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    let status = std::fs::read_to_string(format!("/proc/{}/status", worker.info.pid)).unwrap();
    let peak_kib = pids(status.lines().find(|line| line.starts_with("VmHWM")).unwrap())[0];
    assert!(peak_kib < 64 << 10, "{peak_kib} KiB");
    let (_, output) = worker.begin(&ticket, None).await.unwrap().finish().await;
    assert_eq!(output.len() as u64, RETAINED_HEAD_BYTES + RETAINED_TAIL_BYTES);
}

#[tokio::test]
async fn leftovers_are_followed_after_the_exit_and_can_be_killed() {
    let worker = Worker::start().await;
    let ticket = worker.ticket();
    let work = command_with(
        "exec 3<&0; (read line <&3; echo late; exec sleep 60) & echo $!",
        Process { open_stdin: true, ..Default::default() },
    );
    let start = StartExecution {
        ticket: Some(ticket.clone()),
        work: Some(work),
        follow: Follow::Tree.into(),
        ..Default::default()
    };
    let mut call = worker.open(start).await.unwrap();
    let (exit, output) = call.finish().await;
    assert_eq!((exit.code, &exit.remaining_pids), (Some(0), &pids(&output)));
    worker.acknowledge(&ticket).await;
    call.send(Message::Input(InputChunk { offset: 0, data: "\n".into(), close: false }));
    call.until("late").await;

    let state = worker.cancel(&ticket).await;
    assert!(state.drained && !is_alive(exit.remaining_pids[0]));
    assert_eq!(state.exit.unwrap().ending(), Ending::Exited);
    assert_eq!(call.next().await, Event::Drained(true));
    // The worker lets go of the result a moment after it has told the followers.
    let released = async {
        while inspect(&worker, &ticket).await.held {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(30), released).await.expect("the result is still held");
}

#[tokio::test]
async fn state_holds_what_the_command_changed_and_no_secret() {
    let worker = Worker::start().await;
    let run = async |text: &str, state: ShellState| {
        let mut work = command_with(text, Process { collect_state: true, ..Default::default() });
        let context = work.context.as_mut().unwrap();
        context.base_environment = ["PATH=/usr/bin:/bin", "A=base", "B=base", "odd.name=1"].map(Into::into).into();
        context.secrets.insert("FOO".into(), "hidden".into());
        context.state = Some(state);
        let (exit, output) = worker.run(work).await;
        (exit.state.unwrap(), output)
    };
    let root = ShellState { directory: "/".into(), ..Default::default() };
    let (state, _) = run("export A=new C=$'\\xff\\n' FOO=x; unset B", root.clone()).await;
    assert_eq!(state.exported.keys().collect::<Vec<_>>(), ["A", "C"]);
    assert_eq!(state.unset, ["B"]);
    let (state, output) = run("echo $A ${B-no} $FOO ${C@Q}; export A=base B=base; unset C", state).await;
    assert_eq!(output, "new no hidden $'\\377\\n'\n");
    assert_eq!(state, root);
}
