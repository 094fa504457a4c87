//! Accepts connections from controllers, and counts them.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::future::poll_fn;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{UnixListener, UnixStream};
use tonic::transport::server::Connected;

use crate::system::socket::Peer;

/// A failure to accept means that descriptors or memory have run out, and trying again at once would spin.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// A controller pings every 5 s. A cloud vendor keeps the stream of a dead one open.
const LEASED_SILENCE: Duration = Duration::from_secs(15);

pub struct Links {
    listener: Mutex<Option<UnixListener>>,
    /// When each link last brought something.
    heard: Mutex<Vec<Weak<Mutex<Instant>>>>,
    /// A link that has been silent for so long does not count.
    silence: Duration,
}

impl Links {
    pub fn new(listener: UnixListener, lease: bool) -> Self {
        let silence = if lease { LEASED_SILENCE } else { Duration::MAX };
        Self { listener: Mutex::new(Some(listener)), heard: Mutex::default(), silence }
    }

    pub fn count(&self) -> usize {
        self.heard.lock().iter().filter_map(Weak::upgrade).filter(|heard| heard.lock().elapsed() < self.silence).count()
    }

    /// Frees the address for the next daemon.
    pub fn stop_listening(&self) {
        self.listener.lock().take();
    }

    pub fn is_listening(&self) -> bool {
        self.listener.lock().is_some()
    }

    /// The next connection from this user.
    pub async fn accept(&self) -> Link {
        loop {
            let accepted = poll_fn(|context| match &*self.listener.lock() {
                Some(listener) => listener.poll_accept(context),
                None => Poll::Pending,
            });
            match accepted.await {
                Ok((socket, _)) if Peer::of(&socket).is_some_and(|peer| peer.is_own()) => {
                    let heard = Arc::new(Mutex::new(Instant::now()));
                    let mut links = self.heard.lock();
                    links.retain(|link| link.strong_count() > 0);
                    links.push(Arc::downgrade(&heard));
                    return Link { socket, heard };
                }
                Ok(_stranger) => {}
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    }
}

pub struct Link {
    socket: UnixStream,
    heard: Arc<Mutex<Instant>>,
}

impl Connected for Link {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl AsyncRead for Link {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.socket).poll_read(context, buffer);
        if read.is_ready() {
            *self.heard.lock() = Instant::now();
        }
        read
    }
}

impl AsyncWrite for Link {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, data)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, data)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
