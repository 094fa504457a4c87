//! The full-text index, on SQLite's FTS5. No other file has queries in one database's dialect.
//!
//! Words arrive normalised, so the index only has to split at spaces.

use sqlx::{AnyConnection, AssertSqlSafe};

use crate::{Backlog, MessageRow, Store, StoreError};

/// With `secure-delete`, a deleted session's words leave the file and are not just marked.
pub(crate) const SCHEMA: &str = "
    CREATE VIRTUAL TABLE message_words USING fts5(words, tokenize = 'ascii');
    INSERT INTO message_words (message_words, rank) VALUES ('secure-delete', 1);
    CREATE TRIGGER message_words_delete AFTER DELETE ON messages
    BEGIN DELETE FROM message_words WHERE rowid = old.id; END";

/// How many matches are scored at a time. Scoring all would make a common word cost as much as the history is long.
const SCORED: i64 = 1500;

/// Words that must follow one another.
#[derive(Debug, Clone, PartialEq)]
pub struct Phrase {
    pub words: Vec<String>,
    /// The last word may go on.
    pub open_ended: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum SearchOrder {
    #[default]
    Best,
    Newest,
    Oldest,
}

pub struct SearchFilter<'a> {
    /// Only this user's sessions.
    pub user: Option<&'a str>,
    pub except_session: Option<&'a str>,
    pub roles: &'a [&'a str],
    pub order: SearchOrder,
    pub sessions: usize,
}

/// A session's best match.
pub struct Hit {
    pub session: String,
    pub position: u64,
    time_ms: i64,
    /// Lower is better.
    score: f64,
}

pub(crate) async fn insert(
    connection: &mut AnyConnection,
    backlog: &Backlog,
    messages: &[MessageRow],
) -> sqlx::Result<()> {
    for message in messages {
        let insert = sqlx::query(
            "INSERT INTO messages (session, position, user_name, role, time_ms) VALUES ($1, $2, $3, $4, $5);
             INSERT INTO message_words (rowid, words) VALUES (last_insert_rowid(), $6)",
        );
        let insert = insert.bind(&backlog.session).bind(message.position.cast_signed()).bind(&backlog.user);
        insert.bind(message.role).bind(message.time_ms).bind(&message.words).execute(&mut *connection).await?;
    }
    Ok(())
}

impl Store {
    /// The sessions with a message that holds every phrase of any one of `alternatives`.
    pub async fn search(
        &self,
        alternatives: &[Vec<Phrase>],
        filter: &SearchFilter<'_>,
    ) -> Result<Vec<Hit>, StoreError> {
        let direction = if filter.order == SearchOrder::Oldest { "ASC" } else { "DESC" };
        let sql = format!(
            "SELECT session, position, time_ms, min(score), count(*) FROM (
                 SELECT session, position, time_ms, bm25(message_words) AS score
                 FROM message_words CROSS JOIN messages ON messages.id = message_words.rowid
                 WHERE message_words MATCH $1 AND ($2 = '' OR user_name = $2) AND instr($3, role) AND NOT instr($4, session)
                 ORDER BY message_words.rowid {direction} LIMIT $5
             ) GROUP BY session"
        );
        let (expression, roles) = (expression(alternatives), filter.roles.join(" "));
        let mut hits = Vec::<Hit>::new();
        // A few long sessions can fill a round, so the next one looks past them.
        while hits.len() < filter.sessions && !expression.is_empty() {
            let seen: Vec<_> = hits.iter().map(|hit| hit.session.as_str()).chain(filter.except_session).collect();
            let query = sqlx::query_as(AssertSqlSafe(sql.as_str())).bind(&expression);
            let query = query.bind(filter.user.unwrap_or_default()).bind(&roles).bind(seen.join(" ")).bind(SCORED);
            let rows: Vec<(String, i64, i64, f64, i64)> = query.fetch_all(&self.pool).await?;
            let mut scored = 0;
            for (session, position, time_ms, score, matches) in rows {
                scored += matches;
                hits.push(Hit { session, position: position.cast_unsigned(), time_ms, score });
            }
            if scored < SCORED {
                break;
            }
        }
        hits.sort_by(|a, b| match filter.order {
            SearchOrder::Best => a.score.total_cmp(&b.score).then(b.time_ms.cmp(&a.time_ms)),
            SearchOrder::Newest => b.time_ms.cmp(&a.time_ms),
            SearchOrder::Oldest => a.time_ms.cmp(&b.time_ms),
        });
        hits.truncate(filter.sessions);
        Ok(hits)
    }
}

/// Every phrase is quoted, so nothing in it can be an operator.
fn expression(alternatives: &[Vec<Phrase>]) -> String {
    let quote = |phrase: &Phrase| {
        format!("\"{}\"{}", phrase.words.join(" ").replace('"', " "), if phrase.open_ended { "*" } else { "" })
    };
    let all = |phrases: &Vec<Phrase>| phrases.iter().map(quote).collect::<Vec<_>>().join(" AND ");
    alternatives.iter().filter(|phrases| !phrases.is_empty()).map(all).collect::<Vec<_>>().join(" OR ")
}
