//! A chat is a series of runs of one session. While its client stays, each run inherits what the one before
//! held in memory: sudo's password, the journal's view, the watchers' news and the ad-hoc machines.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use posel_inventory::fold_names;
use tokio_util::sync::CancellationToken;

use super::{Amendments, Client, Session};
use crate::{
    Controller, RequestError, fleet,
    guard::SessionGuard,
    journal::{Actor, Event, JournalError, Kind, Setup, View},
};

/// The open chats, by id.
#[derive(Default)]
pub struct Chats(Arc<Mutex<HashMap<String, Arc<Chat>>>>);

pub struct Chat {
    user: String,
    closed: CancellationToken,
    last_run: Mutex<Option<Arc<Session>>>,
}

/// Dropping it closes the chat.
pub struct OpenChat {
    pub id: String,
    chats: Chats,
}

/// How a run in a chat learns what becomes of the session after it.
pub struct Turn {
    followed: CancellationToken,
    closed: CancellationToken,
}

/// What a run would start with.
pub struct Preview {
    pub setup: Setup,
    /// The default targets, as a selector.
    pub on: String,
}

impl Chats {
    pub fn open(&self, user: &str) -> Result<OpenChat, RequestError> {
        let mut id = [0; 16];
        getrandom::fill(&mut id).map_err(|error| RequestError::Unavailable(format!("no randomness: {error}")))?;
        let (id, (closed, last_run)) = (hex::encode(id), Default::default());
        self.0.lock().insert(id.clone(), Arc::new(Chat { user: user.to_owned(), closed, last_run }));
        Ok(OpenChat { id, chats: Self(self.0.clone()) })
    }

    pub fn find(&self, id: &str, user: &str) -> Result<Arc<Chat>, RequestError> {
        let chat = self.0.lock().get(id).filter(|chat| chat.user == user).cloned();
        chat.ok_or_else(|| RequestError::NotFound("the chat is not open on this controller".to_owned()))
    }

    pub fn close_all(&self) {
        self.0.lock().drain().for_each(|(_, chat)| chat.closed.cancel());
    }
}

impl Drop for OpenChat {
    fn drop(&mut self) {
        if let Some(chat) = self.chats.0.lock().remove(&self.id) {
            chat.closed.cancel();
        }
    }
}

impl Chat {
    pub(super) fn turn(&self) -> Turn {
        Turn { followed: CancellationToken::new(), closed: self.closed.clone() }
    }

    pub(super) fn guard(&self, session: &str) -> SessionGuard {
        self.last_run_of(session).map(|last| last.guard.clone()).unwrap_or_default()
    }

    /// Makes `session` the chat's run, and tells its agent what the watchers have seen since the last.
    pub(super) fn begin(&self, session: &Arc<Session>) {
        let last = self.last_run_of(&session.id);
        *self.last_run.lock() = Some(session.clone());
        let Some(last) = last else { return };
        last.turn.iter().for_each(|turn| turn.followed.cancel());
        // A run by another client in between had watchers of its own.
        if last.journal.lease.epoch + 1 == session.journal.lease.epoch {
            for notice in last.watchers.take() {
                session.journal.record(Actor::Posel, Event::Notice(notice));
            }
        }
    }

    fn last_run_of(&self, session: &str) -> Option<Arc<Session>> {
        self.last_run.lock().clone().filter(|last| last.id == session)
    }
}

impl Controller {
    /// A session's view. In a chat, only what is new since the last run is read.
    pub(super) async fn view_for(&self, client: &Client, id: &str) -> Result<View, JournalError> {
        let mut view = View::default();
        if let Some(last) = client.chat.as_ref().and_then(|chat| chat.last_run_of(id)) {
            let has_ended = last.journal.view().ending.is_some();
            if has_ended && last.journal.sync().await.is_ok() {
                // The last run may yet have to release its machines.
                view.targets.clone_from(&last.journal.view().targets);
                std::mem::swap(&mut view, &mut last.journal.view());
            }
        }
        view.catch_up(&self.store, id).await?;
        Ok(view)
    }

    /// Checks a request as a run would, and stores nothing.
    pub(crate) async fn preview(
        &self,
        resumed: Option<&str>,
        client: Client,
        amendments: Amendments,
    ) -> Result<Preview, RequestError> {
        let setup = match resumed {
            Some(id) => View::load(&self.store, id).await?.setup,
            None => Setup::default(),
        };
        if let Some(id) = resumed.filter(|_| setup.kind != Kind::Agent || setup.subagent.is_some()) {
            return Err(RequestError::Invalid(format!("session {id} has no agent to talk to")));
        }
        let setup = Setup { grant: client.grant.clone(), yes: false, allow: Vec::new(), ..setup };
        let checked = self.check(self.snapshot()?, setup, &client, amendments, true).await?;
        let on = match &checked.setup.scope {
            Some(names) => fold_names(&names.iter().map(String::as_str).collect::<Vec<_>>()),
            None => checked.inventory.default_target().name.clone(),
        };
        Ok(Preview { setup: checked.setup, on })
    }
}

impl Session {
    pub fn is_in_chat(&self) -> bool {
        self.setup.in_chat
    }

    /// Whether the chat's next run has begun.
    pub(super) fn is_followed(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.followed.is_cancelled())
    }

    /// For a run that has ended: waits until it is known whether the session goes on in another.
    pub(super) async fn goes_on(&self) -> bool {
        // The chat of a run that was taken over is elsewhere.
        let Some(turn) = &self.turn else { return self.is_in_chat() };
        tokio::select! {
            biased;
            () = turn.followed.cancelled() => true,
            // Another client may have resumed it meanwhile.
            () = turn.closed.cancelled() => matches!(self.controller.store.holds(&self.journal.lease).await, Ok(false)),
            never = fleet::keep_ad_hoc(self) => match never {},
        }
    }
}
