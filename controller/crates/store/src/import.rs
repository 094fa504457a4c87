//! Copying a profile's database into PostgreSQL: in one transaction, which commits only if all reads back the same.

use std::{fmt::Write as _, path::PathBuf};

use futures::TryStreamExt;
use sha2::{Digest, Sha256};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row, any::AnyRow};

use crate::{
    AuthorityRow, DatabaseUrl, ImportError, OutputRow, Store,
    address::APPLICATION,
    outputs::select_parts,
    postgres,
    statement::{Value, placeholders, scalar, sql},
};

const BATCH_ROWS: usize = 500;
const BATCH_BYTES: usize = 4 << 20;

/// What a profile keeps beside its database, or keeps in the clear.
pub struct Belongings {
    /// Encrypted with the cluster's key, as the authority's own key is.
    pub sealing_key: String,
    pub authority: Option<AuthorityRow>,
    pub files: Vec<SessionFile>,
}

pub struct SessionFile {
    pub session: String,
    pub name: String,
    pub path: PathBuf,
}

pub enum Imported {
    /// The rows of each table, and the number of files.
    Now {
        tables: Vec<(String, u64)>,
        files: u64,
    },
    Already,
}

struct Table {
    name: String,
    /// With commas.
    columns: String,
}

/// Of a table's rows, in whatever order they come.
#[derive(Debug, Default, PartialEq)]
struct Tally {
    rows: u64,
    sum: u128,
}

impl Store {
    /// Copies this SQLite store, which stays as it is, into a database that no cluster has used.
    pub async fn import_into(&self, url: &DatabaseUrl, belongings: &Belongings) -> Result<Imported, ImportError> {
        // One transaction sees one moment of the history.
        let mut source = self.database.pool.begin().await?;
        let tables = tables(&mut source).await?;
        let (mut tallies, mut digest) = (Vec::new(), self.id.clone());
        for table in &tables {
            let tally = table.tally(&mut source).await?;
            let _ = write!(digest, " {:x}", tally.sum);
            tallies.push(tally);
        }

        let mut connection = postgres::connect(url).await.map_err(|error| error.opening(url))?;
        let mut target = connection.begin().await?;
        let id = postgres::prepare(&mut target).await.map_err(|error| error.opening(url))?;
        if id == self.id {
            let imported: Vec<String> = sql("SELECT digest FROM imports").rows(&mut target, scalar).await?;
            return if imported == [digest] { Ok(Imported::Already) } else { Err(ImportError::ChangedSince) };
        }
        make_room(&mut target, &tables).await?;
        for (table, tally) in tables.iter().zip(&tallies) {
            table.copy(&mut source, &mut target).await?;
            if table.tally(&mut target).await? != *tally {
                return Err(ImportError::Differs(table.name.clone()));
            }
        }
        let files = belongings.write(&mut target).await?;
        sql("UPDATE store SET id = $1").bind(&self.id).run(&mut target).await?;
        sql("INSERT INTO imports (digest) VALUES ($1)").bind(digest).run(&mut target).await?;
        sql("SELECT setval(pg_get_serial_sequence('messages', 'id'), max(id)) FROM messages").run(&mut target).await?;
        sql("ANALYZE sessions, events, messages, message_words").run(&mut target).await?;
        target.commit().await?;
        let tables = tables.into_iter().zip(tallies).map(|(table, tally)| (table.name, tally.rows)).collect();
        Ok(Imported::Now { tables, files })
    }
}

/// The tables in the order in which they were made, so each comes after those that it refers to. The authority's is
/// left out: its key must not reach PostgreSQL in the clear, even in a row that is then changed.
async fn tables(source: &mut AnyConnection) -> sqlx::Result<Vec<Table>> {
    let select = sql("SELECT made.name, (SELECT group_concat(name) FROM pragma_table_info(made.name)), kind.type
         FROM sqlite_schema AS made JOIN pragma_table_list AS kind ON kind.name = made.name
         WHERE kind.type IN ('table', 'virtual') AND made.name NOT IN ('store', 'authority')
           AND made.name NOT LIKE 'sqlite_%' ORDER BY kind.type, made.rowid");
    let read = |row: AnyRow| {
        let implied = if row.try_get::<String, _>(2)? == "virtual" { "rowid," } else { "" };
        Ok(Table { name: row.try_get(0)?, columns: format!("{implied}{}", row.try_get::<String, _>(1)?) })
    };
    select.rows(source, read).await
}

/// A cluster that was only started has made its keys and nothing else. They give way to the profile's.
async fn make_room(target: &mut AnyConnection, tables: &[Table]) -> Result<(), ImportError> {
    for Table { name, .. } in tables {
        if sql(AssertSqlSafe(format!("SELECT 1 FROM {name} LIMIT 1"))).run(target).await? {
            return Err(ImportError::NotEmpty(name.clone()));
        }
    }
    sql("DELETE FROM authority").run(target).await?;
    let others = sql("SELECT 1 FROM pg_stat_activity
                      WHERE datname = current_database() AND application_name = $1 AND pid <> pg_backend_pid()");
    if sql("DELETE FROM sealing_key").run(target).await? && others.bind(APPLICATION).run(target).await? {
        return Err(ImportError::Connected);
    }
    Ok(())
}

impl Belongings {
    /// Gives the number of files. Those of sessions that are gone are left behind.
    async fn write(&self, target: &mut AnyConnection) -> Result<u64, ImportError> {
        sql(postgres::INSERT_SEALING_KEY).bind(&self.sealing_key).run(target).await?;
        if let Some(authority) = &self.authority {
            authority.insert().run(target).await?;
        }
        let mut files = 0;
        for SessionFile { session, name, path } in &self.files {
            if sql("SELECT 1 FROM sessions WHERE id = $1").bind(session).run(target).await? {
                let data =
                    tokio::fs::read(path).await.map_err(|cause| ImportError::File { path: path.clone(), cause })?;
                let row = OutputRow::file(name, data);
                row.insert(session, target).await?;
                if select_parts(session, &row.digest).rows(target, scalar::<Vec<u8>>).await?.concat() != row.data {
                    return Err(ImportError::Differs(path.display().to_string()));
                }
                files += 1;
            }
        }
        Ok(files)
    }
}

impl Table {
    fn select(&self) -> AssertSqlSafe<String> {
        AssertSqlSafe(format!("SELECT {} FROM {}", self.columns, self.name))
    }

    async fn tally(&self, connection: &mut AnyConnection) -> sqlx::Result<Tally> {
        let (mut rows, mut tally) = (sqlx::query(self.select()).try_map(values).fetch(connection), Tally::default());
        while let Some(row) = rows.try_next().await? {
            let mut digest = Sha256::new();
            for value in &row {
                with_bytes(value, |bytes| [&bytes.len().to_le_bytes()[..], bytes].map(|part| digest.update(part)));
            }
            tally.sum = tally.sum.wrapping_add(digest.finalize().first_chunk().copied().map_or(0, u128::from_le_bytes));
            tally.rows += 1;
        }
        Ok(tally)
    }

    async fn copy(&self, source: &mut AnyConnection, target: &mut AnyConnection) -> sqlx::Result<()> {
        let mut rows = sqlx::query(self.select()).try_map(values).fetch(source);
        loop {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while batch.len() < BATCH_ROWS
                && bytes < BATCH_BYTES
                && let Some(row) = rows.try_next().await?
            {
                bytes += row.iter().map(|value| with_bytes(value, <[u8]>::len)).sum::<usize>();
                batch.push(row);
            }
            let Some(first) = batch.first() else { return Ok(()) };
            let places = placeholders(batch.len(), first.len());
            let insert = sql(AssertSqlSafe(format!("INSERT INTO {} ({}) VALUES {places}", self.name, self.columns)));
            batch.into_iter().flatten().fold(insert, |insert, value| insert.bind(value)).run(target).await?;
        }
    }
}

fn values(row: AnyRow) -> sqlx::Result<Vec<Value<'static>>> {
    let value = |column| {
        let integer = row.try_get::<i64, _>(column).map(Value::from);
        let text = || row.try_get::<String, _>(column).map(Value::from);
        integer.or_else(|_| text()).or_else(|_| Ok(Value::Bytes(row.try_get::<Vec<u8>, _>(column)?.into())))
    };
    (0..row.len()).map(value).collect()
}

fn with_bytes<T>(value: &Value<'_>, look: impl FnOnce(&[u8]) -> T) -> T {
    match value {
        Value::Integer(integer) => look(&integer.to_le_bytes()),
        Value::Text(text) => look(text.as_bytes()),
        Value::Bytes(bytes) => look(bytes),
    }
}
