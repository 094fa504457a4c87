//! Going on with a run that another controller of the cluster has left.

use posel_store::SessionRow;

use super::{Amendments, Client, Opened, Session, lifecycle::reveal_setup};
use crate::{Controller, RequestError, journal::View};

impl Controller {
    /// None if the session has ended or changed hands since its row was read.
    pub(crate) async fn take_over_session(
        &self,
        row: &SessionRow,
        to_cancel: bool,
    ) -> Result<Option<Opened>, RequestError> {
        let (snapshot, mut view) = (self.snapshot()?, View::load(&self.store, &row.id).await?);
        let mut setup = view.setup.clone();
        reveal_setup(&snapshot, &mut setup)?;
        let (client, in_chat) = (Client::absent(&setup), setup.in_chat);
        let amendments = Amendments { detached: setup.detached, compact: setup.only_compacts, ..Amendments::default() };
        // A controller that is not equipped for it must leave it to the others.
        let mut plan = self.check(snapshot, setup, &client, amendments, !to_cancel).await?;
        plan.setup.in_chat = in_chat;
        let Some(lease) = self.store.take_session_from(&row.id, &row.holder, &self.holder()).await? else {
            return Ok(None);
        };
        view.catch_up(&self.store, &row.id).await?;
        let opened = plan.open(self, lease, view, client)?;
        if to_cancel {
            opened.session.stop(false);
        }
        Ok(Some(opened))
    }
}

impl Session {
    /// What the operator had told an interrupted run still holds, and so do the questions that it had put.
    pub(super) fn carry_on(&self) {
        let stopping = self.journal.view().stopping;
        match stopping {
            Some(true) => self.halt.cancel(),
            Some(false) => self.cancel.cancel(),
            None => {}
        }
        self.inherit_prompts();
    }
}
