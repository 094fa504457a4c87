//! When the operator is asked about an agent's call, and what their answer covers.

use std::sync::Arc;

use posel_guard::{Effect, Risk};
use posel_inventory::{Origin, Target, fold_names};
use sha2::{Digest, Sha256};

use super::{
    rules::{self, Rules},
    siblings::Siblings,
    subject::Subject,
};
use crate::{
    fleet,
    journal::{Actor, Allowance, Decision, Event, Prompt, PromptKind},
    session::{Answered, Session},
    tools::{Action, ToolError},
};

pub(super) const BY_RULE: &str = "a rule";

/// Asks before an agent contacts a target that the operator never named. Says who approved.
pub async fn to_reach(subject: &Subject<'_>) -> Result<Option<String>, ToolError> {
    let foreign: Vec<_> = subject.places().iter().filter(|target| is_foreign(subject.session, target)).collect();
    if foreign.is_empty() {
        return Ok(None);
    }
    let answered = ask(subject, outside(&foreign)).await?;
    if answered.answer.decision != Decision::Once {
        subject
            .session
            .root()
            .journal
            .record(answered.by.clone(), Event::Allowed(Allowance::Reach { targets: names(foreign) }));
    }
    Ok(Some(answered.by.name().to_owned()))
}

/// Asks if there is a reason to. Says who approved, if anybody had to.
pub async fn to_act(subject: &Subject<'_>, rules: &Rules) -> Result<Option<String>, ToolError> {
    let session = subject.session;
    let (mut reasons, mut foreign, mut changed, mut by_rule) = (Vec::new(), Vec::new(), Vec::new(), false);
    for target in subject.places() {
        // An edit's targets were asked about before its preview.
        if is_foreign(session, target)
            && !matches!(subject.plan.action, Action::Edit(_))
            && !rules.allow_by_name(subject, target)
        {
            foreign.push(target);
        }
        let reason = match (rules.decide(subject, target).map(|rule| rule.effect), &subject.judgement(target).risk) {
            (Some(Effect::Ask | Effect::Deny), _) => "a rule asks about this".to_owned(),
            (_, Risk::ReadOnly) => continue,
            _ if is_expendable(target) => continue,
            (Some(Effect::Allow), _) => {
                by_rule = true;
                continue;
            }
            (None, risk) => {
                changed.extend((!subject.plan.targets.is_empty()).then_some(&target.name));
                let Risk::Dangerous(reason) = risk else { continue };
                reason.clone()
            }
        };
        if !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }
    let root = session.root();
    let is_first = {
        // Of two calls that start together, only one may find itself the first.
        let _alone = root.guard.counting.lock();
        reasons.extend(spreads(root, &changed));
        reasons.is_empty() && foreign.is_empty() && note_first_change(root, &changed)
    };
    reasons.extend((!foreign.is_empty()).then(|| outside(&foreign)));

    let approved_by = match reasons.is_empty() {
        true => by_rule.then(|| BY_RULE.to_owned()),
        false => Some(obtain(subject, reasons.join("; "), &foreign).await?),
    };
    // A sub-agent's call goes in another journal, which must not get ahead of what let it through.
    if (note_first_change(root, &changed) || is_first || !reasons.is_empty()) && session.is_subagent() {
        root.journal.sync().await?;
    }
    Ok(approved_by)
}

/// Says whether this is the first target that the tree changes.
fn note_first_change(root: &Session, changed: &[&String]) -> bool {
    let is_first = root.journal.view().allowances.first_changed.is_none();
    let ([target], true) = (changed, is_first) else { return false };
    root.journal.record(Actor::Posel, Event::Allowed(Allowance::FirstChange { target: (*target).clone() }));
    true
}

/// An agent may change one target unasked. A loop over single targets is a fan-out too, and so is a tree.
fn spreads(root: &Session, changed: &[&String]) -> Option<String> {
    match (changed, &root.journal.view().allowances.first_changed) {
        ([_, _, ..], _) => Some(format!("it is not known to be read-only, and reaches {} targets", changed.len())),
        ([only], Some(first)) if *only != first => {
            Some(format!("it is not known to be read-only, and this session has changed {first} already"))
        }
        _ => None,
    }
}

/// Gets a yes, from an earlier answer or a new one, and says whose it is.
async fn obtain(subject: &Subject<'_>, reason: String, foreign: &[&Arc<Target>]) -> Result<String, ToolError> {
    let (session, call, targets) = (subject.session.root(), digest(subject), names(subject.places()));
    if let Some(by) = session.journal.view().allowances.approver(&call, &targets) {
        return Ok(by.to_owned());
    }
    let Answered { by, answer } = ask(subject, reason).await?;
    if answer.decision == Decision::Always
        && let Err(why) = store_rule(subject)
    {
        session.progress(&format!("approved for this session only: {why}"));
    }
    if answer.decision != Decision::Once {
        session.journal.record(by.clone(), Event::Allowed(Allowance::Call { call, targets }));
        if !foreign.is_empty() {
            session
                .journal
                .record(by.clone(), Event::Allowed(Allowance::Reach { targets: names(foreign.iter().copied()) }));
        }
    }
    Ok(by.name().to_owned())
}

/// Returns only a yes.
async fn ask(subject: &Subject<'_>, reason: String) -> Result<Answered, ToolError> {
    let question = |text, targets| {
        let (kind, detail) = (PromptKind::Approval, subject.detail());
        subject.session.ask(Prompt { kind, text, detail, targets, choices: Vec::new() })
    };
    let answered = match siblings(subject) {
        Some(siblings) => {
            let text = format!("{reason}. The answer holds for each sub-agent on these targets that makes this call");
            let call = format!("{}\n{}", subject.request.tool, subject.detail());
            siblings.share(subject.session, call, question(text, siblings.targets.clone())).await
        }
        None => question(reason.clone(), selector(&subject.plan.targets)).await,
    };
    let why = answered.answer.text.trim();
    let refusal = match &answered.by {
        _ if answered.is_yes() => return Ok(answered),
        Actor::User(_) if why.is_empty() => "the operator said no".to_owned(),
        Actor::User(_) => format!("the operator said no: {why}"),
        _ => format!("{why}. The operator can approve it from a terminal, or with --allow or --yes"),
    };
    Err(ToolError::failed(format!("refused, and nothing ran: it needs approval ({reason}), and {refusal}")))
}

/// The sub-agents that may make the same call, each on its own target.
fn siblings<'s>(subject: &'s Subject) -> Option<&'s Siblings> {
    subject.session.siblings().filter(|_| !subject.plan.targets.is_empty())
}

fn store_rule(subject: &Subject) -> Result<(), String> {
    let (session, text) = (subject.session, &subject.text);
    if session.masker().mask(text) != *text {
        return Err("a rule for it would put a secret in the configuration".to_owned());
    }
    if matches!(subject.plan.action, Action::Edit(_)) && !text.lines().all(|path| path.starts_with(['/', '~'])) {
        return Err("a rule for a relative path would hold in every directory".to_owned());
    }
    let on = siblings(subject).map_or_else(|| selector(subject.places()), |siblings| siblings.targets.clone());
    rules::allow_always(&session.controller.profile, &subject.request.tool, text, &on)
        .map_err(|error| error.to_string())
}

/// What makes two calls the same, apart from their targets.
fn digest(subject: &Subject) -> String {
    // An edit's arguments stand for its diff. Both forms have references in place of secrets.
    let what = match subject.plan.action {
        Action::Edit(_) => subject.request.arguments.clone(),
        _ => subject.session.masker().conceal(&subject.detail()).into_owned(),
    };
    hex::encode(Sha256::digest(format!("{}\n{what}", subject.request.tool)))
}

fn is_foreign(session: &Session, target: &Target) -> bool {
    matches!(target.origin, Origin::AdHoc | Origin::SshAlias)
        && session.setup.scope.is_none()
        && !session.root().journal.view().allowances.reachable.contains(&target.name)
}

/// A container that Posel can make again, and through which nothing else can be changed.
fn is_expendable(target: &Target) -> bool {
    let is_read_only =
        |volume: &String| volume.rsplit(':').next().is_some_and(|mode| mode.split(',').any(|option| option == "ro"));
    let mounts_only_read =
        target.settings.docker_volumes.iter().all(|volume| is_read_only(volume) && !volume.contains(".sock"));
    fleet::is_disposable(target) && mounts_only_read && !target.settings.docker_mount_cwd_to_workspace
}

fn outside(foreign: &[&Arc<Target>]) -> String {
    format!("{} is not in the inventory", selector(foreign.iter().copied()))
}

fn names<'t>(targets: impl IntoIterator<Item = &'t Arc<Target>>) -> Vec<String> {
    targets.into_iter().map(|target| target.name.clone()).collect()
}

pub(super) fn selector<'t>(targets: impl IntoIterator<Item = &'t Arc<Target>>) -> String {
    fold_names(&targets.into_iter().map(|target| target.name.as_str()).collect::<Vec<_>>())
}
