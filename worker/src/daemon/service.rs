//! The `Worker` gRPC service.

use std::sync::Arc;

use futures::stream::BoxStream;
use posel_proto::execute_request::Message;
use posel_proto::work::Kind;
use posel_proto::worker_server::Worker;
use posel_proto::{
    AcknowledgeRequest, AcknowledgeResponse, DescribeRequest, ExecuteRequest, ExecutionEvent, ExecutionState, Exit,
    Follow, InspectRequest, InspectResponse, Offsets, RetireRequest, RetireResponse, Ticket, Work, WorkerInfo,
};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Request, Response, Status, Streaming};

use super::table::{Refusal, id_of};
use super::{Daemon, follower};
use crate::execution::Execution;

pub struct Service(pub Arc<Daemon>);

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Worker for Service {
    type ExecuteStream = BoxStream<'static, Result<ExecutionEvent, Status>>;

    async fn describe(&self, _: Request<DescribeRequest>) -> Reply<WorkerInfo> {
        self.0.note_activity();
        Ok(Response::new(self.0.info.clone()))
    }

    async fn execute(&self, request: Request<Streaming<ExecuteRequest>>) -> Reply<Self::ExecuteStream> {
        self.0.note_activity();
        let mut requests = request.into_inner();
        let Some(ExecuteRequest { message: Some(Message::Start(start)) }) = requests.message().await? else {
            return Err(Status::invalid_argument("the first message must be `start`"));
        };
        let (follow, from) = (start.follow(), start.from.unwrap_or_default());
        let ticket = start.ticket.ok_or_else(|| Status::invalid_argument("`start` has no ticket"))?;
        // Whether the results that ride along are refused is of no concern to this work.
        let _ = self.0.table.lock().acknowledge(&start.acknowledged);
        let is_interactive = |work: &Work| matches!(&work.kind, Some(Kind::Process(process)) if process.open_stdin);
        let awaits_result = follow == Follow::Exit && start.work.as_ref().is_some_and(|work| !is_interactive(work));
        let execution = start_or_attach(&self.0, &ticket, start.work)?;
        let is_owner = ticket.epoch > 0 && follow != Follow::None;
        if is_owner {
            // The last `consumed` may have been lost with the link.
            execution.consume(from);
        }
        if awaits_result {
            // All the events of a short command then leave in one packet, which wakes each process on the way once.
            execution.linger().await;
        }
        let is_over = awaits_result && execution.progress().is_drained();
        let read = || tokio::spawn(read_requests(self.0.clone(), ticket, execution.clone(), requests));
        let reading = (!is_over).then(read).map(AbortOnDropHandle::new);
        Ok(Response::new(Box::pin(follower::follow(execution, from, follow, is_owner, reading))))
    }

    async fn cancel_execution(&self, request: Request<Ticket>) -> Reply<ExecutionState> {
        self.0.note_activity();
        let ticket = request.into_inner();
        let execution = {
            let (mut table, id) = (self.0.table.lock(), id_of(&ticket));
            table.admit(&ticket)?;
            table.get(&id).inspect_err(|_| table.release(&id)).ok()
        };
        if let Some(execution) = &execution {
            execution.cancel().await;
        }
        Ok(Response::new(state(ticket, execution.as_deref())))
    }

    async fn acknowledge(&self, request: Request<AcknowledgeRequest>) -> Reply<AcknowledgeResponse> {
        self.0.note_activity();
        self.0.table.lock().acknowledge(&request.into_inner().tickets)?;
        Ok(Response::new(AcknowledgeResponse {}))
    }

    async fn inspect(&self, request: Request<InspectRequest>) -> Reply<InspectResponse> {
        self.0.note_activity();
        let mut table = self.0.table.lock();
        let inspect = |ticket: Ticket| {
            let is_ours = table.admit(&ticket) != Err(Refusal::OtherIncarnation);
            let execution = table.get(&id_of(&ticket)).ok().filter(|_| is_ours);
            state(ticket, execution.as_deref())
        };
        Ok(Response::new(InspectResponse {
            executions: request.into_inner().tickets.into_iter().map(inspect).collect(),
        }))
    }

    async fn retire(&self, _: Request<RetireRequest>) -> Reply<RetireResponse> {
        Ok(Response::new(RetireResponse { retiring: self.0.retire() }))
    }
}

fn start_or_attach(daemon: &Arc<Daemon>, ticket: &Ticket, work: Option<Work>) -> Result<Arc<Execution>, Refusal> {
    let (mut table, id) = (daemon.table.lock(), id_of(ticket));
    table.admit(ticket)?;
    let work = match (table.get(&id), work) {
        (Err(Refusal::Unknown), Some(_)) if ticket.epoch == 0 => return Err(Refusal::NoEpoch),
        (Err(Refusal::Unknown), Some(_)) if !daemon.links.is_listening() => return Err(Refusal::Retiring),
        (Err(Refusal::Unknown), Some(work)) => work,
        (known, _) => return known,
    };
    let (output, job) = match &work.kind {
        Some(Kind::Process(process)) => (Some(process.output()), None),
        Some(Kind::JobInput(input)) => (None, table.get(&(input.session.clone(), input.call.clone())).ok()),
        Some(Kind::File(_)) | None => (None, None),
    };
    let execution = Arc::new(Execution::new(output));
    table.insert(id.clone(), execution.clone())?;

    // Detached, since the work outlives the request. The daemon does not exit while it runs.
    let (daemon, running) = (daemon.clone(), execution.clone());
    tokio::spawn(async move {
        daemon.runner.run(&running, work, job).await;
        daemon.table.lock().settle(&id);
        daemon.note_activity();
    });
    Ok(execution)
}

async fn read_requests(
    daemon: Arc<Daemon>,
    ticket: Ticket,
    execution: Arc<Execution>,
    mut requests: Streaming<ExecuteRequest>,
) -> Result<(), Status> {
    while let Some(request) = requests.message().await? {
        daemon.table.lock().admit(&ticket)?;
        match request.message {
            Some(Message::Input(chunk)) => {
                execution.receive_input(chunk).await.map_err(|error| Status::out_of_range(error.to_string()))?;
            }
            Some(Message::Consumed(offsets)) => execution.consume(offsets),
            Some(Message::Answer(answer)) => execution.answer(answer),
            Some(Message::Hold(hold)) => execution.hold(hold),
            Some(Message::Start(_)) => return Err(Status::invalid_argument("a stream has only one `start`")),
            None => {}
        }
    }
    Ok(())
}

fn state(Ticket { session, call, .. }: Ticket, execution: Option<&Execution>) -> ExecutionState {
    let unheld = ExecutionState { session, call, ..ExecutionState::default() };
    let Some(progress) = execution.map(Execution::progress) else { return unheld };
    let [stdout, stderr] = progress.printed();
    ExecutionState {
        held: true,
        pid: progress.pid.unwrap_or(0),
        exit: progress.finished.as_ref().map(|finished| Exit { state: None, file: None, ..finished.exit.clone() }),
        drained: progress.is_drained(),
        printed: Some(Offsets { stdout, stderr }),
        surviving_pids: progress.survivors.clone(),
        ..unheld
    }
}
