use std::{fmt, str::FromStr, sync::Arc};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Builtin, Plan, Tool, ToolError, ToolOutput, delegation, excerpt, toolsets::CORE};
use crate::{
    door::Call,
    journal::{Kind, Output, View},
    session::Session,
};

const LINES: usize = 500;
/// What the fields beside the content take.
const FRAME_BYTES: usize = 200;

/// Names a call's whole result.
pub struct Handle {
    pub session: String,
    pub call: u64,
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "out_{}_{}", self.session, self.call)
    }
}

impl FromStr for Handle {
    type Err = ToolError;

    fn from_str(text: &str) -> Result<Self, ToolError> {
        let parts = text.trim().strip_prefix("out_").and_then(|rest| rest.split_once('_'));
        let handle =
            parts.and_then(|(session, call)| Some(Self { session: session.to_owned(), call: call.parse().ok()? }));
        handle.ok_or_else(|| ToolError::failed(format!("`{text}` is not a handle")))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadOutput {
    handle: String,
    /// Whose output, if there are several
    target: Option<String>,
    /// First line, from 1
    offset: Option<usize>,
    /// Lines, default 500
    limit: Option<usize>,
    /// Bytes to skip of the first line
    #[serde(default)]
    column: usize,
    /// Only lines with this text
    search: Option<String>,
}

impl Builtin for ReadOutput {
    const NAME: &str = "read_output";
    const TOOLSET: &str = CORE;
    const MOST_USED: bool = true;
    const DESCRIPTION: &str = "Page through or search a result that was cut short, by its handle.";
}

#[async_trait]
impl Tool for ReadOutput {
    async fn plan(&self, _session: &Arc<Session>) -> Result<Plan, ToolError> {
        Ok(Plan::look())
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let session = &call.session;
        let (handle, store): (Handle, _) = (self.handle.parse()?, &session.controller.store);
        let output = if handle.session == session.id {
            self.find(session, &session.journal.view(), handle.call)
        } else {
            // Each `posel tools call` is a session of its own.
            let view = View::load(store, &handle.session).await?;
            let own = session.setup.kind == Kind::Tool && view.setup.user == session.setup.user;
            self.find(session, &view, if own { handle.call } else { 0 })
        }?;
        let text = output.read(store, &handle.session).await.map_err(ToolError::failed)?;
        let page = self.page(&excerpt::readable(session.masker(), text), call.limit.saturating_sub(FRAME_BYTES).max(8));
        Ok(ToolOutput::new(page, false))
    }
}

impl ReadOutput {
    fn find(&self, session: &Session, view: &View, position: u64) -> Result<Output, ToolError> {
        let call = view.calls.get(&position);
        let call = call.ok_or_else(|| ToolError::failed(format!("this session has no result `{}`", self.handle)))?;
        let target = self.target.as_deref().filter(|target| !target.is_empty());
        if !call.children.is_empty() {
            let account = Some(delegation::account(call, target, session.masker())).filter(|text| !text.is_empty());
            return account.map(Output::held).ok_or_else(|| ToolError::failed("that call had no such sub-agent"));
        }
        let report = match target {
            Some(target) => {
                let missing = || ToolError::failed(format!("`{target}` was not a target of that call"));
                Some(call.reports.get(target).ok_or_else(missing)?)
            }
            None if call.reports.len() == 1 => call.reports.values().next(),
            None => None,
        };
        match (report, &call.end) {
            (_, Some(end)) if !end.whole.is_empty() && (report.is_none() || call.reports.len() == 1) => {
                Ok(end.whole.clone())
            }
            (Some(report), _) if report.stdout.is_empty() => Ok(Output::held(report.error.clone())),
            (Some(report), _) => Ok(report.stdout.clone()),
            (None, Some(end)) if call.reports.is_empty() => Ok(Output::held(end.result.clone())),
            (None, _) => Err(ToolError::failed("that call had several targets: name one in `target`")),
        }
    }

    fn page(&self, text: &str, mut room: usize) -> serde_json::Value {
        let first = self.offset.unwrap_or(1).max(1);
        let wanted = |(_, line): &(usize, &str)| self.search.as_ref().is_none_or(|search| line.contains(search));
        let mut lines = (1..).zip(text.lines()).skip(first - 1).filter(wanted).peekable();
        let mut page = json!({ "total_lines": text.lines().count() });
        let mut content = String::new();
        for _ in 0..self.limit.unwrap_or(LINES) {
            let Some(&(number, line)) = lines.peek() else { break };
            let column = if number == first { line.floor_char_boundary(self.column) } else { 0 };
            let prefix = format!("{number}|");
            let line = line.split_at(column).1;
            let fits = excerpt::fitting(line.chars(), room.saturating_sub(prefix.len() + 2));
            if fits < line.len() || room < prefix.len() + 2 {
                if content.is_empty() {
                    content = prefix + line.split_at(fits).0;
                    page["next_column"] = (column + fits).into();
                }
                break;
            }
            let added = format!("{prefix}{line}\n");
            room = room.saturating_sub(excerpt::width(&added));
            content += &added;
            lines.next();
        }
        if let Some((number, _)) = lines.peek() {
            page["next_offset"] = (*number).into();
        }
        page["content"] = content.into();
        page
    }
}
