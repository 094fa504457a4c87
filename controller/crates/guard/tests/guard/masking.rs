use std::sync::Arc;

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use posel_guard::{MaskStream, Masker};

use crate::{masker, wrapped};

const KEY_LINE: &str = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtz";

fn streamed<'a>(masker: &Arc<Masker>, chunks: impl IntoIterator<Item = &'a [u8]>) -> String {
    let (mut stream, mut out) = (MaskStream::new(masker.clone()), Vec::new());
    chunks.into_iter().for_each(|chunk| stream.push(chunk, &mut out));
    stream.finish(&mut out);
    String::from_utf8_lossy(&out).into_owned()
}

/// Masks `text` in every way there is, and checks that they agree.
#[track_caller]
fn masked(masker: &Arc<Masker>, text: &str) -> String {
    let (whole, bytes) = (masker.mask(text).into_owned(), text.as_bytes());
    assert_eq!(streamed(masker, bytes.chunks(1)), whole);
    for cut in 0..bytes.len() {
        assert_eq!(streamed(masker, [&bytes[..cut], &bytes[cut..]]), whole, "cut at {cut}");
    }
    let mut by_spans = text.to_owned();
    masker.find(bytes).into_iter().rev().for_each(|hidden| by_spans.replace_range(hidden.range, &hidden.mask));
    assert_eq!(by_spans, whole);
    whole
}

#[track_caller]
fn assert_no_fragment(shown: &str, secret: &str, length: usize) {
    let shown: String = shown.split_whitespace().collect();
    for fragment in secret.as_bytes().windows(length) {
        assert!(!shown.as_bytes().windows(length).any(|part| part == fragment), "{secret} shows in {shown}");
    }
}

#[test]
fn every_spelling_is_masked() {
    let value = "p@ss/wörd \"x\"+<1>?";
    let masker = Arc::new(masker(&[("DB", value)]));
    for spelling in [
        value,
        r#"p@ss/wörd \"x\"+<1>?"#,
        r#"p@ss/w\u00f6rd \"x\"+<1>?"#,
        r#"p@ss\/wörd \"x\"+<1>?"#,
        r#"p@ss/wörd \"x\"+\u003c1\u003e?"#,
        r#"p@ss/wörd \\\"x\\\"+<1>?"#,
        "p%40ss%2Fw%C3%B6rd%20%22x%22%2B%3C1%3E%3F",
        "p%40ss%2Fw%C3%B6rd+%22x%22%2B%3C1%3E%3F",
        "p%40ss/w%C3%B6rd%20%22x%22%2B%3C1%3E%3F",
        &STANDARD.encode(value),
        &STANDARD.encode(format!("{value}\n")),
        &hex::encode(value),
        &hex::encode_upper(value),
    ] {
        assert_eq!(masked(&masker, &format!("[{spelling}]")), "[***DB***]");
    }
}

#[test]
fn secrets_split_at_every_boundary_leave_no_fragment() {
    let mut random = fastrand::Rng::with_seed(20_260_301);
    for _ in 0..40 {
        let length = random.usize(16..40);
        let long: String = (0..length).map(|_| random.char('#'..='~')).collect();
        let masker = Arc::new(masker(&[("SHORT", &long[..10]), ("LONG", &long)]));
        assert_eq!(masked(&masker, &format!("é {long} {} é", &long[..10])), "é ***LONG*** ***SHORT*** é");

        let data = format!("{}{long}.", " ".repeat(random.usize(..70)));
        for encoded in [STANDARD.encode(&data), URL_SAFE_NO_PAD.encode(&data), hex::encode(&data)] {
            let shown =
                masked(&masker, &wrapped(&encoded, [60, 64, 76][random.usize(..3)], ["\n", "\r\n"][random.usize(..2)]));
            assert_eq!(shown.matches("***LONG***").count(), 1, "{shown}");
            assert_no_fragment(&shown, &encoded[encoded.len() - 18..], 8);
        }
    }
}

#[test]
fn neither_edge_of_a_gap_shows_a_fragment() {
    let (value, token) = ("zq7-Wk2+xv9_Jr4", "ghp_Zq7Wk2xv9Jr4Zq8Wk3xv0Jr5Zq9Wk4xv1Jr6");
    let masker = Arc::new(masker(&[("A", value)]));
    for (secret, fragment) in [(value, 3), (token, 12)] {
        for cut in 0..=secret.len() {
            let (mut stream, mut out) = (MaskStream::new(masker.clone()), Vec::new());
            stream.push(format!("one {}", &secret[..cut]).as_bytes(), &mut out);
            stream.gap(&mut out);
            format!("{} two", &secret[cut..]).bytes().for_each(|byte| stream.push(&[byte], &mut out));
            stream.finish(&mut out);
            let shown = String::from_utf8(out).unwrap();
            assert!(shown.starts_with("one ") && shown.ends_with(" two"), "{shown}");
            if shown != format!("one {secret} two") || fragment == 3 {
                assert_no_fragment(&shown, secret, fragment);
            }
        }
    }
}

#[test]
fn a_stream_that_starts_inside_a_private_key_hides_the_rest() {
    let (mut stream, mut out) = (MaskStream::new(Arc::new(masker(&[]))), Vec::new());
    stream.gap(&mut out);
    stream.push(format!("AAtz\n{KEY_LINE}\nAB==\n-----END RSA PRIVATE KEY-----\n").as_bytes(), &mut out);
    assert_eq!(String::from_utf8(out).unwrap(), "***REDACTED_FRAGMENT***\n-----END RSA PRIVATE KEY-----\n");
}

#[test]
fn prompts_and_progress_are_not_held_back() {
    let mut stream = MaskStream::new(Arc::new(masker(&[("A", "started-and-more"), ("B", "hunter2hunter2")])));
    for text in ["Password: ", "Continue? [y/N] ", "\r 42%", "started\n", "see https://example.org/\n", "done\n"] {
        let mut out = Vec::new();
        stream.push(text.as_bytes(), &mut out);
        assert_eq!(out, text.as_bytes());
    }
}

#[test]
fn overlapping_secrets_are_both_hidden() {
    let masker = Arc::new(masker(&[("A", "abcdef12"), ("B", "ef12ghij")]));
    assert_eq!(masked(&masker, "<abcdef12ghij>"), "<***A******B***>");
}

#[test]
fn each_line_of_a_long_secret_is_masked_by_itself() {
    let masker = Arc::new(masker(&[("CERT", "first-line-of-it\n  second-line-of-it\n}")]));
    assert_eq!(masked(&masker, "first-line-of-it\r\n  second-line-of-it\r\n}"), "***CERT***");
    assert_eq!(masked(&masker, "1|first-line-of-it\n2|  second-line-of-it\n3|}"), "1|***CERT***\n2|  ***CERT***\n3|}");
}

#[test]
fn ordinary_values_are_not_masked() {
    let masker = masker(&[("PORT", "80"), ("DEBUG", "true"), ("STAGE", "production"), ("E", ""), ("PIN", "4711")]);
    assert_eq!(masker.mask("80 true production 4711"), "80 true production ***PIN***");
}

#[test]
fn shapes_lose_only_the_credential() {
    let masker = Arc::new(masker(&[("KNOWN", "a1b2c3d4e5f6")]));
    let key =
        |line_end: &str| ["-----BEGIN RSA PRIVATE KEY-----", KEY_LINE, KEY_LINE, "AB==", "-----END RSA"].join(line_end);
    for (text, expected) in [
        (
            r#"curl -H "Authorization: Bearer dummy-token" x"#,
            r#"curl -H "Authorization: Bearer ***REDACTED_TOKEN***" x"#,
        ),
        ("{'authorization': 'Basic dXNlcjpwYXNz'}", "{'authorization': 'Basic ***REDACTED_TOKEN***'}"),
        ("T='Bearer abc123def456'", "T='Bearer ***REDACTED_TOKEN***'"),
        ("Authorization: Bearer a1b2c3d4e5f6", "Authorization: Bearer ***KNOWN***"),
        ("use ghp_abcdefghijklmnopqrstuvwxyz0123456789.", "use ***REDACTED_TOKEN***."),
        ("\x1b[01;31mAKIAIOSFODNN7EXAMPLE\x1b[m", "\x1b[01;31m***REDACTED_TOKEN***\x1b[m"),
        (r#""a\nsk-abcdefghij0123456789abcd""#, r#""a\n***REDACTED_TOKEN***""#),
        ("c=eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl;", "c=***REDACTED_TOKEN***;"),
        (
            "aws_secret_access_key = wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
            "aws_secret_access_key = ***REDACTED_TOKEN***",
        ),
        ("postgres://app:p@ss#1@db:5432/x", "postgres://app:***REDACTED_PASSWORD***@db:5432/x"),
        (
            "db ansible_password='s3!x' ansible_become_pass={{ v }}",
            "db ansible_password='***REDACTED_PASSWORD***' ansible_become_pass={{ v }}",
        ),
        ("redis://:hunter2@cache", "redis://:***REDACTED_PASSWORD***@cache"),
        (&key("\n"), "-----BEGIN RSA PRIVATE KEY-----\n***REDACTED_PRIVATE_KEY***\n-----END RSA"),
        (&key("\\n"), r"-----BEGIN RSA PRIVATE KEY-----\n***REDACTED_PRIVATE_KEY***\n-----END RSA"),
        (
            &format!("-----BEGIN PRIVATE KEY-----\n{KEY_LINE}\n$ "),
            "-----BEGIN PRIVATE KEY-----\n***REDACTED_PRIVATE_KEY***\n$ ",
        ),
    ] {
        assert_eq!(masked(&masker, text), expected);
    }
}

#[test]
fn ordinary_code_and_text_are_left_alone() {
    let masker = Arc::new(masker(&[]));
    for text in [
        r#"headers = {"Authorization": f"Bearer {token}"}; curl -H "Authorization: Bearer $TOKEN""#,
        "Authorization: Bearer YOUR_TOKEN_HERE; uses Bearer authentication. Authorization: required",
        "authorization = request.headers.get('x'); task-runner-for-the-nightly-build-2026",
        "sk-learn-is-a-library-for-machine-learning npm_config_registry_url_of_mirror hf_hub_download_with_retries",
        "postgres://user:${PASSWORD}@db https://example.org:8080/a@b http://h:80?to=a@b ssh://git@host:22/x",
        "if line == \"-----BEGIN RSA PRIVATE KEY-----\" { return true }",
        &format!("-----BEGIN CERTIFICATE-----\n{KEY_LINE}\n-----END CERTIFICATE-----"),
        "commit 3f786850e387550fdab836ed7e6dc881de23001b ASIA PACIFIC password = read_password()",
    ] {
        assert_eq!(masked(&masker, text), text);
    }
}

#[test]
fn only_our_own_masks_are_recognised() {
    let masker = masker(&[("TOKEN", "a1b2c3d4e5f6")]);
    let text = "***BOLD*** ****TOKEN*** ***TOKEN** ***REDACTED_PASSWORD***";
    assert_eq!(masker.masks_in(text).collect::<Vec<_>>(), ["***TOKEN***", "***REDACTED_PASSWORD***"]);
}

#[test]
fn mentions_are_whole_names() {
    let masker = masker(&[("A", "1"), ("AB", "2"), ("C", "3"), ("D", "4")]);
    assert_eq!(masker.mentioned("echo $AB ${C:-x} $AB D $DD ${#A}"), ["AB", "C", "A"]);
}
