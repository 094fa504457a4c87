//! Starting the profile's `posel serve` in the background.

use std::fs::OpenOptions;
use std::io::{Read, Seek};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use posel_config::Profile;
use tokio::process::Command;
use tonic::transport::Channel;

use super::connect_unix;
use crate::error::{Error, Result};

const START_DEADLINE: Duration = Duration::from_secs(30);
/// A controller that exits at once may have lost a race with another, which is about to listen.
const RIVAL_DEADLINE: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub async fn start(profile: &Profile) -> Result<Channel> {
    let log_path = profile.dir().join("serve.log");
    let spawn = || {
        let log = OpenOptions::new().create(true).read(true).append(true).mode(0o600).open(&log_path)?;
        let logged_before = log.metadata()?.len();
        let child = Command::new(std::env::current_exe()?)
            .args(["--profile", profile.name(), "serve", "--detached"])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log.try_clone()?)
            .spawn()?;
        Ok((child, log, logged_before))
    };
    let (mut child, mut log, logged_before) = spawn().map_err(Error::io("start `posel serve`"))?;

    let mut deadline = Instant::now() + START_DEADLINE;
    let mut exit = None;
    while Instant::now() < deadline {
        if let Ok(channel) = connect_unix(profile.socket_path()).await {
            return Ok(channel);
        }
        if let (None, Ok(Some(status))) = (exit, child.try_wait()) {
            exit = Some(status);
            deadline = Instant::now() + RIVAL_DEADLINE;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }

    let mut said = String::new();
    log.seek(std::io::SeekFrom::Start(logged_before))
        .and_then(|_| log.read_to_string(&mut said))
        .map_err(Error::io("read the log of `posel serve`"))?;
    let cause = said.trim().trim_start_matches("posel: ");
    Err(match exit {
        Some(status) if status.code() == Some(2) => Error::usage(cause),
        Some(_) => Error::Failed(format!("`posel serve` did not start: {cause}")),
        None => Error::Failed(format!("`posel serve` did not start in time: see {}", log_path.display())),
    })
}
