use std::{fs, path::Path};

use serde_json::json;

use super::{Files, jumble};
use crate::yaml::{Duplicates, Node};
use crate::{ApprovalMode, BackendKind, Config, Switch, TargetConfig, Variables};

fn config(text: &str) -> Config {
    Files::new(text, "").load().config
}

#[test]
fn a_file_that_says_nothing_gives_the_defaults() {
    for text in ["", "\u{feff}", "# nothing\n", "---\n", "{}", "agent:\nterminal: {}\nmodel: ''\ntargets:\ntoolsets:\n"]
    {
        assert_eq!(config(text), Config::default(), "{text:?}");
    }
}

#[test]
fn other_spellings_give_the_clean_files_result() {
    let clean = "model:\n  default: m\nterminal:\n  timeout: 30\n  docker_network: false\ntoolsets: [file, web]\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(Files::new(utf16, "").load().config, config(clean));
    for text in [
        &format!("\u{feff}{}", clean.replace('\n', " # přesně\r\n")),
        "---\nmodel: m\nterminal: {timeout: '30', docker_network: No}\ntoolsets: file, web\n...\n",
        "model: {model: m}\nterminal: {<<: {timeout: 30.0}, docker_network: \"off\"}\ntoolsets:\n- file\n-\n- web",
        "{\n\t\"model\": \"m\",\n\t\"terminal\": {\"timeout\": 30, \"docker_network\": 0},\n\t\"toolsets\": [\"file\", \"web\"]\n}",
    ] {
        assert_eq!(config(text), config(clean), "{text:?}");
    }
}

#[test]
fn the_type_of_a_key_decides_what_a_scalar_means() {
    let config = config(
        "targets: {a: {labels: {country: no, rack: 010, v: 1.10}}}\napprovals: {mode: false}\ntools: {tool_search: yes}",
    );
    assert_eq!(json!(config.targets["a"].labels), json!({"country": "no", "rack": "010", "v": "1.10"}));
    assert_eq!((config.approvals.mode, config.tools.tool_search.enabled), (ApprovalMode::Off, Switch::On));
}

#[test]
fn a_mistake_is_reported_with_its_line_and_cause() {
    for (text, expected) in [
        ("agent: {}\ntermnal: {}", ":2: unknown key `termnal`; did you mean `terminal`?"),
        ("targets:\n  a:\n    ssh_usr: x", ":3: unknown key `targets.a.ssh_usr`; did you mean `ssh_user`?"),
        ("fleet:\n  zzz:", ":2: unknown key `fleet.zzz`; the keys here are parallel"),
        ("agent: {}\n\nagent: {}", ":3: duplicate key `agent`, first on line 1"),
        ("terminal:\n  timeout: soon", ":2: terminal.timeout: expected a whole number"),
        ("terminal:\n  timeout: 18446744073709551615", "expected a whole number"),
        ("terminal:\n  ssh_port: 70000", "from 0 to 65535"),
        ("terminal:\n\ttimeout: 3", "not tabs"),
        ("model:\n  provider:\u{a0}x\n  default: y", "no-break space"),
        ("terminal: {backend: daytona}", "the daytona back end is not supported"),
        ("terminal: {backend: modal, count: 2}", "terminal.count: belongs in an entry of `targets`"),
        ("targets: {a: {count: 2}}", "targets.a.count: is only for containers and sandboxes"),
        ("targets: {a: {backend: modal, count: 0}}", "targets.a.count: must be from 1 to 10000"),
        ("terminal: {backend: modal, max_lifetime_seconds: 0}", "must be from 1 to 86400"),
        ("terminal: {backend: modal, container_cpu: -1}", "terminal.container_cpu"),
        ("terminal: {backend: modal, sandbox_allow: ['https://a.org']}", "`https://a.org` is not a domain"),
        ("terminal: {backend: modal, sandbox_allow: [10.0.0.256]}", "is not a domain"),
        ("terminal: {backend: modal, sandbox_allow: }", "terminal.sandbox_allow: is empty"),
        ("terminal: {backend: docker, sandbox_network: false}", "is only for cloud sandboxes"),
        ("terminal: {backend: ssh}", "needs terminal.ssh_host"),
        ("terminal: {ssh_host: db}", "no `backend`"),
        ("terminal:\n  docker_extra_args: [--read-only]", ":2: terminal.docker_extra_args: not supported"),
        ("hooks: {pre_tool_call: [{command: check}]}", "not safe to ignore"),
        ("model:\n  api_key: ${POSEL_TEST_UNSET}", ":2: model.api_key: the variable POSEL_TEST_UNSET is not set"),
        ("model: {api_key: ${KEY}}", "quotes"),
        ("approvals:\n  deny: '[\"rm *\"]'", "this list is in quotes"),
        ("approvals:\n  rules:\n  - tool: x", ":3: approvals.rules.0: `action` is missing"),
        ("approvals:\n  rules:\n  - action: allow\n    on:", ":4: approvals.rules.0.on: is empty"),
        ("approvals:\n  rules:\n  - action: deny\n    on: !web", "needs quotes"),
        ("mcp_servers:\n  a: {args: [x]}", ":2: mcp_servers.a: needs either"),
        ("fleet: {parallel: 0}", "at least 1"),
        ("agent: {}\n---\nfleet: {}", ":3: a second document"),
        ("```yaml\nagent: {}\n```", ":1: not valid YAML: unexpected character: ``' (remove the Markdown fence)"),
        ("max_turns: many", ":1: agent.max_turns: expected a whole number"),
        ("just text", "expected a map"),
    ] {
        let error = Files::new(text, "").error();
        assert!(error.contains(expected), "{text:?} gave {error:?}");
    }
    assert!(Files::new(b"agent: {}\n# p\xf8\xed\n", "").error().contains(":2: this is not UTF-8"));
    assert!(Files::new("", "TERMINAL_ENV=docker").error().contains("TERMINAL_ENV"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let levels = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1));
    let bomb = format!("a0: &a0 x\n{}", levels.collect::<String>());
    let deep = format!("model: {}{}", "[".repeat(100), "]".repeat(100));
    for (text, expected) in [(bomb, "aliases expand"), (deep, "nested deeper"), ("#".repeat(9 << 20), "8 MiB")] {
        assert!(Files::new(text, "").error().contains(expected), "{expected}");
    }
    let error = Node::parse_at_most("- a\n- b\n- c\n- d", Duplicates::Refuse, 2).unwrap_err();
    assert_eq!((error.line, &*error.message), (3, "past the limit of 2 keys and values"));
}

#[test]
fn the_keys_of_older_hermes_files_count_where_the_newer_are_missing() {
    let clean = config("model: {default: m, provider: p, base_url: 'http://h'}\nagent: {max_turns: 7}");
    for text in [
        "model: m\nprovider: p\napi_base: http://h\nmax_turns: 7",
        "model: {model: m, provider: p}\nprovider: old\nbase_url: http://h\nagent: {max_turns: 7}\nmax_turns: 8",
    ] {
        assert_eq!(config(text), clean, "{text:?}");
    }
    assert_eq!(config("model: {name: m}").model.default.as_deref(), Some("m"));
}

#[test]
fn variables_fill_values_and_never_become_syntax() {
    let text = "model: {default: '${A}-$${A}-${NONE:-x}-$A'}\nterminal:\n  timeout: ${T}\n  docker_network: ${N}";
    let config = Files::new(text, "A='${T}: [#'\nT=7\nN=off").load().config;
    assert_eq!(config.model.default.as_deref(), Some("${T}: [#-${A}-x-$A"));
    assert_eq!((config.terminal.timeout, config.terminal.docker_network), (7, false));
    assert!(!Files::new("terminal:\n  timeout: ${T}", "T=hunter2").error().contains("hunter2"));
}

#[test]
fn a_named_target_is_never_local_by_omission() {
    let files = Files::new("targets: {a: , b: {docker_image: x}, c: {backend: local, ssh_key: keys/c}}", "");
    let config = files.load().config;
    let backends: Vec<_> = config.targets.values().map(|target| target.backend).collect();
    assert_eq!(backends, [BackendKind::Ssh, BackendKind::Docker, BackendKind::Local]);
    assert_eq!(config.targets["c"].ssh_key, Some(files.profile.dir().join("keys/c")));
}

#[test]
fn a_target_is_stored_without_its_defaults_and_password() {
    let config =
        config("targets: {a: {ssh_password: hunter2, timeout: 5, ssh_options: [ProxyJump=b], docker_network: no}}");
    let stored = json!(config.targets["a"]);
    assert_eq!(
        stored,
        json!({"backend": "ssh", "timeout": 5, "ssh_options": [["ProxyJump", "b"]], "docker_network": false})
    );
    let restored: TargetConfig = serde_json::from_value(stored).unwrap();
    assert_eq!(restored, TargetConfig { ssh_password: None, ..config.targets["a"].clone() });
}

#[test]
fn hermes_keys_get_one_notice() {
    let text = "display: {skin: '${UNSET}'}\nterminal: {env_type: local, docker_extra_args: []}\nsecrets: {bitwarden: {enabled: no}}\n\
                fallback_providers: []\nfallback_model: {provider: p, model: m}\napprovals: {mode: smart}";
    let loaded = Files::new(text, "").load();
    assert!(loaded.config.terminal_is_explicit);
    assert_eq!(loaded.config.fallback_providers[0].default.as_deref(), Some("m"));
    assert_eq!(loaded.notices.len(), 1);
    assert!(
        loaded.notices[0].ends_with(": display, terminal.docker_extra_args, secrets.bitwarden"),
        "{:?}",
        loaded.notices
    );
}

#[test]
fn credentials_are_known_and_hidden() {
    let text = "model: {api_key: '${MINE}', base_url: 'https://u:s3cr3t@h/v1'}\nproviders: {p: {key_env: OTHER}}\n\
                mcp_servers: {m: {command: x, args: [--token, s3cr3t], env: {DB_PASSWORD: s3cr3t, MODE: ro}}}";
    let loaded = Files::new(text, "MINE=s3cr3t").load();
    assert_eq!(loaded.model_key_variables(), ["MINE", "OTHER"]);
    assert_eq!(json!(loaded.credentials()), json!([["API_KEY", "s3cr3t"], ["DB_PASSWORD", "s3cr3t"]]));
    assert!(!json!(loaded.settings()).to_string().contains("s3cr3t"));
}

#[test]
fn a_change_to_either_file_is_noticed() {
    let files = Files::new("", "");
    for (path, text) in [(files.profile.config_path(), "agent: {}"), (files.profile.env_path(), "A=1")] {
        let loaded = files.load();
        assert!(!loaded.changed());
        fs::write(path, text).unwrap();
        assert!(loaded.changed());
    }
}

#[test]
fn any_text_is_read_or_refused_on_one_of_its_lines() {
    let pieces = [
        "model", "targets", "terminal", "timeout", ": ", ":", "\n", "\n  ", "- ", "[", "]", "{", "}", ", ", "&a ",
        "*a", "<<: ", "${", "$", "'", "\"", "!x ", "|", "é", "0", "# ", "---", "\t", "\r", "? ",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..5_000 {
        let text = jumble(&mut rng, &pieces, 14);
        if let Err(error) = Config::parse(&text, &Variables::default(), Path::new("/")) {
            assert!((1..=text.matches(['\n', '\r']).count() + 2).contains(&error.line), "{text:?}: {error}");
        }
    }
}
