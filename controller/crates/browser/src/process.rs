//! A Chromium of our own. It is driven through pipes, so it opens no port, and it exits when we do, however we do.

use std::{
    future::ready,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use rustix::process::{Pid, Signal};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use crate::{
    Error,
    cdp::{Connection, MOST_MESSAGE_BYTES},
};

const PROGRAMS: [&str; 6] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];
/// Chromium wants its pipes as descriptors 3 and 4. The shell outlives it, and us, to remove the profile at `$0`,
/// in which Chromium's helpers may write for a moment longer.
const KEEPER: &str = r#""$@" 3<&0 4>&1 </dev/null >"$0/log" 2>&1 || tail -n 3 "$0/log" >&2
rm -rf "$0" 2>/dev/null || { sleep 1; rm -rf "$0"; }"#;
const FLAGS: [&str; 17] = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--window-size=1280,900",
    "--mute-audio",
    "--password-store=basic",
    "--use-mock-keychain",
    "--disable-extensions",
    "--disable-sync",
    "--disable-breakpad",
    "--disable-component-update",
    "--disable-background-networking",
    "--disable-features=HttpsUpgrades,Translate,OptimizationHints,AutofillServerCommunication,MediaRouter",
    // Nothing may pass the proxy by: neither a name that Chromium resolves itself, nor WebRTC's UDP.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
];
/// The rest of the environment may hold keys.
const INHERITED: [&str; 7] = ["PATH", "HOME", "TMPDIR", "LANG", "TZ", "LD_LIBRARY_PATH", "FONTCONFIG_FILE"];
const EXIT_DEADLINE: Duration = Duration::from_secs(5);

/// Looks in the directories of `path`, which is as `$PATH`, and where macOS keeps it.
pub fn find_chromium(path: &str) -> Option<PathBuf> {
    let directories = || std::env::split_paths(path).filter(|directory| directory.is_absolute());
    let mut candidates = PROGRAMS.iter().flat_map(|name| directories().map(move |directory| directory.join(name)));
    candidates.find(|file| file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0))
}

pub struct Process {
    keeper: Child,
    _profile: TempDir,
}

impl Process {
    pub fn start(program: &Path) -> Result<(Self, Arc<Connection>), Error> {
        let failed = |error: std::io::Error| Error::Start(error.to_string());
        let private = std::fs::Permissions::from_mode(0o700);
        let profile =
            tempfile::Builder::new().prefix("posel-browser-").permissions(private).tempdir().map_err(failed)?;
        let mut keeper = Command::new("/bin/sh")
            .args(["-c", KEEPER])
            .args([profile.path(), program])
            .args(FLAGS)
            .arg(format!("--user-data-dir={}/profile", profile.path().display()))
            // Chromium's sandbox does not work for root.
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .env_clear()
            .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .envs(["XDG_CONFIG_HOME", "XDG_CACHE_HOME"].map(|name| (name, profile.path())))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // Ctrl-C at the terminal must not end the keeper before it has tidied up.
            .process_group(0)
            .spawn()
            .map_err(failed)?;
        let (mut input, output) = keeper.stdin.take().zip(keeper.stdout.take()).ok_or(Error::Gone)?;

        let messages =
            FramedRead::new(output, AnyDelimiterCodec::new_with_max_length(vec![0], vec![], MOST_MESSAGE_BYTES));
        let (connection, mut to_send) = Connection::new(messages.scan((), |(), message| ready(message.ok())));
        tokio::spawn(async move {
            while let Some(message) = to_send.recv().await
                && input.write_all((message + "\0").as_bytes()).await.is_ok()
            {}
        });
        Ok((Self { keeper, _profile: profile }, connection))
    }

    /// Waits for the exit that dropping its connection brings. Gives its last words if it failed.
    pub async fn end(mut self) -> String {
        if tokio::time::timeout(EXIT_DEADLINE, self.keeper.wait()).await.is_err()
            && let Some(group) = self.keeper.id().and_then(|id| Pid::from_raw(id.cast_signed()))
        {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
            let _ = self.keeper.wait().await;
        }
        let mut words = Vec::new();
        if let Some(mut stderr) = self.keeper.stderr.take() {
            let _ = stderr.read_to_end(&mut words).await;
        }
        String::from_utf8_lossy(&words).trim().to_owned()
    }
}
