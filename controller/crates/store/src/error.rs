use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot open the database {}: {cause}", path.display())]
    Open { path: PathBuf, cause: String },
    #[error("the database has format {found}, and this Posel knows formats up to {known}: upgrade Posel")]
    TooNew { found: i64, known: i64 },
    #[error("the session was taken over by another controller, or deleted")]
    Fenced,
    #[error("the database failed: {}", cause(.0))]
    Sql(#[from] sqlx::Error),
}

/// The database's own words, without the driver's preamble.
pub(crate) fn cause(error: &sqlx::Error) -> String {
    match error.as_database_error() {
        Some(error) if error.message() == "disk I/O error" => "disk I/O error (is the disk full?)".to_owned(),
        Some(error) => error.message().to_owned(),
        None => error.to_string(),
    }
}
