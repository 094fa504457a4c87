//! A byte stream to a worker, through the controller that reaches it.

use std::{io, time::Duration};

use async_trait::async_trait;
use futures::{
    FutureExt, Stream, StreamExt,
    future::{BoxFuture, select_ok},
    stream,
};
use posel_backend::{ByteStream, ConnectError, Dial, joined::Elsewhere};
use posel_cluster::Member;
use posel_proto::{TunnelBytes, peer_client::PeerClient};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::io::ReaderStream;
use tonic::{Code, Status, Streaming, transport::Channel};

use crate::{Controller, cluster::Cluster};

const CHUNK_BYTES: usize = 32 << 10;
/// How long a command on `local` waits for the controller on its machine, which may be restarting.
const RESTART_WAIT: Duration = Duration::from_secs(10);

/// The other controllers of this one's cluster.
pub(super) struct Peers(pub Controller);

#[async_trait]
impl Elsewhere for Peers {
    async fn reach(&self, dial: &Dial) -> Option<Result<Box<dyn ByteStream>, ConnectError>> {
        let cluster = self.0.cluster()?;
        let (holders, local) = match &dial.machine {
            None => (cluster.worker_holders(&dial.name), String::new()),
            Some(machine) => {
                let patience = if dial.provision { RESTART_WAIT } else { Duration::ZERO };
                let there = tokio::time::timeout(
                    patience,
                    cluster.until_peers(|peers| peers.iter().any(|peer| peer.machine() == machine)),
                )
                .await;
                (
                    there.ok()?.into_iter().filter(|member| member.machine() == machine).collect(),
                    serde_json::json!(dial.settings).to_string(),
                )
            }
        };
        if holders.is_empty() {
            return None;
        }
        // A machine that has just moved is listed by two, and which of them has it is not known.
        let opening = TunnelBytes { target: dial.name.clone(), local, ..Default::default() };
        let attempts = holders.into_iter().map(|holder| open(&self.0, cluster, holder, opening.clone()).boxed());
        Some(select_ok(attempts).await.map(|(stream, _)| stream))
    }

    async fn is_enrolled(&self, name: &str) -> bool {
        self.0.store.worker(name).await.is_ok_and(|row| row.is_some_and(|row| row.revoked_ms == 0))
    }
}

async fn open(
    controller: &Controller,
    cluster: &Cluster,
    holder: Member,
    opening: TunnelBytes,
) -> Result<Box<dyn ByteStream>, ConnectError> {
    let (near, far) = tokio::io::duplex(2 * CHUNK_BYTES);
    let (from_link, to_link) = tokio::io::split(far);
    let outgoing = stream::iter([opening]).chain(messages(from_link));
    let answer = tokio::select! {
        answer = call(cluster.channel(&holder), outgoing) => answer,
        () = cluster.departed(&holder.id) => Err(Status::unavailable("its controller has left the cluster")),
    };
    let incoming = answer.map_err(|status| match status.code() {
        Code::FailedPrecondition => ConnectError::Refused(status.message().to_owned()),
        _ => ConnectError::Unavailable(status.message().to_owned()),
    })?;
    let controller = controller.clone();
    tokio::spawn(async move {
        let (mut to_link, Some(cluster)) = (to_link, controller.cluster()) else { return };
        // A paused controller breaks no connection.
        tokio::select! {
            _ = pour(incoming, &mut to_link) => {}
            () = cluster.departed(&holder.id) => {}
        }
        drop(to_link.shutdown().await);
    });
    Ok(Box::new(near))
}

// Not an `async fn`: the compiler cannot prove tonic's streaming call `Send` from further up.
fn call(
    channel: Channel,
    outgoing: impl Stream<Item = TunnelBytes> + Send + 'static,
) -> BoxFuture<'static, Result<Streaming<TunnelBytes>, Status>> {
    Box::pin(async move { Ok(PeerClient::new(channel).tunnel(outgoing).await?.into_inner()) })
}

/// The holder's end: passes `incoming` to the worker, and gives what that sends, until either ends.
pub(super) fn carry(worker: Box<dyn ByteStream>, incoming: Streaming<TunnelBytes>) -> impl Stream<Item = TunnelBytes> {
    let (from_worker, mut to_worker) = tokio::io::split(worker);
    // On a task of its own, since the stream is not polled while the other end is behind.
    let pouring = tokio::spawn(async move { pour(incoming, &mut to_worker).await });
    messages(from_worker).take_until(tokio_util::task::AbortOnDropHandle::new(pouring))
}

fn messages(bytes: impl AsyncRead) -> impl Stream<Item = TunnelBytes> {
    let chunks = ReaderStream::with_capacity(bytes, CHUNK_BYTES);
    chunks.filter_map(|data| std::future::ready(data.ok().map(|data| TunnelBytes { data, ..Default::default() })))
}

async fn pour(mut messages: Streaming<TunnelBytes>, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    while let Some(message) = messages.message().await.map_err(io::Error::other)? {
        to.write_all(&message.data).await?;
    }
    Ok(())
}
