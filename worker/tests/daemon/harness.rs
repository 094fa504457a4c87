use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use hyper_util::rt::TokioIo;
use posel_proto::execute_request::Message;
use posel_proto::execution_event::Event;
use posel_proto::worker_client::WorkerClient;
use posel_proto::*;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{Channel, Endpoint};
use tonic::{Status, Streaming};

pub const BINARY: &str = env!("CARGO_BIN_EXE_posel-worker");
const PATIENCE: Duration = Duration::from_secs(40);

/// A link to a daemon, which is killed when this is dropped.
pub struct Worker {
    pub client: WorkerClient<Channel>,
    pub info: WorkerInfo,
    pub bridge: Child,
    calls: AtomicU32,
}

pub fn identity() -> String {
    format!("{:x}", fastrand::u128(..))
}

pub fn flags(identity: &str) -> [&str; 6] {
    ["--identity", identity, "--build", "test", "--idle", "1"]
}

impl Worker {
    pub async fn start() -> Self {
        Self::reach(&identity()).await
    }

    pub async fn reach(identity: &str) -> Self {
        Self::through(Command::new(BINARY).env("SHELL", "/bin/false"), identity).await
    }

    /// `command` ends in the worker's binary.
    pub async fn through(command: &mut Command, identity: &str) -> Self {
        command.arg("bridge").args(flags(identity)).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut bridge = command.kill_on_drop(true).spawn().unwrap();
        let mut stream = tokio::io::join(bridge.stdout.take().unwrap(), bridge.stdin.take().unwrap());
        let mut ready = [0; 19];
        stream.read_exact(&mut ready).await.unwrap();
        assert_eq!(&ready, b"POSEL-WORKER-READY\n");
        stream.write_all(b"\n\n").await.unwrap();
        let mut stream = Some(TokioIo::new(stream));
        let once = tower::service_fn(move |_| std::future::ready(stream.take().ok_or("the link is cut")));
        let endpoint = Endpoint::from_static("http://worker").initial_connection_window_size(1 << 30);
        let mut client = WorkerClient::new(endpoint.connect_with_connector(once).await.unwrap());
        let info = client.describe(DescribeRequest {}).await.unwrap().into_inner();
        Self { client, info, bridge, calls: AtomicU32::new(0) }
    }

    pub fn ticket(&self) -> Ticket {
        let call = self.calls.fetch_add(1, Ordering::Relaxed).to_string();
        Ticket { session: "session".into(), call, incarnation: self.info.incarnation.clone(), epoch: 1 }
    }

    pub async fn open(&self, start: StartExecution) -> Result<Call, Status> {
        let (requests, receiver) = mpsc::unbounded_channel();
        requests.send(ExecuteRequest { message: Some(Message::Start(start)) }).unwrap();
        let events = self.client.clone().execute(UnboundedReceiverStream::new(receiver)).await?.into_inner();
        Ok(Call { requests, events, output: Vec::new() })
    }

    pub async fn begin(&self, ticket: &Ticket, work: impl Into<Option<Work>>) -> Result<Call, Status> {
        self.open(StartExecution { ticket: Some(ticket.clone()), work: work.into(), ..Default::default() }).await
    }

    pub async fn run(&self, work: Work) -> (Exit, String) {
        self.begin(&self.ticket(), work).await.unwrap().finish().await
    }

    pub async fn cancel(&self, ticket: &Ticket) -> ExecutionState {
        self.client.clone().cancel_execution(ticket.clone()).await.unwrap().into_inner()
    }

    pub async fn acknowledge(&self, ticket: &Ticket) {
        self.client.clone().acknowledge(AcknowledgeRequest { tickets: vec![ticket.clone()] }).await.unwrap();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        kill(self.info.pid);
    }
}

pub struct Call {
    requests: mpsc::UnboundedSender<ExecuteRequest>,
    pub events: Streaming<ExecutionEvent>,
    pub output: Vec<u8>,
}

impl Call {
    pub fn send(&self, message: Message) {
        self.requests.send(ExecuteRequest { message: Some(message) }).unwrap();
    }

    pub async fn next(&mut self) -> Event {
        let event = tokio::time::timeout(PATIENCE, self.events.message()).await;
        let event = event.unwrap_or_else(|_| panic!("no event after {:?}", self.text())).unwrap().unwrap();
        if let Some(Event::Output(chunk)) = &event.event {
            self.output.extend(&chunk.data);
        }
        event.event.unwrap()
    }

    pub async fn until(&mut self, text: &str) {
        while !self.text().contains(text) {
            self.next().await;
        }
    }

    pub async fn finish(&mut self) -> (Exit, String) {
        loop {
            match self.next().await {
                Event::Exit(exit) => return (exit, self.text()),
                Event::Callback(callback) => panic!("unexpected {callback:?} after {:?}", self.text()),
                _ => {}
            }
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.output).into_owned()
    }
}

pub fn command(text: &str) -> Work {
    command_with(text, Process::default())
}

pub fn command_with(text: &str, settings: Process) -> Work {
    let process = Process { program: Some(process::Program::Command(text.into())), merge_stderr: true, ..settings };
    let context = Context { target: "box".into(), ..Default::default() };
    Work { context: Some(context), kind: Some(work::Kind::Process(process)), sudo: false }
}

pub fn kill(pid: u32) {
    if let Some(pid) = Pid::from_raw(pid as i32) {
        let _ = kill_process(pid, Signal::KILL);
    }
}

pub fn is_alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub async fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.unwrap_or_else(|_| panic!("timed out waiting until {what}"));
}

/// The numbers in some output.
pub fn pids(output: &str) -> Vec<u32> {
    output.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}
