//! A user's whole world for one test: a profile, a home, a working directory and a scripted model.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::binary::POSEL;
use crate::model::{ScriptedModel, Step};
use crate::output::Output;
use crate::process::{self, Signal};
use crate::running::{Launch, Running};
use crate::terminal::Terminal;
use crate::wait::{DEADLINE, poll};

/// All that commands see of the environment in which the tests run.
const INHERITED: &[&str] = &["PATH", "USER", "LOGNAME", "POSEL_WORKERS", "DOCKER_HOST"];

/// Dropping it ends every process that it started, checks that no secret has leaked, and removes its files.
pub struct Rig {
    binary: PathBuf,
    variables: Mutex<BTreeMap<OsString, OsString>>,
    model: OnceLock<ScriptedModel>,
    kept: Mutex<Vec<Box<dyn Any + Send>>>,
    planted: Mutex<Vec<(String, String)>>,
    root: TempDir,
}

impl Default for Rig {
    fn default() -> Self {
        Self::new()
    }
}

impl Rig {
    /// An empty profile, whose default target is `local`.
    pub fn new() -> Self {
        let root =
            tempfile::Builder::new().prefix("posel-").permissions(Permissions::from_mode(0o755)).tempdir().unwrap();
        // A link of its own keeps the binary the same if it is rebuilt during the test.
        let links = tempfile::Builder::new().prefix("rig-").tempdir_in(POSEL.parent().unwrap()).ok();
        let link = links.as_ref().map(|links| links.path().join("posel"));
        let link = link.filter(|link| poll(Duration::from_secs(2), || fs::hard_link(&*POSEL, link).ok()).is_some());
        let inherited = INHERITED.iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        let rig = Self {
            binary: link.unwrap_or_else(|| POSEL.clone()),
            variables: Mutex::new(inherited.collect()),
            model: OnceLock::new(),
            kept: Mutex::new(vec![Box::new(links)]),
            planted: Mutex::default(),
            root,
        };
        for (name, directory) in [
            ("HOME", rig.home()),
            ("POSEL_HOME", rig.profile()),
            ("TMPDIR", rig.root().join("tmp")),
            ("PWD", rig.work()),
        ] {
            fs::create_dir(&directory).unwrap();
            rig.env(name, directory);
        }
        rig.env("LANG", "C.UTF-8").env("SHELL", "/bin/bash");
        // A closed port, so that no test downloads a model by accident.
        rig.env("HF_ENDPOINT", "http://127.0.0.1:1");
        rig
    }

    /// Holds the three directories below, and `tmp`.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// `$HOME`.
    pub fn home(&self) -> PathBuf {
        self.root().join("home")
    }

    /// `$POSEL_HOME`.
    pub fn profile(&self) -> PathBuf {
        self.root().join("profile")
    }

    /// Where commands start.
    pub fn work(&self) -> PathBuf {
        self.root().join("work")
    }

    pub fn binary(&self) -> &Path {
        &self.binary
    }

    /// Writes a file on this machine, with its parents. A relative path is in the working directory.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// A file's text, or nothing if there is no such file.
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.work().join(path)).unwrap_or_default()).into_owned()
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.work().join(path).exists()
    }

    /// Sets a variable for all later commands.
    pub fn env(&self, name: &str, value: impl AsRef<OsStr>) -> &Self {
        self.variables.lock().insert(name.into(), value.as_ref().to_owned());
        self
    }

    /// Merges settings into `config.yaml`. Null removes a key.
    pub fn config(&self, settings: Value) -> &Self {
        let path = self.profile().join("config.yaml");
        let mut config = fs::read_to_string(&path).map_or(json!({}), |text| serde_saphyr::from_str(&text).unwrap());
        merge(&mut config, settings);
        // A running controller must never see half of the file.
        fs::rename(self.write(path.with_extension("new"), serde_saphyr::to_string(&config).unwrap()), path).unwrap();
        self
    }

    /// Names a secret that must not leak, besides those in the profile's `.env`.
    pub fn plant(&self, name: &str, value: &str) {
        self.planted.lock().push((name.to_owned(), value.to_owned()));
    }

    /// Keeps something, such as a server, until the rig's processes have ended.
    pub fn keep(&self, value: impl Any + Send) {
        self.kept.lock().push(Box::new(value));
    }

    /// The scripted model. The first call starts it, and makes it the profile's model.
    pub fn model(&self) -> &ScriptedModel {
        self.model.get_or_init(|| {
            let model = ScriptedModel::start();
            self.config(json!({"model": model.config()}));
            model
        })
    }

    /// Has the model answer its next requests with these steps.
    pub fn script(&self, steps: impl IntoIterator<Item = Step>) -> &ScriptedModel {
        self.model().script(steps)
    }

    /// Any program, in the rig's directory and environment. Run it with [`Launch`].
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables.lock().iter()).current_dir(self.work());
        command
    }

    /// `posel` with these arguments, not started yet.
    pub fn command(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = self.program(&self.binary);
        command.args(arguments);
        command
    }

    /// Runs `posel` to its end.
    #[track_caller]
    pub fn posel(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Output {
        self.command(arguments).run()
    }

    pub fn spawn(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Running {
        self.command(arguments).start()
    }

    pub fn terminal(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Terminal {
        Terminal::start(&self.command(arguments))
    }

    /// Runs a shell command that must succeed on the default target, and gives its stdout.
    #[track_caller]
    pub fn sh(&self, command: &str) -> String {
        self.posel(["exec", "--", command]).ok().stdout
    }

    /// Calls a tool as the operator, and gives its result whether it failed or not.
    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.posel(["tools", "call", tool, &arguments.to_string()]).json()
    }

    /// Runs an agent that makes these calls in turn, with every approval given, and gives the results that it read.
    #[track_caller]
    pub fn agent(&self, steps: impl IntoIterator<Item = Step>) -> Vec<Value> {
        let model = self.script(steps.into_iter().chain([Step::say("done")]));
        self.posel(["run", "--yes", "--json", "do it"]).ok();
        model.last().results()
    }

    /// Starts `posel serve`, which later commands then use.
    #[track_caller]
    pub fn serve(&self) -> Running {
        let server = self.spawn(["serve"]);
        server.until("the controller's socket", || listens_in(&self.profile()).then_some(()));
        server
    }

    /// The live processes that this rig started, directly or not.
    pub fn processes(&self) -> Vec<u32> {
        process::started_in(self.root())
    }

    /// Those of them with `text` in their command line.
    pub fn processes_with(&self, text: &str) -> Vec<u32> {
        self.processes().into_iter().filter(|pid| process::command_line(*pid).contains(text)).collect()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        // Again until none is left, since one may fork meanwhile.
        poll(DEADLINE, || {
            let pids = self.processes();
            pids.iter().for_each(|pid| process::signal(*pid, Signal::KILL));
            pids.is_empty().then_some(())
        });
        if !std::thread::panicking() {
            self.assert_no_leak(self.planted.lock().clone(), self.model.get());
        }
    }
}

fn merge(into: &mut Value, settings: Value) {
    match (into, settings) {
        (Value::Object(into), Value::Object(settings)) => {
            for (key, value) in settings {
                match value {
                    Value::Null => drop(into.shift_remove(&key)),
                    value => merge(into.entry(key).or_insert(Value::Null), value),
                }
            }
        }
        (into, settings) => *into = settings,
    }
}

fn listens_in(directory: &Path) -> bool {
    let is_socket = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_socket());
    fs::read_dir(directory).unwrap().flatten().filter(is_socket).any(|entry| UnixStream::connect(entry.path()).is_ok())
}
