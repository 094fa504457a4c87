use proptest::{prelude::*, test_runner::RngSeed};

use crate::expand::{expand, references};

const TEXT: &str = "(\\$|\\{|\\}|\\$\\{|:-|A|env:|ž| ){0,8}";

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_can_be_escaped(text in TEXT) {
        let escaped = text.replace("${", "$${");
        prop_assert_eq!(expand(&escaped, |_| None), Ok(text.into()));
        prop_assert!(references(&escaped).is_empty());
    }

    #[test]
    fn a_value_goes_in_as_it_is(value in TEXT, around in "[a{}:ž ]{0,4}", default in "[a$:ž -]{0,4}") {
        let text = format!("{around}${{A}}${{env:A}}${{A:-{default}}}${{B:-{default}}}{around}");
        let either = if value.is_empty() { &default } else { &value };
        let expected = format!("{around}{value}{value}{either}{default}{around}");
        prop_assert_eq!(expand(&text, |name| (name == "A").then(|| value.clone())), Ok(expected.into()));
    }
}
