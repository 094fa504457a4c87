//! A way to the daemon through a public TCP port, for sandboxes that offer no other stream.
//!
//! ```text
//! controller ── the vendor's API ──▶ `admit DIGEST` ──▶ passes
//!      └─────── WebSocket, bearing the secret ──▶ gate ──▶ daemon
//! ```
//!
//! A controller makes up a secret for each connection, and has its SHA-256 admitted by a command, which only the
//! vendor's credentials can start. So no secret is stored or shared, and one that was overheard is already spent.
//! The daemon hears nothing of strangers, so they cannot keep it alive.

mod passes;

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::accept_hdr_async_with_config;
use tokio_tungstenite::tungstenite::handshake::server::{ErrorResponse, Request, Response};
use tokio_tungstenite::tungstenite::http::{StatusCode, header};

use self::passes::{Digest, Passes};
use super::address::{Addresses, Claim};
use super::links::{ACCEPT_PAUSE, Links};
use super::{Options, starter};
use crate::system::{failed, socket};

/// Beyond this the oldest makes way, so connections that say nothing cannot lock a controller out.
const MAX_HANDSHAKES: usize = 128;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const ADMITTED: u8 = b'+';

/// Runs the daemon in the foreground, with a gate on `port`.
pub fn expose(port: u16, options: Options) -> io::Result<()> {
    let claims = (super::claim(&options)?, Addresses::of(&gate_identity(&options)).claim()?);
    let (Claim::Won { address, listener }, Claim::Won { listener: admissions, .. }) = claims else {
        return Err(io::Error::other("the worker is running already"));
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (public, admissions, passes) = runtime.block_on(async {
        let public = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await;
        let public = public.map_err(failed(format_args!("listen on port {port}")))?;
        io::Result::Ok((
            public,
            Links::new(UnixListener::from_std(admissions)?, false),
            Passes::new(link_to(&address)?),
        ))
    })?;
    // On a thread of its own, a flood takes no turns from the daemon. It ends with the process.
    std::thread::Builder::new().spawn(move || {
        runtime.block_on(async { tokio::join!(greet(public, &passes), take_admissions(admissions, &address, &passes)) })
    })?;
    super::run(options, listener)
}

/// Lets one connection through the gate: that which bears the secret with this SHA-256.
pub fn admit(digest: &str, options: Options) -> io::Result<()> {
    let mut bytes = Digest::default();
    hex::decode_to_slice(digest, &mut bytes).map_err(|_| io::Error::other("admit takes a SHA-256 in hex"))?;
    let (_, mut gate) = starter::reach(&Options { identity: gate_identity(&options), may_start: false, ..options })?;
    gate.write_all(&bytes).and_then(|()| gate.read_exact(&mut [0])).map_err(failed("reach the worker"))
}

fn gate_identity(options: &Options) -> String {
    format!("{}/gate", options.identity)
}

fn link_to(daemon: &str) -> io::Result<UnixStream> {
    let link = socket::connect(daemon)?;
    link.set_nonblocking(true)?;
    UnixStream::from_std(link)
}

async fn take_admissions(admissions: Links, daemon: &str, passes: &Arc<Passes>) {
    loop {
        let mut asker = admissions.accept().await;
        let admit = async {
            let mut digest = Digest::default();
            asker.read_exact(&mut digest).await?;
            passes.add(digest, link_to(daemon)?);
            asker.write_u8(ADMITTED).await
        };
        // An asker that gets no answer reports it.
        let _ = timeout(HANDSHAKE_TIMEOUT, admit).await;
    }
}

async fn greet(public: TcpListener, passes: &Arc<Passes>) {
    let mut handshakes = VecDeque::<AbortHandle>::new();
    loop {
        let Ok((visitor, _)) = public.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        handshakes.retain(|handshake| !handshake.is_finished());
        if handshakes.len() == MAX_HANDSHAKES {
            handshakes.pop_front().inspect(AbortHandle::abort);
        }
        let handshake = timeout(HANDSHAKE_TIMEOUT, shake_hands(visitor, passes.clone()));
        handshakes.push_back(tokio::spawn(handshake).abort_handle());
        // Those who have spoken get their turn before the next one can push them out.
        tokio::task::yield_now().await;
    }
}

async fn shake_hands(visitor: TcpStream, passes: Arc<Passes>) {
    let _ = visitor.set_nodelay(true);
    let mut link = None;
    let check = |request: &Request, response: Response| {
        let bearer = request.headers().get(header::AUTHORIZATION);
        link = bearer.and_then(|bearer| passes.redeem(bearer.as_bytes().strip_prefix(b"Bearer ")?));
        link.as_ref().map(|_| response).ok_or_else(|| {
            let mut refusal = ErrorResponse::default();
            *refusal.status_mut() = StatusCode::UNAUTHORIZED;
            refusal
        })
    };
    let socket = accept_hdr_async_with_config(visitor, check, Some(posel_websocket::limits())).await;
    if let (Ok(socket), Some(link)) = (socket, link) {
        // Detached, since a link is out of reach of the limits on handshakes.
        tokio::spawn(posel_websocket::relay(socket, link));
    }
}
