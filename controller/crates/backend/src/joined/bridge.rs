//! A joined machine's end: it passes bytes between the controller and the machine's own local worker.

use std::io;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::{Instance, OPEN, PING, RELAY_BYTES, REPLACED, REVOKED};
use crate::launch::Launch;
use crate::local::Local;
use crate::{ByteStream, Settings};

const WORKER_IDLE_SECONDS: u64 = 300;
/// A controller pings every link more often than this, so a link that is silent for so long is dead.
const SILENCE: Duration = Duration::from_secs(120);

pub struct Bridge {
    local: Local,
    launch: Launch,
    instance: Instance,
}

/// Why a stream is no longer parked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Parting {
    /// It has become a link, which runs by itself. Park another.
    Opened,
    Revoked,
    /// Another process has connected with the same key.
    Replaced,
}

impl Bridge {
    /// `settings.store_id` names the controller, and `name` is this machine's name there.
    pub fn new(settings: Settings, name: &str) -> io::Result<Arc<Self>> {
        let mut instance = Instance::default();
        getrandom::fill(&mut instance).map_err(io::Error::other)?;
        instance[..8].copy_from_slice(&(UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64).to_be_bytes());
        let launch = Launch::of(&[&settings.store_id, name], WORKER_IDLE_SECONDS);
        Ok(Arc::new(Self { local: Local::new(Arc::new(settings)), launch, instance }))
    }

    /// Parks a stream at the controller. `admitted` is called whenever the controller shows that it holds it,
    /// which it must do within `patience`.
    pub async fn park(
        self: &Arc<Self>,
        mut stream: impl ByteStream + 'static,
        patience: Duration,
        mut admitted: impl FnMut(),
    ) -> io::Result<Parting> {
        stream.write_all(&self.instance).await?;
        loop {
            stream.flush().await?;
            match timeout(patience, stream.read_u8()).await?? {
                PING => {
                    admitted();
                    stream.write_u8(PING).await?;
                }
                OPEN => {
                    tokio::spawn(self.clone().open(stream));
                    return Ok(Parting::Opened);
                }
                REVOKED => return Ok(Parting::Revoked),
                REPLACED => return Ok(Parting::Replaced),
                other => return Err(io::Error::other(format!("the controller sent the unknown order {other}"))),
            }
        }
    }

    async fn open(self: Arc<Self>, mut stream: impl ByteStream) -> io::Result<()> {
        let worker = self.local.reach_current(&self.launch).await;
        let mut error = worker.as_ref().err().map(ToString::to_string).unwrap_or_default().into_bytes();
        error.truncate(u16::MAX.into());
        stream.write_u16(error.len() as u16).await?;
        stream.write_all(&error).await?;
        stream.flush().await?;
        splice(stream, worker.map_err(io::Error::other)?).await
    }
}

/// Passes bytes both ways until either side ends, or the network has been silent for too long.
pub(super) async fn splice(network: impl ByteStream, other: impl ByteStream) -> io::Result<()> {
    let (from_network, to_network) = tokio::io::split(network);
    let (from_other, to_other) = tokio::io::split(other);
    tokio::select! {
        ended = pump(from_network, to_other, SILENCE) => ended,
        ended = pump(from_other, to_network, Duration::MAX) => ended,
    }
}

async fn pump(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, patience: Duration) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(RELAY_BYTES);
    while timeout(patience, from.read_buf(&mut buffer)).await?? > 0 {
        to.write_all(&buffer).await?;
        to.flush().await?;
        buffer.clear();
    }
    Ok(())
}
