use posel_proto::{ListMcpServersRequest, McpServer, TestMcpServersRequest};
use serde_json::{Value, json};

use crate::client::Context;
use crate::error::{Error, Result, SUCCESS, success_if};
use crate::render::screen::{self, STDOUT};
use crate::render::style::{DIM, PLAIN};
use crate::render::table::{Format, Table};
use crate::render::{json, text};

const NONE: &str = "No MCP servers. `posel mcp add` adds one.";
const NAMED_TOOLS: usize = 40;

#[derive(clap::Args, Default)]
pub struct List {
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Test {
    /// The servers [default: all that are enabled]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    format: Format,
}

impl List {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let servers = context.client().await?.list_mcp_servers(ListMcpServersRequest {}).await?.into_inner().servers;
        self.format.list(&servers, as_json, table)?;
        if !self.format.json {
            let failed = servers.iter().filter(|server| !server.error.is_empty());
            failed.for_each(|server| screen::warning(&format!("{} {}", server.name, server.error)));
        }
        Ok(SUCCESS)
    }
}

impl Test {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let request = TestMcpServersRequest { names: self.names };
        let servers = context.client().await?.test_mcp_servers(request).await?.into_inner().servers;
        match servers.as_slice() {
            [] => return Err(Error::usage("no MCP server is enabled; `posel mcp add` adds one")),
            servers if self.format.json => json::print(&servers.iter().map(as_json).collect())?,
            servers => servers.iter().try_for_each(report)?,
        }
        Ok(success_if(servers.iter().all(|server| server.error.is_empty())))
    }
}

fn as_json(server: &McpServer) -> Value {
    json!({
        "name": server.name,
        "enabled": server.enabled,
        "transport": server.transport,
        "address": server.address,
        "settings": server.settings,
        "status": server.status,
        "error": json::optional(&server.error),
        "tools": server.tools,
        "warnings": server.warnings,
        "identity": json::optional(&server.identity),
        "protocol": json::optional(&server.protocol),
        "verified": server.verified,
    })
}

fn table(servers: &[McpServer]) -> Table {
    let mut table = Table::new(&["NAME", "STATUS", "TOOLS", "ADDRESS"], NONE);
    for server in servers {
        let tools = if server.tools.is_empty() { "-".to_owned() } else { server.tools.len().to_string() };
        let style = if server.enabled { PLAIN } else { DIM };
        table.styled_row(style, &[&server.name, &server.status, &tools, &server.address]);
    }
    table
}

fn report(server: &McpServer) -> Result<()> {
    let works = server.error.is_empty();
    let mut rows = vec![(if server.transport == "http" { "url" } else { "command" }, server.address.clone())];
    rows.extend(server.settings.iter().map(|(key, value)| (key.as_str(), value.clone())));
    if works {
        let named = server.tools.iter().take(NAMED_TOOLS).map(String::as_str);
        let named: Vec<_> = named.chain((server.tools.len() > NAMED_TOOLS).then_some("…")).collect();
        rows.push(("server", format!("{} (MCP {})", server.identity, server.protocol)));
        rows.push((
            "verify",
            server.verified.as_ref().map_or("not set".to_owned(), |answer| format!("passed: {answer}")),
        ));
        rows.push(("tools", format!("{}: {}", server.tools.len(), named.join(", "))));
    }
    rows.extend(server.warnings.iter().map(|warning| ("warning", format!("it {warning}"))));
    rows.extend((!works).then(|| ("error", format!("it {}", server.error))));

    STDOUT.line(&text::visible(&format!("{}: {}", server.name, server.status)))?;
    let width = rows.iter().map(|(key, _)| key.len()).max().unwrap_or_default();
    let line = |(key, value): &(&str, String)| {
        let value = value.replace('\n', &format!("\n{:1$}", "", width + 4));
        STDOUT.line(&text::visible(&format!("  {key:width$}  {value}")))
    };
    rows.iter().try_for_each(line)
}
