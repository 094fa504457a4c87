//! What follows decoding: the rules that span keys, and the values that depend on others.

use std::path::{Path, PathBuf};

use crate::{
    BackendKind, Config, LineError, McpServerConfig, TargetConfig,
    decode::Lookup,
    dotenv,
    file::resolve_path,
    hermes,
    schema::{CLOUD_LIFETIME, LARGEST_POOL, LONGEST_LIFETIME, is_destination},
    yaml::Node,
};

pub(crate) struct Finisher<'a> {
    pub root: &'a Node,
    /// Where relative paths start.
    pub base: &'a Path,
    pub lookup: Lookup<'a>,
}

impl Finisher<'_> {
    pub fn finish(&self, config: &mut Config) -> Result<(), LineError> {
        self.terminal(config)?;
        for (name, target) in &mut config.targets {
            let path = ["targets", name];
            if !self.is_given(&["targets", name, "backend"]) {
                // Never `local`: a command for a named machine must not run on this one by omission.
                target.backend = if target.docker_image.is_some() || target.docker_container.is_some() {
                    BackendKind::Docker
                } else if target.modal_image.is_some() {
                    BackendKind::Modal
                } else if target.vercel_image.is_some() || target.vercel_runtime.is_some() {
                    BackendKind::VercelSandbox
                } else {
                    BackendKind::Ssh
                };
            }
            self.target(&path, target)?;
        }
        for (name, server) in &mut config.mcp_servers {
            self.mcp_server(&["mcp_servers", name], server)?;
        }
        self.numbers(config)?;
        self.safety(config)?;

        self.resolve(&mut config.ssh_config);
        self.resolve(&mut config.browser.executable_path);
        self.resolve(&mut config.tools.tool_search.model_dir);
        self.resolve(&mut config.tts.piper.voice);
        for path in &mut config.security.website_blocklist.shared_files {
            *path = resolve_path(&*path, self.base);
        }
        for source in &mut config.inventory {
            let path = resolve_path(&*source, self.base);
            if !source.contains(',') || path.exists() {
                *source = path.to_string_lossy().into_owned();
            }
        }
        let model = &mut config.model;
        model.default = model.default.take().or_else(|| model.name.take());

        let allowed = config.toolsets.iter_mut().chain(&mut config.platform_toolsets.cli);
        let others = [&mut config.agent.disabled_toolsets, &mut config.tools.enabled, &mut config.tools.disabled];
        for names in allowed.chain(others).chain(config.custom_toolsets.values_mut()) {
            let split = names.iter().flat_map(|names| names.split(',')).map(str::trim);
            *names = split.filter(|name| !name.is_empty()).map(str::to_owned).collect();
        }
        Ok(())
    }

    fn terminal(&self, config: &mut Config) -> Result<(), LineError> {
        let terminal = &mut config.terminal;
        config.terminal_is_explicit = self.is_given(&["terminal", "backend"]);
        if !config.terminal_is_explicit {
            let elsewhere = terminal.ssh_host.is_some() || terminal.docker_container.is_some();
            self.require(!elsewhere, &["terminal"], "names another machine, but no `backend`")?;
            let elsewhere = (self.lookup)("TERMINAL_ENV").is_some_and(|name| {
                ["ssh", "docker", "modal", "vercel_sandbox"]
                    .iter()
                    .chain(&hermes::OTHER_BACKENDS)
                    .any(|backend| *backend == name)
            });
            let message = "must be set, since Posel does not read Hermes's TERMINAL_ENV and would run commands here";
            self.require(!elsewhere, &["terminal", "backend"], message)?;
        }
        let has_host = terminal.backend != BackendKind::Ssh || terminal.ssh_host.is_some();
        self.require(has_host, &["terminal", "backend"], "`ssh` needs terminal.ssh_host")?;
        self.require(terminal.count.is_none(), &["terminal", "count"], "belongs in an entry of `targets`")?;
        self.target(&["terminal"], terminal)
    }

    fn target(&self, path: &[&str], target: &mut TargetConfig) -> Result<(), LineError> {
        let require = |holds, key, message| self.require(holds, &[path, &[key]].concat(), message);
        require(target.timeout > 0, "timeout", "must be at least 1")?;
        require(target.ssh_port != Some(0), "ssh_port", "must be at least 1")?;
        let is_word = |text: &str| !text.is_empty() && !text.starts_with('-') && !text.contains(char::is_control);
        require(target.ssh_host.as_deref().is_none_or(is_word), "ssh_host", "is not a host name")?;
        require(target.ssh_user.as_deref().is_none_or(is_word), "ssh_user", "is not a user name")?;

        // Hermes's ways of saying "wherever the session starts".
        target.cwd.take_if(|cwd| ["", ".", "auto", "cwd"].contains(&cwd.as_str()));
        self.resolve(&mut target.ssh_key);
        self.resolve(&mut target.ssh_config);
        for volume in &mut target.docker_volumes {
            if let Some((host, rest)) = volume.split_once(':').filter(|(host, _)| host.starts_with(['.', '~'])) {
                *volume = format!("{}:{rest}", resolve_path(host, self.base).display());
            }
        }
        self.sandbox(path, target)
    }

    fn sandbox(&self, path: &[&str], target: &mut TargetConfig) -> Result<(), LineError> {
        let at = |key| [path, &[key]].concat();
        let require = |holds, key, message: &str| self.require(holds, &at(key), message);
        if let Some(count) = target.count {
            require(target.is_disposable(), "count", "is only for containers and sandboxes that Posel makes")?;
            require((1..=LARGEST_POOL).contains(&count), "count", &format!("must be from 1 to {LARGEST_POOL}"))?;
        }
        if !target.backend.is_cloud() {
            let message = "is only for cloud sandboxes, and would limit nothing here";
            require(target.sandbox_network, "sandbox_network", message)?;
            return require(target.sandbox_allow.is_none(), "sandbox_allow", message);
        }
        if !self.is_given(&at("lifetime_seconds")) {
            target.lifetime_seconds = CLOUD_LIFETIME;
        }
        let is_possible = (1..=LONGEST_LIFETIME).contains(&target.max_lifetime());
        require(is_possible, "max_lifetime_seconds", &format!("must be from 1 to {LONGEST_LIFETIME}"))?;
        require(target.container_cpu >= 0.0, "container_cpu", "must not be negative")?;
        let is_image = |name: &String| !name.is_empty() && name.chars().all(|c| c.is_ascii_graphic());
        require(target.modal_image.iter().all(is_image), "modal_image", "is not the name of an image")?;
        // Left blank, it would open everything.
        let written = hermes::find(self.root, path).and_then(|section| section.get("sandbox_allow"));
        require(!written.is_some_and(Node::is_blank), "sandbox_allow", "is empty; give it a list or leave it out")?;
        target.sandbox_allow.iter().flatten().try_for_each(|entry| {
            require(is_destination(entry), "sandbox_allow", &format!("`{entry}` is not a domain, address or range"))
        })
    }

    fn mcp_server(&self, path: &[&str], server: &mut McpServerConfig) -> Result<(), LineError> {
        self.require(server.command.is_some() != server.url.is_some(), path, "needs either `command` or `url`")?;
        self.require(server.timeout > 0 && server.connect_timeout > 0, path, "a timeout must be at least 1")?;
        self.resolve(&mut server.cwd);
        if let Some(command) = server.command.as_mut().filter(|command| command.contains('/')) {
            *command =
                resolve_path(&*command, server.cwd.as_deref().unwrap_or(self.base)).to_string_lossy().into_owned();
        }
        Ok(())
    }

    fn numbers(&self, config: &Config) -> Result<(), LineError> {
        let counts = [
            (["fleet", "parallel"], config.fleet.parallel),
            (["agent", "max_turns"], config.agent.max_turns as usize),
            (["delegation", "max_iterations"], config.delegation.max_iterations as usize),
            (["delegation", "max_concurrent_children"], config.delegation.max_concurrent_children),
            (["delegation", "max_spawn_depth"], config.delegation.max_spawn_depth),
            (["code_execution", "timeout"], config.code_execution.timeout as usize),
            (["tool_output", "max_bytes"], config.tool_output.max_bytes),
            (["tool_output", "max_lines"], config.tool_output.max_lines),
            (["tool_output", "max_line_length"], config.tool_output.max_line_length),
        ];
        for (path, count) in counts {
            self.require(count > 0, &path, "must be at least 1")?;
        }
        let compression = &config.compression;
        for (key, share) in [("threshold", compression.threshold), ("target_ratio", compression.target_ratio)] {
            self.require(share > 0.0 && share <= 1.0, &["compression", key], "must be above 0 and at most 1")?;
        }
        Ok(())
    }

    /// A condition that is left blank would make a rule or a secret apply everywhere.
    fn safety(&self, config: &Config) -> Result<(), LineError> {
        let rules = (0..config.approvals.rules.len()).map(|index| index.to_string()).collect::<Vec<_>>();
        let rules = rules.iter().map(|index| vec!["approvals", "rules", index]);
        for path in rules.chain(config.secrets.keys().map(|name| vec!["secrets", name])) {
            let node = hermes::find(self.root, &path);
            for key in ["tool", "command", "on"] {
                let is_blank = node.and_then(|node| node.get(key)).is_some_and(Node::is_blank);
                self.require(!is_blank, &[&path[..], &[key]].concat(), "is empty; give it a value or leave it out")?;
            }
        }
        config
            .secrets
            .keys()
            .try_for_each(|name| self.require(dotenv::is_name(name), &["secrets", name], dotenv::NAME_RULE))
    }

    fn resolve(&self, path: &mut Option<PathBuf>) {
        *path = path.take().filter(|path| !path.as_os_str().is_empty()).map(|path| resolve_path(path, self.base));
    }

    fn is_given(&self, path: &[&str]) -> bool {
        hermes::find(self.root, path).is_some()
    }

    /// Fails on the line of the key, or of the nearest section around it that the file has.
    fn require(&self, holds: bool, path: &[&str], message: &str) -> Result<(), LineError> {
        if holds {
            return Ok(());
        }
        let section = |length| hermes::find(self.root, &path[..length]);
        let nearest =
            (0..path.len()).rev().find_map(|last| section(last + 1).or_else(|| section(last)?.get(path[last])));
        Err(nearest.unwrap_or(self.root).error(format!("{}: {message}", path.join("."))))
    }
}
