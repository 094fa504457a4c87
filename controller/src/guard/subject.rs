//! A call in the terms in which it is judged, matched by rules and shown to the operator.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use posel_config::TargetConfig;
use posel_guard::{Judgement, Risk, SimpleCommand, Surroundings, judge_command, judge_input};
use posel_inventory::{LOCAL, Origin, Target};
use posel_mcp::Effect;

use crate::{
    door::Request,
    fleet,
    journal::CallOrigin,
    session::Session,
    tools::{Action, Plan, Preview},
};

pub struct Subject<'a> {
    pub session: &'a Arc<Session>,
    pub request: &'a Request,
    pub plan: &'a Plan,
    /// What a rule's `command` is matched against: the command, the input, the paths, or an MCP call.
    pub text: String,
    preview: Option<Preview>,
    /// By starting directory, which most targets share. Nothing is judged until somebody needs it.
    judgements: Mutex<HashMap<String, Arc<Judgement>>>,
    controller: OnceLock<[Arc<Target>; 1]>,
}

impl<'a> Subject<'a> {
    pub fn new(session: &'a Arc<Session>, request: &'a Request, plan: &'a Plan) -> Self {
        let text = match &plan.action {
            Action::Run { commands, .. } => commands.join("\n"),
            Action::Edit(edit) => edit.paths().join("\n"),
            Action::Fetch { urls, .. } => urls.join("\n"),
            Action::Type { text, .. }
            | Action::Change(text)
            | Action::Sensitive { text, .. }
            | Action::Script(text)
            | Action::Read { path: text, .. } => text.clone(),
            Action::Mcp { name, arguments, .. } => format!("{name} {arguments}"),
            Action::Look | Action::Wait | Action::Delegate => String::new(),
        };
        Self { session, request, plan, text, preview: None, judgements: Mutex::default(), controller: OnceLock::new() }
    }

    /// Its targets or, for a call that has none, the controller's machine.
    pub fn places(&self) -> &[Arc<Target>] {
        if !self.plan.targets.is_empty() {
            return &self.plan.targets;
        }
        self.controller.get_or_init(|| [Arc::new(Target::new(LOCAL, TargetConfig::default(), Origin::Local))])
    }

    /// From here on an edit is judged by where its paths really lead.
    pub fn previewed(&mut self, preview: Preview) {
        self.preview = Some(preview);
        self.judgements.get_mut().clear();
    }

    pub fn into_fingerprints(self) -> Vec<String> {
        self.preview.map(|preview| preview.fingerprints).unwrap_or_default()
    }

    /// Whether a model chose what runs. A sub-agent's checks are its parent's words, and a script's calls its author's.
    pub fn is_by_agent(&self) -> bool {
        let origin = match self.request.origin {
            CallOrigin::Script { call, .. } => {
                self.session.journal.view().calls.get(&call).map(|call| call.start.origin)
            }
            origin => Some(origin),
        };
        match origin {
            _ if self.session.setup.scheduled.as_ref().is_some_and(|job| job.unreviewed) => true,
            Some(CallOrigin::Operator) => false,
            Some(CallOrigin::Check { .. }) => self.session.is_subagent(),
            _ => true,
        }
    }

    pub fn is_read_only(&self) -> bool {
        self.places().iter().all(|target| self.judgement(target).risk == Risk::ReadOnly)
    }

    /// All that the operator approves.
    pub fn detail(&self) -> String {
        let (tool, text) = (&self.request.tool, &self.text);
        let as_root = |sudo: bool| if sudo { " as root" } else { "" };
        match &self.plan.action {
            Action::Run { workdir: Some(workdir), .. } => format!("# in {workdir}\n{text}"),
            Action::Run { .. }
            | Action::Mcp { .. }
            | Action::Change(_)
            | Action::Sensitive { .. }
            | Action::Script(_) => text.clone(),
            Action::Type { job_command, .. } => format!("# typed into: {job_command}\n{text}"),
            Action::Edit(edit) => {
                let diff = self.preview.as_ref().map_or("", |preview| &preview.diff);
                format!("{tool} {}{}\n{diff}", edit.paths().join(", "), as_root(edit.sudo))
            }
            Action::Fetch { .. } => format!("{tool} {text}"),
            Action::Read { sudo, .. } => format!("{tool} {text}{}", as_root(*sudo)),
            Action::Look | Action::Wait | Action::Delegate => {
                format!("{tool} {}", self.session.masker().display(&self.request.arguments))
            }
        }
    }

    pub fn judgement(&self, target: &Target) -> Arc<Judgement> {
        let mut judgements = self.judgements.lock();
        judgements.entry(self.directory(target)).or_insert_with_key(|directory| Arc::new(self.judge(directory))).clone()
    }

    fn directory(&self, target: &Target) -> String {
        let directory = fleet::directory(self.session, target, self.session.journal.view().states.get(&target.name));
        match &self.plan.action {
            Action::Run { workdir: Some(workdir), .. } if directory.is_empty() || workdir.starts_with(['/', '~']) => {
                workdir.clone()
            }
            Action::Run { workdir: Some(workdir), .. } => format!("{directory}/{workdir}"),
            _ => directory,
        }
    }

    fn judge(&self, directory: &str) -> Judgement {
        let profile = &self.session.controller.profile;
        let protected: Vec<_> = profile.own_paths().iter().map(|path| path.to_string_lossy().into_owned()).collect();
        let surroundings = Surroundings { directory, protected: &protected };
        let (mut judgement, sudo): (Judgement, _) = match &self.plan.action {
            Action::Run { commands, sudo, .. } => {
                (commands.iter().map(|command| judge_command(command, &surroundings)).collect(), *sudo)
            }
            Action::Edit(edit) => {
                // A name counts as well as where it leads: /etc/resolv.conf may be a link to anywhere.
                let real = self.preview.iter().flat_map(|preview| &preview.real_paths);
                let real = real.map(|path| Judgement::of_write(path, &surroundings));
                let typed = edit.paths().into_iter().map(|path| Judgement::of_write(path, &surroundings));
                (typed.chain(real).collect(), edit.sudo)
            }
            Action::Type { job_command, text } => (judge_input(job_command, text, &surroundings), false),
            Action::Mcp { name, effect, .. } => (judge_mcp(name, *effect, &self.text), false),
            Action::Sensitive { text, reason } => {
                (Judgement::plain(Risk::Dangerous((*reason).to_owned()), text), false)
            }
            Action::Change(text) => (Judgement::plain(Risk::Changes, text), false),
            Action::Read { path, sudo } => (Judgement::plain(Risk::ReadOnly, path), *sudo),
            Action::Fetch { urls, .. } => {
                (urls.iter().map(|url| Judgement::plain(Risk::ReadOnly, url)).collect(), false)
            }
            Action::Script(code) => {
                (Judgement::plain(Risk::Dangerous("a script cannot be checked".to_owned()), code), false)
            }
            Action::Look | Action::Wait | Action::Delegate => (Judgement::plain(Risk::ReadOnly, ""), false),
        };
        if sudo {
            // So that a rule against `sudo *` also holds where sudo is a flag.
            judgement.commands.push(SimpleCommand { spellings: vec![format!("sudo {}", self.text)], read_only: true });
        }
        judgement
    }
}

/// Only the server knows what its tool does. A rule may name the tool alone, or with its arguments.
fn judge_mcp(name: &str, effect: Effect, call: &str) -> Judgement {
    let risk = match effect {
        Effect::ReadOnly => Risk::ReadOnly,
        Effect::Unstated => Risk::Changes,
        Effect::Destructive => Risk::Dangerous("its server marks this tool as destructive".to_owned()),
    };
    let mut judgement = Judgement::plain(risk, call);
    judgement.commands.iter_mut().for_each(|command| command.spellings.push(name.to_owned()));
    judgement
}
