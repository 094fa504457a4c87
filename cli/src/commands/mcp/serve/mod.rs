//! Posel as an MCP server. The host's connection is one session, whose calls are judged as an agent's.

mod handler;
mod questions;

use std::sync::Arc;

use clap::builder::NonEmptyStringValueParser;
use posel_proto::event::Kind;
use posel_proto::{
    Caller, CancelRequest, DeleteSessionRequest, EndEvent, Event, HostedToolsRequest, OpenHostedRequest,
};
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tonic::Streaming;

use self::handler::Handler;
use crate::client::Context;
use crate::commands::run::Permissions;
use crate::error::{Error, Result, SUCCESS};
use crate::render::screen;
use crate::session::signals::Interrupts;

#[derive(clap::Args)]
pub struct Serve {
    /// The host's default targets, and the only ones that it may use
    #[arg(long, value_name = "SELECTOR", value_parser = NonEmptyStringValueParser::new())]
    on: Option<String>,
    /// Only these toolsets, with commas [default: terminal and file, as far as the profile allows them]
    #[arg(short, long, value_delimiter = ',')]
    toolsets: Vec<String>,
    #[command(flatten)]
    permissions: Permissions,
}

impl Serve {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let Self { on, toolsets, permissions: Permissions { read_only, allow, yes } } = self;
        let (mut interrupts, mut client) = (Interrupts::listen()?, context.client().await?);
        // Whether anybody can be asked is for the host to say.
        let caller = Some(Caller { interactive: false, ..context.caller() });
        let (title, on) = ("posel mcp serve".to_owned(), on.unwrap_or_default());
        let request = OpenHostedRequest { caller, title, on, toolsets, read_only, allow, yes };
        let mut events = client.open_hosted(request).await?.into_inner();
        let session = events.message().await?.ok_or_else(|| Error::failed("the controller sent no session"))?.session;
        let offer = client.hosted_tools(HostedToolsRequest { session: session.clone() }).await?.into_inner();

        let handler = Arc::new(Handler::new(client.clone(), session.clone(), offer));
        let mut following = std::pin::pin!(follow(events));
        let served = tokio::select! {
            served = speak(handler.clone()) => served,
            _ = interrupts.next() => Ok(()),
            // A new session would have lost the directory and variables that the host counts on.
            end = &mut following => return Err(Error::Failed(format!("session {session} has ended. {}", end?.error))),
        };
        client.cancel(CancelRequest { session: session.clone(), gently: false }).await?;
        following.await?;
        // Hosts start their servers whether or not they will use them.
        if !handler.was_used() {
            client.delete_session(DeleteSessionRequest { session }).await?;
        }
        served.map(|()| SUCCESS)
    }
}

/// Serves until the host closes stdin.
async fn speak(handler: Arc<Handler>) -> Result<()> {
    match handler.serve(rmcp::transport::stdio()).await {
        Ok(service) => service.waiting().await.map(drop).map_err(Error::failed),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(Error::Failed(format!("the host does not speak MCP: {error}"))),
    }
}

async fn follow(mut events: Streaming<Event>) -> Result<EndEvent> {
    loop {
        match events.message().await?.ok_or_else(|| Error::failed("the controller ended the stream early"))?.kind {
            Some(Kind::End(end)) => return Ok(end),
            Some(Kind::Progress(note)) => screen::progress(&note.text),
            _ => {}
        }
    }
}
