//! Whether a call may run. The first of these that applies decides:
//!
//! ```text
//! a token's limit, a deny rule, or a mask ─────▶ refused
//! the operator's own call ─────────────────────▶ runs
//! `--read-only`, and not known to be so ───────▶ refused
//! `--yes`, or approvals are off ───────────────▶ runs
//! no reason to ask, or approved already ───────▶ runs
//! otherwise ───────────────────────────────────▶ the operator is asked
//! ```

use std::sync::Arc;

use posel_config::ApprovalMode;
use posel_guard::{Effect, Risk};
use posel_inventory::Target;

use super::{consent, limits, rules::Rules, subject::Subject};
use crate::{
    door::{Call, Request},
    journal::CallOrigin,
    session::Session,
    tools::{Action, Plan, ToolError},
};

const BY_FLAG: &str = "--yes";
const BY_MODE: &str = "approvals.mode";

/// A call that has been let through.
#[derive(Default)]
pub struct Admission {
    /// The person, flag or rule that let it through, if it needed one.
    pub approved_by: Option<String>,
    /// For an edit, the files as they were judged.
    pub fingerprints: Vec<String>,
}

pub async fn admit(session: &Arc<Session>, request: &Request, plan: &Plan) -> Result<Admission, ToolError> {
    let rules = Rules::in_force(session, &plan.action)?;
    let mut subject = Subject::new(session, request, plan);
    limits::enforce(&subject)?;
    refuse_mask(session, &subject)?;
    refuse_denied(&rules, &subject)?;
    let by_agent = subject.is_by_agent();
    if by_agent && session.setup.read_only && !subject.is_read_only() {
        return Err(ToolError::failed("refused: this run is read-only, and the call is not known to be"));
    }

    let blanket = match session.config().approvals.mode {
        _ if session.setup.grant.no_self_approval => None,
        _ if !by_agent => Some(None),
        _ if session.setup.yes => Some(Some(BY_FLAG)),
        ApprovalMode::Off => Some(Some(BY_MODE)),
        ApprovalMode::Manual => None,
    };
    if blanket.is_some() && !rules.denies_paths(&plan.action) {
        return Ok(Admission { approved_by: blanket.flatten().map(str::to_owned), ..Admission::default() });
    }

    // A preview connects to its targets, so a foreign one must be approved first.
    let mut approved_by = None;
    if let Action::Edit(edit) = &plan.action {
        if blanket.is_none() {
            approved_by = consent::to_reach(&subject).await?;
        }
        subject.previewed(edit.preview(session, &plan.targets).await?);
        refuse_denied(&rules, &subject)?;
    }
    let approved_by = match blanket {
        Some(flag) => flag.map(str::to_owned),
        None => consent::to_act(&subject, &rules).await?.or(approved_by),
    };
    if approved_by.is_some() {
        // A question can wait for hours.
        refuse_denied(&Rules::in_force(session, &plan.action)?, &subject)?;
    }
    Ok(Admission { approved_by, fingerprints: subject.into_fingerprints() })
}

/// Whether a person typed the call or said yes to it, as against a flag or a rule that covers it.
pub fn is_reviewed(call: &Call) -> bool {
    call.session.journal.view().calls.get(&call.position).is_some_and(|call| match call.start.approved_by.as_deref() {
        Some(by) => ![BY_FLAG, BY_MODE, consent::BY_RULE].contains(&by),
        None => call.start.origin == CallOrigin::Operator,
    })
}

fn refuse_denied(rules: &Rules, subject: &Subject) -> Result<(), ToolError> {
    let denial = |target: &Arc<Target>| {
        let rule = rules.decide(subject, target).filter(|rule| rule.effect == Effect::Deny)?;
        let pattern = rule.command.as_ref().or(rule.tool.as_ref()).map_or("*", String::as_str);
        Some(format!("denied on {} by the rule `{pattern}`, which no approval overrides", target.name))
    };
    let denial = rules.has_denials().then(|| subject.places().iter().find_map(denial)).flatten();
    denial.map_or(Ok(()), |denial| Err(ToolError::Failed(denial)))
}

/// The file tools have their own check, which knows what a file holds already.
fn refuse_mask(session: &Session, subject: &Subject) -> Result<(), ToolError> {
    let is_command = matches!(
        subject.plan.action,
        Action::Run { .. } | Action::Type { .. } | Action::Script(_) | Action::Mcp { .. }
    );
    match session.masker().find_mask(&subject.text).filter(|_| is_command) {
        Some(mask) if subject.places().iter().any(|target| subject.judgement(target).risk != Risk::ReadOnly) => {
            Err(ToolError::failed(format!(
                "nothing ran: {mask} is a mask that hides a secret, and the command could put it in the secret's place. \
                 Name a known secret as $NAME; in a file, change only the text around the mask"
            )))
        }
        _ => Ok(()),
    }
}
