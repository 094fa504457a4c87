//! The SOCKS5 proxy through which a context makes every connection. Chromium hands over the name, so the address
//! that is checked is the one that is dialled, for redirects, frames, workers and WebSockets alike.

use std::{
    io::{self, ErrorKind},
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use posel_http::Policy;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use crate::activity::Activity;

const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const CONNECT: u8 = 1;
const BY_NAME: u8 = 3;
const SUCCEEDED: [u8; 10] = [VERSION, 0, 0, 1, 0, 0, 0, 0, 0, 0];
const NOT_ALLOWED: [u8; 10] = [VERSION, 2, 0, 1, 0, 0, 0, 0, 0, 0];
/// For each of a name's addresses.
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Dropping it ends its connections.
pub struct Proxy {
    pub address: SocketAddr,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(policy: Policy, activity: Arc<Activity>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                match listener.accept().await {
                    Ok((client, _)) => drop(connections.spawn(relay(client, policy.clone(), activity.clone()))),
                    // Out of descriptors, for now.
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, _task: AbortOnDropHandle::new(task) })
    }
}

async fn relay(mut client: TcpStream, policy: Policy, activity: Arc<Activity>) -> io::Result<()> {
    let (host, port) = destination(&mut client).await?;
    let mut server = match dial(&policy, &host, port).await {
        Ok(server) => server,
        Err(why) => {
            // SOCKS cannot carry the reason.
            activity.connection_failed(format!("no connection to {host}:{port}: {why}"));
            return client.write_all(&NOT_ALLOWED).await;
        }
    };
    [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    client.write_all(&SUCCEEDED).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

/// Chromium sends even an address as a name.
async fn destination(client: &mut TcpStream) -> io::Result<(String, u16)> {
    expect(client, [VERSION]).await?;
    counted(client).await?;
    client.write_all(&[VERSION, NO_AUTHENTICATION]).await?;
    expect(client, [VERSION, CONNECT, 0, BY_NAME]).await?;
    let host = String::from_utf8(counted(client).await?).map_err(io::Error::other)?;
    Ok((host, client.read_u16().await?))
}

async fn expect<const N: usize>(client: &mut TcpStream, expected: [u8; N]) -> io::Result<()> {
    let mut bytes = [0; N];
    client.read_exact(&mut bytes).await?;
    if bytes == expected { Ok(()) } else { Err(ErrorKind::InvalidData.into()) }
}

async fn counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn dial(policy: &Policy, host: &str, port: u16) -> io::Result<TcpStream> {
    let mut outcome = Err(ErrorKind::AddrNotAvailable.into());
    for address in policy.resolve(host, port).await.map_err(io::Error::other)? {
        let attempt = tokio::time::timeout(CONNECT_DEADLINE, TcpStream::connect(address)).await;
        outcome = attempt.unwrap_or_else(|late| Err(late.into()));
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}
