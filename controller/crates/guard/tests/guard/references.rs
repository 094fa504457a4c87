use base64::{Engine, engine::general_purpose::STANDARD};
use posel_guard::UnknownSecret;

use crate::{masker, wrapped};

const TOKEN: &str = "ghp_abcdefghijklmnopqrstuvwxyz0123456789";

#[test]
fn any_text_round_trips_and_json_stays_json() {
    let (first, second) = ("n0-\"sécret\"\\", "0041-overlap-n0-");
    let masker = masker(&[("A", first), ("B", second)]);
    let encoded = wrapped(&STANDARD.encode(format!("x{first}{second}")), 12, "\r\n");
    let pieces = [
        first,
        second,
        &first[3..],
        &first[1..],
        &encoded,
        "\n",
        "\\",
        "\\u",
        "{{secret:",
        "A}}",
        "}}",
        "{",
        "***A***",
        TOKEN,
        "pg://u:pa\\ss@h",
        "Authorization: Bearer abcdef-123456",
        "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n",
        "\"",
        " ",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..2000 {
        let text: String = (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let concealed = masker.conceal(&text);
        assert!(!concealed.contains(first) && !concealed.contains(second), "{concealed}");
        assert_eq!(masker.reveal(&concealed).unwrap(), text);

        let json = serde_json::json!({ "command": text }).to_string();
        let concealed = masker.conceal(&json);
        assert!(serde_json::from_str::<serde_json::Value>(&concealed).is_ok(), "{json} became {concealed}");
        assert_eq!(masker.reveal(&concealed).unwrap(), json);
    }
}

#[test]
fn references_and_shapes_are_displayed_as_masks() {
    let masker = masker(&[("A", "a1b2c3d4")]);
    let stored = masker.conceal("a1b2c3d4 {{secret:A}} redis://:hunter2@x");
    assert_eq!(masker.display(&stored), "***A*** {{secret:A}} redis://:***REDACTED_PASSWORD***@x");
}

#[test]
fn a_reference_follows_its_secret() {
    let stored = masker(&[("A", "a1b2c3d4")]).conceal("x a1b2c3d4");
    assert_eq!(masker(&[("A", "rotated!")]).reveal(&stored).unwrap(), "x rotated!");
    assert_eq!(masker(&[]).reveal(&stored), Err(UnknownSecret("A".into())));
}

#[test]
fn values_that_share_a_name_keep_their_own_references() {
    let masker = masker(&[("A", "first-value"), ("A", "other-value"), ("A", "first-value")]);
    let text = "other-value first-value";
    assert_eq!(masker.reveal(&masker.conceal(text)).unwrap(), text);
    assert_eq!(masker.mask(text), "***A_2*** ***A***");
}

#[test]
fn shapes_and_learnt_values_come_back_only_with_the_key() {
    let keyed = |key: u8| masker(&[("A", "first-value")]).with_key(move || Some(vec![key]));
    let (first, text) = (keyed(1), format!("first-value rotated-value {TOKEN}"));
    first.learn([("A".to_owned(), "rotated-value".to_owned())]);
    let stored = first.conceal(&text);
    assert!(!stored.contains("-value") && !stored.contains(TOKEN), "{stored}");
    assert_eq!(first.display(&stored), "***A*** ***A_2*** ***REDACTED_TOKEN***");
    assert_eq!(keyed(1).reveal(&stored).unwrap(), text);
    assert!(keyed(2).reveal(&stored).is_err());
}
