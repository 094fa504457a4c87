//! The agent's task list, as a checklist.

use anstyle::Style;
use serde_json::Value;

use super::style::{ACCENT, DIM, PLAIN};
use super::text;

/// A line for each item of a `todo` call's result.
pub fn checklist(result: &Value) -> Option<Vec<(Style, String)>> {
    let line = |todo: &Value| {
        let (style, mark) = match todo["status"].as_str() {
            Some("completed") => (DIM, "[x]"),
            Some("in_progress") => (ACCENT, "[>]"),
            Some("cancelled") => (DIM, "[-]"),
            _ => (PLAIN, "[ ]"),
        };
        (style, format!("{mark} {}", text::one_line(todo["content"].as_str().unwrap_or_default())))
    };
    Some(result.get("todos")?.as_array()?.iter().map(line).collect())
}
