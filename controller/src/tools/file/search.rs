use std::sync::Arc;

use async_trait::async_trait;
use posel_guard::Masker;
use posel_proto::{
    self as proto, FoundFile, LineRole, SearchMode, SearchResults, file_operation::Operation, file_result,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Request, reading, shown, without_blanks};
use crate::{
    door::Call,
    session::Session,
    tools::{Builtin, Plan, Tool, ToolError, ToolOutput},
};

const DEFAULT_RESULTS: u32 = 50;
const MAX_RESULTS: u32 = 10_000;
const MAX_CONTEXT: u32 = 100;
/// What the fields beside the results may take.
const FRAME_BYTES: usize = 600;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchFiles {
    /// Regex; with target=files, a glob
    pattern: String,
    target: Option<Subject>,
    /// Directory or file; default .
    path: Option<String>,
    /// Such as *.conf
    file_glob: Option<String>,
    output_mode: Option<OutputMode>,
    /// Lines around a match
    context: Option<u32>,
    offset: Option<u64>,
    /// Default 50
    limit: Option<u32>,
    /// Target selector
    on: Option<String>,
    /// As root
    #[serde(default)]
    sudo: bool,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Subject {
    Content,
    Files,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    Content,
    FilesOnly,
    Count,
}

impl Builtin for SearchFiles {
    const NAME: &str = "search_files";
    const TOOLSET: &str = super::TOOLSET;
    const MOST_USED: bool = true;
    const DESCRIPTION: &str = "Find lines as ripgrep does or, with target=files, files by name. \
        Hidden directories and git-ignored files are skipped unless path names them.";
}

#[async_trait]
impl Tool for SearchFiles {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        reading(session, self.on.as_deref(), self.path(), self.sudo)
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let search = proto::SearchFiles {
            pattern: self.pattern.clone(),
            path: self.path().to_owned(),
            mode: self.mode().into(),
            file_glob: self.file_glob.clone().unwrap_or_default(),
            offset: self.offset.unwrap_or(0),
            limit: self.limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_RESULTS).min(MAX_RESULTS),
            context: self.context(),
        };
        let page_bytes = call.limit.saturating_sub(FRAME_BYTES);
        let description = format!("search {}", self.path());
        let request = Request { operation: Operation::Search(search), description, sudo: self.sudo, page_bytes };
        let describe = |result, masker: &Masker| match result {
            file_result::Result::Search(results) => Some(self.page(&results, masker, page_bytes)),
            _ => None,
        };
        request.run(call, describe).await
    }
}

impl SearchFiles {
    fn path(&self) -> &str {
        self.path.as_deref().filter(|path| !path.is_empty()).unwrap_or(".")
    }

    fn context(&self) -> u32 {
        self.context.unwrap_or(0).min(MAX_CONTEXT)
    }

    fn mode(&self) -> SearchMode {
        match (self.target, self.output_mode) {
            (Some(Subject::Files), _) => SearchMode::Names,
            (_, Some(OutputMode::FilesOnly)) => SearchMode::Files,
            (_, Some(OutputMode::Count)) => SearchMode::Count,
            (_, Some(OutputMode::Content) | None) => SearchMode::Lines,
        }
    }

    fn page(&self, results: &SearchResults, masker: &Masker, page_bytes: usize) -> Value {
        let files = results.files.iter();
        let (name, total, mut items): (_, _, Vec<_>) = match self.mode() {
            SearchMode::Lines => {
                ("matches", results.total_lines, files.flat_map(|file| self.matches(file, masker)).collect())
            }
            SearchMode::Count => {
                ("counts", results.total_lines, files.map(|file| json!({ &file.path: file.matching_lines })).collect())
            }
            SearchMode::Files | SearchMode::Names => {
                ("files", results.total_files, files.map(|file| json!(file.path)).collect())
            }
        };
        // Paths and masks lengthen a page. It then ends earlier, so that it never has a hole.
        let mut used = 0;
        let fitting = items.iter().take_while(|item| {
            used += item.to_string().len() + 1;
            used <= page_bytes
        });
        let kept = fitting.count().max(1);
        let next_offset =
            (kept < items.len()).then(|| self.offset.unwrap_or(0).saturating_add(kept as u64)).or(results.next_offset);
        items.truncate(kept);
        let items = match self.mode() {
            SearchMode::Count => {
                items.iter().filter_map(Value::as_object).flat_map(Map::clone).collect::<Map<_, _>>().into()
            }
            _ => Value::from(items),
        };

        let unreadable = format!("{} could not be read, such as {}", results.unreadable, results.unreadable_example);
        let fields = json!({
            "searched": (total == 0).then_some(&results.path),
            "total_count": total,
            name: items,
            "truncated": next_offset.is_some(),
            "next_offset": next_offset,
            "warning": (results.unreadable > 0).then_some(unreadable),
        });
        without_blanks(fields, &[name, "truncated"])
    }

    /// A line of context is given once: after the match that it follows, or else before the next.
    fn matches(&self, file: &FoundFile, masker: &Masker) -> Vec<Value> {
        let lines = file.quote.as_ref().map(|quote| shown::lines(quote, masker)).unwrap_or_default();
        let is_match = |line: &shown::ShownLine| line.place.role() == LineRole::Match;
        let texts = |lines: &[shown::ShownLine]| lines.iter().map(|line| line.text.clone()).collect::<Vec<_>>();
        let (mut matches, mut rest) = (Vec::new(), &lines[..]);
        while let Some((before, [found, later @ ..])) = rest.iter().position(is_match).map(|at| rest.split_at(at)) {
            let last = found.place.number.saturating_add(self.context().into());
            let after;
            (after, rest) =
                later.split_at(later.iter().take_while(|line| !is_match(line) && line.place.number <= last).count());
            let fields = json!({
                "path": file.path,
                "line": found.place.number,
                "before": texts(before),
                "content": found.text,
                "after": texts(after),
            });
            matches.push(without_blanks(fields, &["content"]));
        }
        matches
    }
}
