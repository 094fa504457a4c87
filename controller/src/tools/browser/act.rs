//! Input to a page, which may change anything that the page can.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use posel_browser::{Key, Reference};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{TOOLSET, builtin, once, page, show};
use crate::{
    door::Call,
    guard::secret_for_site,
    session::Session,
    tools::{Action, Plan, Tool, ToolError, ToolOutput, code::Script, web},
};

const LONGEST_SCRIPT_SECONDS: u64 = 1800;

fn change(text: String) -> Result<Plan, ToolError> {
    Ok(Plan { targets: Vec::new(), action: Action::Change(text) })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Click {
    r#ref: String,
}

builtin!(Click, "browser_click", "Click. Actions return what changed.");

#[async_trait]
impl Tool for Click {
    async fn plan(&self, _: &Arc<Session>) -> Result<Plan, ToolError> {
        self.r#ref.parse::<Reference>()?;
        change(format!("click {}", self.r#ref))
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        once(call, async { show(page(&call.session).await?.click(self.r#ref.parse()?).await?) }).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Type {
    r#ref: String,
    text: Option<String>,
    secret: Option<String>,
    /// The site for which the secret was let through. The page may have gone elsewhere by the time it is typed.
    #[serde(skip)]
    origin: OnceLock<String>,
}

builtin!(Type, "browser_type", "Fill a field or pick an option with text, or with the secret of that NAME.");

enum Input<'a> {
    Text(&'a str),
    Secret(&'a str),
}

impl Type {
    fn input(&self) -> Result<Input<'_>, ToolError> {
        match (self.text.as_deref(), self.secret.as_deref().filter(|name| !name.is_empty())) {
            (Some(text), None) => Ok(Input::Text(text)),
            (None | Some(""), Some(name)) => Ok(Input::Secret(name.trim_start_matches('$'))),
            _ => Err(ToolError::failed("invalid arguments: give either `text` or `secret`")),
        }
    }
}

#[async_trait]
impl Tool for Type {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        self.r#ref.parse::<Reference>()?;
        let name = match self.input()? {
            Input::Secret(name) => name,
            Input::Text(text) => {
                web::refuse_secrets(session, text)?;
                // Typed as it stands, it would be a failed login, and some of those lock the account.
                if let [name] = session.masker().mentioned(text)[..]
                    && text.trim_matches(['$', '{', '}']) == name
                    && text.starts_with('$')
                {
                    return Err(ToolError::failed(format!(
                        "nothing was typed: give {name} as `secret`, not as `text`"
                    )));
                }
                return change(format!("type {text} into {}", self.r#ref));
            }
        };
        let origin = page(session).await?.origin(self.r#ref.parse()?).await?;
        let origin = self.origin.get_or_init(|| origin);
        let text = format!("type the secret {name} into {origin}");
        if secret_for_site(session, name, origin)?.is_listed {
            return change(text);
        }
        let action = Action::Sensitive { text, reason: "the site is not among the secret's `sites`" };
        Ok(Plan { targets: Vec::new(), action })
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        once(call, async {
            let (mut page, element) = (page(&call.session).await?, self.r#ref.parse()?);
            show(match self.input()? {
                Input::Text(text) => page.fill(element, text).await?,
                Input::Secret(name) => {
                    let origin = self.origin.get().map_or("", String::as_str);
                    page.fill_secret(element, &secret_for_site(&call.session, name, origin)?.value, origin).await?
                }
            })
        })
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Press {
    key: String,
}

builtin!(Press, "browser_press", "Press a key: Enter, Shift+Tab.");

#[async_trait]
impl Tool for Press {
    async fn plan(&self, _: &Arc<Session>) -> Result<Plan, ToolError> {
        self.key.parse::<Key>()?;
        change(format!("press {}", self.key))
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        once(call, async { show(page(&call.session).await?.press(&self.key.parse()?).await?) }).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dialog {
    action: Answer,
    prompt_text: Option<String>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Accept,
    Dismiss,
}

builtin!(Dialog, "browser_dialog", "Answer a dialog.");

#[async_trait]
impl Tool for Dialog {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        web::refuse_secrets(session, self.prompt_text.as_deref().unwrap_or_default())?;
        if self.action == Answer::Dismiss {
            return Ok(Plan::alone());
        }
        let dialog = page(session).await.ok().and_then(|page| page.dialog());
        change(format!("accept {:?}", dialog.map(|dialog| dialog.message).unwrap_or_default()))
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let (accept, text) = (self.action == Answer::Accept, self.prompt_text.as_deref());
        once(call, async { show(page(&call.session).await?.answer(accept, text).await?) }).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    code: String,
    timeout_s: Option<u64>,
}

builtin!(Exec, "browser_exec", "Run Python; `from posel import *` has the browser tools.");

impl Exec {
    fn script(&self) -> Script<'_> {
        Script { code: &self.code, offers: |tool| tool.toolset() == TOOLSET, seconds: self.timeout_s }
    }
}

#[async_trait]
impl Tool for Exec {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        if self.timeout_s.is_some_and(|seconds| !(1..=LONGEST_SCRIPT_SECONDS).contains(&seconds)) {
            return Err(ToolError::failed(format!("timeout_s must be from 1 to {LONGEST_SCRIPT_SECONDS}")));
        }
        // There is one browser, so the script runs once, however many targets the session has.
        self.script().plan(session.select(None)?.into_iter().take(1).collect())
    }

    /// After a crash the script is found again, and is told which of its steps has an unknown outcome.
    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        self.script().run(call).await
    }
}
