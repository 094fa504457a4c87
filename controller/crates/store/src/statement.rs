//! A statement with its values, which can be sent any number of times.

use std::borrow::Cow;

use sqlx::{AnyConnection, SqlSafeStr, SqlStr, any::AnyRow};

pub(crate) struct Statement<'a> {
    text: SqlStr,
    values: Vec<Value<'a>>,
}

pub(crate) enum Value<'a> {
    Integer(i64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

pub(crate) fn sql<'a>(text: impl SqlSafeStr) -> Statement<'a> {
    Statement { text: text.into_sql_str(), values: Vec::new() }
}

impl<'a> Statement<'a> {
    pub fn bind(mut self, value: impl Into<Value<'a>>) -> Self {
        self.values.push(value.into());
        self
    }

    /// Says whether it changed any row.
    pub async fn run(&self, connection: &mut AnyConnection) -> sqlx::Result<bool> {
        Ok(self.count(connection).await? > 0)
    }

    /// Gives the number of rows that it changed.
    pub async fn count(&self, connection: &mut AnyConnection) -> sqlx::Result<u64> {
        Ok(self.query().execute(connection).await?.rows_affected())
    }

    pub async fn rows<T: Send + Unpin>(
        &self,
        connection: &mut AnyConnection,
        read: fn(AnyRow) -> sqlx::Result<T>,
    ) -> sqlx::Result<Vec<T>> {
        self.query().try_map(read).fetch_all(connection).await
    }

    fn query(&self) -> sqlx::query::Query<'static, sqlx::Any, sqlx::any::AnyArguments> {
        self.values.iter().fold(sqlx::query(self.text.clone()), |query, value| match value {
            Value::Integer(integer) => query.bind(*integer),
            Value::Text(text) => query.bind(&**text),
            Value::Bytes(bytes) => query.bind(&**bytes),
        })
    }
}

/// Reads a row that has one column.
pub(crate) fn scalar<T: sqlx::Type<sqlx::Any> + for<'r> sqlx::Decode<'r, sqlx::Any>>(row: AnyRow) -> sqlx::Result<T> {
    sqlx::Row::try_get(&row, 0)
}

pub(crate) fn tuple<T: for<'r> sqlx::FromRow<'r, AnyRow>>(row: AnyRow) -> sqlx::Result<T> {
    T::from_row(&row)
}

/// `($1, $2), ($3, $4)` for two rows of two columns.
pub(crate) fn placeholders(rows: usize, columns: usize) -> String {
    let row = |row| (1..=columns).map(|column| format!("${}", row * columns + column)).collect::<Vec<_>>().join(", ");
    format!("({})", (0..rows).map(row).collect::<Vec<_>>().join("), ("))
}

impl From<i64> for Value<'_> {
    fn from(integer: i64) -> Self {
        Self::Integer(integer)
    }
}

/// A position past the largest that can be stored is past every one that is.
impl From<u64> for Value<'_> {
    fn from(position: u64) -> Self {
        Self::Integer(position.try_into().unwrap_or(i64::MAX))
    }
}

impl From<u32> for Value<'_> {
    fn from(count: u32) -> Self {
        Self::Integer(count.into())
    }
}

/// PostgreSQL's text cannot hold a NUL. Bodies are JSON, which escapes it, so only titles and names lose theirs.
impl<'a> From<Cow<'a, str>> for Value<'a> {
    fn from(text: Cow<'a, str>) -> Self {
        Self::Text(if text.contains('\0') { text.replace('\0', "\u{FFFD}").into() } else { text })
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Cow::Borrowed(text).into()
    }
}

impl<'a> From<&'a String> for Value<'a> {
    fn from(text: &'a String) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Cow::<str>::Owned(text).into()
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes.into())
    }
}
