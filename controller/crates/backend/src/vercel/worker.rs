//! The worker in a sandbox: putting it there, and getting through its gate.

use std::io::{self, Write};
use std::time::Duration;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::StatusCode;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::api::{Address, Api, Command};
use super::failure::{Failure, ended};
use crate::ConnectError;
use crate::bootstrap::printable;
use crate::carried::Carried;
use crate::launch::Launch;

/// Unusual, so that it is not one that a task's own server wants.
pub(super) const PORT: u16 = 7471;
/// Any image's user can write there, and `rm -rf /tmp/*` spares it.
const DIRECTORY: &str = "/tmp/.posel";
const ARCHITECTURE: &str = "x86_64";
const EXPOSE: &str = "expose";
const LAST_WORDS_TIMEOUT: Duration = Duration::from_secs(2);

/// Packed once, however large the pool.
static PACKAGE: OnceCell<Package> = OnceCell::const_new();

struct Package {
    /// This controller's own, so that it never writes over a program that another has just started.
    path: String,
    archive: Bytes,
}

pub(super) struct Worker<'a> {
    pub api: &'a Api,
    pub address: &'a Address,
    pub launch: &'a Launch,
}

/// The workers that were ever started in a sandbox. At most one of them got to run.
pub(super) async fn started(api: &Api, address: &Address) -> Result<Vec<Command>, Failure> {
    let mut commands = api.commands(address).await?;
    commands.retain(|command| command.args.first().is_some_and(|mode| mode == EXPOSE));
    Ok(commands)
}

impl Worker<'_> {
    pub async fn install(&self, workspace: &str) -> Result<Command, ConnectError> {
        // Not every image has the directory, and one that cannot have it is still of use.
        let (program, _) = tokio::join!(self.upload(), self.api.make_directory(self.address, workspace));
        let mut arguments = vec![EXPOSE.to_owned(), PORT.to_string(), "--lease".to_owned()];
        arguments.extend(self.launch.arguments(Carried::for_architecture(ARCHITECTURE)?.hash()));
        self.api.start(self.address, program?, &arguments).await.map_err(Failure::in_sandbox)
    }

    /// Makes up a secret that opens the gate once. Only its digest goes through Vercel's API.
    pub async fn admit(&self, worker: &Command) -> Result<String, ConnectError> {
        let mut bits = [0; 32];
        getrandom::fill(&mut bits).map_err(|error| ConnectError::Refused(format!("cannot make a secret: {error}")))?;
        let secret = hex::encode(bits);
        let mut arguments = vec!["admit".to_owned(), hex::encode(Sha256::digest(&secret))];
        // The build names a worker that is being started, and this starts none.
        arguments.extend(self.launch.arguments("0"));

        let mut ran = self.api.run(self.address, &worker.name, &arguments).await;
        // A command may have deleted the program.
        if matches!(ran, Ok((Some(126 | 127), _)) | Err(Failure { status: Some(StatusCode::BAD_REQUEST), .. })) {
            ran = self.api.run(self.address, self.upload().await?, &arguments).await;
        }
        let complaint = match ran.map_err(Failure::in_sandbox)? {
            (Some(0), _) => return Ok(secret),
            (_, complaint) => printable(&complaint),
        };
        Err(match self.api.output(self.address, &worker.id, LAST_WORDS_TIMEOUT).await {
            Err(failure) if failure.is_gone() => ended(),
            Ok(last_words) if !last_words.is_empty() => ConnectError::Refused(format!(
                "the worker does not run in the Vercel sandbox: {}",
                printable(&last_words)
            )),
            _ => ConnectError::Unavailable(format!("cannot reach the worker in the Vercel sandbox: {complaint}")),
        })
    }

    /// Gives the program's path.
    async fn upload(&self) -> Result<&'static str, ConnectError> {
        let package = PACKAGE.get_or_try_init(|| async {
            let binary = Carried::for_architecture(ARCHITECTURE)?.binary()?;
            let packed = tokio::task::spawn_blocking(|| pack(binary)).await.unwrap_or_else(|error| Err(error.into()));
            packed.map_err(|error| ConnectError::Refused(format!("cannot pack the worker: {error}")))
        });
        let package = package.await?;
        self.api.upload(self.address, package.archive.clone()).await.map_err(Failure::in_sandbox)?;
        Ok(&package.path)
    }
}

fn pack(binary: &[u8]) -> io::Result<Package> {
    let path = format!("{DIRECTORY}/posel-worker-{:08x}", fastrand::u32(..));
    let mut header = tar::Header::new_ustar();
    header.set_size(binary.len() as u64);
    header.set_mode(0o755);
    header.set_uid(0);
    header.set_gid(0);
    let mut tar = tar::Builder::new(Vec::new());
    tar.append_data(&mut header, path.trim_start_matches('/'), binary)?;
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&tar.into_inner()?)?;
    Ok(Package { path, archive: gzip.finish()?.into() })
}
