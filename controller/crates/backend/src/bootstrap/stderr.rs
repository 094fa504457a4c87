use std::sync::Arc;

use parking_lot::Mutex;

const KEPT_BYTES: usize = 4096;

/// The end of what a command has complained about, kept to explain its failure.
#[derive(Clone, Default)]
pub(crate) struct Stderr(Arc<Mutex<Vec<u8>>>);

impl Stderr {
    pub fn push(&self, bytes: &[u8]) {
        let mut kept = self.0.lock();
        kept.extend_from_slice(bytes);
        let excess = kept.len().saturating_sub(KEPT_BYTES);
        kept.drain(..excess);
    }

    /// Adds the complaints, if there are any, to a description of what went wrong.
    pub fn explain(&self, failure: &str) -> String {
        match printable(&String::from_utf8_lossy(&self.0.lock())).as_str() {
            "" => failure.to_owned(),
            complaints => format!("{failure}: {complaints}"),
        }
    }
}

/// Another machine's text as one line that cannot steer the operator's terminal.
pub(crate) fn printable(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    lines.join("; ").replace(char::is_control, " ")
}
