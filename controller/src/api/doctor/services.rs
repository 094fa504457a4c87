//! What runs beside the controller: models, MCP servers and the browser.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use posel_browser::{Launcher, Source};
use posel_mcp::{ConnectError, Server};
use posel_model::{Conversation, Message, Model, SetupError};
use posel_proto::{Finding, Health};

use super::{failed, finding, well};
use crate::{snapshot::Snapshot, tools::browser};

const DEADLINE: Duration = Duration::from_secs(60);

/// Asks the model and each fallback by itself, once, so that a retry or a fallback cannot hide a failure.
pub async fn models(snapshot: Arc<Snapshot>) -> Vec<Finding> {
    let mut config = snapshot.config().clone();
    config.agent.api_max_retries = 0;
    let fallbacks = std::mem::take(&mut config.fallback_providers);
    let variables = |name: &str| snapshot.loaded.variables.get(name);
    let mut models = vec![("model".to_owned(), Model::from_config(&config, None, variables))];
    for (place, entry) in fallbacks.iter().enumerate() {
        models.push((format!("fallback_providers[{place}]"), Model::auxiliary(&config, None, entry, variables)));
    }
    join_all(models.into_iter().map(|(key, model)| ask(key, model))).await
}

async fn ask(key: String, model: Result<Model, SetupError>) -> Finding {
    let model = match model {
        Ok(model) => model,
        Err(SetupError::NoProvider) => {
            let fix = "run `posel`, which asks for a provider and its key; or set `model.base_url` and `model.default`";
            return failed("model", "none is set up, so only `exec`, `cp` and `tools call` work", fix);
        }
        Err(SetupError::NoKey { provider, variable }) => {
            return failed("model", format!("{provider} has no API key"), format!("posel secrets set {variable}"));
        }
        Err(error) => return failed("model", error, format!("correct `{key}` in config.yaml")),
    };
    let mut conversation = Conversation::new("This is a connection test.".to_owned(), Vec::new());
    conversation.push(Message::User { text: "Answer with one word.".to_owned() });
    let fix =
        format!("check the address, name and key that `{key}` gives (`posel config show model`), and the network");
    match tokio::time::timeout(DEADLINE, model.complete(&mut conversation, |_| {})).await {
        Ok(Ok(_)) => well("model", format!("{} answers", model.name())),
        Ok(Err(error)) => failed("model", error, fix),
        Err(_) => failed("model", format!("{} gave no answer within {} s", model.name(), DEADLINE.as_secs()), fix),
    }
}

pub async fn mcp_servers(snapshot: Arc<Snapshot>) -> Vec<Finding> {
    let findings = join_all(snapshot.mcp.iter().map(connect)).await;
    if findings.is_empty() { vec![finding("mcp", Health::Off, "no server is set up", "")] } else { findings }
}

async fn connect(server: &Arc<Server>) -> Finding {
    let name = server.name();
    let Err(error) = server.test().await else {
        let tools = server.catalogue().map_or(0, |catalogue| catalogue.tools.len());
        return well("mcp", format!("{name} offers {tools} {}", if tools == 1 { "tool" } else { "tools" }));
    };
    let fix = match error {
        ConnectError::Unavailable(_) if server.settings().url.is_some() => {
            format!("start the server, or correct `mcp_servers.{name}.url`")
        }
        ConnectError::Unavailable(_) => format!("install the program, or correct `mcp_servers.{name}.command`"),
        ConnectError::Unauthorised(_) => format!("posel mcp login {name}"),
        ConnectError::Unverified { .. } => {
            format!("point it at the right system, or correct `mcp_servers.{name}.verify`")
        }
    };
    failed("mcp", format!("{name} {error}"), fix)
}

pub async fn browser(snapshot: Arc<Snapshot>) -> Vec<Finding> {
    const INSTALL: &str = "install Chromium (`apt install chromium`), or name one in `browser.executable_path`";
    let Some(source) = browser::source(&snapshot) else {
        return vec![finding("browser", Health::Off, "no Chromium was found, so the browser tools are off", INSTALL)];
    };
    let (detail, fix) = match &source {
        Source::Program(path) => (format!("{} starts", path.display()), INSTALL),
        Source::CdpUrl(_) => {
            ("`browser.cdp_url` answers".to_owned(), "start that browser, or correct `browser.cdp_url`")
        }
    };
    vec![match Launcher::default().open(source, None, DEADLINE).await {
        Ok(context) => {
            context.close().await;
            well("browser", detail)
        }
        Err(error) => failed("browser", error, fix),
    }]
}
