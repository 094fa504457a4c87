//! Python, and programs from PyPI.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

use crate::binary::POSEL;

/// The real program, since a version manager's shim is slow and needs more of the environment than a rig has.
pub(crate) fn interpreter() -> &'static Path {
    static FOUND: LazyLock<String> =
        LazyLock::new(|| run(Command::new("python3").args(["-c", "import sys; print(sys.executable)"])));
    Path::new(FOUND.trim())
}

/// The `bin` directory of an environment with these packages, each as `NAME==VERSION`.
/// It is made once, in the target directory.
pub fn python_tool(packages: &[&str]) -> PathBuf {
    let all = POSEL.ancestors().nth(2).unwrap().join("python");
    let directory = all.join(format!("{:.12}", hex::encode(Sha256::digest(packages.join(" ")))));
    fs::create_dir_all(&all).unwrap();
    let turn = File::create(directory.with_extension("lock")).unwrap();
    turn.lock().unwrap();
    let (bin, done) = (directory.join("bin"), directory.join("installed"));
    if !done.exists() {
        run(Command::new(interpreter()).args(["-m", "venv", "--clear"]).arg(&directory));
        run(Command::new(bin.join("pip")).args(["install", "--quiet"]).args(packages));
        fs::write(done, packages.join("\n")).unwrap();
    }
    bin
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
