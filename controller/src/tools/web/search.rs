use std::sync::Arc;

use async_trait::async_trait;
use posel_web::{Hit, Service};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    door::Call,
    session::Session,
    snapshot::Snapshot,
    tools::{Action, Builtin, Plan, Tool, ToolError, ToolOutput},
};

const DEFAULT_HITS: usize = 5;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebSearch {
    query: String,
    limit: Option<usize>,
}

impl Builtin for WebSearch {
    const NAME: &str = "web_search";
    const TOOLSET: &str = super::TOOLSET;
    const MOST_USED: bool = true;
    const DESCRIPTION: &str = "Search the web.";

    fn needs(snapshot: &Snapshot) -> Option<String> {
        service(snapshot).err()
    }
}

fn service(snapshot: &Snapshot) -> Result<Service, String> {
    Service::choose(&snapshot.config().web, &snapshot.loaded.variables)
}

#[async_trait]
impl Tool for WebSearch {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        if self.query.trim().is_empty() {
            return Err(ToolError::failed("`query` is empty"));
        }
        super::refuse_secrets(session, &self.query)?;
        Ok(Plan { targets: Vec::new(), action: Action::Read { path: self.query.clone(), sudo: false } })
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let session = &call.session;
        let (service, policy) = (service(&session.snapshot).map_err(ToolError::lacking)?, super::policy(session)?);
        let limit = self.limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_HITS);
        let hits = call.unless_cancelled(service.search(&self.query, limit, super::patience(session))).await?;
        let is_blocked = |hit: &Hit| {
            posel_web::parse_url(&hit.url).is_ok_and(|url| url.domain().is_some_and(|name| policy.blocks_name(name)))
        };
        let describe = |(position, Hit { title, url, description })| json!({ "title": title, "url": url, "description": description, "position": position });
        let hits: Value = (1..=limit).zip(hits.into_iter().filter(|hit| !is_blocked(hit))).map(describe).collect();
        Ok(ToolOutput::new(json!({ "success": true, "data": { "web": hits } }), false))
    }
}
