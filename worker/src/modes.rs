//! The one binary plays every part on a target. This picks the part from the command line.

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;
use std::time::Duration;

use crate::daemon::{self, Options};
use crate::system::own_binary;
use crate::{calls_back, shell, supervisor, transfer};

pub const DETACHED: &str = "detached";
pub const SUPERVISE: &str = "supervise";
pub const SUPERVISE_AS_ROOT: &str = "supervise-as-root";
pub const PRINT_ENVIRONMENT: &str = "print-environment";
pub const NO_EDITOR: &str = "--no-editor";
pub const PACK: &str = "pack";
pub const UNPACK: &str = "unpack";

const USAGE: &str = "usage: posel-worker bridge|start|serve|expose PORT|admit DIGEST --identity HEX --build HASH \
     [--idle SECONDS] [--lease] [--no-start]";

/// Runs `posel-worker`.
pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    match run(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // Unlike `eprintln!`, this does not panic when nobody reads stderr any more.
            let _ = io::Write::write_all(&mut io::stderr(), format!("posel: {error}\n").as_bytes());
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[OsString]) -> io::Result<()> {
    let [program, mode, rest @ ..] = arguments else { return Err(io::Error::other(USAGE)) };
    match (mode.to_str().unwrap_or_default(), rest) {
        (NO_EDITOR, _) => Err(io::Error::other(shell::NO_EDITOR_REASON)),
        (PRINT_ENVIRONMENT, []) => shell::login::print_environment(),
        (SUPERVISE_AS_ROOT, [address, uid]) => supervisor::run_as_root(address, uid),
        ("call-tool", [_from_stdin]) => calls_back::call_tool(),
        // sudo passes its askpass nothing but the prompt, so only the path that it ran tells.
        (_, []) if own_binary::is_shared_path(program) => calls_back::askpass(&mode.to_string_lossy()),
        (SUPERVISE, []) => supervisor::run(),
        (PACK, [path]) => transfer::pack(path.as_ref()),
        (UNPACK, [path]) => transfer::unpack(path.as_ref()),
        ("bridge", flags) => daemon::bridge(&options(flags)?),
        ("start", flags) => daemon::start(&options(flags)?),
        ("serve", flags) => daemon::serve(options(flags)?),
        ("expose", [port, flags @ ..]) => {
            let port = port.to_string_lossy().parse().map_err(|_| io::Error::other("expose takes a port"))?;
            daemon::expose(port, options(flags)?)
        }
        ("admit", [digest, flags @ ..]) => daemon::admit(&digest.to_string_lossy(), options(flags)?),
        (DETACHED, flags) => daemon::serve_detached(options(flags)?),
        _ => Err(io::Error::other(USAGE)),
    }
}

fn options(flags: &[OsString]) -> io::Result<Options> {
    let mut options = Options::default();
    let mut flags = flags.iter().map(|flag| flag.to_string_lossy().into_owned());
    while let Some(flag) = flags.next() {
        let mut value = || flags.next().ok_or_else(|| io::Error::other(format!("{flag} needs a value")));
        match flag.as_str() {
            "--identity" => options.identity = value()?,
            "--build" => options.build = value()?,
            "--idle" => {
                let seconds = value()?.parse().map_err(|_| io::Error::other("--idle takes a number of seconds"))?;
                options.idle = Duration::from_secs(seconds);
            }
            "--lease" => options.lease = true,
            "--no-start" => options.may_start = false,
            _ => return Err(io::Error::other(format!("unknown flag {flag}; {USAGE}"))),
        }
    }
    if options.identity.is_empty() || options.build.is_empty() {
        return Err(io::Error::other(USAGE));
    }
    Ok(options)
}
