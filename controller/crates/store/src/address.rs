use std::{fmt, str::FromStr};

use percent_encoding::percent_decode_str;
use url::Url;

/// Those that the driver knows. It would ignore any other, such as a mistyped `sslmode`.
const PARAMETERS: [&str; 11] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "options",
];

/// Names a controller's connections on the server.
pub(crate) const APPLICATION: &str = "posel";

/// Where a PostgreSQL database is. It is shown without its password.
#[derive(Clone)]
pub struct DatabaseUrl(Url);

/// It quotes nothing of the URL, any part of which may be a password that was not escaped.
#[derive(Debug, thiserror::Error)]
pub enum DatabaseUrlError {
    #[error(
        "the database's URL must look like postgres://USER:PASSWORD@HOST:PORT/NAME, \
         with signs such as / ? # in the password percent-encoded"
    )]
    Malformed,
    #[error("the database's URL has an unknown parameter; these are known: {}", PARAMETERS.join(", "))]
    UnknownParameter,
}

impl FromStr for DatabaseUrl {
    type Err = DatabaseUrlError;

    fn from_str(text: &str) -> Result<Self, DatabaseUrlError> {
        let is_postgres = |url: &Url| ["postgres", "postgresql"].contains(&url.scheme()) && url.has_authority();
        let is_whole = |url: &Url| !url.path().contains('@') && url.fragment().is_none();
        let url = Url::parse(text).ok().filter(is_postgres).filter(is_whole).ok_or(DatabaseUrlError::Malformed)?;
        if url.query_pairs().any(|(key, _)| !PARAMETERS.contains(&&*key)) {
            return Err(DatabaseUrlError::UnknownParameter);
        }
        Ok(Self(url))
    }
}

impl DatabaseUrl {
    /// Unless it is only the user's name again, which is no secret.
    pub fn password(&self) -> Option<String> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let password = self.parameter("password").or_else(|| self.0.password().map(decode));
        password.or_else(|| std::env::var("PGPASSWORD").ok()).filter(|password| *password != decode(self.0.username()))
    }

    /// Whoever names an authority wants the server checked against it. The driver would not, in these modes.
    pub(crate) fn for_driver(&self) -> Url {
        let mut url = self.0.clone();
        let checked_mode = match self.parameter("sslmode").as_deref() {
            None if std::env::var_os("PGSSLMODE").is_none() => Some("verify-full"),
            Some("require") => Some("verify-ca"),
            _ => None,
        };
        let mode = checked_mode.filter(|_| self.parameter("sslrootcert").is_some()).map(|mode| ("sslmode", mode));
        url.query_pairs_mut().append_pair("application_name", APPLICATION).extend_pairs(mode);
        url
    }

    fn parameter(&self, name: &str) -> Option<String> {
        self.0.query_pairs().filter(|(key, _)| key == name).last().map(|(_, value)| value.into_owned())
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut url = self.0.clone();
        url.set_query(None);
        // It fails only for a URL that cannot have one.
        let _ = url.set_password(None);
        url.fmt(formatter)
    }
}

impl fmt::Debug for DatabaseUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
