//! `write_file` and `patch`: two ways to spell an [`Edit`].

use std::sync::Arc;

use async_trait::async_trait;
use posel_proto::{self as proto, ReplaceText, change_files::Change};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Edit;
use crate::{
    door::Call,
    session::Session,
    tools::{Builtin, Plan, Tool, ToolError, ToolOutput},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteFile {
    path: String,
    content: String,
    /// Target selector
    on: Option<String>,
    /// As root
    #[serde(default)]
    sudo: bool,
}

impl Builtin for WriteFile {
    const NAME: &str = "write_file";
    const TOOLSET: &str = super::TOOLSET;
    const MOST_USED: bool = true;
    const DESCRIPTION: &str = "Create a file, with its directories, or replace all of it. To change a part, use patch.";
}

impl WriteFile {
    fn edit(&self) -> Edit {
        let write = proto::WriteFile { path: self.path.clone(), content: self.content.clone() };
        Edit { change: Change::Write(write), sudo: self.sudo }
    }
}

#[async_trait]
impl Tool for WriteFile {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        self.edit().plan(session, self.on.as_deref())
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        self.edit().run(call).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    mode: Option<Mode>,
    path: Option<String>,
    /// Must occur once; whitespace may differ
    old_string: Option<String>,
    new_string: Option<String>,
    /// Replace every occurrence
    #[serde(default)]
    replace_all: bool,
    /// For mode=patch, in V4A format: `*** Begin Patch`; for each file `*** Update File: PATH` with `@@` hunks of
    /// ' ', '-' and '+' lines, `*** Add File: PATH` with '+' lines, or `*** Delete File: PATH`; `*** End Patch`
    patch: Option<String>,
    /// Target selector
    on: Option<String>,
    /// As root
    #[serde(default)]
    sudo: bool,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Replace,
    Patch,
}

impl Builtin for Patch {
    const NAME: &str = "patch";
    const TOOLSET: &str = super::TOOLSET;
    const MOST_USED: bool = true;
    const DESCRIPTION: &str = "Edit files and get the diff. mode=replace swaps old_string for new_string in path. \
        mode=patch changes several files, all or none.";
}

impl Patch {
    fn edit(&self) -> Result<Edit, ToolError> {
        // Some models fill in every parameter, with an empty string for those that they do not mean.
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let change = match (self.mode, given(&self.patch), given(&self.path), given(&self.old_string), &self.new_string)
        {
            (Some(Mode::Patch) | None, Some(patch), _, None, _) => Change::Patch(patch),
            (Some(Mode::Replace) | None, None, Some(path), Some(old_text), Some(new_text)) => {
                Change::Replace(ReplaceText { path, old_text, new_text: new_text.clone(), all: self.replace_all })
            }
            (Some(Mode::Patch), ..) => return Err(ToolError::failed("mode=patch takes `patch`, and no `old_string`")),
            _ => {
                return Err(ToolError::failed(
                    "mode=replace takes `path`, an `old_string` that is not empty and `new_string`, and no `patch`",
                ));
            }
        };
        Ok(Edit { change, sudo: self.sudo })
    }
}

#[async_trait]
impl Tool for Patch {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        self.edit()?.plan(session, self.on.as_deref())
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        self.edit()?.run(call).await
    }
}
