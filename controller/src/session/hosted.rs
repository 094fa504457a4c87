//! A session whose agent runs elsewhere, and sends its calls one by one. It lasts until its client leaves.

use std::sync::Arc;

use futures::future::try_join_all;

use super::Session;
use crate::{
    RequestError,
    door::{self, Request},
    journal::{CallEnd, CallOrigin, Ending, Event, JournalError},
};

impl Session {
    /// Dropping this cancels the call, and no other.
    pub async fn call_hosted(self: &Arc<Self>, tool: String, arguments: &str) -> Result<CallEnd, RequestError> {
        let origin = CallOrigin::Hosted { number: self.next_number() };
        let request = Request { origin, tool, arguments: self.masker().conceal(arguments).into(), truncated: false };
        let (session, cancel) = (self.clone(), self.cancel.child_token());
        let _abandoned = cancel.clone().drop_guard();
        // A task of its own takes a cancelled call to its end.
        let call = self.hosted_calls.spawn(posel_telemetry::in_this_trace(async move {
            if session.halt.is_cancelled() {
                return Err(RequestError::Unavailable("the session has ended".to_owned()));
            }
            let passed = async {
                let end =
                    door::pass_until(&session, request, session.config().tool_output.max_bytes, cancel, || ()).await?;
                session.journal.sync().await.map(|()| end)
            };
            tokio::select! {
                end = passed => Ok(end?),
                error = session.journal.broken() => Err(error.into()),
            }
        }));
        call.await.map_err(|error| RequestError::Unavailable(error.to_string()))?
    }

    /// A resumed session has lost its agent, so it only finishes what was under way.
    pub(super) async fn host(self: &Arc<Self>) -> Result<Ending, JournalError> {
        let resumed = self.journal.view().after(1).iter().any(|entry| matches!(entry.event, Event::Started(_)));
        if resumed {
            let open: Vec<_> = {
                let view = self.journal.view();
                let open = view.calls.values().filter(|call| call.end.is_none()).map(|call| &call.start);
                open.filter(|start| matches!(start.origin, CallOrigin::Hosted { .. })).cloned().collect()
            };
            let finish = open.into_iter().map(|start| {
                let request =
                    Request { origin: start.origin, tool: start.tool, arguments: start.arguments, truncated: false };
                door::pass(self, request, self.config().tool_output.max_bytes)
            });
            try_join_all(finish).await?;
        } else if let Some(client) = self.owner.get() {
            self.halt.run_until_cancelled(client.gone()).await;
        }
        let interrupted = !self.hosted_calls.is_empty();
        self.cancel.cancel();
        self.hosted_calls.close();
        self.hosted_calls.wait().await;
        Ok(if interrupted { Ending::cancelled() } else { Ending::completed(String::new()) })
    }
}
