use std::sync::Arc;

use async_trait::async_trait;
use posel_store::{SearchOrder, SessionRow};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Builtin, Plan, Tool, ToolError, ToolOutput, excerpt};
use crate::{
    door::Call,
    journal::time_text,
    recall::{Found, Message, Role, Search},
    session::Session,
};

const MAX_SESSIONS: u32 = 10;
const MAX_WINDOW: u32 = 20;
/// How many messages a session's start and its end are each read as.
const END_MESSAGES: u32 = 10;
const BOOKEND_BYTES: usize = 300;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SessionSearch {
    #[serde(default)]
    query: String,
    limit: Option<u32>,
    sort: Option<Sort>,
    /// Default user,assistant; also tool
    #[serde(default)]
    role_filter: String,
    #[serde(default)]
    session_id: String,
    around_message_id: Option<u64>,
    window: Option<u32>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Sort {
    Newest,
    Oldest,
}

impl Builtin for SessionSearch {
    const NAME: &str = "session_search";
    const TOOLSET: &str = "session_search";
    const DESCRIPTION: &str =
        "Search past sessions by words, or read one by session_id. No arguments lists the latest.";
}

#[async_trait]
impl Tool for SessionSearch {
    async fn plan(&self, _session: &Arc<Session>) -> Result<Plan, ToolError> {
        if self.around_message_id.is_some_and(|id| id > 0) && self.session_id.is_empty() {
            return Err(ToolError::failed("`around_message_id` needs `session_id`"));
        }
        Ok(Plan::look())
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let Session { id, controller, setup, .. } = &*call.session;
        let only_user = (!setup.grant.sees_all()).then_some(setup.user.as_str());
        let search = Search::open(controller, only_user, Some(id)).await?;
        let limit = self.limit.unwrap_or(3).clamp(1, MAX_SESSIONS);
        let result = if !self.session_id.is_empty() {
            self.read(&search, call.limit).await?
        } else if self.query.trim().is_empty() {
            let results: Vec<_> = search.recent(limit).await?.iter().map(heading).collect();
            json!({ "mode": "browse", "count": results.len(), "results": results })
        } else {
            self.discover(&search, limit).await?
        };
        Ok(ToolOutput::new(result, false))
    }
}

impl SessionSearch {
    async fn discover(&self, search: &Search<'_>, limit: u32) -> Result<Value, ToolError> {
        let roles = match self.role_filter.trim() {
            "" => vec![Role::User, Role::Assistant],
            names => names.split(',').map(str::parse).collect::<Result<_, _>>()?,
        };
        let order = self.sort.map_or(SearchOrder::Best, |sort| match sort {
            Sort::Newest => SearchOrder::Newest,
            Sort::Oldest => SearchOrder::Oldest,
        });
        let found = search.find(&self.query, &roles, order, limit as usize).await?;
        let mut results = Vec::new();
        for Found { session, message, snippet, .. } in &found {
            let mut result = heading(session);
            result["match_message_id"] = json!(message.position);
            result["matched_role"] = json!(message.role.as_str());
            result["snippet"] = json!(snippet);
            result["bookend_start"] = shown(&search.from(&session.id, 0, 1).await?, BOOKEND_BYTES);
            result["bookend_end"] = shown(&search.before(&session.id, u64::MAX, 1).await?, BOOKEND_BYTES);
            results.push(result);
        }
        let mut result = json!({ "mode": "discover", "count": results.len(), "results": results });
        if found.iter().any(|found| found.partial) {
            result["note"] = json!("no message has all the words; these have some");
        }
        Ok(result)
    }

    async fn read(&self, search: &Search<'_>, bytes: usize) -> Result<Value, ToolError> {
        let session = search.session(&self.session_id).await?;
        let (id, mut result) = (&session.id, heading(&session));
        let (mode, mut messages, later) = match self.around_message_id {
            Some(around) => {
                let window = self.window.unwrap_or(5).clamp(1, MAX_WINDOW);
                ("scroll", search.before(id, around, window).await?, search.from(id, around, window + 1).await?)
            }
            None => {
                let start = search.from(id, 0, END_MESSAGES).await?;
                let mut end = search.before(id, u64::MAX, END_MESSAGES + 1).await?;
                end.retain(|message| start.last().is_some_and(|last| message.position > last.position));
                if end.len() > END_MESSAGES as usize {
                    let left_out = end.remove(0).position;
                    result["note"] = json!(format!("the middle is left out: scroll with around_message_id {left_out}"));
                }
                ("read", start, end)
            }
        };
        messages.extend(later);
        if messages.is_empty() {
            return Err(ToolError::failed(format!("session {id} has no messages that can be read here")));
        }
        result["mode"] = json!(mode);
        result["messages"] = shown(&messages, (bytes / 2 / messages.len()).max(BOOKEND_BYTES));
        Ok(result)
    }
}

fn heading(session: &SessionRow) -> Value {
    json!({ "session_id": session.id, "title": session.title, "when": time_text(session.created_ms) })
}

fn shown(messages: &[Message], bytes: usize) -> Value {
    let show = |message: &Message| json!({ "id": message.position, "role": message.role.as_str(), "content": excerpt::fit(&message.text, bytes) });
    messages.iter().map(show).collect()
}
