//! A command that has been started.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::output::{Output, session_in, streams};
use crate::process::{Signal, signal};
use crate::wait::{DEADLINE, poll};

/// Runs any command, such as one from `Rig::command`, with its output captured.
pub trait Launch {
    /// Starts it with stdin open.
    fn start(&mut self) -> Running;

    /// Runs it to its end, with nothing on stdin.
    #[track_caller]
    fn run(&mut self) -> Output {
        self.run_with("")
    }

    #[track_caller]
    fn run_with(&mut self, stdin: impl Into<Vec<u8>>) -> Output {
        let mut running = self.start();
        let (mut pipe, input) = (running.child.stdin.take().unwrap(), stdin.into());
        // The command need not read it all.
        std::thread::spawn(move || pipe.write_all(&input));
        running.wait()
    }
}

impl Launch for Command {
    fn start(&mut self) -> Running {
        let words = std::iter::once(self.get_program()).chain(self.get_args()).map(|word| word.to_string_lossy());
        let command = words.collect::<Vec<_>>().join(" ");
        let piped = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = piped.spawn().unwrap_or_else(|error| panic!("{command}: {error}"));
        let (stdout, stderr) = (Capture::of(child.stdout.take().unwrap()), Capture::of(child.stderr.take().unwrap()));
        Running { command, child, stdout, stderr, started: Instant::now() }
    }
}

/// It is killed when dropped.
pub struct Running {
    command: String,
    child: Child,
    stdout: Capture,
    stderr: Capture,
    started: Instant,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    pub fn write(&mut self, input: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().expect("stdin is open").write_all(input.as_ref()).unwrap();
    }

    /// Waits until stdout or stderr holds `text`.
    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        self.until(&format!("{text:?}"), || {
            (self.stdout().contains(text) || self.stderr().contains(text)).then_some(())
        });
    }

    /// Waits for the `start` event of `--json`, and gives its id.
    #[track_caller]
    pub fn session(&self) -> String {
        self.until("a start event", || session_in(&self.stdout()))
    }

    /// Waits until `probe` gives a value; fails at once, showing the output, if the command ends first.
    #[track_caller]
    pub fn until<T>(&self, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
        let outcome = poll(DEADLINE, || {
            let ended = self.is_drained();
            probe().map(Some).or(ended.then_some(None))
        });
        let Some(value) = outcome.flatten() else { self.fail(&format!("waited in vain for {what}")) };
        value
    }

    pub fn signal(&mut self, which: Signal) {
        if self.is_running() {
            signal(self.pid(), which);
        }
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill(mut self) -> Output {
        self.signal(Signal::KILL);
        self.wait()
    }

    /// Closes stdin and waits for the end.
    #[track_caller]
    pub fn wait(self) -> Output {
        self.wait_within(DEADLINE)
    }

    #[track_caller]
    pub fn wait_within(mut self, limit: Duration) -> Output {
        drop(self.child.stdin.take());
        let Some(status) = poll(limit, || self.child.try_wait().unwrap()) else { self.fail("it did not end in time") };
        let elapsed = self.started.elapsed();
        if poll(DEADLINE, || self.is_drained().then_some(())).is_none() {
            self.fail("it ended, but left a process that holds its output open");
        }
        let (stdout, stderr) = (self.stdout(), self.stderr());
        if stderr.contains("panicked at") {
            self.fail("it panicked");
        }
        let stdout_bytes = std::mem::take(&mut *self.stdout.bytes.lock());
        Output { command: self.command.clone(), status, stdout, stderr, stdout_bytes, elapsed }
    }

    fn is_drained(&self) -> bool {
        self.stdout.reader.is_finished() && self.stderr.reader.is_finished()
    }

    #[track_caller]
    fn fail(&self, why: &str) -> ! {
        panic!("{:.500}: {why}\n{}", self.command, streams(&self.stdout(), &self.stderr()))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Everything that a stream has given so far.
pub(crate) struct Capture {
    pub bytes: Arc<Mutex<Vec<u8>>>,
    pub reader: JoinHandle<()>,
}

impl Capture {
    fn of(stream: impl Read + Send + 'static) -> Self {
        Self::watching(stream, |_| {})
    }

    pub fn watching(mut stream: impl Read + Send + 'static, mut watch: impl FnMut(&[u8]) + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = bytes.clone();
        let reader = std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = stream.read(&mut buffer) {
                watch(&buffer[..length]);
                sink.lock().extend_from_slice(&buffer[..length]);
            }
        });
        Self { bytes, reader }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock()).into_owned()
    }
}
