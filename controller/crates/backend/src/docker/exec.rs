//! A program in a running container, as a byte stream.

use std::io;

use async_trait::async_trait;
use bollard::Docker;
use bollard::container::LogOutput;
use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use futures::TryStreamExt;
use tokio_util::io::StreamReader;

use super::engine::failed;
use crate::ConnectError;
use crate::bootstrap::{Process, Shell, Stderr};

/// The engine sends at most 32 KiB in a frame.
const READ_BYTES: usize = 64 << 10;

pub(super) struct Exec<'a> {
    pub docker: &'a Docker,
    pub container: &'a str,
    pub user: Option<String>,
    /// `NAME=value` entries, added to the container's own.
    pub environment: Vec<String>,
}

impl Exec<'_> {
    pub async fn spawn(&self, command: Vec<String>) -> Result<Process, ConnectError> {
        let config = ExecConfig {
            cmd: Some(command),
            user: self.user.clone(),
            env: Some(self.environment.clone()),
            // The container's own directory may have been removed since it started.
            working_dir: Some("/".into()),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..Default::default()
        };
        let failed = failed("run a program in the container");
        let exec = self.docker.create_exec(self.container, config).await.map_err(&failed)?;
        let options = StartExecOptions { output_capacity: Some(READ_BYTES), ..Default::default() };
        let StartExecResults::Attached { output, input } =
            self.docker.start_exec(&exec.id, Some(options)).await.map_err(&failed)?
        else {
            return Err(ConnectError::Unavailable("the Docker engine did not attach to the program".into()));
        };

        let stderr = Stderr::default();
        let collected = stderr.clone();
        let stdout = output.map_err(io::Error::other).map_ok(move |frame| match frame {
            LogOutput::StdErr { message } => {
                collected.push(&message);
                bytes::Bytes::new()
            }
            other => other.into_bytes(),
        });
        Ok(Process { stream: Box::new(tokio::io::join(StreamReader::new(stdout), input)), stderr })
    }
}

#[async_trait]
impl Shell for Exec<'_> {
    async fn run(&self, script: &str) -> Result<Process, ConnectError> {
        self.spawn(["sh", "-c", script].map(String::from).into()).await
    }
}
