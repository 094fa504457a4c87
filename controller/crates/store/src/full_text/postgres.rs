//! Search on PostgreSQL. Its index finds the messages that have the words, and a query counts the phrases in them.
//! Its own ranking knows nothing of how rare a word is, so BM25 is worked out here, as FTS5 does it.

use std::collections::HashMap;

use sqlx::AssertSqlSafe;

use super::{Hit, Phrase, Round, SCORED};
use crate::{
    Store, StoreError,
    statement::{sql, tuple},
};

pub(super) const INSERT: &str = "
    WITH message AS (
        INSERT INTO messages (session, position, user_name, role, time_ms) VALUES ($1, $2, $3, $4, $5) RETURNING id
    ) INSERT INTO message_words (rowid, words) SELECT id, $6 FROM message";

/// As much of a word as the index keeps.
const TERM_CHARACTERS: usize = 64;
const K1: f64 = 1.2;
const B: f64 = 0.75;

struct Match {
    hit: Hit,
    length: f64,
    /// How often it has each phrase.
    counts: Vec<f64>,
}

/// Each session's best match, and how many were scored.
pub(super) async fn search(store: &Store, round: &Round<'_>) -> Result<(Vec<Hit>, i64), StoreError> {
    let select = sql(AssertSqlSafe(format!(
        "SELECT session, position, time_ms, octet_length(spaced)::float8, (
             SELECT string_agg(
                 ((octet_length(spaced) - octet_length(replace(spaced, phrase, ''))) / octet_length(phrase))::text,
                 ' ' ORDER BY n)
             FROM unnest(string_to_array(translate($6, '%;', ''), '|')) WITH ORDINALITY AS phrases (phrase, n))
         FROM (
             SELECT session, position, time_ms, ' ' || words || ' ' AS spaced
             FROM message_words JOIN messages ON messages.id = message_words.rowid
             WHERE terms @@ $1::tsquery AND ($2 = '' OR user_name = $2) AND strpos($3, role) > 0
               AND strpos($4, session) = 0 AND EXISTS (
                   SELECT FROM unnest(string_to_array($6, '|;')) AS alternative
                   WHERE ' ' || words || ' ' LIKE ALL (string_to_array(alternative, '|')))
             ORDER BY rowid {} LIMIT $5
         ) AS matches",
        round.direction
    )));
    let expression = joined(round.alternatives, terms, " & ", " | ");
    let select = select.bind(expression).bind(round.user).bind(round.roles).bind(round.seen).bind(SCORED);
    let select = select.bind(joined(round.alternatives, pattern, "|", "|;"));
    let read = |(session, position, time_ms, length, counts): (String, i64, i64, f64, String)| Match {
        hit: Hit { session, position: position.cast_unsigned(), time_ms, score: 0.0 },
        length,
        counts: counts.split(' ').flat_map(str::parse).collect(),
    };
    let matches: Vec<_> = store.all(select, tuple).await?.into_iter().map(read).collect();
    let scored = matches.len().try_into().unwrap_or(SCORED);
    Ok((best_of_each_session(matches), scored))
}

fn best_of_each_session(matches: Vec<Match>) -> Vec<Hit> {
    let total = matches.len() as f64;
    let mean_length = matches.iter().map(|found| found.length).sum::<f64>() / total;
    let rarity = |phrase| {
        let having = matches.iter().filter(|found| found.counts.get(phrase) > Some(&0.0)).count() as f64;
        ((total - having + 0.5) / (having + 0.5)).ln_1p()
    };
    let rarities: Vec<f64> = (0..matches.first().map_or(0, |found| found.counts.len())).map(rarity).collect();
    let mut best = HashMap::<String, Hit>::new();
    for Match { mut hit, length, counts } in matches {
        let damping = K1 * (1.0 - B + B * length / mean_length);
        hit.score =
            -counts.iter().zip(&rarities).map(|(count, rarity)| rarity * count / (count + damping)).sum::<f64>();
        if best.get(&hit.session).is_none_or(|known| hit.score < known.score) {
            best.insert(hit.session.clone(), hit);
        }
    }
    best.into_values().collect()
}

fn joined(alternatives: &[&[Phrase]], write: fn(&Phrase) -> String, and: &str, or: &str) -> String {
    let all = |phrases: &&[Phrase]| phrases.iter().map(write).collect::<Vec<_>>().join(and);
    alternatives.iter().map(all).collect::<Vec<_>>().join(or)
}

/// For the index: all of the phrase's words, anywhere.
fn terms(phrase: &Phrase) -> String {
    let quoted: Vec<_> = words(phrase).map(|word| format!("'{word:.TERM_CHARACTERS$}'")).collect();
    quoted.join(" & ") + if phrase.open_ended { ":*" } else { "" }
}

/// For `LIKE`.
fn pattern(phrase: &Phrase) -> String {
    format!("% {}{}%", words(phrase).collect::<Vec<_>>().join(" "), if phrase.open_ended { "" } else { " " })
}

/// Without anything that could be an operator or a separator.
fn words(phrase: &Phrase) -> impl Iterator<Item = &str> {
    phrase
        .words
        .iter()
        .flat_map(|word| word.split(|c: char| c.is_ascii() && !c.is_alphanumeric()))
        .filter(|word| !word.is_empty())
}
