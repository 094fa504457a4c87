//! Search on FTS5, which has phrases and BM25 built in.

use sqlx::AssertSqlSafe;

use super::{Hit, Phrase, Round, SCORED};
use crate::{
    Store, StoreError,
    statement::{sql, tuple},
};

pub(super) const INSERT: &str = "
    INSERT INTO messages (session, position, user_name, role, time_ms) VALUES ($1, $2, $3, $4, $5);
    INSERT INTO message_words (rowid, words) VALUES (last_insert_rowid(), $6)";

/// Each session's best match, and how many were scored.
pub(super) async fn search(store: &Store, round: &Round<'_>) -> Result<(Vec<Hit>, i64), StoreError> {
    let select = sql(AssertSqlSafe(format!(
        "SELECT session, position, time_ms, min(score), count(*) FROM (
             SELECT session, position, time_ms, bm25(message_words) AS score
             FROM message_words CROSS JOIN messages ON messages.id = message_words.rowid
             WHERE message_words MATCH $1 AND ($2 = '' OR user_name = $2) AND instr($3, role) AND NOT instr($4, session)
             ORDER BY message_words.rowid {} LIMIT $5
         ) GROUP BY session",
        round.direction
    )));
    let select = select.bind(expression(round.alternatives)).bind(round.user).bind(round.roles).bind(round.seen);
    let rows: Vec<(String, i64, i64, f64, i64)> = store.all(select.bind(SCORED), tuple).await?;
    let scored = rows.iter().map(|(.., matches)| matches).sum();
    let hit = |(session, position, time_ms, score, _)| Hit {
        session,
        position: i64::cast_unsigned(position),
        time_ms,
        score,
    };
    Ok((rows.into_iter().map(hit).collect(), scored))
}

/// Every phrase is quoted, so nothing in it can be an operator.
fn expression(alternatives: &[&[Phrase]]) -> String {
    let quote = |phrase: &Phrase| {
        format!("\"{}\"{}", phrase.words.join(" ").replace('"', " "), if phrase.open_ended { "*" } else { "" })
    };
    let all = |phrases: &&[Phrase]| phrases.iter().map(quote).collect::<Vec<_>>().join(" AND ");
    alternatives.iter().map(all).collect::<Vec<_>>().join(" OR ")
}
