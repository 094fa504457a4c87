//! The full-text index, which is of each database's own kind.
//!
//! Words arrive normalised, so the index only has to split at spaces.

mod postgres;
mod sqlite;

use crate::{Store, StoreError, database::Dialect};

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

/// The newest or oldest [`SCORED`] matches, in sessions that are not `seen`.
struct Round<'a> {
    alternatives: &'a [&'a [Phrase]],
    /// Empty for anybody.
    user: &'a str,
    /// Both with a space between each two.
    roles: &'a str,
    seen: &'a str,
    direction: &'static str,
}

impl Dialect {
    /// Takes a message's session, position, user, role, time and words.
    pub(crate) fn insert_message(self) -> &'static str {
        match self {
            Self::Sqlite => sqlite::INSERT,
            Self::Postgres => postgres::INSERT,
        }
    }
}

impl Store {
    /// The sessions with a message that holds every phrase of any one of `alternatives`.
    pub async fn search(
        &self,
        alternatives: &[Vec<Phrase>],
        filter: &SearchFilter<'_>,
    ) -> Result<Vec<Hit>, StoreError> {
        let alternatives: &Vec<_> = &alternatives.iter().map(Vec::as_slice).filter(|all| !all.is_empty()).collect();
        let direction = if filter.order == SearchOrder::Oldest { "ASC" } else { "DESC" };
        let (user, roles) = (filter.user.unwrap_or_default(), &filter.roles.join(" "));
        let mut hits = Vec::<Hit>::new();
        // A few long sessions can fill a round, so the next one looks past them.
        while hits.len() < filter.sessions && !alternatives.is_empty() {
            let seen: Vec<_> = hits.iter().map(|hit| hit.session.as_str()).chain(filter.except_session).collect();
            let round = Round { alternatives, user, roles, seen: &seen.join(" "), direction };
            let (found, scored) = match self.database.dialect {
                Dialect::Sqlite => sqlite::search(self, &round).await?,
                Dialect::Postgres => postgres::search(self, &round).await?,
            };
            hits.extend(found);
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
