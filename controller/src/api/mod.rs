//! The `Controller` gRPC service. Each call is handed to the file for its subject, which converts at the edge.

mod access;
mod approvals;
mod audit;
mod chat;
mod cron;
mod doctor;
mod events;
mod front;
mod hosted;
mod jobs;
mod listen;
mod listings;
mod mcp;
mod peers;
mod recall;
mod rejoin;
mod route;
mod serve;
mod sessions;
mod start;
mod streams;
mod tokens;
mod tools;
mod workers;

use futures::stream::BoxStream;
use posel_proto::{self as proto, MAX_MESSAGE_BYTES, controller_server::ControllerServer};
use tonic::{Request, Response, Status, Streaming};

use self::access::Principal;
pub use self::serve::{ServeError, ServeOptions};
use crate::{Controller, RequestError};

/// The service, for a client in the same process.
pub type Embedded = ControllerServer<Api>;

type Reply<T> = Result<Response<T>, Status>;
type Stream<T> = BoxStream<'static, Result<T, Status>>;

/// The service, as one caller has it.
#[derive(Clone)]
pub struct Api {
    controller: Controller,
    principal: Principal,
}

impl Controller {
    pub fn embedded(&self) -> Embedded {
        Api { controller: self.clone(), principal: Principal::owner() }.into_service()
    }
}

impl Api {
    fn into_service(self) -> ControllerServer<Self> {
        ControllerServer::new(self).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    async fn handle<T, R>(
        &self,
        request: Request<T>,
        handler: impl AsyncFnOnce(&Controller, Principal, T) -> Result<R, RequestError>,
    ) -> Reply<R> {
        let reply = handler(&self.controller, self.principal.clone(), request.into_inner()).await;
        reply.map(Response::new).map_err(|error| status(&self.controller, &error))
    }
}

fn status(controller: &Controller, error: &RequestError) -> Status {
    let message = controller.masker().mask(&error.to_string()).into_owned();
    match error {
        RequestError::Invalid(_) => Status::invalid_argument(message),
        RequestError::NotFound(_) => Status::not_found(message),
        RequestError::Denied(_) => Status::permission_denied(message),
        RequestError::Configuration(_) => Status::failed_precondition(message),
        RequestError::Unavailable(_) => Status::unavailable(message),
    }
}

#[tonic::async_trait]
impl proto::controller_server::Controller for Api {
    type RunStream = Stream<proto::Event>;
    type OpenChatStream = Stream<proto::ChatOpened>;
    type OpenHostedStream = Stream<proto::Event>;
    type ExecStream = Stream<proto::Event>;
    type CallToolStream = Stream<proto::Event>;
    type AttachStream = Stream<proto::Event>;
    type DiagnoseStream = Stream<proto::Finding>;
    type ReadAuditStream = Stream<proto::AuditRecord>;
    type SearchToolsStream = Stream<proto::SearchToolsEvent>;
    type RunCronJobStream = Stream<proto::CronRun>;
    type ReadSessionFileStream = Stream<proto::FileChunk>;
    type ReadJobStream = Stream<proto::JobEvent>;

    async fn run(&self, request: Request<proto::RunRequest>) -> Reply<Self::RunStream> {
        self.handle(request, start::run).await
    }

    async fn diagnose(&self, request: Request<proto::DiagnoseRequest>) -> Reply<Self::DiagnoseStream> {
        self.handle(request, doctor::diagnose).await
    }

    async fn check_run(&self, request: Request<proto::RunRequest>) -> Reply<proto::CheckRunResponse> {
        self.handle(request, chat::check_run).await
    }

    async fn open_chat(&self, request: Request<proto::OpenChatRequest>) -> Reply<Self::OpenChatStream> {
        self.handle(request, chat::open).await
    }

    async fn exec(&self, request: Request<proto::ExecRequest>) -> Reply<Self::ExecStream> {
        self.handle(request, start::exec).await
    }

    async fn call_tool(&self, request: Request<proto::CallToolRequest>) -> Reply<Self::CallToolStream> {
        self.handle(request, start::call_tool).await
    }

    async fn open_hosted(&self, request: Request<proto::OpenHostedRequest>) -> Reply<Self::OpenHostedStream> {
        self.handle(request, hosted::open).await
    }

    async fn hosted_tools(&self, request: Request<proto::HostedToolsRequest>) -> Reply<proto::HostedToolsResponse> {
        self.handle(request, hosted::tools).await
    }

    async fn call_hosted(&self, request: Request<proto::CallHostedRequest>) -> Reply<proto::ToolResultEvent> {
        self.handle(request, hosted::call).await
    }

    async fn send_input(&self, request: Request<Streaming<proto::SessionInput>>) -> Reply<proto::Done> {
        self.handle(request, sessions::send_input).await
    }

    async fn confirm(&self, request: Request<Streaming<proto::Receipt>>) -> Reply<proto::Done> {
        self.handle(request, sessions::confirm).await
    }

    async fn attach(&self, request: Request<proto::AttachRequest>) -> Reply<Self::AttachStream> {
        self.handle(request, sessions::attach).await
    }

    async fn list_approvals(
        &self,
        request: Request<proto::ListApprovalsRequest>,
    ) -> Reply<proto::ListApprovalsResponse> {
        self.handle(request, approvals::list).await
    }

    async fn answer(&self, request: Request<proto::AnswerRequest>) -> Reply<proto::Done> {
        self.handle(request, approvals::answer).await
    }

    async fn cancel(&self, request: Request<proto::CancelRequest>) -> Reply<proto::Done> {
        self.handle(request, sessions::cancel).await
    }

    async fn list_sessions(&self, request: Request<proto::ListSessionsRequest>) -> Reply<proto::ListSessionsResponse> {
        self.handle(request, sessions::list).await
    }

    async fn delete_session(&self, request: Request<proto::DeleteSessionRequest>) -> Reply<proto::Done> {
        self.handle(request, sessions::delete).await
    }

    async fn read_session_file(
        &self,
        request: Request<proto::ReadSessionFileRequest>,
    ) -> Reply<Self::ReadSessionFileStream> {
        self.handle(request, sessions::read_file).await
    }

    async fn search_sessions(
        &self,
        request: Request<proto::SearchSessionsRequest>,
    ) -> Reply<proto::SearchSessionsResponse> {
        self.handle(request, recall::search).await
    }

    async fn list_memory(&self, request: Request<proto::ListMemoryRequest>) -> Reply<proto::Memory> {
        self.handle(request, recall::list_memory).await
    }

    async fn change_memory(&self, request: Request<proto::ChangeMemoryRequest>) -> Reply<proto::Notebook> {
        self.handle(request, recall::change_memory).await
    }

    async fn create_cron_job(&self, request: Request<proto::CreateCronJobRequest>) -> Reply<proto::CronJobs> {
        self.handle(request, cron::create).await
    }

    async fn list_cron_jobs(&self, request: Request<proto::ListCronJobsRequest>) -> Reply<proto::CronJobs> {
        self.handle(request, cron::list).await
    }

    async fn change_cron_job(&self, request: Request<proto::ChangeCronJobRequest>) -> Reply<proto::CronJobs> {
        self.handle(request, cron::change).await
    }

    async fn run_cron_job(&self, request: Request<proto::RunCronJobRequest>) -> Reply<Self::RunCronJobStream> {
        self.handle(request, cron::run).await
    }

    async fn list_cron_runs(&self, request: Request<proto::ListCronRunsRequest>) -> Reply<proto::ListCronRunsResponse> {
        self.handle(request, cron::history).await
    }

    async fn list_jobs(&self, request: Request<proto::ListJobsRequest>) -> Reply<proto::ListJobsResponse> {
        self.handle(request, jobs::list).await
    }

    async fn read_job(&self, request: Request<proto::ReadJobRequest>) -> Reply<Self::ReadJobStream> {
        self.handle(request, jobs::read).await
    }

    async fn write_job(&self, request: Request<proto::WriteJobRequest>) -> Reply<proto::Done> {
        self.handle(request, jobs::write).await
    }

    async fn kill_job(&self, request: Request<proto::KillJobRequest>) -> Reply<proto::ListJobsResponse> {
        self.handle(request, jobs::kill).await
    }

    async fn identify(&self, request: Request<proto::IdentifyRequest>) -> Reply<proto::AccessToken> {
        self.handle(request, tokens::identify).await
    }

    async fn create_token(&self, request: Request<proto::CreateTokenRequest>) -> Reply<proto::AccessToken> {
        self.handle(request, tokens::create).await
    }

    async fn list_tokens(&self, request: Request<proto::ListTokensRequest>) -> Reply<proto::ListTokensResponse> {
        self.handle(request, tokens::list).await
    }

    async fn revoke_token(&self, request: Request<proto::RevokeTokenRequest>) -> Reply<proto::Done> {
        self.handle(request, tokens::revoke).await
    }

    async fn read_audit(&self, request: Request<proto::ReadAuditRequest>) -> Reply<Self::ReadAuditStream> {
        self.handle(request, audit::read).await
    }

    async fn list_targets(&self, request: Request<proto::ListTargetsRequest>) -> Reply<proto::ListTargetsResponse> {
        self.handle(request, listings::targets).await
    }

    async fn list_tools(&self, request: Request<proto::ListToolsRequest>) -> Reply<proto::ListToolsResponse> {
        self.handle(request, tools::list).await
    }

    async fn search_tools(&self, request: Request<proto::SearchToolsRequest>) -> Reply<Self::SearchToolsStream> {
        self.handle(request, tools::search).await
    }

    async fn switch_tools(&self, request: Request<proto::SwitchToolsRequest>) -> Reply<proto::SwitchToolsResponse> {
        self.handle(request, tools::switch).await
    }

    async fn list_mcp_servers(&self, request: Request<proto::ListMcpServersRequest>) -> Reply<proto::McpServers> {
        self.handle(request, mcp::list).await
    }

    async fn test_mcp_servers(&self, request: Request<proto::TestMcpServersRequest>) -> Reply<proto::McpServers> {
        self.handle(request, mcp::test).await
    }

    async fn create_join_token(&self, request: Request<proto::CreateJoinTokenRequest>) -> Reply<proto::JoinToken> {
        self.handle(request, workers::create_token).await
    }

    async fn list_workers(&self, request: Request<proto::ListWorkersRequest>) -> Reply<proto::ListWorkersResponse> {
        self.handle(request, workers::list).await
    }

    async fn revoke_worker(&self, request: Request<proto::RevokeWorkerRequest>) -> Reply<proto::Done> {
        self.handle(request, workers::revoke).await
    }
}

/// Protobuf has no "absent" for most fields: their default stands for it.
fn given<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}
