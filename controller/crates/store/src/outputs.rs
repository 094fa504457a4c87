//! Output that is too long for its event. A cluster keeps the files of its sessions here too.

use futures::FutureExt;
use sqlx::AnyConnection;

use crate::{
    Store, StoreError,
    statement::{Statement, scalar, sql},
};

/// The driver copies what it binds, so long output goes in parts.
const PART_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct OutputRow {
    pub digest: String,
    pub data: Vec<u8>,
}

impl OutputRow {
    /// A file's name holds a digest of its content, and is no output's digest.
    pub(crate) fn file(name: &str, data: Vec<u8>) -> Self {
        Self { digest: file_key(name), data }
    }

    pub(crate) async fn insert(&self, session: &str, connection: &mut AnyConnection) -> sqlx::Result<()> {
        for (part, data) in (0_i64..).zip(self.data.chunks(PART_BYTES)) {
            let insert =
                sql("INSERT INTO outputs (session, digest, part, data) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING");
            if !insert.bind(session).bind(&self.digest).bind(part).bind(data).run(connection).await? {
                break;
            }
        }
        Ok(())
    }
}

impl Store {
    pub async fn output(&self, session: &str, digest: &str) -> Result<Vec<u8>, StoreError> {
        let mut parts = self.all(select_parts(session, digest), scalar::<Vec<u8>>).await?.into_iter();
        let mut whole = parts.next().unwrap_or_default();
        parts.for_each(|part| whole.extend(part));
        Ok(whole)
    }

    pub async fn add_file(&self, session: &str, name: &str, data: Vec<u8>) -> Result<(), StoreError> {
        let row = &OutputRow::file(name, data);
        self.write(|mut transaction| async move { Ok(row.insert(session, &mut transaction).await?) }.boxed()).await
    }

    /// Empty if there is no such file.
    pub async fn file(&self, session: &str, name: &str) -> Result<Vec<u8>, StoreError> {
        self.output(session, &file_key(name)).await
    }
}

pub(crate) fn select_parts<'a>(session: &'a str, digest: &'a str) -> Statement<'a> {
    sql("SELECT data FROM outputs WHERE session = $1 AND digest = $2 ORDER BY part").bind(session).bind(digest)
}

fn file_key(name: &str) -> String {
    format!("file/{name}")
}
