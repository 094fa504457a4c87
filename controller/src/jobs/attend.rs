//! Answering a job's questions, such as sudo's, for as long as this run of its session lasts.

use posel_proto::{Follow, Offsets, execution_event::Event, process::Program, work::Kind};
use posel_store::JobFilter;

use super::Job;
use crate::{
    door::Call,
    fleet::{self, Execution, Order},
};

/// Does nothing if the job is attended already. `call` is the one that started it, or has looked at it.
pub fn attend(call: &Call, id: &str) {
    let (session, id) = (call.session.clone(), id.to_owned());
    if !session.watchers.attended.lock().insert(id.clone()) {
        return;
    }
    let call = call.clone();
    tokio::spawn(session.watchers.stop.clone().run_until_cancelled_owned(async move {
        session.journal.sync().await.ok()?;
        let jobs = super::stored(&session.controller, JobFilter::IdPrefix(&id)).await.ok()?;
        let own = jobs.into_iter().filter(|job| job.session == session.id && job.may_be_running());
        Some(futures::future::join_all(own.map(|job| answer_until_it_ends(&call, job))).await)
    }));
}

/// If the job cannot be followed, its worker refuses the questions after a while.
async fn answer_until_it_ends(call: &Call, job: Job) -> Option<()> {
    let session = &call.session;
    let mut execution = Execution::new(&session.controller, job.dial(&session.controller).ok()?, job.ticket());
    execution.ticket.epoch = session.journal.lease.epoch.cast_unsigned();
    (execution.follow, execution.from) = (Follow::Tree, Offsets { stdout: u64::MAX, stderr: u64::MAX });
    let order =
        Order::new(&job.command, |_| Kind::Process(Order::process(Program::Command(job.command.clone()), None)));
    while let Some(event) = execution.next().await.ok()? {
        match event {
            Event::Callback(callback) => execution.send(fleet::answer(call, &job.target, &order, callback).await),
            // Storing the end lets the worker go. Only whoever kills leftovers can record that they were killed.
            Event::Exit(exit) if exit.remaining_pids.is_empty() => {
                job.clone().refreshed(&session.controller).await.ok()?;
            }
            _ => {}
        }
    }
    Some(())
}
