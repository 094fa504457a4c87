//! One tool of a server.

use posel_config::McpToolsConfig;
use posel_guard::Masker;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{InvalidArguments, catalogue, error::shortened, schema};

const DESCRIPTION_BYTES: usize = 4096;
const MAX_SCHEMA_KIB: usize = 256;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    /// `mcp__SERVER__TOOL`.
    pub name: String,
    pub description: String,
    pub effect: Effect,
    pub(crate) route: Route,
    /// The server's own schema, as JSON with references in place of secrets. Most are never parsed.
    #[serde(skip)]
    pub(crate) schema: String,
}

/// What a server says of its tool, from the least risk to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    ReadOnly,
    Unstated,
    Destructive,
}

/// The request that a call becomes.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Route {
    Call(String),
    ListResources,
    ReadResource,
}

impl Tool {
    /// From an entry of `tools/list`, still under the server's name for it. The error says why it is of no use.
    pub(crate) fn listed(name: &str, entry: &Value, masker: &Masker) -> Result<Self, String> {
        let schema = match &entry["inputSchema"] {
            Value::Null | Value::Bool(true) => "{}".to_owned(),
            schema if schema.is_object() && schema["type"].as_str().is_none_or(|kind| kind == "object") => {
                masker.conceal(&schema.to_string()).into_owned()
            }
            _ => return Err("its input schema does not describe an object".to_owned()),
        };
        if schema.len() > MAX_SCHEMA_KIB << 10 {
            return Err(format!("its input schema is larger than the limit of {MAX_SCHEMA_KIB} KiB"));
        }
        let effect = match &entry["annotations"] {
            hints if hints["destructiveHint"] == true => Effect::Destructive,
            hints if hints["readOnlyHint"] == true => Effect::ReadOnly,
            _ => Effect::Unstated,
        };
        let description = entry["description"].as_str().or(entry["title"].as_str()).unwrap_or(name).trim();
        let description = shortened(&masker.display(&masker.conceal(description)), DESCRIPTION_BYTES);
        Ok(Self { name: name.to_owned(), description, effect, route: Route::Call(name.to_owned()), schema })
    }

    /// The two through which a model reaches a server's resources.
    pub(crate) fn for_resources(server: &str) -> [Self; 2] {
        let tool = |name: &str, route, description, schema: Value| Self {
            name: name.to_owned(),
            description,
            effect: Effect::ReadOnly,
            route,
            schema: schema.to_string(),
        };
        [
            tool(
                "list_resources",
                Route::ListResources,
                format!("List the resources of {server}, and its templates for resource URIs."),
                json!({"properties": {}}),
            ),
            tool(
                "read_resource",
                Route::ReadResource,
                format!("Read a resource of {server}."),
                json!({"properties": {"uri": {"type": "string"}}, "required": ["uri"]}),
            ),
        ]
    }

    /// What its server calls it.
    pub fn own_name(&self) -> &str {
        match &self.route {
            Route::Call(name) => name,
            Route::ListResources | Route::ReadResource => &self.name,
        }
    }

    /// Whether these settings of its server let it in.
    pub fn is_wanted(&self, wanted: &McpToolsConfig) -> bool {
        match &self.route {
            Route::Call(name) => catalogue::is_wanted(wanted, name),
            Route::ListResources | Route::ReadResource => wanted.resources,
        }
    }

    /// Its schema in a form that providers accept.
    pub fn parameters(&self, masker: &Masker) -> Value {
        schema::offered(serde_json::from_str(&masker.display(&self.schema)).unwrap_or_default())
    }

    /// A call's arguments as the server wants them, if its own schema allows them.
    pub fn arguments(&self, given: Value, masker: &Masker) -> Result<Value, InvalidArguments> {
        let text = masker.reveal(&self.schema).unwrap_or(self.schema.as_str().into());
        schema::checked(serde_json::from_str(&text).unwrap_or_default(), given)
    }
}
