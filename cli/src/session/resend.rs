//! Sending a session's input, and sending it again to a controller that has taken the session over.

use std::collections::VecDeque;

use posel_proto::SessionInput;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::events::Rejoins;
use super::until_moved;
use crate::client::Client;

/// Twice what can be on its way to a target. One of several that is further behind than this is cancelled.
const KEPT_BYTES: usize = 64 << 20;
/// What a message counts as besides its data.
const MESSAGE_BYTES: usize = 128;

/// Returns when no more input is wanted.
pub async fn send(
    mut client: Client,
    source: mpsc::Receiver<SessionInput>,
    rejoins: Option<Rejoins>,
) -> tonic::Result<()> {
    let Some(mut rejoins) = rejoins else {
        return client.send_input(ReceiverStream::new(source)).await.map(drop);
    };
    let mut input = Input { source, kept: VecDeque::new(), weight: 0 };
    loop {
        let (sender, messages) = mpsc::channel(1);
        let call = Box::pin(async {
            tokio::select! {
                answer = client.send_input(ReceiverStream::new(messages)) => answer,
                never = async { input.pump(sender).await; std::future::pending().await } => never,
            }
        });
        until_moved(&mut rejoins, call).await?;
    }
}

struct Input {
    source: mpsc::Receiver<SessionInput>,
    /// Each has its session and offset, so any can be a stream's first.
    kept: VecDeque<SessionInput>,
    weight: usize,
}

impl Input {
    async fn pump(&mut self, sender: mpsc::Sender<SessionInput>) -> Option<()> {
        for message in &self.kept {
            sender.send(message.clone()).await.ok()?;
        }
        loop {
            let mut message = self.source.recv().await?;
            if let Some(last) = self.kept.back() {
                (message.session, message.offset) = (last.session.clone(), last.offset + last.data.len() as u64);
            }
            self.weight += message.data.len() + MESSAGE_BYTES;
            self.kept.push_back(message.clone());
            while self.weight > KEPT_BYTES {
                self.weight -= self.kept.pop_front()?.data.len() + MESSAGE_BYTES;
            }
            sender.send(message).await.ok()?;
        }
    }
}
