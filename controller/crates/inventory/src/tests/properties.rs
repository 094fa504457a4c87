use std::collections::BTreeMap;

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    test_runner::RngSeed,
};

use super::Site;
use crate::{pattern::Pattern, range};

/// A range as it is written, and its items.
fn run() -> impl Strategy<Value = (String, Vec<String>)> {
    (0..120_usize, 0..12_usize, 1..4_usize, 1..4_usize).prop_map(|(first, more, step, width)| {
        let items = (first..=first + more).step_by(step).map(|item| format!("{item:0width$}"));
        (format!("{first:0width$}:{}:{step}", first + more), items.collect())
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn ranges_count_expand_and_match_alike(outer in vec(run(), 1..3), inner in run(), other in "ž[0-9]{1,3}-[0-9]{1,3}") {
        let (written, items): (Vec<_>, Vec<_>) = outer.into_iter().unzip();
        let text = format!("ž[{}]-[{}]", written.join(","), inner.0);
        let names: Vec<_> =
            items.iter().flatten().flat_map(|a| inner.1.iter().map(move |b| format!("ž{a}-{b}"))).collect();
        let pattern = Pattern::parse(&text).unwrap();
        prop_assert_eq!(&range::expand(&text).unwrap(), &names);
        prop_assert_eq!(pattern.count(), names.len() as u64);
        for name in names.iter().flat_map(|name| [name.clone(), name.replace('-', "-0"), format!("{name}0")]).chain([other]) {
            prop_assert_eq!(pattern.matches(&name), names.contains(&name), "{} on {}", text, name);
        }
    }

    #[test]
    fn a_hosts_variables_are_read_however_they_are_quoted(
        variables in btree_map("v[a-c]", ("x[a1#;= '\"\\\\$ž]{0,6}x", 0..3), 0..3),
        gap in "[ \t]{1,2}",
        end in "(#| # it's| ; note)?(\r?\n)?",
    ) {
        let quoted = |value: &str, style| match style {
            0 => format!("'{}'", value.replace('\'', r"'\''")),
            1 => format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"")),
            _ => value.chars().flat_map(|c| ['\\', c]).collect(),
        };
        let words = variables.iter().map(|(name, (value, style))| format!("{gap}{name}={}", quoted(value, *style)));
        let line = format!("host{}{end}", words.collect::<String>());
        let expected: BTreeMap<_, _> = variables.into_iter().map(|(name, (value, _))| (name, value)).collect();
        prop_assert_eq!(&Site::new(&[("hosts", &line)]).target("host").labels, &expected, "{}", line);
    }
}
