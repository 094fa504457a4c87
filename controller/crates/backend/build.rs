//! Embeds the static workers that `posel` uploads to targets: those in `POSEL_WORKERS`, or else one built here.

use std::env;
use std::error::Error;
use std::fmt::Write as _;
use std::fs;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const PREBUILT_PREFIX: &str = "posel-worker-linux-";
/// One a line, for `deploy/release` too. A fixed address spares the worker its relocations at every start.
const RUSTFLAGS: &str = include_str!("../../../worker/rustflags");

struct Worker {
    architecture: String,
    binary: PathBuf,
}

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut workers = prebuilt()?;
    let architecture = env::var("CARGO_CFG_TARGET_ARCH")?;
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" && !workers.iter().any(|worker| worker.architecture == architecture)
    {
        workers.push(Worker { architecture, binary: build(&out)? });
    }

    let mut table = String::from("&[");
    for Worker { architecture, binary } in workers {
        let binary = fs::read(binary)?;
        let hash = hex::encode(Sha256::digest(&binary));
        let path = out.join(format!("{architecture}.gz"));
        let mut gzip = GzEncoder::new(fs::File::create(&path)?, Compression::default());
        gzip.write_all(&binary)?;
        gzip.finish()?;
        write!(table, "({architecture:?}, {hash:?}, include_bytes!({path:?})),")?;
    }
    fs::write(out.join("embedded.rs"), table + "]")?;
    Ok(())
}

fn prebuilt() -> Result<Vec<Worker>> {
    println!("cargo::rerun-if-env-changed=POSEL_WORKERS");
    let Some(directory) = env::var_os("POSEL_WORKERS").filter(|value| !value.is_empty()).map(PathBuf::from) else {
        return Ok(Vec::new());
    };
    // Cargo runs this script in the crate's directory, which is not where a relative path was typed.
    let directory = workspace()?.join(directory);
    println!("cargo::rerun-if-changed={}", directory.display());
    let mut workers = Vec::new();
    for entry in fs::read_dir(&directory).map_err(|error| format!("POSEL_WORKERS={}: {error}", directory.display()))? {
        let entry = entry?;
        if let Some(architecture) = entry.file_name().to_string_lossy().strip_prefix(PREBUILT_PREFIX) {
            workers.push(Worker { architecture: architecture.to_owned(), binary: entry.path() });
        }
    }
    workers.sort_by(|a, b| a.architecture.cmp(&b.architecture));
    Ok(workers)
}

fn build(out: &Path) -> Result<PathBuf> {
    let workspace = workspace()?;
    for source in ["worker", "proto"] {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }
    // Shared by debug, release and clippy builds, but not locked by any of them.
    let outer = out.ancestors().find(|directory| directory.join("CACHEDIR.TAG").exists()).unwrap_or(out);
    let directory = outer.join("carried");
    let target = env::var("TARGET")?;

    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .current_dir(&workspace)
        .args(["build", "--locked", "--package=posel-worker", "--bin=posel-worker", "--profile=worker"])
        // With an explicit target the flags below spare procedural macros, which cannot be static.
        .args(["--target", &target, "--target-dir"])
        .arg(&directory)
        .env("CARGO_BUILD_BUILD_DIR", &directory)
        // This overrides every other source of flags: a `target-cpu=native` must not reach other machines.
        .env("CARGO_ENCODED_RUSTFLAGS", RUSTFLAGS.trim().replace('\n', "\x1f"))
        .env("RUSTC_WRAPPER", "")
        .env("RUSTC_WORKSPACE_WRAPPER", "")
        .stdout(std::io::stderr());
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("CARGO_PROFILE_")) {
        cargo.env_remove(name);
    }
    if !cargo.status()?.success() {
        return Err("the static worker did not build. It needs a static C library (libc6-dev, glibc-static); \
                    or set POSEL_WORKERS to a directory of prebuilt workers"
            .into());
    }
    Ok(directory.join(target).join("worker/posel-worker"))
}

fn workspace() -> Result<PathBuf> {
    Ok(Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../../..").canonicalize()?)
}
