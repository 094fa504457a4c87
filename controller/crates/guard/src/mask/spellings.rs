//! The ways in which programs print a value.

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// No spelling is shorter: this is what the sieve looks at.
pub(super) const SHORTEST: usize = 4;
/// Shorter encoded text would turn up in unrelated data by chance.
const SHORTEST_ENCODED: usize = 7;

const SECRET_NAMES: &[&str] = &["PASS", "PWD", "SECRET", "TOKEN", "KEY", "PIN", "CREDENTIAL"];
/// Settings and placeholders. Masking these would garble ordinary output and protect nothing.
const ORDINARY: &str = "true false none null empty unset dummy test auto default enabled disabled debug warning \
    verbose production development staging testing localhost 127.0.0.1 0.0.0.0 ollama not-needed";

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const URL_PATH: &AsciiSet = &UNRESERVED.remove(b'/');
const URL_COMPONENT: &AsciiSet = &UNRESERVED.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')');

pub(super) struct Spelling {
    /// Its place among the value's spellings. Stored references hold it, so the order below is fixed.
    pub number: usize,
    pub text: String,
    /// Base64 and hex, which programs break into lines.
    pub encoded: bool,
}

/// Whether a value can be told from ordinary text: `PORT=80` and `DEBUG=true` cannot.
///
/// It takes six characters (eight for a number), or four if the name says that it is a secret.
pub fn is_maskable(name: &str, value: &str) -> bool {
    let (name, value) = (name.to_ascii_uppercase(), value.trim());
    let shortest = if SECRET_NAMES.iter().any(|part| name.contains(part)) {
        SHORTEST
    } else if value.bytes().all(|byte| byte.is_ascii_digit()) {
        8
    } else {
        6
    };
    value.len() >= shortest && !ORDINARY.split(' ').any(|word| word.eq_ignore_ascii_case(value))
}

/// Every spelling of `value`, the value itself first. Some may be equal.
pub(super) fn of(value: &str) -> impl Iterator<Item = Spelling> {
    let escaped = escaped(value).into_iter().map(|text| (text, false, SHORTEST));
    let encoded = encoded(value.as_bytes()).into_iter().map(|text| (text, true, SHORTEST_ENCODED));
    // Diffs and numbered listings put text between the lines of a value. PEM's armour lines are no secret.
    let lines = value.lines().map(str::trim).filter(|line| !line.starts_with("-----") && is_maskable("", line));
    escaped
        .chain(encoded)
        .chain(lines.map(|line| (line.to_owned(), false, SHORTEST)))
        .enumerate()
        .filter(|(_, (text, _, shortest))| text.len() >= *shortest)
        .map(|(number, (text, encoded, _))| Spelling { number, text, encoded })
}

fn escaped(value: &str) -> Vec<String> {
    let json = json_escaped(value);
    let url = utf8_percent_encode(value, UNRESERVED).to_string();
    vec![
        value.to_owned(),
        value.trim().to_owned(),
        value.replace('\n', "\r\n"),
        json_escaped(&json),
        json.replace('/', "\\/"),
        unicode_escaped(&json, |c| !c.is_ascii()),
        unicode_escaped(&json, |c| matches!(c, '<' | '>' | '&')),
        json,
        url.replace("%20", "+"),
        lower_case_escapes(&url),
        url,
        utf8_percent_encode(value, URL_PATH).to_string(),
        utf8_percent_encode(value, URL_COMPONENT).to_string(),
        utf8_percent_encode(value, NON_ALPHANUMERIC).to_string(),
        // As `set -x` and `export -p` quote it.
        value.replace('\'', r"'\''"),
        value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$").replace('`', r"\`"),
    ]
}

fn encoded(value: &[u8]) -> Vec<String> {
    let mut texts = vec![STANDARD.encode(value), STANDARD.encode([value, b"\n"].concat())];
    // Inside longer data the value starts at one of three offsets, and shares its edge characters with its neighbours.
    for offset in 0..3_usize {
        let text = STANDARD.encode([&[0; 2][..offset], value].concat());
        texts.push(text.get((offset * 4).div_ceil(3)..(offset + value.len()) * 4 / 3).unwrap_or_default().to_owned());
    }
    let url_safe: Vec<_> = texts.iter().map(|text| text.replace('+', "-").replace('/', "_")).collect();
    texts.extend(url_safe);
    texts.extend([hex::encode(value), hex::encode_upper(value)]);
    // A line break among the first characters hides a spelling from the sieve, so the rest is one too.
    let rests: Vec<_> = texts.iter().map(|text| text.get(SHORTEST - 1..).unwrap_or_default().to_owned()).collect();
    texts.extend(rests);
    texts
}

fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn unicode_escaped(text: &str, needs_escape: impl Fn(char) -> bool) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escape(c) {
            out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            out.push(c);
        }
    }
    out
}

fn lower_case_escapes(url: &str) -> String {
    let mut out = url.to_owned();
    for (at, _) in url.match_indices('%') {
        out[at..at + 3].make_ascii_lowercase();
    }
    out
}
