//! Listing, searching and switching tools.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use posel_config::Switch;
use posel_proto::{self as proto, search_tools_event::Kind};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::{Principal, Stream, given};
use crate::{
    Controller, RequestError,
    journal::Advertised,
    tools::{
        Definition, Enabled, Toolbox, builtins,
        search::{self, Meaning, Ranking},
        toolsets::{Choice, Policy, Switches, plain_sets, server_of},
    },
};

const BYTES_PER_TOKEN: usize = 4;
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

fn toolbox(controller: &Controller, principal: &Principal, toolsets: Vec<String>) -> Result<Toolbox, RequestError> {
    Toolbox::new(
        controller,
        controller.snapshot()?,
        Choice::new(given(toolsets), &principal.grant),
        posel_mcp::Wait::ForListing,
    )
}

pub async fn list(
    controller: &Controller,
    principal: Principal,
    request: proto::ListToolsRequest,
) -> Result<proto::ListToolsResponse, RequestError> {
    let toolbox = toolbox(controller, &principal, request.toolsets)?;
    let served = toolbox.all_served().await;
    let (enabled, policy, config) = (toolbox.enabled().await?, &toolbox.policy, toolbox.snapshot.config());
    let (arrangement, advertised) = (&enabled.arrangement, enabled.advertised());
    let mask = |text: &str| toolbox.snapshot.masker.mask(text).into_owned();

    let summary = |tool: &dyn Definition, enabled, deferred, reason| {
        let shown = advertised.iter().find(|shown| search::is_search_tool(tool.name()) && shown.name == tool.name());
        let shown = shown.cloned().unwrap_or_else(|| search::advertise(tool));
        let parameters = mask(&shown.parameters.to_string());
        let (name, toolset, description) = (shown.name, tool.toolset().to_owned(), mask(&shown.description));
        proto::ToolSummary { name, toolset, enabled, deferred, reason, description, parameters }
    };
    let ordinary = |tool: &Arc<dyn Definition>| {
        let tool = tool.as_ref();
        match toolbox.objection(policy, tool) {
            Some(why) => summary(tool, false, false, why),
            None if arrangement.defers(tool) => {
                summary(tool, true, true, format!("{}; {}", policy.judge(tool), arrangement.reason))
            }
            None => summary(tool, true, false, policy.judge(tool).to_string()),
        }
    };
    let search_tools = search::definitions()
        .map(|tool| summary(tool.as_ref(), arrangement.searchable, false, arrangement.reason.clone()));
    let tools: Vec<_> =
        builtins().iter().map(ordinary).chain(search_tools).chain(served.tools.iter().map(ordinary)).collect();

    let sets = search::by_set(builtins().iter().chain(&served.tools).map(AsRef::as_ref));
    let toolsets = plain_sets(config).filter_map(|name| match sets.get(name.as_str()) {
        Some(tools) => Some(toolset(&toolbox, name, tools)),
        None => server_of(&name).is_some_and(|server| policy.may_see(server)).then(|| toolset(&toolbox, name, &[])),
    });
    let search = proto::ToolSearchSummary {
        setting: match config.tools.tool_search.enabled {
            Switch::Auto => proto::ToolSearchSetting::Auto,
            Switch::On => proto::ToolSearchSetting::On,
            Switch::Off => proto::ToolSearchSetting::Off,
        }
        .into(),
        reason: arrangement.reason.clone(),
        ranking: search::ranking_in_words(&toolbox, &enabled),
    };
    Ok(proto::ListToolsResponse {
        tools,
        warnings: policy.warnings.iter().chain(&enabled.problems).map(|warning| mask(warning)).collect(),
        toolsets: toolsets.collect(),
        search: Some(search),
        advertised_tokens: advertised.iter().map(tokens).sum(),
    })
}

fn toolset(toolbox: &Toolbox, name: String, tools: &[&dyn Definition]) -> proto::ToolsetSummary {
    let verdict = toolbox.policy.judge_name(&name, "");
    let objections: Vec<_> = tools.iter().filter_map(|tool| toolbox.objection(&toolbox.policy, *tool)).collect();
    proto::ToolsetSummary {
        enabled: verdict.is_on(),
        enabled_tools: (tools.len() - objections.len()) as u32,
        reason: objections.into_iter().next().or((!verdict.is_on()).then(|| verdict.to_string())).unwrap_or_default(),
        tools: tools.iter().map(|tool| tool.name().to_owned()).collect(),
        tokens: tools.iter().map(|tool| tokens(&search::advertise(*tool))).sum(),
        name,
    }
}

fn tokens(tool: &Advertised) -> u64 {
    serde_json::to_vec(tool).map_or(0, |json| json.len().div_ceil(BYTES_PER_TOKEN) as u64)
}

pub async fn switch(
    controller: &Controller,
    principal: Principal,
    request: proto::SwitchToolsRequest,
) -> Result<proto::SwitchToolsResponse, RequestError> {
    let toolbox = toolbox(controller, &principal, Vec::new())?;
    let config = toolbox.snapshot.config();
    let names =
        || request.enable.iter().map(|name| (name, true)).chain(request.disable.iter().map(|name| (name, false)));
    let needs_servers = names().any(|(name, _)| Switches::needs_servers(name));
    let served = if needs_servers { toolbox.all_served().await.tools } else { Vec::new() };
    let search = match request.search() {
        proto::ToolSearchSetting::Unspecified => None,
        proto::ToolSearchSetting::Auto => Some(Switch::Auto),
        proto::ToolSearchSetting::On => Some(Switch::On),
        proto::ToolSearchSetting::Off => Some(Switch::Off),
    };
    let mut switches = Switches { search, ..Switches::default() };
    names().try_for_each(|(name, on)| switches.add(config, &served, name, on))?;
    posel_config::edit(&controller.profile, |editor| switches.apply(config, editor))?;

    let saved = controller.snapshot()?;
    let policy = Policy::new(saved.config(), &Choice::default())?;
    let mut response = proto::SwitchToolsResponse { changed: saved.config() != config, ..Default::default() };
    for named in &switches.named {
        response.shortfalls.extend(named.shortfall(saved.config(), &policy));
        if named.members.is_empty() {
            response.warnings.push(format!("`{}` has no tools here, so this has no effect", named.name));
        }
        let wanted = builtins().iter().filter(|tool| named.on && named.members.contains(tool.toolset(), tool.name()));
        let lacking =
            wanted.filter_map(|tool| Some(format!("`{}` stays off: it needs {}", tool.name(), tool.needs(&saved)?)));
        response.warnings.extend(lacking);
    }
    response.warnings.extend(policy.warnings.into_iter().filter(|warning| !toolbox.policy.warnings.contains(warning)));
    Ok(response)
}

pub async fn search(
    controller: &Controller,
    principal: Principal,
    request: proto::SearchToolsRequest,
) -> Result<Stream<proto::SearchToolsEvent>, RequestError> {
    let toolbox = toolbox(controller, &principal, request.toolsets)?;
    let enabled = toolbox.enabled().await?;
    let ranking = controller.rankings.of(&toolbox, &enabled);
    let limit =
        given(request.limit as usize).unwrap_or(toolbox.snapshot.config().tools.tool_search.search_default_limit);
    let (events, stream) = mpsc::channel(16);
    let search = Search { toolbox, enabled, ranking, events };
    tokio::spawn(async move {
        tokio::select! {
            () = search.answer(request.queries, limit) => {}
            () = search.events.closed() => {}
        }
    });
    Ok(ReceiverStream::new(stream).boxed())
}

struct Search {
    toolbox: Toolbox,
    enabled: Enabled,
    ranking: Arc<Ranking>,
    events: mpsc::Sender<Result<proto::SearchToolsEvent, tonic::Status>>,
}

impl Search {
    async fn answer(&self, queries: Vec<String>, limit: usize) {
        for warning in self.toolbox.policy.warnings.iter().chain(&self.enabled.problems) {
            self.send(Kind::Warning(self.mask(warning))).await;
        }
        self.wait_for_embeddings().await;
        let answers = match self.ranking.search(queries, limit).await {
            Ok(answers) => answers,
            Err(error) => return drop(self.events.send(Err(super::status(&self.toolbox.controller, &error))).await),
        };
        for hits in answers {
            let matches = hits.iter().filter_map(|hit| {
                let tool = self.enabled.tools.get(hit.document)?;
                let (name, description) = (tool.name().to_owned(), self.mask(tool.description()));
                Some(proto::ToolMatch { name, description, good: hit.good })
            });
            self.send(Kind::Matches(proto::ToolMatches { matches: matches.collect() })).await;
        }
    }

    async fn wait_for_embeddings(&self) {
        let mut meaning = self.ranking.meaning();
        let settled =
            |meaning: &Meaning| matches!(meaning, Meaning::Unwanted | Meaning::Ready(_) | Meaning::Failed { .. });
        loop {
            drop(tokio::time::timeout(PROGRESS_EVERY, meaning.wait_for(settled)).await.map(drop));
            let now = meaning.borrow().clone();
            let progress = match now {
                Meaning::Unwanted | Meaning::Ready(_) => return,
                Meaning::Failed { why, .. } => {
                    return self.send(Kind::Warning(self.mask(&format!("the search is only lexical: {why}")))).await;
                }
                Meaning::Downloading => "downloading the embedding model".to_owned(),
                Meaning::Loading => "loading the embedding model".to_owned(),
                Meaning::Embedding(done) => format!("embedding tools: {done} of {}", self.enabled.tools.len()),
            };
            self.send(Kind::Progress(progress)).await;
        }
    }

    fn mask(&self, text: &str) -> String {
        self.toolbox.snapshot.masker.mask(text).into_owned()
    }

    /// If the client has gone, the whole search is dropped.
    async fn send(&self, kind: Kind) {
        drop(self.events.send(Ok(proto::SearchToolsEvent { kind: Some(kind) })).await);
    }
}
