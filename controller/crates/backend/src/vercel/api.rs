//! The calls of Vercel's Sandbox API that Posel uses. A named sandbox owns a session, which is its machine.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::failure::Failure;
use super::transport::{Answer, Repeat, Transport};
use crate::lifecycle::Tags;

/// Vercel answers when the image is ready.
const CREATE_TIMEOUT: Duration = Duration::from_secs(300);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(600);
const PAGE_SIZE: &str = "50";

pub(super) struct Api(pub Transport);

/// One sandbox, and never a later one of the same name.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Address {
    pub name: String,
    pub session: String,
}

#[derive(Deserialize)]
pub(super) struct Details {
    pub sandbox: Sandbox,
    pub session: Session,
    #[serde(default)]
    pub routes: Vec<Route>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Sandbox {
    pub name: String,
    pub current_session_id: String,
    pub status: Status,
    pub created_at: u64,
    pub tags: Option<Tags>,
}

/// Its times are in milliseconds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Session {
    pub id: String,
    pub status: Status,
    pub timeout: u64,
    pub requested_at: u64,
    pub started_at: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Pending,
    #[serde(alias = "stopping", alias = "snapshotting", alias = "failed", alias = "aborted")]
    Stopped,
    /// Also what is not known yet, which is no reason to remove a sandbox.
    #[serde(other)]
    Running,
}

#[derive(Deserialize)]
pub(super) struct Route {
    pub url: String,
    pub port: u16,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Command {
    pub id: String,
    pub name: String,
    pub args: Vec<String>,
    pub exit_code: Option<i64>,
}

#[derive(Deserialize)]
struct OneCommand {
    command: Command,
}

impl Api {
    pub async fn create(&self, body: &Value) -> Result<Details, Failure> {
        let version = if body.get("runtime").is_some() { "v2" } else { "v3" };
        let request = self.0.request(Method::POST, &[version, "sandboxes"]).json(body).timeout(CREATE_TIMEOUT);
        self.0.send("create the sandbox", Repeat::IfTurnedAway, request).await?.json()
    }

    /// With the time of the answer.
    pub async fn get(&self, name: &str) -> Result<Option<(Details, SystemTime)>, Failure> {
        let request = self.named(Method::GET, name).query(&[("resume", "false")]);
        match self.0.send("look up the sandbox", Repeat::Freely, request).await {
            Ok(answer) => Ok(Some((answer.json()?, answer.time))),
            Err(failure) if failure.status == Some(StatusCode::NOT_FOUND) => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// `tag` is `key:value`.
    pub async fn list(&self, tag: &str) -> Result<Vec<Sandbox>, Failure> {
        #[derive(Deserialize)]
        struct Page {
            sandboxes: Vec<Sandbox>,
            pagination: Option<Pagination>,
        }
        #[derive(Deserialize)]
        struct Pagination {
            next: Option<String>,
        }
        let (mut all, mut cursor) = (Vec::new(), None);
        loop {
            // Only some orders can be filtered by a tag.
            let query =
                [("project", &*self.0.account.project), ("tags", tag), ("sortBy", "createdAt"), ("limit", PAGE_SIZE)];
            let request = self.0.request(Method::GET, &["v2", "sandboxes"]).query(&query).query(&[("cursor", &cursor)]);
            let page: Page = self.0.send("list the sandboxes", Repeat::Freely, request).await?.json()?;
            all.extend(page.sandboxes);
            cursor = page.pagination.and_then(|pages| pages.next).filter(|next| Some(next) != cursor.as_ref());
            if cursor.is_none() {
                return Ok(all);
            }
        }
    }

    /// Unpacks a gzipped tar at the root.
    pub async fn upload(&self, at: &Address, archive: Bytes) -> Result<(), Failure> {
        let request = self.within(Method::POST, at, &["fs", "write"]).header(CONTENT_TYPE, "application/gzip");
        let request = request.header("x-cwd", "/").body(archive).timeout(UPLOAD_TIMEOUT);
        self.0.send("upload the worker", Repeat::Freely, request).await.map(drop)
    }

    pub async fn make_directory(&self, at: &Address, path: &str) -> Result<(), Failure> {
        let request = self.within(Method::POST, at, &["fs", "mkdir"]).json(&json!({"path": path, "recursive": true}));
        self.0.send("make a directory", Repeat::Freely, request).await.map(drop)
    }

    pub async fn start(&self, at: &Address, program: &str, arguments: &[String]) -> Result<Command, Failure> {
        let request = self.within(Method::POST, at, &["cmd"]).json(&json!({"command": program, "args": arguments}));
        Ok(self.0.send("start the worker", Repeat::IfTurnedAway, request).await?.json::<OneCommand>()?.command)
    }

    /// Runs a command that may be repeated, and gives its exit code and what it printed.
    pub async fn run(
        &self,
        at: &Address,
        program: &str,
        arguments: &[String],
    ) -> Result<(Option<i64>, String), Failure> {
        let body = json!({"command": program, "args": arguments, "wait": true, "logs": true});
        let request = self.within(Method::POST, at, &["cmd"]).json(&body);
        Ok(transcript(&self.0.send("reach the worker", Repeat::Freely, request).await?))
    }

    /// What a command printed, if it ends within `patience`.
    pub async fn output(&self, at: &Address, command: &str, patience: Duration) -> Result<String, Failure> {
        let request = self.within(Method::GET, at, &["cmd", command, "logs"]).timeout(patience);
        Ok(transcript(&self.0.send("read the worker's output", Repeat::Never, request).await?).1)
    }

    pub async fn commands(&self, at: &Address) -> Result<Vec<Command>, Failure> {
        #[derive(Deserialize)]
        struct Commands {
            commands: Vec<Command>,
        }
        let request = self.within(Method::GET, at, &["cmd"]);
        Ok(self.0.send("look for the worker", Repeat::Freely, request).await?.json::<Commands>()?.commands)
    }

    pub async fn wait(&self, at: &Address, command: &str) -> Result<Command, Failure> {
        let request = self.within(Method::GET, at, &["cmd", command]).query(&[("wait", "true")]);
        Ok(self.0.send("wait for the worker", Repeat::Never, request).await?.json::<OneCommand>()?.command)
    }

    pub async fn extend(&self, at: &Address, milliseconds: u64) -> Result<(), Failure> {
        let request = self.within(Method::POST, at, &["extend-timeout"]).json(&json!({"duration": milliseconds}));
        self.0.send("extend the sandbox's life", Repeat::Never, request).await.map(drop)
    }

    /// Stops the machine, and then frees its name.
    pub async fn remove(&self, at: &Address) -> Result<(), Failure> {
        let done = |sent: Result<Answer, Failure>| sent.err().filter(|failure| !failure.is_gone()).map_or(Ok(()), Err);
        let stop = self.within(Method::POST, at, &["stop"]).json(&json!({}));
        done(self.0.send("stop the sandbox", Repeat::Freely, stop).await)?;
        // Deleting goes by name, which by now may be a successor's. For the same reason it is never sent late.
        if self.get(&at.name).await?.is_some_and(|(found, _)| found.session.id == at.session) {
            let delete = self.named(Method::DELETE, &at.name).query(&[("deleteOrphanSnapshots", "true")]);
            match self.0.send("delete the sandbox", Repeat::Never, delete).await {
                // A stopped one costs nothing, and whoever needs its name tries again.
                Err(failure) if failure.is_throttled() || failure.is_ambiguous() => {}
                deleted => done(deleted)?,
            }
        }
        Ok(())
    }

    fn named(&self, method: Method, name: &str) -> RequestBuilder {
        self.0.request(method, &["v2", "sandboxes", name]).query(&[("projectId", &self.0.account.project)])
    }

    fn within(&self, method: Method, at: &Address, path: &[&str]) -> RequestBuilder {
        self.0.request(method, &[&["v2", "sandboxes", "sessions", &at.session], path].concat())
    }
}

/// The exit code and the text in a command's stream of JSON lines.
fn transcript(answer: &Answer) -> (Option<i64>, String) {
    let (mut code, mut text) = (None, String::new());
    for line in serde_json::Deserializer::from_slice(&answer.body).into_iter::<Value>().map_while(Result::ok) {
        code = line["command"]["exitCode"].as_i64().or(code);
        text.extend(line["data"].as_str().or(line["data"]["message"].as_str()));
    }
    (code, text)
}
