use std::collections::{BTreeMap, BTreeSet};

use super::{Site, jumble, selected};
use crate::{Inventory, Match, Origin, fold_names, matches, range, selector::split_terms};

const CONFIG: &str = "
inventory: hosts
targets:
  web[01-03]: {labels: {role: web, env: prod}}
  web[9-10]: {labels: {role: web, env: test}}
";
const HOSTS: &str = "[db]\ndb1 env=prod primary=True\ndb2 zone='{{ z }}'\n[data:children]\ndb";

fn fleet() -> (Site, Inventory) {
    let site = Site::new(&[("config.yaml", CONFIG), ("hosts", HOSTS), ("ssh", "Host jump webmail")]);
    let inventory = site.load().unwrap();
    (site, inventory)
}

#[test]
fn selectors_unite_intersect_and_exclude() {
    let (_site, inventory) = fleet();
    for (selector, names) in [
        ("all", "db1 db2 web01 web02 web03 web9 web10"),
        ("web*", "web01 web02 web03 web9 web10"),
        ("*l*,local", "error: `*l*` matches no target: with an inventory, globs do not cover SSH aliases"),
        ("web10, web9 ,web9,\nlocal", "local web9 web10"),
        ("web[01-02,10],db[1:5]", "db1 db2 web01 web02 web10"),
        ("web[0-1]?", "web01 web02 web03 web10"),
        ("role=web,&env=prod,!web03", "web01 web02"),
        ("!web03,&env=pr*,role=web", "web01 web02"),
        ("@data,&primary=yes", "db1"),
        ("jump,ssh://me@[::1]:22,docker://debian:12", "docker://debian:12 jump ssh://me@[::1]:22"),
        ("ssh://10.0.0.[1-3],!ssh://10.0.0.2", "ssh://10.0.0.1 ssh://10.0.0.3"),
    ] {
        assert_eq!(selected(&inventory, selector), names, "{selector}");
    }
}

#[test]
fn a_selector_that_may_be_a_slip_is_refused() {
    let (_site, inventory) = fleet();
    for (selector, expected) in [
        ("web01,wbe02", "`wbe02` matches no target; did you mean `web02`"),
        ("all,!web3", "`web3` matches no target"),
        ("data", "the group is `@data`"),
        ("@dta", "did you mean `@data`?"),
        ("env=live", "the values are env=prod, env=test"),
        ("rol=web", "did you mean `role`?"),
        ("env!=prod", "write `!env=prod`"),
        ("zone=a", "on db2 is vaulted or templated"),
        ("@db,&role=web", "leaves no target"),
        ("!web01", "`all,!web01`"),
        (" , ", "empty"),
        ("web[3-1]", "runs backwards"),
        ("web[01", "no partner"),
        ("web[1-999999999999]", "past a limit"),
        ("a[1-999]b[1-999]", "past a limit"),
        ("ssh://-oProxyCommand=x", "an address is"),
        ("ssh://me:hunter2@host", "`ssh://***@host`"),
        ("ftp://host", "an address is"),
    ] {
        let error = selected(&inventory, selector);
        assert!(error.starts_with("error") && error.contains(expected), "{selector}: {error}");
    }
}

#[test]
fn rules_are_told_what_is_not_certain() {
    let (site, _) = fleet();
    for (selector, target, expected) in [
        ("nothing,@db", "db1", Match::Yes),
        ("all,!env=prod", "db1", Match::No),
        ("all,*", "local", Match::No),
        ("zone=a", "db2", Match::Unknown),
        ("all,!zone=a", "db2", Match::Unknown),
        ("zone=a,&role=web", "db2", Match::No),
        ("db*", "ssh://root@db1", Match::Unknown),
        ("web[", "db1", Match::Unknown),
    ] {
        assert_eq!(matches(selector, &site.target(target)), expected, "{selector} on {target}");
    }
}

#[test]
fn without_an_inventory_globs_cover_the_ssh_aliases() {
    let ssh = "Include \"$SITE/conf d/*.conf\"\r\n# Host no\r\nhost = a \"b\" c* !d # e\r\nHost f*\r\n Include $SITE/inner\r\n";
    let site = Site::new(&[("config.yaml", ""), ("ssh", ssh), ("conf d/1.conf", "Host\tone"), ("inner", "Host f1 g1")]);
    let inventory = site.load().unwrap();
    assert_eq!(selected(&inventory, "*"), "a b f1 one");
    assert!(selected(&inventory, "all").contains("there is no inventory"));
    assert!(!inventory.needs_selector() && !inventory.changed());
    site.write("conf d/2.conf", "Include $SITE/ssh");
    assert!(inventory.changed());
    assert!(selected(&site.load().unwrap(), "a").contains("past the limit"));
}

#[test]
fn a_joined_worker_cannot_take_a_name() {
    let (_site, inventory) = fleet();
    let labels = BTreeMap::from([("role".to_owned(), "edge".to_owned())]);
    let inventory =
        inventory.with_joined(["edge1", "db1", "local", "jump"].map(|name| (name.to_owned(), labels.clone())));
    assert_eq!(selected(&inventory, "role=edge"), "edge1");
    assert_eq!(inventory.select("db1").unwrap()[0].origin, Origin::Inventory);
}

#[test]
fn a_name_means_one_machine() {
    for targets in ["{'a[1-3]': , a2: }", "{db1: }", "{local: }", "{all: }", "{'a b': }"] {
        let site = Site::new(&[("config.yaml", &format!("inventory: hosts\ntargets: {targets}")), ("hosts", HOSTS)]);
        assert!(site.load().is_err(), "{targets}");
    }
}

#[test]
fn names_fold_into_ranges() {
    for folded in ["db,web[01-17,19]", "n[8-11]", "r1n[1-3],r2n[1-3]", "web[1-3].dc1", "10.0.0.[1-2]", "ssh://[::1]"] {
        let names: Vec<_> =
            split_terms(folded).flat_map(|term| range::expand(term).unwrap_or(vec![term.into()])).collect();
        assert_eq!(fold_names(&names.iter().rev().map(String::as_str).collect::<Vec<_>>()), folded);
    }
}

#[test]
fn folded_names_select_exactly_the_same_names() {
    let pieces = ["a", "é", ".", "0", "1", "2", "9", "00", "10", "99", "999999999999999999"];
    let mut rng = fastrand::Rng::with_seed(4);
    let site = Site::new(&[("config.yaml", "")]);
    for _ in 0..200 {
        let all: BTreeSet<_> = (0..60).map(|_| jumble(&mut rng, &pieces, 3)).collect();
        let inventory = site.load().unwrap().with_joined(all.iter().map(|name| (name.clone(), BTreeMap::new())));
        let some: Vec<_> = all.iter().map(String::as_str).filter(|_| rng.u8(..4) > 0).collect();
        let folded = fold_names(&some);
        let targets = inventory.select(&folded).unwrap();
        assert_eq!(targets.iter().map(|target| &*target.name).collect::<BTreeSet<_>>(), some.into_iter().collect());
    }
}

#[test]
fn selecting_and_matching_agree_on_any_selector() {
    let pieces = [
        ",", ",", ",&", ",!", "web", "db", "0", "1", "*", "?", "[", "]", "[1-9]", "[01-02]", "-", ":", "@db", "all",
        "env=", "prod", "é", "ssh://", "@",
    ];
    let (_site, inventory) = fleet();
    let everything = inventory.select("all").unwrap();
    let mut rng = fastrand::Rng::with_seed(5);
    let mut valid = 0;
    for _ in 0..10_000 {
        let selector = jumble(&mut rng, &pieces, 5);
        let Ok(chosen) = inventory.select(&selector) else { continue };
        valid += 1;
        for target in &everything {
            assert_eq!(matches(&selector, target), chosen.contains(target).into(), "{selector} on {}", target.name);
        }
    }
    assert!(valid > 100, "{valid}");
}
