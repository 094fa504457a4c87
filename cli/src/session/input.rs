//! Sending stdin to the targets of an `exec`.

use std::io::{self, IsTerminal};

use posel_proto::SessionInput;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::Session;
use crate::error::Error;
use crate::render::screen;
use crate::stdin;

pub struct Forwarding {
    begin: Option<oneshot::Sender<usize>>,
    task: AbortOnDropHandle<Error>,
}

impl Forwarding {
    pub fn spawn(session: &Session) -> Self {
        let ((begin, targets), (sender, messages)) = (oneshot::channel(), mpsc::channel(1));
        let (sending, session) = (session.send_input(messages), session.id().to_owned());
        let task = tokio::spawn(async move {
            // The controller cancels a command whose input breaks off, and a lost controller shows in the events.
            let send = async {
                match sending.await {
                    Err(status) if std::error::Error::source(&status).is_none() => screen::error(status.message()),
                    _ => {}
                }
                std::future::pending().await
            };
            let feed = async {
                // What is typed goes to one target only: nobody means to type into a fleet.
                let wanted = !io::stdin().is_terminal() || targets.await == Ok(1);
                match feed(&sender, session, wanted).await {
                    Ok(()) => std::future::pending().await,
                    Err(source) => Error::Io { action: "read stdin", source },
                }
            };
            tokio::select! { never = send => never, error = feed => error }
        });
        Self { begin: Some(begin), task: AbortOnDropHandle::new(task) }
    }

    pub fn begin(&mut self, targets: usize) {
        if let Some(begin) = self.begin.take() {
            let _ = begin.send(targets);
        }
    }

    /// Completes only if stdin cannot be read. No end of input is sent then, so a part is never taken for the whole.
    pub async fn failure(&mut self) -> Error {
        (&mut self.task).await.unwrap_or_else(Error::failed)
    }
}

async fn feed(sender: &mpsc::Sender<SessionInput>, mut session: String, wanted: bool) -> io::Result<()> {
    if wanted {
        let mut chunks = stdin::chunks();
        while let Some(data) = chunks.recv().await.transpose()? {
            if sender
                .send(SessionInput { session: std::mem::take(&mut session), data, ..Default::default() })
                .await
                .is_err()
            {
                return Ok(());
            }
        }
    }
    let _ = sender.send(SessionInput { session, close: true, ..Default::default() }).await;
    Ok(())
}
