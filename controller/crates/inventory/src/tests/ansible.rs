use posel_config::BackendKind;

use super::{Site, jumble, selected};

const VAULT: &str = "$ANSIBLE_VAULT;1.1;AES256\n6162";

fn hosts(text: &str) -> Site {
    Site::new(&[("hosts", text)])
}

#[test]
fn every_format_gives_the_same_targets() {
    let ini = "[web]\nw[1:2]:2222 tier=1\n[web:vars]\nansible_user=me\n[site:children]\nweb\n";
    let expected = hosts(ini).load().unwrap().select("all").unwrap();
    assert_eq!((expected.len(), expected[0].settings.ssh_port, expected[0].groups.len()), (2, Some(2222), 2));
    for text in [
        "\u{feff}; note\r\n[web:vars] # note\r\n ansible_user = 'me' # note\r\n\r\n[web]\r\n\tw[1:2] tier=\"1\" ansible_port='2222' # note\r\n[site:children]\r\nweb ; note",
        "site:\n  children:\n    web:\n      hosts:\n        w[1:2]: {tier: 1, ansible_port: '2222'}\n      vars: {ansible_user: me}",
        r#"{"_meta": {"hostvars": {"w1": {"tier": 1}, "w2": {"tier": {"__ansible_unsafe": "1"}}}},
            "all": {"children": ["ungrouped", "site"]}, "site": {"children": ["web"]},
            "web": {"hosts": ["w1", "w2"], "vars": {"ansible_user": "me", "ansible_port": 2222}}}"#,
    ] {
        let targets = hosts(text).load().unwrap().select("all").unwrap();
        for (target, expected) in targets.iter().zip(&expected) {
            let settings = posel_config::TargetConfig {
                ssh_config: expected.settings.ssh_config.clone(),
                ..(*target.settings).clone()
            };
            assert_eq!(&crate::Target { settings: settings.into(), ..(**target).clone() }, &**expected, "{text}");
        }
        assert_eq!(targets.len(), 2);
    }
}

#[test]
fn a_list_of_hosts_is_an_inventory() {
    let site = hosts("a\r\nme@b:2200\r\n[2001:db8::1]:22\r\n::1\r\n");
    assert_eq!(selected(&site.load().unwrap(), "@ungrouped"), "2001:db8::1 ::1 a me@b");
    let settings = &site.target("me@b").settings;
    assert_eq!(
        (settings.ssh_user.as_deref(), settings.ssh_host.as_deref(), settings.ssh_port),
        (Some("me"), Some("b"), Some(2200))
    );
    assert_eq!(selected(&Site::new(&[("config.yaml", "inventory: 'a,b[1:2],'")]).load().unwrap(), "all"), "a b1 b2");
}

#[test]
fn a_mistake_is_reported_with_its_line() {
    for (text, expected) in [
        ("[web]\na\n[wbe:vars]\nx=1", ":3: there is no group `wbe`; did you mean `web`?"),
        ("[a:children]\nb", ":2: there is no group `b`"),
        ("[a:children]\nb\n[b:children]\na", "its own child"),
        ("[web\na", ":1: a section's `[`"),
        ("[web:var]", ":1: a section is"),
        ("a\nb x='hunter2", ":2: a quote is never closed"),
        ("[web]\nansible_password=hunter2", ":2: expected a host"),
        ("a\n-oProxyCommand", "cannot be a target's name"),
        ("a\n\u{feff}b\nc\u{200b}", ":3: \"c\\u{200b}\" cannot be a target's name: it holds an invisible character"),
        ("a:99999", "a port is"),
        ("a[0:999999999]", "limit"),
        ("all:\n  host:\n    a:", ":2: the group `all` takes"),
        ("plugin: aws_ec2", "dynamic inventories are not run"),
        ("#!/bin/sh\necho", "dynamic inventories are not run"),
    ] {
        let error = hosts(text).load().unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{text:?} gave {error}");
    }
}

#[test]
fn a_comment_after_a_group_variable_misleads_neither_a_selector_nor_a_login() {
    let site = hosts("b\n[web]\na\n[web:vars]\nenv=prod # note\nansible_user=me\t; note\nansible_password=x #1");
    assert_eq!(selected(&site.load().unwrap(), "all,!env=prod"), "b");
    let settings = &site.target("a").settings;
    assert_eq!(settings.ssh_user.as_deref(), Some("me"));
    assert_eq!(settings.ssh_password.as_ref().unwrap().expose(), "x #1");
}

#[test]
fn credentials_never_become_labels() {
    let site =
        hosts("a role=web db_pass=x apiKey=x vault_a=x url=pg://u:x@h ansible_password=hunter2 bypass=no list=[1,2]");
    assert_eq!(site.target("a").labels.keys().collect::<Vec<_>>(), ["bypass", "role"]);
    assert!(!format!("{:?}", site.target("a")).contains("hunter2"));
}

#[test]
fn a_bastion_and_other_connection_variables_are_honoured() {
    let site = hosts(
        "a ansible_host='{{ inventory_hostname }}.example' ansible_user=me\nc ansible_connection=community.docker.docker\n[all:vars]\n\
         ansible_ssh_common_args='-o ProxyCommand=\"ssh -W %h:%p -q jump\" -oUser=other -4C -p 2200'\nansible_host_key_checking=False",
    );
    let settings = &site.target("a").settings;
    assert_eq!(
        (settings.ssh_host.as_deref(), settings.ssh_user.as_deref(), settings.ssh_port),
        (Some("a.example"), Some("me"), Some(2200))
    );
    let options: Vec<_> = settings.ssh_options.iter().map(|(name, value)| format!("{name}={value}")).collect();
    assert_eq!(options, ["StrictHostKeyChecking=no", "ProxyCommand=ssh -W %h:%p -q jump", "AddressFamily=inet"]);
    let container = &site.target("c").settings;
    assert_eq!((container.backend, container.docker_container.as_deref()), (BackendKind::Docker, Some("c")));
}

#[test]
fn a_host_is_refused_rather_than_reached_some_other_way() {
    for (variable, reason) in [
        ("ansible_connection=winrm", "winrm is not supported"),
        ("ansible_host='{{ lookup(1) }}'", "ansible_host is templated"),
        ("ansible_ssh_common_args='-J {{ bastion }}'", "templated"),
        ("ansible_ssh_extra_args='-W a:22'", "-W is not supported"),
        ("ansible_ssh_executable=/opt/tsh", "ansible_ssh_executable"),
        ("ansible_host=-oProxyCommand=x", "not a host name"),
        ("ansible_port=ssh", "not a port"),
    ] {
        let site = hosts(&format!("a {variable}\nb"));
        let refusal = site.target("a").refusal.clone().unwrap_or_default();
        assert!(refusal.contains(reason), "{variable}: {refusal}");
        assert_eq!(site.target("b").refusal, None);
    }
}

#[test]
fn what_a_vault_hides_is_not_guessed() {
    let site = Site::new(&[
        ("hosts", "a env=prod\nb env=prod"),
        ("group_vars/all/vault.yml", VAULT),
        ("group_vars/all/main.yml", "tier: !vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  6162\n"),
    ]);
    let inventory = site.load().unwrap();
    assert_eq!(selected(&inventory, "env=prod"), "a b");
    assert!(selected(&inventory, "all,!tier=1").contains("vaulted"));
    assert_eq!(inventory.notices().len(), 1);

    site.write("host_vars/b.yml", VAULT);
    assert!(inventory.changed());
    assert!(selected(&site.load().unwrap(), "env=prod").contains("on b is vaulted"));
    assert!(site.target("b").refusal.is_some() && site.target("a").refusal.is_none());
}

#[test]
fn any_text_is_refused_or_gives_names_that_select_themselves() {
    let pieces = [
        "\n",
        "\n",
        " ",
        "[",
        "]",
        "[g]\n",
        "[g:vars]\n",
        "[h:children]\n",
        "g",
        "a",
        "é",
        "1",
        ":",
        "[1:2]",
        "=",
        "'",
        "#",
        "@",
        "{{",
        "}}",
        " ansible_host=",
        " ansible_ssh_args=-",
        "all:\n",
        " hosts:",
        "- ",
    ];
    let site = hosts("");
    let mut rng = fastrand::Rng::with_seed(6);
    let mut names = 0;
    for _ in 0..3_000 {
        let text = jumble(&mut rng, &pieces, 8);
        site.write("hosts", &text);
        let Ok(inventory) = site.load() else { continue };
        for target in inventory.list().unwrap() {
            names += 1;
            assert_eq!(selected(&inventory, &target.name), target.name, "{text:?}");
        }
    }
    assert!(names > 100, "{names}");
}
