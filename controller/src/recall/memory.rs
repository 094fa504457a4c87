//! Bounded notes that every new session of their user is given.

use posel_config::MemoryConfig;
use posel_store::{Lease, NotebookRow};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Controller, RequestError, snapshot::Snapshot};

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    #[default]
    Memory,
    User,
}

impl Subject {
    pub const ALL: [Self; 2] = [Self::Memory, Self::User];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::User => "user",
        }
    }

    pub fn is_enabled(self, config: &MemoryConfig) -> bool {
        match self {
            Self::Memory => config.memory_enabled,
            Self::User => config.user_profile_enabled,
        }
    }
}

/// `content` alone adds an entry, `old_text` alone removes one, and both replace one.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub old_text: Option<&'a str>,
    pub content: Option<&'a str>,
}

pub struct Notebook {
    pub subject: Subject,
    pub entries: Vec<String>,
    /// In characters.
    pub limit: usize,
    revision: i64,
}

impl Notebook {
    pub fn used(&self) -> usize {
        self.entries.iter().map(|entry| entry.chars().count()).sum()
    }

    fn apply(&mut self, old_text: Option<&str>, content: Option<&str>) -> Result<(), RequestError> {
        if [old_text, content].contains(&Some("")) || old_text.or(content).is_none() {
            return Err(RequestError::Invalid("the text is empty".to_owned()));
        }
        let at = old_text.map(|old_text| self.find(old_text)).transpose()?;
        if let Some(at) = at {
            self.entries.remove(at);
        }
        if let Some(content) = content.filter(|content| !self.entries.iter().any(|entry| entry == content)) {
            self.entries.insert(at.unwrap_or(self.entries.len()), content.to_owned());
        }
        Ok(())
    }

    fn find(&self, text: &str) -> Result<usize, RequestError> {
        let holding: Vec<_> = (0..).zip(&self.entries).filter(|(_, entry)| entry.contains(text)).collect();
        match (holding.iter().find(|(_, entry)| *entry == text), &holding[..]) {
            (Some((at, _)), _) | (None, [(at, _)]) => Ok(*at),
            (None, []) => {
                Err(RequestError::NotFound(format!("no entry of `{}` holds that text", self.subject.as_str())))
            }
            (None, several) => {
                Err(RequestError::Invalid(format!("{} entries hold that text: give more", several.len())))
            }
        }
    }
}

/// One user's notebooks.
pub struct Memory<'a> {
    pub controller: &'a Controller,
    pub snapshot: &'a Snapshot,
    pub user: &'a str,
}

impl Memory<'_> {
    pub async fn notebooks(&self) -> Result<[Notebook; 2], RequestError> {
        let (rows, config) = (self.controller.store.notebooks(self.user).await?, &self.snapshot.config().memory);
        let read = |subject: Subject, limit| {
            let row = rows.iter().find(|row| row.target == subject.as_str());
            let entries: Vec<String> = serde_json::from_str(row.map_or("[]", |row| &row.body))
                .map_err(|error| RequestError::Unavailable(format!("the notes cannot be read: {error}")))?;
            // A value may have become a secret since it was noted.
            let entries = entries.iter().map(|entry| self.clean(entry)).collect();
            Ok::<_, RequestError>(Notebook { subject, entries, limit, revision: row.map_or(0, |row| row.revision) })
        };
        Ok([read(Subject::Memory, config.memory_char_limit)?, read(Subject::User, config.user_char_limit)?])
    }

    pub async fn notebook(&self, subject: Subject) -> Result<Notebook, RequestError> {
        let [memory, user] = self.notebooks().await?;
        Ok(if subject == Subject::Memory { memory } else { user })
    }

    /// Makes all of the changes or none. `call` is the session and position of a tool call that makes them.
    pub async fn change(
        &self,
        subject: Subject,
        changes: &[Change<'_>],
        call: Option<(&Lease, u64)>,
    ) -> Result<Notebook, RequestError> {
        loop {
            let mut notebook = self.notebook(subject).await?;
            let before = notebook.used();
            for change in changes {
                let [old_text, content] =
                    [change.old_text, change.content].map(|text| text.map(|text| self.clean(text)));
                notebook.apply(old_text.as_deref(), content.as_deref())?;
            }
            let (target, used, limit) = (subject.as_str().to_owned(), notebook.used(), notebook.limit);
            // One that is over a limit that was lowered must still be able to shrink.
            if used > limit.max(before) {
                return Err(RequestError::Invalid(format!(
                    "`{target}` would hold {used} characters, and its limit is {limit}: shorten or remove entries first"
                )));
            }
            let body = serde_json::json!(notebook.entries).to_string();
            let row = NotebookRow { user: self.user.to_owned(), target, revision: notebook.revision, body };
            if self.controller.store.write_notebook(&row, call).await? {
                return Ok(notebook);
            }
        }
    }

    /// What the system prompt says of them.
    pub async fn briefing(&self) -> Result<String, RequestError> {
        let mut text = String::new();
        for Notebook { subject, entries, .. } in self.notebooks().await? {
            if !entries.is_empty() && subject.is_enabled(&self.snapshot.config().memory) {
                text += &format!("\n\nNotes from earlier sessions (`{}`). They may be stale:", subject.as_str());
                text.extend(entries.iter().map(|entry| format!("\n- {}", entry.replace('\n', "\n  "))));
            }
        }
        Ok(text)
    }

    fn clean(&self, text: &str) -> String {
        self.snapshot.masker.mask(text.trim()).into_owned()
    }
}
