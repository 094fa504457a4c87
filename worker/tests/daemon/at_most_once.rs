use posel_proto::execute_request::Message;
use posel_proto::*;
use tonic::Code;

use crate::harness::*;

async fn refusal(worker: &Worker, ticket: &Ticket, work: impl Into<Option<Work>>) -> Option<Code> {
    worker.begin(ticket, work).await.err().map(|status| status.code())
}

#[tokio::test]
async fn a_known_id_attaches_until_it_is_acknowledged() {
    let (worker, directory) = (Worker::start().await, tempfile::tempdir().unwrap());
    let work = command(&format!("cd {}; echo ran >> log; cat log; exit 3", directory.path().display()));
    let ticket = worker.ticket();
    for _ in 0..2 {
        let (exit, output) = worker.begin(&ticket, work.clone()).await.unwrap().finish().await;
        assert_eq!((exit.code, output.as_str()), (Some(3), "ran\n"));
    }
    let from = Some(Offsets { stdout: 2, stderr: 0 });
    let start = StartExecution { ticket: Some(ticket.clone()), from, ..Default::default() };
    assert_eq!(worker.open(start).await.unwrap().finish().await.1, "n\n");

    worker.acknowledge(&ticket).await;
    assert_eq!(refusal(&worker, &ticket, work).await, Some(Code::AlreadyExists));
    assert_eq!(std::fs::read_to_string(directory.path().join("log")).unwrap(), "ran\n");
}

#[tokio::test]
async fn refusals_name_their_cause() {
    let worker = Worker::start().await;
    let cancelled = worker.ticket();
    assert!(!worker.cancel(&cancelled).await.held);
    assert_eq!(refusal(&worker, &cancelled, command("true")).await, Some(Code::AlreadyExists));
    assert_eq!(refusal(&worker, &worker.ticket(), None).await, Some(Code::NotFound));
    let foreign = Ticket { incarnation: "earlier".into(), ..worker.ticket() };
    assert_eq!(refusal(&worker, &foreign, command("true")).await, Some(Code::FailedPrecondition));
    let outsider = Ticket { epoch: 0, ..worker.ticket() };
    assert_eq!(refusal(&worker, &outsider, command("true")).await, Some(Code::InvalidArgument));
}

#[tokio::test]
async fn a_newer_epoch_fences_requests_and_open_streams() {
    let worker = Worker::start().await;
    let ticket = worker.ticket();
    let cat = command_with("cat", Process { open_stdin: true, ..Default::default() });
    let mut old = worker.begin(&ticket, cat).await.unwrap();
    old.next().await;
    let mut new = worker.begin(&Ticket { epoch: 2, ..ticket }, None).await.unwrap();

    assert_eq!(refusal(&worker, &worker.ticket(), command("true")).await, Some(Code::Aborted));
    assert_eq!(refusal(&worker, &Ticket { session: "other".into(), ..worker.ticket() }, command("true")).await, None);
    old.send(Message::Input(InputChunk { offset: 0, data: "old".into(), close: true }));
    assert_eq!(old.events.message().await.unwrap_err().code(), Code::Aborted);
    new.send(Message::Input(InputChunk { offset: 0, data: "new".into(), close: true }));
    assert_eq!(new.finish().await.1, "new");
}

#[tokio::test]
async fn input_that_is_sent_again_is_written_once() {
    let worker = Worker::start().await;
    let ticket = worker.ticket();
    let cat = command_with("cat", Process { open_stdin: true, ..Default::default() });
    let mut call = worker.begin(&ticket, cat).await.unwrap();
    call.send(Message::Input(InputChunk { offset: 0, data: "abc".into(), close: false }));
    call.until("abc").await;

    let typed = JobInput { session: ticket.session, call: ticket.call, data: "-".into(), submit: true, close: false };
    let (typing, work) = (worker.ticket(), Work { kind: Some(work::Kind::JobInput(typed)), ..Default::default() });
    for _ in 0..2 {
        assert_eq!(worker.begin(&typing, work.clone()).await.unwrap().finish().await.0.ending(), Ending::Exited);
    }
    call.send(Message::Input(InputChunk { offset: 1, data: "bcde".into(), close: true }));
    assert_eq!(call.finish().await.1, "abc-\nde");
}
