//! HTTP/2 over a back end's byte stream.

use std::error::Error;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper_util::rt::TokioIo;
use posel_proto::worker_client::WorkerClient;
use posel_proto::{DescribeRequest, MAX_MESSAGE_BYTES, RetireRequest, WINDOW_BYTES, WorkerInfo};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::transport::{Channel, Endpoint};

use crate::carried::Carried;
use crate::{ByteStream, ConnectError};

const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
/// More than a request's headers take.
const HEADERS_BYTES: usize = 128;
const FRAME_BYTES: u32 = 256 << 10;
/// The most that HTTP/2 allows, so that streams which nobody reads do not hold up the others.
const CONNECTION_WINDOW_BYTES: u32 = (1 << 31) - 1;

/// One connection to one worker. It never reconnects, since another stream might lead to another incarnation.
pub(crate) struct Connection {
    pub client: WorkerClient<Channel>,
    pub info: WorkerInfo,
    pub closed: CancellationToken,
}

impl Connection {
    pub async fn open(stream: Box<dyn ByteStream>) -> Result<Self, ConnectError> {
        let closed = CancellationToken::new();
        let mut stream = Some(Watched { stream, yielded: false, _closed: closed.clone().drop_guard() });
        let spent = closed.clone();
        let connector = tower::service_fn(move |_| {
            std::future::ready(stream.take().map(TokioIo::new).ok_or_else(|| {
                spent.cancel();
                io::Error::new(io::ErrorKind::NotConnected, "the link to the worker is closed")
            }))
        });
        let channel = Endpoint::from_static("http://worker")
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            .connect_with_connector(connector)
            .await
            .map_err(|error| no_answer(&error))?;
        let mut client = WorkerClient::new(channel)
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        let described = tokio::time::timeout(PING_INTERVAL + PING_TIMEOUT, client.describe(DescribeRequest {})).await;
        let info = described.map_err(|error| no_answer(&error))?.map_err(|status| no_answer(&status))?.into_inner();
        Ok(Self { client, info, closed })
    }

    /// Asks a worker that is not the one we carry to exit, and says whether it is leaving.
    pub async fn retire_if_outdated(&self) -> bool {
        let ours = Carried::for_architecture(&self.info.architecture);
        ours.is_ok_and(|ours| ours.hash() != self.info.build) && self.retire().await
    }

    /// Asks the worker to exit, and says whether it is leaving. One that is busy stays.
    pub async fn retire(&self) -> bool {
        match self.client.clone().retire(RetireRequest {}).await {
            Ok(response) => response.into_inner().retiring,
            // It may have left before its answer did.
            Err(_) => true,
        }
    }
}

fn no_answer(error: &(dyn Error + 'static)) -> ConnectError {
    ConnectError::Unavailable(format!("the worker did not answer: {}", root_cause(error)))
}

/// Transport errors wrap their reason in layers that say only which library passed it on.
pub(crate) fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a dyn Error {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error)
}

/// HTTP/2 drops its stream when the connection ends for any reason, which makes that the one sure sign of it.
struct Watched {
    stream: Box<dyn ByteStream>,
    yielded: bool,
    _closed: DropGuard,
}

impl Watched {
    /// hyper queues a request's body only after its headers have been offered for writing. Letting it run once before
    /// a small write puts both in one packet, which wakes each process on the way to the worker once.
    fn poll_gathered(&mut self, cx: &mut Context<'_>, bytes: usize) -> Poll<()> {
        self.yielded = !self.yielded && bytes < HEADERS_BYTES;
        if self.yielded {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(())
    }
}

impl AsyncRead for Watched {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.poll_gathered(cx, data.len()));
        Pin::new(&mut self.stream).poll_write(cx, data)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_gathered(cx, data.iter().map(|slice| slice.len()).sum()));
        Pin::new(&mut self.stream).poll_write_vectored(cx, data)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        // The drop that follows closes the stream. Waiting for a dead peer here would keep the link looking alive.
        Poll::Ready(Ok(()))
    }
}
