//! From a call's arguments to a job that has no more than the calling session.

use std::sync::Arc;

use posel_inventory::{Origin, Target, fold_names};

use super::{CronjobManage, Verb};
use crate::{
    cron::{Rights, Schedule, Spec, Webhook, Work},
    door::Call,
    guard,
    journal::{Kind, now_ms, reveal},
    session::Session,
    tools::{Builtin, ToolError, excerpt, terminal::Terminal},
};

const NAME_BYTES: usize = 40;

/// Models send an empty text for what they leave out.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

pub(super) fn selector(targets: &[Arc<Target>]) -> String {
    fold_names(&targets.iter().map(|target| target.name.as_str()).collect::<Vec<_>>())
}

impl CronjobManage {
    /// The job as the call would leave it, with its secrets revealed.
    pub(super) async fn draft(&self, session: &Session) -> Result<Spec, ToolError> {
        let work = match (given(&self.prompt), given(&self.script)) {
            (Some(_), Some(_)) if self.no_agent != Some(true) => {
                return Err(ToolError::failed("give `prompt` or `script`, not both"));
            }
            (_, Some(command)) => Some(Work::Command(command.to_owned())),
            (prompt, None) => prompt.map(|prompt| Work::Prompt(prompt.to_owned())),
        };
        let mut spec = if self.action == Verb::Create {
            self.new_spec(session, work)?
        } else {
            self.old_spec(session, work).await?
        };
        spec.name = given(&self.name).unwrap_or(&spec.name).to_owned();
        spec.verify = self.verify.clone().unwrap_or(spec.verify);
        spec.toolsets = self.enabled_toolsets.clone().or(spec.toolsets).filter(|toolsets| !toolsets.is_empty());
        spec.repeat = self.repeat.or(spec.repeat).filter(|repeat| *repeat > 0);
        spec.catch_up = self.catch_up.unwrap_or(spec.catch_up);
        spec.overlap = self.overlap.unwrap_or(spec.overlap);
        spec.webhook = match given(&self.deliver) {
            None => spec.webhook,
            Some("local" | "origin") => None,
            Some(url) => {
                let public_only = session.setup.kind != Kind::Tool || !session.setup.grant.is_admin();
                Some(Webhook { url: url.to_owned(), public_only, ..Webhook::default() })
            }
        };
        if let Some(webhook) = &mut spec.webhook {
            webhook.failures_only = self.failures_only.unwrap_or(webhook.failures_only);
        }

        spec.on = given(&self.on).map(str::to_owned).or(spec.on);
        let targets = session.select(spec.on.as_deref())?;
        if session.setup.scope.is_some() {
            // A selector could come to match more than the session had.
            spec.on = Some(selector(&targets));
        }
        if matches!(spec.work, Work::Command(_)) || !spec.verify.is_empty() {
            let terminal = session.toolbox.find(Terminal::NAME).await;
            terminal
                .map_err(|error| ToolError::failed(format!("`script` and `verify` need the terminal, and {error}")))?;
        }
        Ok(spec)
    }

    fn new_spec(&self, session: &Session, work: Option<Work>) -> Result<Spec, ToolError> {
        let (Some(schedule), Some(work)) = (given(&self.schedule), work) else {
            return Err(ToolError::failed("a new job needs `schedule`, and `prompt` or `script`"));
        };
        let schedule = Schedule::parse(schedule, given(&self.timezone).or(session.config().timezone()), now_ms())?;
        let name = excerpt::start(&session.masker().mask(work.text()).replace(char::is_control, " "), NAME_BYTES);
        Ok(Spec { model: session.setup.model.clone(), ..Spec::new(name, schedule, work) })
    }

    async fn old_spec(&self, session: &Session, work: Option<Work>) -> Result<Spec, ToolError> {
        let mut job = self.named(session).await?;
        job.texts().try_for_each(|text| reveal(session.masker(), text)).map_err(ToolError::failed)?;
        let mut spec = job.spec;
        if given(&self.schedule).or(given(&self.timezone)).is_some() {
            let (text, zone) = (given(&self.schedule).unwrap_or(&spec.schedule.text), given(&self.timezone));
            spec.schedule = Schedule::parse(text, zone.or(Some(&spec.schedule.zone)), now_ms())?;
        }
        Ok(Spec { work: work.unwrap_or(spec.work), ..spec })
    }

    /// All that the operator approves.
    pub(super) fn describe(&self, spec: &Spec, session: &Session) -> String {
        let Spec { name, schedule, on, .. } = spec;
        let on = on.as_deref().unwrap_or("the default target");
        let mut lines = vec![name.clone(), format!("when: {} ({})", schedule.text, schedule.zone), format!("on: {on}")];
        lines.extend(spec.toolsets.iter().map(|toolsets| format!("toolsets: {}", toolsets.join(", "))));
        lines.extend(spec.webhook.iter().map(|webhook| match given(&self.deliver) {
            Some(url) => format!("sends results to: {url}"),
            None => format!("sends results to: {}", webhook.server(session.masker())),
        }));
        lines.extend(spec.verify.iter().map(|command| format!("verify: {command}")));
        lines.push(match &spec.work {
            Work::Prompt(prompt) => format!("prompt: {prompt}"),
            Work::Command(command) => format!("command: {command}"),
        });
        lines.join("\n")
    }

    /// The session's token and toolsets. What it was allowed by `--yes`, `--allow` or an answer stays with it.
    pub(super) fn rights(&self, call: &Call, spec: &Spec) -> Result<Rights, ToolError> {
        let (session, setup) = (&call.session, &call.session.setup);
        let unreviewed = !guard::is_reviewed(call);
        if unreviewed {
            let is_foreign = |origin| matches!(origin, Origin::AdHoc | Origin::SshAlias) && setup.scope.is_none();
            if session.select(spec.on.as_deref())?.iter().any(|target| is_foreign(target.origin)) {
                return Err(ToolError::failed("a job on a target outside the inventory needs a person's approval"));
            }
            if spec.webhook.is_some() {
                return Err(ToolError::failed(
                    "a job that sends results away needs a person's approval, not a flag's or a rule's",
                ));
            }
        }
        let allowed = setup.toolsets.as_deref().or(session.config().allowed_toolsets());
        Ok(Rights {
            grant: setup.grant.clone(),
            directory: setup.directory.clone(),
            inventory: setup.inventory.clone(),
            toolsets: setup.toolsets.clone(),
            toolset_limits: setup.toolset_limits.iter().cloned().chain(allowed.map(<[_]>::to_vec)).collect(),
            unreviewed,
            ..Rights::default()
        })
    }
}
