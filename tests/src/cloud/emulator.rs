//! An emulator's process. One serves all the tests, and ends when they do.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use parking_lot::Mutex;
use serde_json::Value;

use crate::repository;

pub(super) struct Emulator {
    pub url: String,
    process: Mutex<(Child, BufReader<ChildStdout>)>,
}

impl Emulator {
    /// `name` is a directory of `tests/servers`.
    pub fn start(python: &Path, name: &str) -> Self {
        let mut command = Command::new(python);
        command.arg("-B").arg(repository().join("tests/servers").join(name));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut answers = BufReader::new(process.stdout.take().unwrap());
        Self { url: read(&mut answers).as_str().unwrap().to_owned(), process: Mutex::new((process, answers)) }
    }

    pub fn order(&self, order: &Value) -> Value {
        let (process, answers) = &mut *self.process.lock();
        process.stdin.as_mut().unwrap().write_all(format!("{order}\n").as_bytes()).unwrap();
        read(answers)
    }
}

fn read(answers: &mut impl BufRead) -> Value {
    serde_json::from_str(&answers.lines().next().expect("the emulator has ended").unwrap()).unwrap()
}
