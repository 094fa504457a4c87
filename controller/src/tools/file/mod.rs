//! The `file` toolset. Workers do the work; here it is asked for, masked and put into words.

mod change;
mod edit;
mod read;
mod search;
mod shown;

use std::sync::Arc;

use posel_guard::Masker;
use posel_proto::{FileOperation, FileRefusal, FileResult, file_operation::Operation, file_result, work::Kind};
use serde_json::{Value, json};

pub use self::{
    change::{Patch, WriteFile},
    edit::{Edit, Preview},
    read::ReadFile,
    search::SearchFiles,
};
use crate::{
    door::Call,
    fleet::{
        self, Order, Rollout,
        fold::{self, Body},
    },
    session::Session,
    tools::{Action, Plan, ToolError, ToolOutput},
};

const TOOLSET: &str = "file";

/// One file operation, the same for every target.
struct Request {
    operation: Operation,
    description: String,
    sudo: bool,
    /// How much text its result may quote.
    page_bytes: usize,
}

type Present<'a> = dyn Fn(FileResult) -> Value + Send + Sync + 'a;

impl Request {
    fn order<'a>(&'a self, present: &'a Present<'a>) -> Order<'a> {
        let limits = Some(shown::limits(self.page_bytes));
        let work = move |_: &_| Kind::File(FileOperation { operation: Some(self.operation.clone()), limits });
        Order {
            sudo: self.sudo,
            repeatable: !matches!(&self.operation, Operation::Change(change) if !change.preview),
            present: Some(present),
            ..Order::new(&self.description, work)
        }
    }

    /// `describe` is given each target's result, and gives nothing if that is of the wrong kind.
    async fn run(
        &self,
        call: &Call,
        describe: impl Fn(file_result::Result, &Masker) -> Option<Value> + Send + Sync,
    ) -> Result<ToolOutput, ToolError> {
        let present = |result| present(result, call.session.masker(), &describe);
        let reports = fleet::fan_out(call, &self.order(&present), &Rollout::default()).await?;
        Ok(fold::present(call, &reports, Body::Fields).await?)
    }
}

/// Paths and reasons can hold a secret too, and this is journalled before it reaches the door.
fn present(
    result: FileResult,
    masker: &Masker,
    describe: impl Fn(file_result::Result, &Masker) -> Option<Value>,
) -> Value {
    let fields = match result.result {
        Some(file_result::Result::Refusal(refusal)) => Some(refused(refusal, masker)),
        other => other.and_then(|result| describe(result, masker)),
    };
    let mut fields = fields.unwrap_or_else(|| json!({ "error": "the worker's answer does not fit the request" }));
    crate::door::mask(&mut fields, masker);
    fields
}

fn refused(FileRefusal { mut reason, candidates, similar_files }: FileRefusal, masker: &Masker) -> Value {
    if let Some(candidates) = candidates.filter(|quote| !quote.lines.is_empty()) {
        let text = shown::excerpt(&candidates, masker);
        reason = format!("{reason}. The file has:\n{text}");
        if masker.find_mask(&text).is_some() {
            reason.push_str("\nA mask stands for a secret and is not in the file: edit only the text around it.");
        }
    }
    without_blanks(json!({ "error": reason, "similar_files": similar_files }), &[])
}

/// Leaves out the fields that say nothing, but for the `kept` ones.
fn without_blanks(mut fields: Value, kept: &[&str]) -> Value {
    let is_blank = |value: &Value| {
        value.is_null() || *value == false || *value == "" || value.as_array().is_some_and(Vec::is_empty)
    };
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|name, value| kept.contains(&name.as_str()) || !is_blank(value));
    }
    fields
}

fn reading(session: &Arc<Session>, on: Option<&str>, path: &str, sudo: bool) -> Result<Plan, ToolError> {
    Ok(Plan { targets: session.select(on)?, action: Action::Read { path: path.to_owned(), sudo } })
}
