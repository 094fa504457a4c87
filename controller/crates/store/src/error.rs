use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot open the database {place}: {cause}")]
    Open { place: String, cause: String },
    #[error("the database has format {found}, and this Posel knows formats up to {known}: upgrade Posel")]
    TooNew { found: i64, known: i64 },
    #[error("the session was taken over by another controller, or deleted")]
    Fenced,
    #[error("the database cannot be reached: {0}")]
    Unreachable(String),
    #[error("the database failed: {}", cause(.0))]
    Sql(#[from] sqlx::Error),
}

/// Why a history was not imported. Nothing has changed.
#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("the database is in use (its table `{0}` has rows): import into an empty one")]
    NotEmpty(String),
    #[error("a controller is connected to the database: stop it first")]
    Connected,
    #[error("this profile was imported before, and has changed since: import it into an empty database")]
    ChangedSince,
    #[error("`{0}` was not read back as it was written")]
    Differs(String),
    #[error("cannot read {}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<sqlx::Error> for ImportError {
    fn from(error: sqlx::Error) -> Self {
        Self::Store(error.into())
    }
}

impl StoreError {
    /// Names the database in a failure to open it.
    pub(crate) fn opening(self, place: impl ToString) -> Self {
        match self {
            Self::Sql(error) => Self::Open { place: place.to_string(), cause: cause(&error) },
            Self::Unreachable(cause) => Self::Open { place: place.to_string(), cause },
            other => other,
        }
    }
}

/// The database's own words, without the driver's preamble.
pub(crate) fn cause(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(error) if error.message() == "disk I/O error" => {
            "disk I/O error (is the disk full?)".to_owned()
        }
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::Io(error) => error.to_string(),
        sqlx::Error::PoolTimedOut => "it accepts no connection".to_owned(),
        error => error.to_string(),
    }
}
