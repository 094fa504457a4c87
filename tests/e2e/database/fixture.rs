//! A history that some version wrote, in both databases, with what that version showed of it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use posel_tests::{Launch, Output, Postgres, Rig, Value, json_lines, repository};

/// One is stored by its name, and the other sealed.
pub const NAMED_SECRET: &str = "violet-harbour-4417";
pub const UNNAMED_SECRET: &str = "ghp_abcdefghijklmnopqrstuvwxyz0123456789";
pub const SPEECH: &str = "ID3 sound";

pub struct Fixture {
    path: PathBuf,
    /// Its copies have one store id, and so would share their workers. Tests take turns.
    _turn: File,
}

/// A remote client.
pub struct User<'a> {
    pub rig: &'a Rig,
    pub url: &'a str,
    pub token: &'a str,
}

impl User<'_> {
    #[track_caller]
    pub fn posel(&self, arguments: &[&str]) -> Output {
        self.rig.command(arguments).env("POSEL_CONTROLLER", self.url).env("POSEL_TOKEN", self.token).run().ok()
    }

    /// The lines of JSON that a command prints.
    pub fn view(&self, command: &str) -> Value {
        json_lines(&self.posel(&command.split(' ').collect::<Vec<_>>()).stdout).into()
    }
}

impl Fixture {
    pub fn directory() -> PathBuf {
        repository().join("tests/databases")
    }

    /// Oldest first.
    pub fn all() -> Vec<Self> {
        let mut paths: Vec<_> = fs::read_dir(Self::directory()).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort_by_key(|path| {
            path.file_name().unwrap().to_str().unwrap().split('.').flat_map(str::parse).collect::<Vec<u32>>()
        });
        assert!(!paths.is_empty());
        let open = |path: PathBuf| {
            let turn = File::open(&path).unwrap();
            turn.lock().unwrap();
            Self { path, _turn: turn }
        };
        paths.into_iter().map(open).collect()
    }

    /// One with the secret that the history refers to.
    pub fn rig() -> Rig {
        let rig = Rig::new();
        rig.command(["secrets", "set", "DEPLOY_KEY"]).run_with(NAMED_SECRET).ok();
        rig
    }

    pub fn profile(&self) -> Rig {
        let rig = Self::rig();
        copy(&rig, &self.path.join("profile/."), &rig.profile());
        rig
    }

    pub fn postgres(&self) -> Postgres {
        let database = Postgres::start();
        database.sql(&format!("SET ROLE posel;\n{}", fs::read_to_string(self.path.join("postgres.sql")).unwrap()));
        database
    }

    /// The old token gets in, everything is shown as it was, and the secrets, files and tokens still work.
    pub fn assert_whole(&self, rig: &Rig, url: &str) {
        let known: Value = serde_json::from_slice(&fs::read(self.path.join("known.json")).unwrap()).unwrap();
        let text = |name: &str| known[name].as_str().unwrap();
        let user = User { rig, url, token: text("token") };
        for (command, then) in known["views"].as_object().unwrap() {
            let now = user.view(command);
            assert!(is_within(then, &now), "{}: `{command}` gave\n{then}\nand now gives\n{now}", self.path.display());
        }
        user.posel(&text("download").split(' ').skip(1).chain(["-o", "saved"]).collect::<Vec<_>>());
        assert_eq!(rig.read("saved"), SPEECH);
        let backwards: String = format!("{NAMED_SECRET} {UNNAMED_SECRET}").chars().rev().collect();
        user.posel(&["cron", "run", "nightly"]).prints(&backwards);
        user.posel(&["exec", "--on", "local", "--", "echo marzipan"]);
        user.posel(&["sessions", "search", "marzipan"]).prints("marzipan");
        let mut join = rig.command(["worker", "join", url, "--name", "spare", "--token", text("join_token")]);
        join.env("POSEL_HOME", rig.root().join("spare")).start().wait_for("joined");
    }
}

pub fn copy(rig: &Rig, from: &Path, to: &Path) {
    rig.program("cp").arg("--recursive").args([from, to]).run().ok();
}

/// A later version may show more fields, and a list may have grown.
fn is_within(then: &Value, now: &Value) -> bool {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| is_within(then, now)))
        }
        (Value::Array(then), Value::Array(now)) => {
            let mut rest = now.iter();
            then.iter().all(|then| rest.any(|now| is_within(then, now)))
        }
        _ => then == now,
    }
}
