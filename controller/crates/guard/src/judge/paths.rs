//! Which files matter. Paths are resolved by their text alone, since they lie on another machine.

use super::{Risk, Surroundings, words::Word};
use crate::glob;

/// Every account's home directory is folded to this, so that `~/x` and `/home/ann/x` compare equal.
const HOME: &str = "/home/~";

/// Writing to these changes nothing.
const SINKS: &str = "/dev/null /dev/zero /dev/stdout /dev/stderr /dev/tty /dev/fd/* /proc/self/fd/[12]";
/// Scratch space inside the system's directories.
const SCRATCH: &str =
    "/dev/shm /dev/tcp /dev/udp /run/user /run/lock /usr/src /usr/local/src /var/lib/jenkins/workspace";
const SYSTEM: &str = "/etc /usr /bin /sbin /lib /lib32 /lib64 /libx32 /boot /efi /dev /proc /sys /run /snap /nix \
    /var/lib /var/log /var/spool /var/db /var/run /var/mail /var/backups /var/named /var/cron /opt/homebrew \
    /System /Library /private/etc /private/var/db /swapfile /swap.img /vmlinuz /initrd.img /forcefsck /.autorelabel";
/// Names of files and directories that hold credentials.
const CREDENTIALS: &str = ".ssh .gnupg .aws .azure .kube .docker gcloud .netrc .pgpass .my.cnf .npmrc .pypirc .env .env.* \
    .modal.toml com.vercel.cli \
    .git-credentials .vault-token .htpasswd .password-store .k5login .rhosts authorized_keys* id_rsa* id_ed25519* \
    id_ecdsa* *.pem *.key *.p12 *.pfx *.jks *.keytab kubeconfig credentials credentials.* secrets.y*ml *.tfstate";
/// Files that hold a database or a disk.
const DATA: &str = "*.db *.sqlite *.sqlite3 *.rdb *.aof *.ibd ibdata* *.mdf *.qcow2 *.vmdk *.vdi";
/// Where services keep what they serve.
const SERVED: &str = "/srv /opt /data /mnt /var/www";
/// Files whose content is run at the next login or by another program.
const START_UP: &str = "*/.bashrc */.bash_profile */.bash_login */.bash_logout */.bash_aliases */.bash_history */.profile \
    */.zshrc */.zshenv */.zprofile */.zlogin */.cshrc */.pam_environment */.gitconfig */.git/config */.git/hooks* \
    */.config/fish* */.config/systemd* */.config/autostart* */Library/LaunchAgents*";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Append,
    Write,
    /// Moving a file away or changing who may use it, which for a directory affects all that is in it.
    Take,
}

pub(super) fn starting_directory(surroundings: &Surroundings) -> Option<String> {
    resolve(surroundings.directory, Some(HOME))
}

pub(super) fn resolve_word(path: &Word, directory: Option<&str>) -> Option<String> {
    if path.is_unknown() || path.text.starts_with('{') { None } else { resolve(&path.text, directory) }
}

/// The absolute form of `path`, without `.` and `..`.
fn resolve(path: &str, directory: Option<&str>) -> Option<String> {
    let (base, path) = match path.strip_prefix('~') {
        Some(rest) => (HOME, rest.split_once('/').map_or("", |(_, rest)| rest)),
        None if path.starts_with('/') => ("", path),
        None => (directory?, path),
    };
    let mut parts = Vec::new();
    for part in base.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    Some(match &parts[..] {
        ["root", rest @ ..] | ["home" | "Users", _, rest @ ..] => [&[HOME], rest].concat().join("/"),
        _ => format!("/{}", parts.join("/")),
    })
}

fn is_within(path: &str, directory: &str) -> bool {
    path.strip_prefix(directory).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub(super) fn write_risk(word: &Word, directory: Option<&str>, access: Access) -> Risk {
    let Some(path) = resolve_word(word, directory) else {
        return Risk::Dangerous(format!("{} is written, and where that is cannot be seen", word.text));
    };
    let within = |directories: &str| directories.split(' ').any(|directory| is_within(&path, directory));
    let like = |patterns: &str, text: &str| patterns.split(' ').any(|pattern| glob::matches(pattern, text));
    let parts: Vec<_> = path.split('/').skip(1).collect();
    let top = parts.first().copied().unwrap_or_default();
    let is_log_entry = access == Access::Append && within("/var/log");
    let is_served = within(SERVED) && matches!(parts[..], [_, _, name] if !name.contains('.'));

    let what = if access != Access::Take && like(SINKS, &path) {
        return Risk::ReadOnly;
    } else if parts.iter().any(|part| like(CREDENTIALS, part) && !like("*.example *.sample", part)) {
        "holds credentials"
    } else if like(START_UP, &path) {
        "is a start-up file"
    } else if parts.last().is_some_and(|name| like(DATA, name)) && !within("/tmp /var/tmp /backup /backups") {
        "holds a database or a disk"
    } else if top.is_empty()
        || top.contains(['*', '?', '[', '{', '$'])
        || (within(SYSTEM) && !within(SCRATCH) && !is_log_entry)
    {
        "is a system file"
    } else if access == Access::Take && (parts.len() == 1 || (parts.len() == 2 && top != "tmp") || is_served) {
        "is a main directory"
    } else if access == Access::Take && word.text.ends_with("/*") && !within("/tmp") && !within(HOME) {
        "is all that a directory holds"
    } else {
        return Risk::Changes;
    };
    let shown = if word.text.starts_with(['/', '~']) { word.text.clone() } else { path.replacen(HOME, "~", 1) };
    Risk::Dangerous(format!("{shown} {what}"))
}

/// Whether `path` is, or lies in, one of the surroundings' protected paths.
pub(super) fn is_protected(path: &str, surroundings: &Surroundings) -> bool {
    let path = resolve(path, starting_directory(surroundings).as_deref());
    path.is_some_and(|path| Protected::new(surroundings.protected).contains(&path))
}

/// Posel's own files.
pub(super) struct Protected(Vec<String>);

impl Protected {
    pub fn new(paths: &[String]) -> Self {
        Self(paths.iter().filter_map(|path| resolve(path, None)).collect())
    }

    /// SQLite keeps `NAME-wal` and others beside a database.
    fn contains(&self, path: &str) -> bool {
        self.0
            .iter()
            .any(|own| path.strip_prefix(own).is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '-'])))
    }

    /// Whether a word names one of them: alone, as in `if=PATH`, through wildcards, or by the profile's directory.
    pub fn is_named_by(&self, word: &str, directory: Option<&str>) -> bool {
        if word.contains("$POSEL_HOME") || word.contains("${POSEL_HOME") || word.split('/').any(|part| part == ".posel")
        {
            return true;
        }
        let pieces = word.split(['=', ':', '@', ',', ' ', '\'', '"', '(', ')']).chain([word]);
        !self.0.is_empty()
            && pieces.filter(|piece| !piece.is_empty()).any(|piece| {
                resolve(piece, directory).is_some_and(|path| {
                    self.contains(&path) || self.0.iter().any(|own| reaches(&path, own, piece.contains('/')))
                })
            })
    }
}

/// Whether the wildcards in `pattern` give `own`, or with `or_parent` its directory.
fn reaches(pattern: &str, own: &str, or_parent: bool) -> bool {
    let parent = own.rsplit_once('/').map(|(parent, _)| parent).filter(|parent| or_parent && *parent != HOME);
    let gives = |path: &str| {
        let fits = |(pattern, name): (&str, &str)| {
            pattern.starts_with('.') == name.starts_with('.') && glob::matches(pattern, name)
        };
        pattern.split('/').count() == path.split('/').count() && pattern.split('/').zip(path.split('/')).all(fits)
    };
    // `/tmp/*` does not name a profile that happens to lie there.
    gives(own) || (parent.is_some_and(gives) && !pattern.ends_with("/*"))
}
