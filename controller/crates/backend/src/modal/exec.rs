//! A program in a sandbox, as a byte stream. Both directions go on from their offsets after a break.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures::stream;
use tokio::io::{AsyncReadExt, DuplexStream};
use tokio::time::timeout;
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::{Status, Streaming};

use super::messages::{
    TASK_EXEC_STDERR_CONFIG_PIPE, TASK_EXEC_STDIO_FILE_DESCRIPTOR_STDERR, TASK_EXEC_STDIO_FILE_DESCRIPTOR_STDOUT,
    TASK_EXEC_STDOUT_CONFIG_PIPE, TaskExecStartRequest, TaskExecStdinWriteRequest, TaskExecStdioReadRequest,
    TaskExecStdioReadResponse,
};
use super::router::Router;
use super::rpc::{Retry, failed, unique_id};
use crate::ConnectError;
use crate::bootstrap::{Process, Shell, Stderr};

/// The most that one request carries. What is written while one is under way goes together in the next.
const WRITE_BYTES: usize = 1 << 20;
const COMPLAINT_TIMEOUT: Duration = Duration::from_secs(2);
const HANG_UP_TIMEOUT: Duration = Duration::from_secs(2);

/// The programs whose stdin is open. Modal keeps it so when a client goes, in case that comes back.
#[derive(Default)]
pub(super) struct Inputs {
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Inputs {
    /// Tells each program that no more will come.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        let _ = timeout(HANG_UP_TIMEOUT, self.tasks.wait()).await;
    }
}

pub(super) struct Exec<'a> {
    pub router: Arc<Router>,
    pub inputs: &'a Inputs,
}

#[async_trait]
impl Shell for Exec<'_> {
    async fn run(&self, script: &str) -> Result<Process, ConnectError> {
        let (router, id) = (&self.router, unique_id());
        let request = TaskExecStartRequest {
            task_id: router.task_id(),
            exec_id: id.clone(),
            command_args: ["sh", "-c", script].map(String::from).into(),
            stdout_config: TASK_EXEC_STDOUT_CONFIG_PIPE,
            stderr_config: TASK_EXEC_STDERR_CONFIG_PIPE,
            workdir: "/".into(),
        };
        router.call("TaskExecStart", request).await.map_err(failed("run a program in the sandbox"))?;

        let (stdin, written) = tokio::io::duplex(WRITE_BYTES);
        self.inputs.tasks.spawn(feed(router.clone(), id.clone(), written, self.inputs.closing.clone()));
        let stderr = Stderr::default();
        let outputs = (
            Output::new(router, &id, TASK_EXEC_STDIO_FILE_DESCRIPTOR_STDOUT),
            Output::new(router, &id, TASK_EXEC_STDIO_FILE_DESCRIPTOR_STDERR),
            stderr.clone(),
        );
        let stdout = stream::try_unfold(outputs, |(mut stdout, complaints, stderr)| async move {
            let next = stdout.next().await.map_err(failed("read from the sandbox")).map_err(io::Error::other)?;
            let Some(data) = next else {
                // Only an end needs explaining, and Modal has kept what was said.
                let _ = timeout(COMPLAINT_TIMEOUT, complaints.collect(&stderr)).await;
                return io::Result::Ok(None);
            };
            Ok(Some((data, (stdout, complaints, stderr))))
        });
        let stdout = StreamReader::new(Box::pin(futures::StreamExt::fuse(stdout)));
        Ok(Process { stream: Box::new(tokio::io::join(stdout, stdin)), stderr })
    }
}

/// If it gives up, the next write to the stream fails.
async fn feed(router: Arc<Router>, exec_id: String, mut written: DuplexStream, closing: CancellationToken) {
    let mut request = TaskExecStdinWriteRequest { task_id: router.task_id(), exec_id, ..Default::default() };
    let mut buffer = BytesMut::new();
    while !request.eof {
        // It grows only for a link that has much to send.
        buffer.reserve((request.data.len() * 4).clamp(16 << 10, WRITE_BYTES));
        closing.run_until_cancelled(written.read_buf(&mut buffer)).await;
        request.offset += request.data.len() as u64;
        request.data = buffer.split().freeze();
        request.eof = request.data.is_empty();
        if router.call("TaskExecStdinWrite", request.clone()).await.is_err() {
            return;
        }
    }
}

struct Output {
    router: Arc<Router>,
    request: TaskExecStdioReadRequest,
    reading: Option<Streaming<TaskExecStdioReadResponse>>,
}

impl Output {
    fn new(router: &Arc<Router>, exec_id: &str, file_descriptor: i32) -> Self {
        let (task_id, exec_id) = (router.task_id(), exec_id.into());
        let request = TaskExecStdioReadRequest { task_id, exec_id, offset: 0, file_descriptor };
        Self { router: router.clone(), request, reading: None }
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Status> {
        let mut retry = Retry::new();
        loop {
            match self.read().await {
                Err(status) => retry.after(status).await?,
                read => return read,
            }
        }
    }

    async fn read(&mut self) -> Result<Option<Bytes>, Status> {
        let mut reading = match self.reading.take() {
            Some(reading) => reading,
            None => self.router.open("TaskExecStdioRead", self.request.clone()).await?,
        };
        let Some(TaskExecStdioReadResponse { data }) = reading.message().await? else { return Ok(None) };
        self.request.offset += data.len() as u64;
        self.reading = Some(reading);
        Ok(Some(data))
    }

    async fn collect(mut self, stderr: &Stderr) {
        while let Ok(Some(data)) = self.next().await {
            stderr.push(&data);
        }
    }
}
