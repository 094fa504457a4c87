//! Where a resumed session left off.

use posel_proto::event::Kind;
use posel_proto::{AttachRequest, Event};

use crate::client::Client;
use crate::error::Result;
use crate::render::transcript::{Mode, Transcript};
use crate::render::{View, screen};
use crate::session::{Opening, Session};

/// Shows the operator's last message, and the last thing that the model said to it.
pub async fn show(client: &Client, session: &str) -> Result<()> {
    let request = AttachRequest { session: session.to_owned(), ..Default::default() };
    let mut last = LastExchange::default();
    Session::watch(client, Opening::Attach(request)).await?.follow(&mut last, false).await?;
    screen::note("");
    let mut transcript = Transcript::new(Mode::Watching);
    last.message.iter().chain(&last.reply).try_for_each(|event| transcript.show(event))
}

#[derive(Default)]
struct LastExchange {
    message: Option<Event>,
    reply: Option<Event>,
}

impl View for LastExchange {
    fn show(&mut self, event: &Event) -> Result<()> {
        match &event.kind {
            Some(Kind::User(_)) => (self.message, self.reply) = (Some(event.clone()), None),
            Some(Kind::Reply(reply)) if !reply.text.trim().is_empty() => self.reply = Some(event.clone()),
            _ => {}
        }
        Ok(())
    }
}
