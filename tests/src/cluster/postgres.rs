//! A PostgreSQL server of a test's own.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

use super::{Daemon, own_address};
use crate::{Launch, Signal};

/// A process that dies loses nothing without fsync. Nothing is kept outside the server's directory.
const SETTINGS: &str = "
    fsync = off
    shared_buffers = 32MB
    dynamic_shared_memory_type = mmap
    unix_socket_directories = ''
    password_encryption = md5
";

/// Debian keeps the server's programs off the PATH.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let versions = fs::read_dir("/usr/lib/postgresql").expect("the package postgresql is installed");
    versions
        .flatten()
        .map(|version| version.path().join("bin"))
        .filter(|bin| bin.join("initdb").exists())
        .max()
        .unwrap()
});

/// Copying an empty database is much cheaper than making one.
static TEMPLATE: LazyLock<PathBuf> = LazyLock::new(|| {
    let version = PROGRAMS.parent().unwrap().file_name().unwrap().display();
    let template = std::env::current_exe().unwrap().with_file_name(format!("postgres-{version}"));
    if !template.exists() {
        let (made, copy) = (server_directory(), tempfile::tempdir_in(template.parent().unwrap()).unwrap());
        // This collation, like most servers', does not sort by bytes.
        let options = "--no-sync --username postgres --encoding UTF8 --locale C.UTF-8 --locale-provider icu \
                       --icu-locale en-US-u-ka-shifted --wal-segsize 1";
        as_server("initdb", made.path()).args(options.split_whitespace()).run().ok();
        copy_into(made.path(), copy.path());
        // Another run of the tests may have been first.
        drop(fs::rename(copy.path(), &template));
    }
    template
});

/// It has one database, which belongs to a user with a password and no other rights.
pub struct Postgres {
    pub address: SocketAddr,
    server: Daemon,
    directory: TempDir,
}

impl Postgres {
    pub const PASSWORD: &str = "tamarind-7Qx2-lantern";

    pub fn start() -> Self {
        let (directory, address) = (server_directory(), own_address());
        copy_into(&TEMPLATE, directory.path());
        fs::write(directory.path().join("postgresql.conf"), SETTINGS).unwrap();
        fs::write(directory.path().join("pg_hba.conf"), "host all postgres all trust\nhost all all all md5\n").unwrap();
        let mut command = as_server("postgres", directory.path());
        command.args(["-h", &address.ip().to_string(), "-p", &address.port().to_string()]);
        let postgres = Self { address, server: Daemon::new(command), directory };
        postgres.resume();
        let password = Self::PASSWORD;
        postgres.sql(&format!("CREATE USER posel PASSWORD '{password}'; ALTER DATABASE postgres OWNER TO posel"));
        postgres
    }

    pub fn url(&self) -> String {
        Self::url_at(self.address)
    }

    /// For a way to it that leads through `address`.
    pub fn url_at(address: SocketAddr) -> String {
        format!("postgres://posel:{}@{address}/postgres", Self::PASSWORD)
    }

    /// A client program of PostgreSQL's, as the superuser.
    pub fn client(&self, program: &str) -> Command {
        let mut command = Command::new(PROGRAMS.join(program));
        command.env_clear().env("PGHOST", self.address.ip().to_string()).env("PGPORT", self.address.port().to_string());
        command.envs([("PGUSER", "postgres"), ("PGDATABASE", "postgres"), ("PGCLIENTENCODING", "UTF8")]);
        command
    }

    /// Runs statements, and gives a line for each row, with `|` between its columns.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        let output = self.client("psql").args(["-XAtq", "-v", "ON_ERROR_STOP=1"]).run_with(statements).ok();
        output.stdout.trim_end().to_owned()
    }

    /// All that it holds, as SQL.
    pub fn dump(&self) -> String {
        let dump = self.client("pg_dump").args(["--no-owner", "--no-comments"]).run().ok().stdout;
        // These lines differ each time, and an older psql does not know them.
        dump.split_inclusive('\n')
            .filter(|line| !line.starts_with("\\restrict") && !line.starts_with("\\unrestrict"))
            .collect()
    }

    /// Gives it a certificate and its key, both in PEM, and has it refuse users that come without TLS.
    pub fn require_tls(&self, certificate: &str, key: &str) {
        let hba = "host all postgres all trust\nhostssl all all all md5\n";
        for (name, text) in [("server.crt", certificate), ("server.key", key), ("pg_hba.conf", hba)] {
            as_server("/bin/sh", self.directory.path()).args(["-c", "umask 077; cat > $0", name]).run_with(text).ok();
        }
        self.sql("ALTER SYSTEM SET ssl = on");
        self.restart();
    }

    /// An orderly stop, which ends open transactions.
    pub fn stop(&self) {
        self.server.stop(Signal::INT);
    }

    /// A stop without a checkpoint, after which it has to recover.
    pub fn crash(&self) {
        self.server.stop(Signal::QUIT);
    }

    /// Starts it if it has stopped.
    pub fn resume(&self) {
        self.server.launch();
        self.server.wait_for("ready to accept connections");
    }

    pub fn restart(&self) {
        self.stop();
        self.resume();
    }

    pub fn log(&self) -> String {
        self.server.log()
    }
}

impl Drop for Postgres {
    /// SIGKILL would leave its children and its shared memory behind.
    fn drop(&mut self) {
        self.crash();
    }
}

/// The user and group that the server runs as. It refuses to run as root.
static ACCOUNT: LazyLock<[u32; 2]> = LazyLock::new(|| {
    let user = rustix::process::geteuid().is_root().then_some("postgres");
    ["-u", "-g"].map(|which| Command::new("id").arg(which).args(user).run().ok().stdout.trim().parse().unwrap())
});

fn server_directory() -> TempDir {
    let directory = tempfile::Builder::new().prefix("posel-postgres-").tempdir().unwrap();
    std::os::unix::fs::chown(directory.path(), Some(ACCOUNT[0]), Some(ACCOUNT[1])).unwrap();
    directory
}

fn as_server(program: &str, directory: &Path) -> Command {
    let mut command = Command::new(PROGRAMS.join(program));
    command.env_clear().env("PGDATA", directory).current_dir(directory).uid(ACCOUNT[0]).gid(ACCOUNT[1]);
    command
}

/// With the owner and mode of each file.
fn copy_into(from: &Path, to: &Path) {
    Command::new("cp").arg("--archive").arg(from.join(".")).arg(to).run().ok();
}
