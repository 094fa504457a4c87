//! Acknowledging what a controller journalled just before it died. Without that, the worker stays for a day.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use posel_proto::{AcknowledgeRequest, Ticket};

use super::Unattended;
use crate::{
    jobs::execution_name,
    journal::{Event, Outcome},
    session::Session,
};

/// A result is acknowledged as soon as it is durable, so only those of a run's last moments are in doubt.
const LAST_MOMENTS_MS: i64 = 5000;

/// For a session that has just ended.
pub async fn acknowledge_again(session: &Session) {
    let acknowledge = async |(name, tickets): (String, Vec<Ticket>)| {
        let recorded = session.journal.view().targets.get(&name).cloned();
        let target = session.revealed(recorded).pop()?;
        let link = session.controller.links.get(&session.dial(&target, false, Arc::new(Unattended))).await.ok()?;
        link.client().acknowledge(AcknowledgeRequest { tickets }).await.ok()
    };
    futures::future::join_all(in_doubt(session).into_iter().map(acknowledge)).await;
}

/// By target, from the runs that were interrupted since the session last ended.
fn in_doubt(session: &Session) -> HashMap<String, Vec<Ticket>> {
    let view = session.journal.view();
    let epoch = session.journal.lease.epoch.cast_unsigned();
    let mut tickets = HashMap::<_, Vec<_>>::new();
    let (mut finished, mut run_stopped_ms) = (HashSet::new(), None);
    // Backwards, so that the moment at which a run stopped is known before its results.
    for (entry, next) in view.entries.iter().rev().skip(1).zip(view.entries.iter().rev()) {
        if matches!(next.event, Event::Started(_)) {
            run_stopped_ms = Some(entry.time_ms);
        }
        let is_late = run_stopped_ms.is_some_and(|stopped| stopped - entry.time_ms <= LAST_MOMENTS_MS);
        match &entry.event {
            Event::Ended(_) => break,
            Event::TargetFinished { call, report }
                if is_late && report.job.is_none() && report.outcome != Outcome::Unknown =>
            {
                finished.insert((call, &report.target));
            }
            Event::Dispatched { call, target, worker } if finished.contains(&(call, target)) => {
                let (session, incarnation) = (session.id.clone(), worker.incarnation.clone());
                let ticket = Ticket { session, call: execution_name(*call), incarnation, epoch };
                tickets.entry(target.clone()).or_default().push(ticket);
            }
            _ => {}
        }
    }
    tickets
}
