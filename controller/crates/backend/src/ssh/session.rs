//! A logged-in connection, and commands on it.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use russh::client::{Handle, Msg};
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf};
use tokio::time::timeout;
use tokio_util::io::StreamReader;

use super::handshake::Events;
use super::host::Host;
use super::login::reply_timeout;
use super::options::wildcard_matches;
use super::transport::Proxy;
use crate::ConnectError;
use crate::bootstrap::{Process, Shell, Stderr};

/// It closes when the last stream that runs over it is dropped.
pub(super) struct Connection {
    pub handle: Handle<Events>,
    pub host: Arc<Host>,
    pub _jump: Option<Arc<Connection>>,
    pub _proxy: Option<Proxy>,
}

#[async_trait]
impl Shell for Arc<Connection> {
    async fn run(&self, script: &str) -> Result<Process, ConnectError> {
        let starting = async {
            let (incoming, outgoing) = self.handle.channel_open_session().await?.split();
            for (name, value) in environment(&self.host) {
                outgoing.set_env(false, name, value).await?;
            }
            // This much means the same in every login shell, csh and fish included.
            outgoing.exec(true, format!("exec sh -c '{script}'")).await?;
            Ok((incoming, outgoing))
        };
        let (incoming, outgoing) = timeout(reply_timeout(&self.host), starting)
            .await
            .unwrap_or(Err(russh::Error::ConnectionTimeout))
            .map_err(|error| ConnectError::Unavailable(format!("{} opened no session: {error}", self.host)))?;

        let (input, stderr) = (Box::pin(outgoing.make_writer()), Stderr::default());
        let session =
            Session { incoming, outgoing: Arc::new(outgoing), stderr: stderr.clone(), _connection: self.clone() };
        let output = futures::stream::unfold(session, |mut session| async { Some((session.read().await?, session)) });
        let output = StreamReader::new(Box::pin(futures::StreamExt::fuse(output)));
        Ok(Process { stream: Box::new(tokio::io::join(output, input)), stderr })
    }
}

struct Session {
    incoming: ChannelReadHalf,
    outgoing: Arc<ChannelWriteHalf<Msg>>,
    stderr: Stderr,
    _connection: Arc<Connection>,
}

impl Session {
    /// The next piece of stdout, or None at its end.
    async fn read(&mut self) -> Option<io::Result<Bytes>> {
        loop {
            match self.incoming.wait().await {
                Some(ChannelMsg::Data { data }) => return Some(Ok(data)),
                Some(ChannelMsg::ExtendedData { data, .. }) => self.stderr.push(&data),
                Some(ChannelMsg::Failure) => {
                    self.stderr.push(b"the server refused to run a command");
                    return None;
                }
                Some(ChannelMsg::Eof | ChannelMsg::Close) => return None,
                Some(_) => {}
                None => {
                    return Some(Err(io::Error::new(io::ErrorKind::ConnectionAborted, "the SSH connection was lost")));
                }
            }
        }
    }
}

impl Drop for Session {
    /// russh does not close a channel that is dropped, and open ones count towards the server's `MaxSessions`.
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let outgoing = self.outgoing.clone();
            runtime.spawn(async move { outgoing.close().await });
        }
    }
}

/// The variables of `SendEnv` and `SetEnv`.
fn environment(host: &Host) -> Vec<(String, String)> {
    let patterns = host.options.all("sendenv");
    let sent = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, _)| patterns.iter().any(|pattern| wildcard_matches(pattern, name)));
    let set = host.options.all("setenv").iter().filter_map(|pair| pair.split_once('='));
    sent.chain(set.map(|(name, value)| (name.to_owned(), value.to_owned()))).collect()
}
