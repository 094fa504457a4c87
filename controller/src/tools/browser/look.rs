//! Going to pages and reading them. A read-only run may do all of it, except to evaluate an expression.

use std::sync::Arc;

use async_trait::async_trait;
use posel_guard::Hidden;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{builtin, once, page, show};
use crate::{
    door::Call,
    session::Session,
    tools::{Action, Plan, Tool, ToolError, ToolOutput, media, web},
};

/// A little of the last view stays in sight.
const SCROLL_WINDOWS: f64 = 0.85;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Navigate {
    url: String,
}

builtin!(Navigate, "browser_navigate", "Open a page in a browser. Gives its text, with refs like @e5 to act on.");

#[async_trait]
impl Tool for Navigate {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        posel_browser::web_address(&self.url)?;
        web::fetching(session, &[&self.url], true)
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let session = &call.session;
        once(call, async { show(session.controller.browsers.open(session).await?.navigate(&self.url).await?) }).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Snapshot {
    #[serde(default)]
    full: bool,
}

builtin!(Snapshot, "browser_snapshot", "Reread the page; full adds URLs.");

#[async_trait]
impl Tool for Snapshot {
    async fn plan(&self, _: &Arc<Session>) -> Result<Plan, ToolError> {
        Ok(Plan::alone())
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        once(call, async { show(page(&call.session).await?.snapshot(self.full).await?) }).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scroll {
    direction: Direction,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Direction {
    Up,
    Down,
}

builtin!(Scroll, "browser_scroll", "Scroll.");

#[async_trait]
impl Tool for Scroll {
    async fn plan(&self, _: &Arc<Session>) -> Result<Plan, ToolError> {
        Ok(Plan::alone())
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let windows = match self.direction {
            Direction::Up => -SCROLL_WINDOWS,
            Direction::Down => SCROLL_WINDOWS,
        };
        once(call, async { show(page(&call.session).await?.scroll(windows).await?) }).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("properties" = {}))]
pub struct Back {}

builtin!(Back, "browser_back", "Go back.");

#[async_trait]
impl Tool for Back {
    async fn plan(&self, _: &Arc<Session>) -> Result<Plan, ToolError> {
        Ok(Plan::alone())
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        once(call, async { show(page(&call.session).await?.back().await?) }).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Console {
    #[serde(default)]
    clear: bool,
    expression: Option<String>,
}

builtin!(Console, "browser_console", "Read the console, or evaluate JavaScript.");

impl Console {
    fn expression(&self) -> Option<&str> {
        self.expression.as_deref().filter(|expression| !expression.trim().is_empty())
    }
}

#[async_trait]
impl Tool for Console {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        let Some(expression) = self.expression() else { return Ok(Plan::alone()) };
        web::refuse_secrets(session, expression)?;
        let text = format!("evaluate {expression}");
        let action = match page(session).await.is_ok_and(|page| page.holds_secret()) {
            true => Action::Sensitive { text, reason: "JavaScript can read the secret that was typed in this browser" },
            false => Action::Change(text),
        };
        Ok(Plan { targets: Vec::new(), action })
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        once(call, async {
            let page = page(&call.session).await?;
            let result = match self.expression() {
                Some(expression) => json!({ "result": page.evaluate(expression).await? }),
                None => json!({ "console": page.console(self.clear).join("\n") }),
            };
            Ok(ToolOutput::new(result, false))
        })
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Vision {
    question: String,
    #[serde(default)]
    annotate: bool,
}

builtin!(Vision, "browser_vision", "Ask about a screenshot.");

#[async_trait]
impl Tool for Vision {
    async fn plan(&self, _: &Arc<Session>) -> Result<Plan, ToolError> {
        Ok(Plan::alone())
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        once(call, async {
            let picture = self.picture(&call.session).await?;
            let mut result = media::keep(call, "png", &picture).await?;
            // The picture is of use even where no model can see it.
            let failed = match media::analyze(call, picture, &self.question).await {
                Ok(analysis) => {
                    result["analysis"] = analysis.into();
                    false
                }
                Err(ToolError::Failed(error)) => {
                    result["error"] = error.into();
                    true
                }
                Err(fatal) => return Err(fatal),
            };
            Ok(ToolOutput::new(result, failed))
        })
        .await
    }
}

impl Vision {
    async fn picture(&self, session: &Session) -> Result<Vec<u8>, ToolError> {
        let page = page(session).await?;
        if let Some(Hidden { mask, .. }) = session.masker().find(page.text().await?.as_bytes()).first() {
            return Err(ToolError::failed(format!("refused: the page shows {mask}, and a picture cannot be masked")));
        }
        Ok(page.screenshot(self.annotate).await?)
    }
}
