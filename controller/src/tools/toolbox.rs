//! The tools that one caller has. Every listing, search and call goes by it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use posel_config::{Config, suggestion};
use posel_mcp::Wait;

use super::{
    Definition, ToolError, builtins, mcp,
    search::Arrangement,
    toolsets::{Choice, Policy, set_of},
};
use crate::{
    Controller, RequestError,
    journal::{Kind, Setup},
    snapshot::Snapshot,
};

pub struct Toolbox {
    pub controller: Controller,
    pub snapshot: Arc<Snapshot>,
    pub policy: Arc<Policy>,
    choice: Choice,
    /// How long MCP servers are waited for, the first time. One that is late is picked up afterwards.
    wait: Wait,
    has_waited: AtomicBool,
}

/// The tools that are on at one moment.
pub struct Enabled {
    pub tools: Vec<Arc<dyn Definition>>,
    pub arrangement: Arrangement,
    /// What is wrong with the MCP servers that could have added to them.
    pub problems: Vec<String>,
}

impl Toolbox {
    /// Touches no MCP server, and looks for no tool's key or program.
    pub fn new(
        controller: &Controller,
        snapshot: Arc<Snapshot>,
        choice: Choice,
        wait: Wait,
    ) -> Result<Self, RequestError> {
        let policy = Arc::new(Policy::new(snapshot.config(), &choice)?);
        Ok(Self { controller: controller.clone(), snapshot, policy, choice, wait, has_waited: AtomicBool::new(false) })
    }

    pub fn of_session(controller: &Controller, snapshot: Arc<Snapshot>, setup: &Setup) -> Result<Self, RequestError> {
        let mut choice = Choice::new(setup.toolsets.clone(), &setup.grant);
        choice.limits.extend(setup.toolset_limits.iter().map(|names| ("this agent's", names.clone())));
        if setup.kind == Kind::Hosted && setup.toolsets.is_none() {
            choice.limits.push(("a host's default", vec!["terminal".to_owned(), "file".to_owned()]));
        }
        choice.withheld.clone_from(&setup.withheld_toolsets);
        Self::new(controller, snapshot, choice, if setup.kind == Kind::Tool { Wait::Fully } else { Wait::AtStart })
    }

    /// Refuses a list that somebody has just typed, if it names what there is not.
    pub fn check_names(config: &Config, toolsets: &[String]) -> Result<(), RequestError> {
        Policy::check(config, toolsets)
    }

    /// Whether the caller's limits allow this built-in tool. `exec` and `cp` go by the tools that do the same.
    pub fn is_granted(&self, name: &str) -> bool {
        let granted = |tool: &Arc<dyn Definition>| self.policy.limit_against(tool.toolset(), name).is_none();
        builtins().iter().any(|tool| tool.name() == name && granted(tool))
    }

    pub async fn enabled(&self) -> Result<Enabled, RequestError> {
        // Knowing the tools takes no connection.
        let wait = if self.wait == Wait::Fully { Wait::ForListing } else { self.wait };
        let offered = self.offered(|server| self.policy.may_use(server), wait).await;
        let now = self.policy_now()?;
        let tools =
            builtins().iter().chain(&offered.tools).filter(|tool| self.objection(&now, tool.as_ref()).is_none());
        let tools: Vec<_> = tools.cloned().collect();
        let arrangement = Arrangement::of(&self.snapshot.config().tools.tool_search, &tools, self.policy.may_use_mcp());
        Ok(Enabled { tools, arrangement, problems: problems(&offered).collect() })
    }

    /// A tool that may be called now.
    pub async fn find(&self, name: &str) -> Result<Arc<dyn Definition>, ToolError> {
        let tool = self.definition(name).await?;
        match self.objection(&*self.policy_now()?, tool.as_ref()) {
            Some(why) => Err(disabled(name, &why)),
            None => Ok(tool),
        }
    }

    /// A tool, whether or not it is still on: a call that was let through must be followed to its end.
    pub async fn definition(&self, name: &str) -> Result<Arc<dyn Definition>, ToolError> {
        if let Some(tool) = builtins().iter().find(|tool| tool.name() == name) {
            return Ok(tool.clone());
        }
        let owns = |server: &str| posel_mcp::may_own(server, name);
        // One call starts no server but its own.
        let offered = self.offered(|server| owns(server) && self.policy.may_use(server), self.wait).await;
        if let Some(tool) = offered.tools.iter().find(|tool| tool.name() == name) {
            return Ok(tool.clone());
        }
        if let Some(server) = self.snapshot.config().mcp_servers.keys().find(|server| owns(server))
            && !self.policy.may_use(server)
        {
            return Err(disabled(name, &self.policy.judge_name(&set_of(server), name).to_string()));
        }
        let known = self.snapshot.mcp.iter().filter(|server| self.policy.may_use(server.name()));
        let known: Vec<_> = known.filter_map(|server| server.catalogue()).collect();
        let served = known.iter().flat_map(|catalogue| &catalogue.tools);
        let meant = served.clone().find(|tool| tool.own_name() == name).map_or(name, |tool| &tool.name);
        let built_in =
            builtins().iter().filter(|tool| self.policy.judge(tool.as_ref()).is_on()).map(|tool| tool.name());
        let near = suggestion(meant, built_in.chain(served.map(|tool| tool.name.as_str())));
        let lines = [format!("there is no tool `{name}`{near}")].into_iter().chain(problems(&offered));
        Err(ToolError::Failed(lines.collect::<Vec<_>>().join("\n")))
    }

    /// The MCP tools that the caller may know of, on or off.
    pub async fn all_served(&self) -> mcp::Offered {
        self.offered(|server| self.policy.may_see(server), self.wait).await
    }

    /// Why a tool is off, if it is.
    pub fn objection(&self, now: &Policy, tool: &dyn Definition) -> Option<String> {
        if now.has_filtered_out(tool, &self.policy) {
            return Some("left out by its MCP server's `tools` setting".to_owned());
        }
        let refusal =
            [&*self.policy, now].into_iter().map(|policy| policy.judge(tool)).find(|verdict| !verdict.is_on());
        refusal.map(|verdict| verdict.to_string()).or_else(|| Some(format!("needs {}", tool.needs(&self.snapshot)?)))
    }

    /// A session keeps its snapshot, but what the profile has switched off since then is off at once.
    fn policy_now(&self) -> Result<Arc<Policy>, RequestError> {
        match self.controller.snapshot() {
            Ok(now) if !Arc::ptr_eq(&now, &self.snapshot) => Policy::new(now.config(), &self.choice).map(Arc::new),
            // While the file cannot be read, the guard refuses whatever would have an effect.
            _ => Ok(self.policy.clone()),
        }
    }

    async fn offered(&self, wanted: impl Fn(&str) -> bool, wait: Wait) -> mcp::Offered {
        let wait = if self.has_waited.swap(true, Ordering::Relaxed) { Wait::Never } else { wait };
        mcp::offered(&self.snapshot, wanted, wait).await
    }
}

fn problems(offered: &mcp::Offered) -> impl Iterator<Item = String> {
    offered.problems.iter().map(|(server, problem)| format!("the MCP server `{server}` {problem}"))
}

fn disabled(name: &str, why: &str) -> ToolError {
    ToolError::failed(format!("the tool `{name}` is disabled: {why}"))
}
