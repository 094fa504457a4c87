//! Reaching a server over its transport, and keeping the session that this begins.

use rmcp::{
    ClientHandler, RoleClient,
    model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion, SubscriptionFilter},
    service::{
        ClientInitializeError, ClientLifecycleMode, NotificationContext, RunningService, serve_client_with_lifecycle,
    },
    transport::{StreamableHttpClientTransport, async_rw::AsyncRwTransport, auth::AuthClient},
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{BRIEF, MAX_MESSAGE_MIB, rejected, unsent};
use crate::{CallError, ConnectError, http, process::Process, server::Profiled};

/// Counts the changes to its tools that a server announces.
pub struct Handler(pub watch::Sender<u64>);

impl Handler {
    fn count_change(&self) {
        self.0.send_modify(|count| *count += 1);
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("posel", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.count_change();
    }
}

type Service = RunningService<RoleClient, Handler>;

pub async fn handshake(
    server: &Profiled,
    handler: Handler,
    lifecycle: ClientLifecycleMode,
    ended: &CancellationToken,
    process: &mut Option<Process>,
) -> Result<Service, CallError> {
    let settings = &server.settings;
    let started = if let Some(program) = &settings.command {
        let (spawned, output, input) =
            Process::spawn(program, settings, ended.clone(), &server.pool.tasks).map_err(|error| {
                let place = settings.cwd.as_ref().map(|cwd| format!(" in {}", cwd.display())).unwrap_or_default();
                ConnectError::Unavailable(format!("cannot run `{program}`{place}: {error}"))
            })?;
        *process = Some(spawned);
        let transport = AsyncRwTransport::new(output, input).with_max_line_length(MAX_MESSAGE_MIB << 20);
        serve_client_with_lifecycle(handler, transport, lifecycle).await
    } else {
        let url = http::parse_url(settings.url.as_deref().unwrap_or_default()).map_err(ConnectError::Unavailable)?;
        let client = http::client(&url).map_err(ConnectError::Unavailable)?;
        let config = http::transport_config(&url, settings).map_err(ConnectError::Unavailable)?;
        match server.tokens.manager(&server.name, &url, settings).await? {
            Some(manager) => {
                let transport = StreamableHttpClientTransport::with_client(AuthClient::new(client, manager), config);
                serve_client_with_lifecycle(handler, transport, lifecycle).await
            }
            None => {
                let transport = StreamableHttpClientTransport::with_client(client, config);
                serve_client_with_lifecycle(handler, transport, lifecycle).await
            }
        }
    };
    started.map_err(|error| match error {
        ClientInitializeError::JsonRpcError(error) => rejected(error),
        ClientInitializeError::TransportError { error, .. } => unsent(&server.name, &error),
        ClientInitializeError::ConnectionClosed(_) => CallError::Unknown("it closed the connection".to_owned()),
        other => CallError::Unknown(other.to_string()),
    })
}

/// Keeps the session until it is to end.
pub async fn attend(mut service: Service, ended: CancellationToken) {
    // Without `initialize`, a server tells of changes only when it is asked to.
    let subscribe = async {
        let mut filter = SubscriptionFilter::default();
        filter.tools_list_changed = Some(true);
        if service.peer_info().is_some_and(|info| !info.protocol_version.has_initialize())
            && let Ok(mut subscription) = service.listen(filter).await
        {
            while let Ok(Some(_)) = subscription.next().await {
                service.service().count_change();
            }
        }
    };
    ended.run_until_cancelled(subscribe).await;
    ended.cancelled().await;
    drop(service.close_with_timeout(BRIEF).await);
}
