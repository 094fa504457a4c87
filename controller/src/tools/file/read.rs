use std::sync::Arc;

use async_trait::async_trait;
use posel_guard::Masker;
use posel_proto::{self as proto, FileContent, file_operation::Operation, file_result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Request, reading, shown, without_blanks};
use crate::{
    door::Call,
    session::Session,
    tools::{Builtin, Plan, Tool, ToolError, ToolOutput, excerpt},
};

const DEFAULT_LINES: u32 = 500;
const MAX_LINES: u32 = 2000;
/// What the fields beside the content may take.
const FRAME_BYTES: usize = 600;
const IMAGE_EXTENSIONS: [&str; 7] = ["png", "jpg", "jpeg", "gif", "webp", "bmp", "ico"];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    path: String,
    /// First line, from 1; -N: from the end
    offset: Option<i64>,
    /// Lines: default 500, at most 2000
    limit: Option<u32>,
    /// Target selector
    on: Option<String>,
    /// As root
    #[serde(default)]
    sudo: bool,
}

impl Builtin for ReadFile {
    const NAME: &str = "read_file";
    const TOOLSET: &str = super::TOOLSET;
    const MOST_USED: bool = true;
    const DESCRIPTION: &str = "Read a page of a text file. Each line's NUMBER| prefix is not in the file.";
}

#[async_trait]
impl Tool for ReadFile {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        reading(session, self.on.as_deref(), &self.path, self.sudo)
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let limit = self.limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_LINES).min(MAX_LINES);
        let read = proto::ReadFile { path: self.path.clone(), offset: self.offset.unwrap_or(1), limit };
        let page_bytes = call.limit.saturating_sub(FRAME_BYTES);
        let description = format!("read {}", self.path);
        let request = Request { operation: Operation::Read(read), description, sudo: self.sudo, page_bytes };
        let describe = |result, masker: &Masker| match result {
            file_result::Result::Read(content) if content.binary => Some(binary(&content)),
            file_result::Result::Read(content) => Some(page(&content, masker, page_bytes)),
            _ => None,
        };
        request.run(call, describe).await
    }
}

fn binary(content: &FileContent) -> Value {
    let extension = content.path.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    json!({
        "error": format!("{} is a binary file; look at it with a command such as `file` or `strings`", content.path),
        "file_size": content.size,
        "is_binary": true,
        "is_image": IMAGE_EXTENSIONS.contains(&extension.as_str()),
    })
}

/// Masks and JSON's escapes lengthen a page. It then ends earlier, so that it never has a hole.
fn page(content: &FileContent, masker: &Masker, page_bytes: usize) -> Value {
    let lines = content.quote.as_ref().map(|quote| shown::lines(quote, masker)).unwrap_or_default();
    let whole = lines.iter().map(|line| line.numbered() + "\n").collect::<String>();
    let fitting = whole[..excerpt::fitting(whole.chars(), page_bytes)].matches('\n').count();
    let (kept, rest) = lines.split_at(fitting.max(1).min(lines.len()));
    let next_offset = rest.first().map(|line| line.place.number).or(content.next_offset);

    let text = kept.iter().map(shown::ShownLine::numbered).collect::<Vec<_>>().join("\n");
    let hint = if kept.is_empty() && content.total_lines.is_some_and(|total| total > 0) {
        "the offset is past the last line"
    } else if kept.iter().any(|line| line.place.clipped_end) {
        "a line that ends in … is longer; search_files shows the text around a match in it"
    } else if text.contains(char::REPLACEMENT_CHARACTER) {
        "\u{fffd} stands for bytes that are not UTF-8"
    } else {
        ""
    };
    let fields = json!({
        "path": content.path,
        "real_path": (content.real_path != content.path).then_some(&content.real_path),
        "content": text,
        "total_lines": content.total_lines,
        "file_size": content.size,
        "truncated": next_offset.is_some(),
        "next_offset": next_offset,
        "hint": hint,
    });
    without_blanks(fields, &["content", "truncated"])
}
