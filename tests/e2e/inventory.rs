//! Inventories and selectors, through the command line.

use std::collections::{BTreeMap, BTreeSet};

use posel_tests::{Launch, Rig, skip};
use serde_json::{Value, json};

fn names(rig: &Rig, arguments: &[&str]) -> Vec<String> {
    let targets = rig.posel([&["targets", "--json"], arguments].concat()).ok().json();
    targets.as_array().unwrap().iter().map(|target| target["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_selector_decides_where_a_command_runs() {
    let rig = Rig::new();
    rig.write(rig.profile().join("hosts"), "[db]\ndb[1:2] ansible_connection=local env=prod\n");
    rig.config(
        json!({"inventory": "hosts", "targets": {"web[01-03]": {"backend": "local", "labels": {"env": "prod"}}}}),
    );
    let touch = "touch ran-$POSEL_TARGET";
    rig.posel(["exec", "--", touch]).exits(2).says("--on");
    rig.posel(["exec", "--on", "web*,!web3", "--", touch]).exits(2).says("`web03`");
    rig.posel(["exec", "--on", "env=prod,!@db,!web02", "--", touch]).ok();
    let ran: BTreeSet<_> = std::fs::read_dir(rig.work()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(ran, ["ran-web01".into(), "ran-web03".into()].into());
}

#[test]
fn the_flag_takes_the_place_of_the_profiles_inventory() {
    let rig = Rig::new();
    rig.config(json!({"inventory": ["one,"]}));
    rig.write("my hosts.txt", "\u{feff}# staging\r\nn10\r\n\r\nn9\r\n");
    assert_eq!(names(&rig, &[]), ["one"]);
    assert_eq!(names(&rig, &["-i", "my hosts.txt", "-i", "a,b,"]), ["a", "b", "n9", "n10"]);
    rig.posel(["targets", "-i", "missing.ini"]).exits(2).says("missing.ini");
}

#[test]
fn ssh_aliases_need_no_entry() {
    let rig = Rig::new();
    rig.write(rig.home().join(".ssh/config"), "Include conf.d/*\nHost *\n  User me\n");
    rig.write(rig.home().join(".ssh/conf.d/web"), "Host web1 web2\n");
    assert_eq!(names(&rig, &["web*"]), ["web1", "web2"]);
}

#[test]
fn an_ssh_configuration_is_read_as_windows_saves_it() {
    let rig = Rig::new();
    rig.config(json!({"ssh_config": "my ssh"}));
    let text = "\u{feff}Host web # it's new\r\n\r\n\tHostName = \"inner\"\r\n\tProxyCommand touch %h\r\n";
    for bytes in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()] {
        rig.write(rig.profile().join("my ssh"), bytes);
        rig.posel(["exec", "--on", "web", "--", "true"]).exits(255);
        std::fs::remove_file(rig.work().join("inner")).unwrap();
    }
    rig.write(rig.profile().join("my ssh"), format!("{text}Prot 22\r\n"));
    rig.posel(["exec", "--on", "web", "--", "true"]).exits(255).says("my ssh: line 5");

    let included = rig.write("included", text);
    rig.write(rig.profile().join("my ssh"), format!("Include {}\n", included.display()));
    rig.posel(["exec", "--on", "web", "--", "true"]).exits(255).says("included: line 1").says("byte-order mark");
}

#[test]
fn a_host_that_cannot_be_honoured_is_not_reached_some_other_way() {
    let rig = Rig::new();
    rig.write("hosts", "good ansible_connection=local\nbad ansible_connection=\"{{ how | default('local') }}\"\n");
    let results =
        rig.posel(["exec", "-i", "hosts", "--on", "all", "--json", "--", "touch $POSEL_TARGET"]).exits(1).lines();
    let bad = results.iter().find(|result| result["target"] == "bad").unwrap();
    assert_eq!(bad["outcome"], "unreachable");
    posel_tests::assert_contains(&bad["error"], "ansible_connection is templated");
    assert!(rig.exists("good") && !rig.exists("bad"));
}

#[test]
fn ten_thousand_targets_are_listed_and_a_billion_are_refused() {
    let rig = Rig::new();
    rig.write("hosts", "[all:vars]\nenv=prod\n[racks]\nr[00:99]n[00:99]\n");
    assert_eq!(names(&rig, &["-i", "hosts", "env=prod,!r99*"]).len(), 9_900);
    rig.posel(["targets", "-i", "n[1:1000000000],"]).exits(2).says("limit");
}

/// Sets `v` at every level of precedence, and other variables in each of the ways that Ansible reads them.
const SITE: &[(&str, &str)] = &[
    (
        "site/10-hosts",
        "lone\nmoved\n[web]\nweb[08:11] v=host\nedge-[a:c]:2200 note='two words' n=7 flag=True\nstep[0:6:3]\nmoved\n\
         [db]\ndb1\ndb2 quoted=\"'5'\"\n[b_side]\ndb1\n[a_side]\ndb1\ndb2\n[zone]\ndb2\n\
         [prod:children]\nweb\ndb # note\n[world:children]\nprod\n\
         [all:vars]\nv=all\nw=all\n[prod:vars]\nv=prod\nx = spaced # kept\ny=3 # dropped\nz=\"q\" # dropped\n\
         [web:vars]\nv=web\n[b_side:vars]\ntie=b\n[a_side:vars]\ntie=a\nrank=a\nansible_group_priority=5\n[zone:vars]\nrank=zone\n",
    ),
    (
        "site/20-more.yml",
        "all:\n  children:\n    cache:\n      hosts:\n        cache[1:2]: &c {size: 2, enabled: yes}\n        db1: {<<: *c, size: 3}\n\
         \x20     vars: {v: cache, word: 'no', list: [1]}\n    prod: {children: {cache: }}\n",
    ),
    (
        "site/30 odd lines",
        "[výroba]\r\n\r\n; note\r\nžluť město=Plzeň cut=a#b lost=1\r\nbare#note\r\n\
         \tquoting a=\"\\$x\\\"\" b='#'c\\ d e=\"\" f=C:\\x g=yes # it's\r\n",
    ),
    ("site/README.md", "not an inventory"),
    ("site/group_vars/all.yml", "w: all-file\n"),
    ("site/group_vars/world", "u: world\ny: from-file\n"),
    ("site/group_vars/db/1.yml", "v: first\nu: db\n"),
    ("site/group_vars/db/2.json", "{\"v\": \"second\"}"),
    ("site/host_vars/web09.yaml", "---\nv: host-file\n"),
];

/// Every host's labels, and the hosts of some groups.
type View = (BTreeMap<String, Value>, Vec<BTreeSet<String>>);

const GROUPS: [&str; 4] = ["ungrouped", "web", "prod", "world"];

fn posels_view(rig: &Rig, source: &str) -> View {
    let targets = rig.posel(["targets", "-i", source, "--json"]).ok().json();
    let hosts =
        targets.as_array().unwrap().iter().map(|host| (host["name"].as_str().unwrap().into(), host["labels"].clone()));
    let members = |group| names(rig, &["-i", source, &format!("@{group}")]).into_iter().collect();
    (hosts.collect(), GROUPS.map(members).into())
}

fn ansibles_view(list: &Value) -> View {
    fn members(list: &Value, group: &str) -> BTreeSet<String> {
        let names = |key: &str| list[group][key].as_array().into_iter().flatten().map(|name| name.as_str().unwrap());
        names("hosts").map(str::to_owned).chain(names("children").flat_map(|child| members(list, child))).collect()
    }
    let labels = |host: &String| {
        let variables = list["_meta"]["hostvars"][host].as_object().unwrap().iter();
        let plain = variables.filter(|(name, value)| !name.starts_with("ansible_") && !value.is_array());
        plain.map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), str::to_owned))).collect()
    };
    let hosts = members(list, "all").into_iter().map(|host| (host.clone(), labels(&host))).collect();
    (hosts, GROUPS.map(|group| members(list, group)).into())
}

#[test]
fn an_inventory_means_what_it_means_to_ansible() {
    let rig = Rig::new();
    if rig.program("sh").args(["-c", "command -v ansible-inventory"]).run().code() != 0 {
        return skip("ansible-core is not installed");
    }
    for (path, text) in SITE {
        rig.write(path, text);
    }
    let list = rig.program("ansible-inventory").args(["-i", "site", "--list"]).run().ok();
    let expected = ansibles_view(&list.json());
    assert_eq!(expected.0.len(), 19);
    assert_eq!(posels_view(&rig, "site"), expected);
    rig.write("list.json", &list.stdout);
    assert_eq!(posels_view(&rig, "list.json"), expected);
}

#[test]
fn a_listing_names_the_files_that_it_could_not_read() {
    let rig = Rig::new();
    rig.write("hosts", "db1 ansible_connection=local\n");
    rig.write("group_vars/all/vault.yml", "$ANSIBLE_VAULT;1.1;AES256\n6162\n");
    rig.posel(["-i", "hosts", "targets"]).ok().prints("db1").says("vault.yml: vault-encrypted");
}
