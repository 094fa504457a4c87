//! The byte streams that SSH can be spoken over, other than a jump host's channel.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::process::Stdio;
use std::time::Duration;

use futures::future::select_ok;
use tokio::io::{AsyncReadExt, BufReader};
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio::process::Command;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::host::Host;
use crate::bootstrap::Stderr;
use crate::{ByteStream, ConnectError};

/// russh reads each packet in two parts; with a buffer, several packets cost one system call.
const READ_BUFFER_BYTES: usize = 64 * 1024;
/// How long one address of a name is tried alone. A dead IPv6 route must not use up the whole timeout.
const ADDRESS_HEAD_START: Duration = Duration::from_millis(250);
const LAST_WORDS_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) async fn tcp(host: &Host) -> Result<Box<dyn ByteStream>, ConnectError> {
    let source = host.options.get("bindaddress").map(|address| {
        address.parse().map_err(|_| ConnectError::Refused(format!("BindAddress {address} is not an IP address")))
    });
    let stream = connect_to_any_address(host, source.transpose()?)
        .await
        .map_err(|error| ConnectError::Unavailable(format!("cannot connect to port {}: {error}", host.port)))?;
    Ok(Box::new(BufReader::with_capacity(READ_BUFFER_BYTES, stream)))
}

async fn connect_to_any_address(host: &Host, source: Option<IpAddr>) -> io::Result<TcpStream> {
    let wanted = |address: &SocketAddr| match host.options.get("addressfamily") {
        Some("inet") => address.is_ipv4(),
        Some("inet6") => address.is_ipv6(),
        _ => true,
    };
    let addresses = lookup_host((&*host.hostname, host.port)).await?.filter(wanted);
    let attempts: Vec<Pin<Box<_>>> = (0..)
        .zip(addresses)
        .map(|(position, address)| {
            Box::pin(async move {
                if position > 0 {
                    sleep(ADDRESS_HEAD_START * position).await;
                }
                let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
                socket.set_nodelay(true)?;
                source.map_or(Ok(()), |source| socket.bind((source, 0).into()))?;
                socket.connect(address).await
            })
        })
        .collect();
    if attempts.is_empty() {
        return Err(io::Error::other("it has no address of the configured AddressFamily"));
    }
    Ok(select_ok(attempts).await?.0)
}

/// A running `ProxyCommand`, which is killed when this is dropped.
pub(super) struct Proxy {
    stderr: Stderr,
    process: AbortOnDropHandle<()>,
}

impl Proxy {
    pub fn start(command: &str) -> Result<(Self, Box<dyn ByteStream>), ConnectError> {
        let shell = std::env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or_else(|| "/bin/sh".into());
        let refuse = |why: String| ConnectError::Refused(format!("cannot start ProxyCommand {command:?}: {why}"));
        let mut child = Command::new(shell)
            .args(["-c", &format!("exec {command}")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| refuse(error.to_string()))?;
        let (Some(input), Some(output), Some(mut errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(refuse("it has no pipes".to_owned()));
        };
        let stderr = Stderr::default();
        let kept = stderr.clone();
        let process = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut buffer = [0; 1024];
            while let Ok(length @ 1..) = errors.read(&mut buffer).await {
                kept.push(&buffer[..length]);
            }
            _ = child.wait().await;
        }));
        let stream = tokio::io::join(BufReader::with_capacity(READ_BUFFER_BYTES, output), input);
        Ok((Self { stderr, process }, Box::new(stream)))
    }

    /// Adds what the command had to say to a description of what went wrong.
    pub async fn explain(self, failure: &str) -> String {
        _ = timeout(LAST_WORDS_TIMEOUT, self.process).await;
        self.stderr.explain(&format!("{failure}, through ProxyCommand"))
    }
}
