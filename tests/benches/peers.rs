//! The peers, each with its fastest reasonable settings.

use std::{path::PathBuf, process::Command};

use posel_tests::{Rig, ScriptedModel, SshLab, json, repository};

use crate::measure::time;

/// A program of the environment that `tests/bench` installs.
pub fn program(rig: &Rig, name: &str) -> Command {
    rig.program(environment().join("bin").join(name))
}

fn environment() -> PathBuf {
    std::env::var_os("POSEL_PEERS").expect("run this through tests/bench").into()
}

/// Prints the seconds of each run of `uname` on so many minions. Salt's requirements need an environment of their own.
pub fn salt(rig: &Rig, minions: usize, runs: usize) -> Command {
    let mut command = rig.program(environment().with_file_name("salt").join("bin/python"));
    command.arg(repository().join("tests/benches/salt_api.py")).arg(rig.root().join("salt"));
    command.args([minions, runs].map(|number| number.to_string()));
    command
}

/// Over its WebSocket, with no approvals, sandbox, login shell, history or optional feature.
pub fn codex(rig: &Rig) -> Command {
    let packages = std::fs::read_dir(environment().join("lib")).unwrap().next().unwrap().unwrap().path();
    let mut command = rig.program(packages.join("site-packages/codex_cli_bin/bin/codex"));
    let provider = format!(
        r#"{{name = "mock", base_url = "{}", wire_api = "responses", supports_websockets = true}}"#,
        rig.model().url()
    );
    let settings = format!(
        "model_provider = \"mock\"\ncheck_for_update_on_startup = false\nanalytics.enabled = false\n\
         allow_login_shell = false\nweb_search = \"disabled\"\nmodel_providers.mock = {provider}\n\
         skills = {{include_instructions = false, bundled.enabled = false}}\n"
    );
    command.env("CODEX_HOME", rig.write(rig.root().join("codex/config.toml"), settings).parent().unwrap());
    command.args(
        "exec --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox -m gpt-5.5 --ephemeral".split(' '),
    );
    let features = "plugins apps shell_snapshot multi_agent goals hooks view_image image_generation code_mode_host \
                    skill_search tool_suggest api_key_model_discovery";
    command.args(features.split_whitespace().flat_map(|feature| ["--disable", feature])).arg("go");
    command
}

/// With no approvals, scanner or downloads.
pub fn hermes(rig: &Rig) -> Command {
    let off = json!({"enabled": false});
    let model = json!({
        "provider": "custom", "default": "mock", "base_url": rig.model().url(), "api_key": ScriptedModel::KEY,
        "context_length": 256_000,
    });
    let settings = json!({
        "model": model, "security": {"tirith_enabled": false, "allow_lazy_installs": false},
        "model_catalog": off, "auxiliary": {"title_generation": off},
    });
    let mut command = program(rig, "hermes");
    command
        .env("HERMES_HOME", rig.write(rig.root().join("hermes/config.yaml"), settings.to_string()).parent().unwrap());
    command.args(["-z", "go"]);
    command
}

/// OpenSSH's connections, kept by ControlMaster until this is dropped.
pub struct Masters<'a> {
    rig: &'a Rig,
    lab: &'a SshLab<'a>,
    pub options: String,
}

impl<'a> Masters<'a> {
    pub fn new(rig: &'a Rig, lab: &'a SshLab<'a>) -> Self {
        let (config, sockets) = (lab.path("config"), lab.path("master-%n"));
        let options = format!(
            "-F {} -o ControlMaster=auto -o ControlPersist=600 -o ControlPath={}",
            config.display(),
            sockets.display()
        );
        Self { rig, lab, options }
    }
}

impl Drop for Masters<'_> {
    fn drop(&mut self) {
        let close =
            format!("for socket in {}; do ssh -S $socket -O exit any; done; true", self.lab.path("master-*").display());
        time(crate::measure::shell(self.rig, &close), |_| true);
    }
}
