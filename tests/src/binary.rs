//! The `posel` under test.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// `$POSEL_BIN`, or else a debug build, made once.
pub(crate) static POSEL: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::var_os("POSEL_BIN").map_or_else(build, |path| std::path::absolute(path).unwrap()));

fn build() -> PathBuf {
    let output = Command::new(env!("CARGO"))
        .args(["build", "--package", "posel", "--features", "cluster", "--message-format", "json-render-diagnostics"])
        .current_dir(repository())
        .stderr(Stdio::inherit())
        .output()
        .unwrap();
    assert!(output.status.success(), "posel does not build");
    let messages = crate::json_lines(&String::from_utf8_lossy(&output.stdout));
    let binary = messages.iter().filter(|message| message["target"]["name"] == "posel");
    binary.filter_map(|message| message["executable"].as_str()).next_back().expect("cargo names the binary").into()
}
