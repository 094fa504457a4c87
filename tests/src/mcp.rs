//! An MCP server whose tools a test chooses. `tests/servers/mcp_mock.py` says which of them do more than echo.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{Launch, Rig, Running, json_lines, python, repository};

pub struct McpMock<'r> {
    rig: &'r Rig,
    name: String,
    directory: PathBuf,
    port: Option<u16>,
}

impl<'r> McpMock<'r> {
    /// A stdio server in the rig's configuration, with the tools `echo` and `project`.
    pub fn new(rig: &'r Rig, name: &str) -> Self {
        let mock = Self::unlisted(rig, name);
        let command = mock.command();
        mock.configure(json!({"command": command[0], "args": command[1..]}));
        mock
    }

    /// The same at a URL. It answers once [`Self::listen`] has been called.
    pub fn remote(rig: &'r Rig, name: &str) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mock = Self { port: Some(port), ..Self::unlisted(rig, name) };
        mock.configure(json!({"url": format!("http://127.0.0.1:{port}/mcp")}));
        mock
    }

    /// A stdio server that the configuration does not name.
    pub fn unlisted(rig: &'r Rig, name: &str) -> Self {
        let mock = Self { rig, name: name.to_owned(), directory: rig.root().join("mcp").join(name), port: None };
        mock.offer_plain(&["echo", "project"]);
        mock
    }

    /// The program and its arguments.
    pub fn command(&self) -> Vec<String> {
        let words =
            [python::interpreter().into(), repository().join("tests/servers/mcp_mock.py"), self.directory.clone()];
        words.map(|word| word.display().to_string()).into()
    }

    /// Merges settings into its entry.
    pub fn configure(&self, settings: Value) -> &Self {
        self.rig.config(json!({"mcp_servers": {&self.name: settings}}));
        self
    }

    /// Replaces its tools, given as in `tools/list`. A running stdio server announces the change.
    pub fn offer(&self, tools: Value) -> &Self {
        self.set("tools.json", &tools.to_string())
    }

    /// Replaces its tools with ones that take any arguments.
    pub fn offer_plain(&self, names: &[&str]) -> &Self {
        self.offer(names.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).collect())
    }

    /// Writes one of the files that the server goes by.
    pub fn set(&self, name: &str, value: &str) -> &Self {
        fs::rename(self.rig.write(self.directory.join("draft"), value), self.directory.join(name)).unwrap();
        self
    }

    pub fn get(&self, name: &str) -> String {
        self.rig.read(self.directory.join(name))
    }

    /// Starts a remote server.
    pub fn listen(&self) -> Running {
        let (command, port) = (self.command(), self.port.unwrap());
        let server = self.rig.program(&command[0]).args(&command[1..]).arg(port.to_string()).start();
        server.until("the mock's port", || TcpStream::connect(("127.0.0.1", port)).ok());
        server
    }

    /// The `name` and `arguments` of each call so far.
    pub fn calls(&self) -> Vec<Value> {
        self.logged("call")
    }

    /// How many times it has been started.
    pub fn starts(&self) -> usize {
        self.logged("start").len()
    }

    fn logged(&self, event: &str) -> Vec<Value> {
        json_lines(&self.get("log")).into_iter().filter(|entry| entry["event"] == event).collect()
    }
}
