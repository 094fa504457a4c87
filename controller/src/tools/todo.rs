use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;
use posel_guard::Masker;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Builtin, Plan, Tool, ToolError, ToolOutput, excerpt};
use crate::{
    door::Call,
    journal::{Actor, Entry, Event, Todo, TodoStatus},
    session::Session,
};

const MAX_ITEMS: usize = 256;
const MAX_CHARACTERS: usize = 4000;
/// What the list may take of a context that has just been compacted, and the least that each item gets.
const REMINDER_BYTES: usize = 8000;
const LEAST_ITEM_BYTES: usize = 80;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TodoList {
    todos: Option<Vec<Item>>,
    /// Update by id, not replace all
    #[serde(default)]
    merge: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Item {
    #[schemars(with = "String")]
    id: Id,
    content: Option<String>,
    status: Option<TodoStatus>,
}

/// Models number their items, with or without quotes.
#[derive(Deserialize)]
#[serde(untagged)]
enum Id {
    Text(String),
    Number(u64),
}

impl Builtin for TodoList {
    const NAME: &str = "todo";
    const TOOLSET: &str = "todo";
    const MOST_USED: bool = true;
    const DESCRIPTION: &str = "Keep a task list for work of several steps. No arguments reads it.";
}

#[async_trait]
impl Tool for TodoList {
    async fn plan(&self, _session: &Arc<Session>) -> Result<Plan, ToolError> {
        Ok(Plan::alone())
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let mut todos = call.session.journal.view().todos.clone();
        if let Some(items) = &self.todos {
            todos = merged(if self.merge { todos } else { Vec::new() }, items, call.session.masker())?;
            call.session.journal.record(Actor::Model, Event::Todos(todos.clone()));
        }
        let count = |status| todos.iter().filter(|todo| todo.status == status).count();
        let summary = json!({
            "total": todos.len(),
            "pending": count(TodoStatus::Pending),
            "in_progress": count(TodoStatus::InProgress),
            "completed": count(TodoStatus::Completed),
            "cancelled": count(TodoStatus::Cancelled),
        });
        Ok(ToolOutput::new(json!({ "todos": todos, "summary": summary }), false))
    }
}

impl TodoList {
    /// What follows a summary: the list as it was after `entries`, if work was left on it.
    pub fn reminder(entries: &[Arc<Entry>]) -> String {
        let todos = entries.iter().rev().find_map(|entry| match &entry.event {
            Event::Todos(todos) => Some(todos),
            _ => None,
        });
        let is_open = |todo: &Todo| matches!(todo.status, TodoStatus::Pending | TodoStatus::InProgress);
        let Some(todos) = todos.filter(|todos| todos.iter().any(is_open)) else { return String::new() };
        let room = (REMINDER_BYTES / todos.len()).max(LEAST_ITEM_BYTES);
        let brief = |todo: &Todo| json!(Todo { content: excerpt::start(&todo.content, room), ..todo.clone() });
        format!("\n\nYour todo list: {}", todos.iter().map(brief).collect::<Value>())
    }
}

fn merged(mut todos: Vec<Todo>, items: &[Item], masker: &Masker) -> Result<Vec<Todo>, ToolError> {
    let mut seen = HashSet::new();
    for item in items {
        let id = match &item.id {
            Id::Text(text) => masker.mask(text.trim()).into_owned(),
            Id::Number(number) => number.to_string(),
        };
        let content = item.content.as_deref().map(|content| masker.mask(content.trim()));
        let content = content.as_deref().filter(|content| !content.is_empty());
        if [Some(id.as_str()), content].into_iter().flatten().any(|text| text.chars().count() > MAX_CHARACTERS) {
            return Err(ToolError::failed(format!("an item has at most {MAX_CHARACTERS} characters")));
        }
        if !seen.insert(id.clone()) {
            return Err(ToolError::failed(format!("two items have the id `{id}`")));
        }
        match (todos.iter_mut().find(|todo| todo.id == id), content) {
            (Some(todo), _) => {
                todo.content = content.unwrap_or(&todo.content).to_owned();
                todo.status = item.status.unwrap_or(todo.status);
            }
            (None, Some(content)) => {
                todos.push(Todo { id, content: content.to_owned(), status: item.status.unwrap_or_default() });
            }
            (None, None) => return Err(ToolError::failed(format!("the item `{id}` is new, so it needs `content`"))),
        }
        if todos.len() > MAX_ITEMS {
            return Err(ToolError::failed(format!("the list has at most {MAX_ITEMS} items")));
        }
    }
    Ok(todos)
}
