//! The calls that start a session.

use futures::StreamExt;
use posel_proto::{self as proto, exec_request, run_request::Resume};

use super::{Principal, Stream, given, rejoin, streams};
use crate::{
    Controller, RequestError,
    fleet::{Delivery, Rollout},
    journal::{CallOrigin, Kind, Outcome, View},
    session::{Amendments, Client, Opened},
    tools::{Exec, Program},
};

pub fn client(principal: &Principal, caller: Option<proto::Caller>) -> Result<Client, RequestError> {
    let proto::Caller { directory, environment, interactive, inventory, request } = caller.unwrap_or_default();
    principal.check_inventory(&inventory)?;
    // They describe another machine, unless the caller came through the profile's socket.
    let (directory, environment) =
        if principal.token.is_none() { (directory, environment) } else { Default::default() };
    Ok(Client {
        user: principal.name.clone(),
        grant: principal.grant.clone(),
        directory,
        environment,
        interactive,
        inventory,
        parent: None,
        chat: None,
        request: rejoin::request_name(principal, &request),
        taken_over: false,
    })
}

pub async fn run(
    controller: &Controller,
    principal: Principal,
    request: proto::RunRequest,
) -> Result<Stream<proto::Event>, RequestError> {
    let resumed = resumed(controller, &principal, &request).await?;
    if request.compact && (resumed.is_none() || !request.task.is_empty()) {
        return Err(RequestError::Invalid("`compact` needs a session to resume, and no task".to_owned()));
    }
    if resumed.is_none() && request.task.trim().is_empty() {
        return Err(RequestError::Invalid("the task is empty".to_owned()));
    }
    let amendments = amendments(request.clone());
    let mut client = client(&principal, request.caller)?;
    client.interactive &= !request.detach;
    if let Some(start) = rejoin::repeated(controller, &client, resumed.as_deref()).await? {
        return Ok(start);
    }
    client.chat = match given(request.chat).map(|id| controller.chats.find(&id, &principal.name)) {
        // It was open on a controller that has gone. This turn does without what the chat would have passed on.
        Some(Err(_)) if !client.request.is_empty() => None,
        chat => chat.transpose()?,
    };
    let opened = match resumed {
        Some(id) => controller.resume_session(&id, client, amendments, false).await?,
        None => controller.create_session(Kind::Agent, &request.task, client, amendments).await?,
    };
    let events = streams::run(opened);
    Ok(if request.detach { events.take(1).boxed() } else { events })
}

/// The id of the session that a request resumes.
pub async fn resumed(
    controller: &Controller,
    principal: &Principal,
    request: &proto::RunRequest,
) -> Result<Option<String>, RequestError> {
    Ok(match &request.resume {
        Some(Resume::Session(id)) => Some(principal.session(controller, id).await?.id),
        Some(Resume::Latest(true)) => Some(controller.latest_session(&principal.name).await?.id),
        _ => None,
    })
}

pub fn amendments(request: proto::RunRequest) -> Amendments {
    Amendments {
        task: given(request.task),
        on: given(request.on),
        targets: None,
        toolsets: given(request.toolsets),
        model: given(request.model),
        max_turns: request.max_turns,
        verify: request.verify,
        allow: request.allow,
        yes: request.yes,
        read_only: request.read_only,
        detached: request.detach,
        compact: request.compact,
    }
}

pub async fn exec(
    controller: &Controller,
    principal: Principal,
    request: proto::ExecRequest,
) -> Result<Stream<proto::Event>, RequestError> {
    let mut client = client(&principal, request.caller.clone())?;
    if let Some(start) = rejoin::repeated(controller, &client, None).await? {
        return Ok(start);
    }
    let mut amendments = Amendments { on: given(request.on.clone()), ..Amendments::default() };
    let mut exec = request.program.clone().map(|program| exec_from(program, &request));
    if !request.retry.is_empty() {
        let (earlier, targets, inventory) = unfinished(controller, &principal, &request).await?;
        exec = Some(match exec {
            Some(other) => other.paced_as(earlier),
            None => exec_from(exec_request::Program::Command(String::new()), &request).repeating(earlier),
        });
        amendments.targets = Some(targets);
        client.inventory = given(client.inventory).unwrap_or(inventory);
    }
    let exec = exec.filter(|exec| !matches!(&exec.program, Program::Command(command) if command.trim().is_empty()));
    let exec = exec.ok_or_else(|| RequestError::Invalid("there is no command to run".to_owned()))?;
    if exec.background && (exec.rollout.reboot || !exec.rollout.verify.is_empty()) {
        return Err(RequestError::Invalid("a background command cannot be verified, nor reboot its host".to_owned()));
    }

    let kind = if matches!(exec.program, Program::Command(_)) { Kind::Exec } else { Kind::Cp };
    let opened = controller.create_session(kind, &exec.program.describe(), client, amendments).await?;
    Ok(streams::run(opened.executing(&exec)?))
}

pub async fn call_tool(
    controller: &Controller,
    principal: Principal,
    request: proto::CallToolRequest,
) -> Result<Stream<proto::Event>, RequestError> {
    let amendments = Amendments { on: given(request.on), ..Amendments::default() };
    let client = client(&principal, request.caller)?;
    if let Some(start) = rejoin::repeated(controller, &client, None).await? {
        return Ok(start);
    }
    let opened = open_tool_call(controller, client, amendments, &request.tool, request.arguments);
    Ok(streams::run(opened.await?))
}

async fn open_tool_call(
    controller: &Controller,
    client: Client,
    amendments: Amendments,
    tool: &str,
    arguments: String,
) -> Result<Opened, RequestError> {
    let opened = controller.create_session(Kind::Tool, &format!("{tool} {arguments}"), client, amendments).await?;
    Ok(opened.requesting(tool, arguments))
}

/// Calls a tool as the operator, through the door like any other call, and waits for it.
pub async fn call_and_wait(
    controller: &Controller,
    principal: Principal,
    tool: &str,
    arguments: &serde_json::Value,
) -> Result<(), RequestError> {
    let opened =
        open_tool_call(controller, client(&principal, None)?, Amendments::default(), tool, arguments.to_string());
    let last = streams::run(opened.await?).fold(None, async |_, event| Some(event)).await;
    match last.transpose()?.and_then(|event| event.kind) {
        Some(proto::event::Kind::End(end)) if end.status() != proto::Status::Completed => {
            Err(RequestError::Unavailable(end.error))
        }
        _ => Ok(()),
    }
}

fn exec_from(program: exec_request::Program, request: &proto::ExecRequest) -> Exec {
    let rollout = request.rollout.clone().unwrap_or_default();
    Exec {
        program: match program {
            exec_request::Program::Command(command) => Program::Command(command),
            exec_request::Program::Pack(path) => Program::Pack(path),
            exec_request::Program::Unpack(path) => Program::Unpack(path),
        },
        rollout: Rollout {
            batch: given(rollout.batch),
            canary: given(rollout.canary),
            max_fail: given(rollout.max_fail),
            verify: rollout.verify,
            verify_timeout_ms: given(rollout.verify_timeout_ms),
            reboot: rollout.reboot,
            reboot_timeout_ms: given(rollout.reboot_timeout_ms),
            dry_run: rollout.dry_run,
            parallel: given(rollout.parallel),
        },
        sudo: request.sudo,
        timeout_ms: given(request.timeout_ms),
        background: request.background,
        stdin: request.stdin,
        needs_input: false,
        delivery: match request.delivery() {
            proto::Delivery::Collected => (Delivery::Collected, Delivery::Collected),
            proto::Delivery::Streamed => (Delivery::Streamed, Delivery::Streamed),
            proto::Delivery::Exact => (Delivery::Exact, Delivery::Exact),
            proto::Delivery::StreamedIfOne => (Delivery::Streamed, Delivery::Collected),
            proto::Delivery::ExactIfOne => (Delivery::Exact, Delivery::Collected),
            proto::Delivery::ExactStdoutIfOne => (Delivery::ExactStdout, Delivery::Collected),
        },
    }
}

type Unfinished = (Exec, Vec<std::sync::Arc<posel_inventory::Target>>, Vec<String>);

/// The `exec` that is to be retried, the targets on which it did not work, and the inventory that it used.
async fn unfinished(
    controller: &Controller,
    principal: &Principal,
    request: &proto::ExecRequest,
) -> Result<Unfinished, RequestError> {
    let row = principal.session(controller, &request.retry).await?;
    let (id, view) = (&row.id, View::load(&controller.store, &row.id).await?);
    let invalid = |why: &str| RequestError::Invalid(format!("session {id} {why}"));
    let call = view.call_from(CallOrigin::Operator).filter(|_| view.setup.kind == Kind::Exec);
    let (_, call) = call.ok_or_else(|| invalid("is not an `exec`"))?;
    if call.end.is_none() {
        return Err(invalid(&format!("has not ended: `posel run --resume {id}` finishes it")));
    }
    let masker = controller.snapshot()?.masker.clone();
    let arguments =
        masker.reveal(&call.start.arguments).map_err(|error| invalid(&format!("cannot be run again: {error}")))?;
    let exec: Exec = serde_json::from_str(&arguments).map_err(|error| invalid(&format!("cannot be read: {error}")))?;

    let outcome = |name: &str| call.reports.get(name).map_or(Outcome::Skipped, |report| report.outcome);
    let wanted = |outcome| outcome != Outcome::Ok && (outcome != Outcome::Unknown || request.retry_unknown);
    let mut targets: Vec<_> = call.targets.iter().filter(|target| wanted(outcome(&target.name))).cloned().collect();
    targets.iter_mut().for_each(|target| crate::journal::reveal_target(&masker, target));
    match targets.is_empty() {
        true if call.reports.values().all(|report| report.is_ok()) => Err(invalid("has nothing to retry")),
        true => {
            Err(invalid("has only unknown outcomes left; the command may have run there, so they need --retry-unknown"))
        }
        false => Ok((
            Exec { needs_input: exec.needs_input || view.input_seen, ..exec },
            targets,
            view.setup.inventory.clone(),
        )),
    }
}
