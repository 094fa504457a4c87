//! Finding and reading past sessions, as far as one caller may see them.

use std::sync::Arc;

use posel_guard::Masker;
use posel_store::{SearchFilter, SearchOrder, SessionRow};

use super::{Message, Role, index, query::Query};
use crate::{Controller, RequestError, journal::Kind};

pub struct Search<'a> {
    controller: &'a Controller,
    masker: Arc<Masker>,
    /// The only user whose sessions the caller sees, if it does not see all.
    only_user: Option<&'a str>,
    /// The session that searches, which would find its own question.
    asking: Option<&'a str>,
}

/// A session's best match.
pub struct Found {
    pub session: SessionRow,
    pub message: Message,
    pub snippet: String,
    /// No message has all of the words, and this one has some.
    pub partial: bool,
}

impl<'a> Search<'a> {
    pub async fn open(
        controller: &'a Controller,
        only_user: Option<&'a str>,
        asking: Option<&'a str>,
    ) -> Result<Self, RequestError> {
        let masker = controller.snapshot()?.masker.clone();
        index::catch_up(controller).await?;
        Ok(Self { controller, masker, only_user, asking })
    }

    pub async fn find(
        &self,
        text: &str,
        roles: &[Role],
        order: SearchOrder,
        sessions: usize,
    ) -> Result<Vec<Found>, RequestError> {
        let (store, query) = (&self.controller.store, Query::parse(text));
        let roles: Vec<_> = roles.iter().map(|role| role.as_str()).collect();
        let filter = SearchFilter { user: self.only_user, except_session: self.asking, roles: &roles, order, sessions };
        let (hits, partial) = match (store.search(&query.0, &filter).await?, query.loosened()) {
            (hits, Some(loosened)) if hits.is_empty() => (store.search(&loosened.0, &filter).await?, true),
            (hits, _) => (hits, false),
        };
        let mut found = Vec::new();
        for hit in hits {
            let message = self.from(&hit.session, hit.position, 1).await?.pop();
            // It may have been deleted since.
            if let (Some(message), Ok(session)) = (message, self.session(&hit.session).await) {
                found.push(Found { session, snippet: query.snippet(&message.text), message, partial });
            }
        }
        Ok(found)
    }

    /// The agents' sessions that were last active.
    pub async fn recent(&self, count: u32) -> Result<Vec<SessionRow>, RequestError> {
        let mut rows =
            self.controller.store.sessions(Some(Kind::Agent.as_str()), self.only_user, Some(count + 1), false).await?;
        rows.retain(|row| Some(row.id.as_str()) != self.asking);
        Ok(rows.into_iter().take(count as usize).map(|row| self.masked(row)).collect())
    }

    /// One that the caller may not see is not there.
    pub async fn session(&self, prefix: &str) -> Result<SessionRow, RequestError> {
        let row = self.controller.find_session(prefix).await?;
        match self.only_user.is_none_or(|user| user == row.user) {
            true => Ok(self.masked(row)),
            false => Err(RequestError::NotFound(format!("there is no session `{prefix}`"))),
        }
    }

    /// The first messages from a position on.
    pub async fn from(&self, session: &str, position: u64, count: u32) -> Result<Vec<Message>, RequestError> {
        Ok(self.read(&self.controller.store.messages_from(session, position, count).await?))
    }

    /// The last messages before a position.
    pub async fn before(&self, session: &str, position: u64, count: u32) -> Result<Vec<Message>, RequestError> {
        Ok(self.read(&self.controller.store.messages_before(session, position, count).await?))
    }

    fn read(&self, bodies: &[String]) -> Vec<Message> {
        bodies.iter().filter_map(|body| Message::read(body, &self.masker)).collect()
    }

    fn masked(&self, row: SessionRow) -> SessionRow {
        SessionRow { title: self.masker.mask(&row.title).into_owned(), ..row }
    }
}
