//! `config.yaml`, profiles and `posel secrets`, through the command line.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use posel_tests::{Launch, Rig, python_tool};
use serde_json::{Value, json};

fn rig_with(config: &str) -> Rig {
    let rig = Rig::new();
    rig.write(rig.profile().join("config.yaml"), config);
    rig
}

/// A key's value and source.
fn shown(rig: &Rig, key: &str) -> Value {
    let setting = &rig.posel(["config", "show", key, "--json"]).ok().json()[0];
    json!([setting["value"], setting["source"]])
}

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn a_broken_file_stops_everything_before_it_runs() {
    let rig = rig_with("terminal:\n  timeot: 5\n");
    rig.posel(["exec", "--", "touch marker"]).exits(2).says("config.yaml:2").says("`timeout`");
    assert!(!rig.exists("marker"));
    rig.posel(["config", "path"]).ok().prints("config.yaml");
    rig.posel(["config", "unset", "terminal.timeot"]).ok();
    rig.sh("true");
}

#[test]
fn a_hermes_file_loads_with_one_notice() {
    let rig = rig_with(
        "\u{feff}model: ''\r\ndisplay: {skin: default}\r\nterminal:\r\n  backend: local\r\n  cwd: .\r\n  persistent_shell: yes\r\n\
         toolsets:\r\n- hermes-cli\r\napprovals: {mode: smart, timeout: '60'}\r\n_config_version: 33\r\n",
    );
    let output = rig.posel(["exec", "--", "echo ran"]).ok().prints("ran").says("terminal.persistent_shell");
    assert_eq!(output.stderr.matches("display").count(), 1, "{}", output.stderr);
}

#[test]
fn the_files_that_hermes_writes_load() {
    let rig = Rig::new();
    let hermes = python_tool(&["--no-deps", "--no-compile", "hermes-agent==0.19.0", "pyyaml==6.0.3"]);
    let save = "import copy, sys\n\
        from hermes_cli import config\n\
        settings = copy.deepcopy(config.DEFAULT_CONFIG) | {'model': {'default': 'příliš', 'provider': 'openrouter'}}\n\
        settings['terminal']['timeout'] = 77\n\
        config.save_config(settings, strip_defaults=False)\n\
        config.save_env_value('DB_PASSWORD', sys.argv[1])";
    let password = "pa$s #\"wo\\rd'";
    rig.program(hermes.join("python")).args(["-c", save, password]).env("HERMES_HOME", rig.profile()).run().ok();
    assert!(rig.read(rig.profile().join("config.yaml")).lines().count() > 500);

    let output = rig.posel(["exec", "--", "printf %s \"$DB_PASSWORD\" > got"]).ok().says("Hermes keys");
    assert_eq!((output.stderr.lines().count(), rig.read("got")), (1, password.to_owned()));
    assert_eq!(json!([shown(&rig, "model.default")[0], shown(&rig, "terminal.timeout")[0]]), json!(["příliš", 77]));
}

#[test]
fn the_flag_wins_over_the_file_and_the_file_over_the_default() {
    let rig = rig_with("");
    let ran_on = |flags: &[&str]| {
        let arguments = [&["exec", "--json"], flags, &["--", "true"]].concat();
        rig.posel(arguments).lines()[0]["target"].clone()
    };
    assert_eq!(ran_on(&[]), "local");
    assert_eq!(shown(&rig, "terminal.backend"), json!(["local", "default"]));

    // Its proxy command fails at once, so the host is tried and nothing is dialled.
    rig.write(rig.profile().join("ssh"), "Host *\n  ProxyCommand false\n");
    let config = "ssh_config: ssh\nterminal:\n  backend: ssh\n  ssh_host: far\ntargets: {near: {backend: local}}\n";
    rig.write(rig.profile().join("config.yaml"), config);
    assert_eq!(ran_on(&[]), "terminal");
    assert_eq!(shown(&rig, "terminal.backend"), json!(["ssh", "config.yaml:3"]));
    assert_eq!(ran_on(&["--on", "near"]), "near");
    assert_eq!(ran_on(&["--on", "local"]), "local");
    rig.posel(["-i", "a,", "config", "show", "inventory"]).ok().prints("--inventory");
}

#[test]
fn the_environment_wins_over_the_env_file_and_credentials_stay_hidden() {
    let rig = rig_with(
        "agent:\n  max_turns: ${TURNS}\nmodel:\n  api_key: written-in-the-file\n  base_url: http://h/${TENANT}\n",
    );
    rig.posel(["config", "show"]).exits(2).says("TURNS is not set");
    rig.write(rig.profile().join(".env"), "export TURNS='7'\r\nTENANT=tenant-secret\r\n");
    assert_eq!(shown(&rig, "agent.max_turns"), json!([7, "config.yaml:2, ${TURNS} (.env)"]));
    rig.env("TURNS", "8");
    assert_eq!(shown(&rig, "agent.max_turns"), json!([8, "config.yaml:2, ${TURNS} (environment)"]));
    rig.posel(["config", "show"]).ok().prints("***TENANT***").hides("tenant-secret").hides("written-in-the-file");
}

#[test]
fn set_keeps_the_comments_and_refuses_what_would_not_load() {
    let rig = rig_with("# mine\nterminal:\n  timeout: 5 # short\ntargets:\n  db.example.org: {}\n");
    for (key, value) in
        [("terminal.timeout", "9"), ("targets.db.example.org.labels.version", "1.10"), ("approvals.deny", "['*mkfs*']")]
    {
        rig.posel(["config", "set", key, value]).ok();
    }
    rig.posel(["config", "set", "terminal.timeout", "soon"]).exits(2).says("whole number");
    assert_eq!(
        rig.read(rig.profile().join("config.yaml")),
        "# mine\nterminal:\n  timeout: 9 # short\ntargets:\n  db.example.org:\n    labels:\n      version: \"1.10\"\n\
         approvals:\n  deny: [\"*mkfs*\"]\n"
    );
    assert_eq!(rig.posel(["config", "get", "terminal.timeout"]).ok().stdout, "9\n");
    assert_eq!(rig.posel(["config", "get", "model.default"]).exits(1).stdout, "");
    rig.posel(["config", "get", "terminal.timeot"]).exits(2).says("`terminal.timeout`");
}

#[test]
fn a_running_controller_follows_the_files() {
    let rig = rig_with("inventory: hosts\n");
    rig.write(rig.profile().join("hosts"), "one\n");
    let _serve = rig.serve();
    rig.posel(["targets", "one"]).ok();
    rig.write(rig.profile().join("hosts"), "one\ntwo\n");
    rig.posel(["targets", "two"]).ok();
    rig.posel(["config", "set", "targets.three.backend", "local"]).ok();
    rig.posel(["targets", "three"]).ok();
}

#[test]
fn profiles_share_nothing() {
    let rig = Rig::new();
    rig.posel(["-p", "prod", "exec", "--", "true"]).exits(2).says("no profile `prod`");
    rig.posel(["profile", "create", "../prod"]).exits(2);
    rig.posel(["profile", "create", "prod"]).ok();
    assert_eq!(mode(rig.profile().join("profiles/prod")), 0o700);
    rig.posel(["-p", "prod", "config", "set", "agent.max_turns", "7"]).ok();
    rig.posel(["-p", "prod", "exec", "--", "true"]).ok();
    assert_eq!(shown(&rig, "agent.max_turns"), json!([90, "default"]));
    assert_eq!(rig.posel(["sessions", "list", "--json"]).ok().json(), json!([]));

    rig.posel(["profile", "use", "prod"]).ok();
    assert_eq!(shown(&rig, "agent.max_turns")[0], 7);
    assert_eq!(rig.posel(["profile", "list", "--json"]).ok().json()[1]["active"], true);

    rig.posel(["profile", "delete", "default", "--yes"]).exits(2);
    rig.posel(["profile", "delete", "prod"]).exits(2).says("--yes");
    rig.posel(["profile", "delete", "prod", "--yes"]).ok();
    assert!(!rig.exists(rig.profile().join("profiles/prod")));
    assert_eq!(shown(&rig, "agent.max_turns")[0], 90);
}

#[test]
fn a_stored_secret_reaches_a_command_exactly_and_is_never_printed() {
    let rig = Rig::new();
    let value = "pa$$ 'w\"o#rd ${HOME}\\n";
    rig.command(["secrets", "set", "DB_PASSWORD"]).run_with(format!("{value}\n")).ok().hides(value);
    assert_eq!(mode(rig.profile().join(".env")), 0o600);
    rig.sh("printf %s \"$DB_PASSWORD\" > got");
    assert_eq!(rig.read("got"), value);

    rig.posel(["secrets", "list"]).ok().prints("DB_PASSWORD").hides(value);
    let checked = rig.posel(["secrets", "check", "DB_PASSWORD", "OTHER", "--json"]).exits(1).json();
    assert_eq!(checked[0]["length"], value.len());
    assert_eq!(checked[0]["fingerprint"], format!("sha256:{}", &rig.sh("sha256sum got")[..8]));
    assert_eq!(checked[1]["set"], false);

    rig.posel(["secrets", "rm", "DB_PASSWORD"]).ok();
    rig.posel(["secrets", "rm", "DB_PASSWORD"]).exits(2);
}

#[test]
fn a_secret_is_typed_unseen_and_never_taken_from_arguments() {
    let rig = Rig::new();
    for arguments in [&["TOKEN=hunter2"][..], &["TOKEN", "hunter2"], &["TOKEN", "--hunter2"]] {
        rig.posel([&["secrets", "set"], arguments].concat()).exits(2).hides("hunter2");
    }
    let mut terminal = rig.terminal(["secrets", "set", "TOKEN"]);
    terminal.wait_for("Value of TOKEN");
    terminal.send("hunter2\r");
    assert_eq!(terminal.wait(), 0);
    assert!(!terminal.transcript().contains("hunter2"));
    assert_eq!(rig.read(rig.profile().join(".env")), "TOKEN=hunter2\n");
}

#[test]
fn every_configuration_in_the_manual_loads() {
    let mut examples = 0;
    for page in [include_str!("../../docs/configuration.md"), include_str!("../../docs/inventory.md")] {
        for block in page.split("```yaml\n").skip(1) {
            let rig = rig_with(block.split("```").next().unwrap());
            rig.write(rig.profile().join("hosts.ini"), "");
            rig.env("MY_KEY", "value").posel(["config", "show"]).ok().hides("Hermes");
            examples += 1;
        }
    }
    assert!(examples > 0);
}
