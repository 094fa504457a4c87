//! The forms of credentials. Each reads on from its opening and gives the part to mask.

use std::ops::Range;

use super::{FRAGMENT, PASSWORD, PRIVATE_KEY, TOKEN, reader::Reader};
use crate::mask::scan::{Undecided, mask_of};

#[derive(Clone, Copy)]
pub(super) enum Form {
    /// A vendor's prefix that nothing else uses, then at least so many token characters.
    Prefixed(usize),
    /// The same after a prefix that also starts ordinary names, so the rest must look random.
    PrefixedRandom(usize),
    AwsKeyId,
    Jwt,
    Authorization,
    Bearer,
    /// The name of a header or setting whose value is a credential.
    Field,
    /// The name of a setting whose value is a password, however it looks.
    PasswordField,
    /// The address of a webhook, whose path is its credential.
    Webhook,
    UrlPassword,
    PrivateKey,
}

/// Openings, separated by spaces, and the form that follows them.
pub(super) const FORMS: &[(&str, Form)] = &[
    ("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glrt- gldt- glptt- glsa_ dckr_pat_", Form::Prefixed(20)),
    ("xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- sk-ant- sk-proj- sk-or-v1- sk_live_ sk_test_ rk_live_", Form::Prefixed(16)),
    ("AIza GOCSPX- ya29. dop_v1_ doo_v1_ shpat_ shpss_ whsec_ tskey- pypi-AgE AGE-SECRET-KEY-1", Form::Prefixed(24)),
    ("sk- hf_ npm_ gsk_ xai- pplx- tvly- xapp- hvs. hvb. SG. dapi lin_api_ sntrys_ nvapi-", Form::PrefixedRandom(20)),
    ("AKIA ASIA", Form::AwsKeyId),
    ("eyJ", Form::Jwt),
    ("Authorization authorization AUTHORIZATION", Form::Authorization),
    ("Bearer bearer", Form::Bearer),
    ("X-Api-Key X-API-Key X-API-KEY x-api-key X-Auth-Token x-auth-token X-Vault-Token PRIVATE-TOKEN", Form::Field),
    ("aws_secret_access_key AWS_SECRET_ACCESS_KEY SecretAccessKey aws_session_token AWS_SESSION_TOKEN", Form::Field),
    ("SessionToken client-key-data _authToken AccountKey", Form::Field),
    (
        "ansible_password ansible_ssh_pass ansible_become_pass ansible_become_password ansible_sudo_pass",
        Form::PasswordField,
    ),
    ("hooks.slack.com/services/ discord.com/api/webhooks/", Form::Webhook),
    ("://", Form::UrlPassword),
    ("-----BEGIN", Form::PrivateKey),
];

/// A run of base64 this long is a line of a key.
const KEY_LINE: usize = 40;
/// What may stand between the lines of a key: PEM headers, indentation, the prefixes of grep or diff.
const KEY_LINE_DISTANCE: usize = 160;

type Span = Result<Option<Range<usize>>, Undecided>;

impl Form {
    pub fn label(self) -> &'static str {
        match self {
            Self::UrlPassword | Self::PasswordField => PASSWORD,
            Self::PrivateKey => PRIVATE_KEY,
            _ => TOKEN,
        }
    }

    /// `reader` stands after the opening, which began at `start`.
    pub fn read(self, start: usize, reader: &mut Reader) -> Span {
        match self {
            Self::Prefixed(shortest) => prefixed(start, reader, |head| head.len() >= shortest),
            Self::PrefixedRandom(shortest) => prefixed(start, reader, |head| head.len() >= shortest && is_random(head)),
            Self::AwsKeyId => {
                let rest = reader.run_up_to(17, |byte| byte.is_ascii_alphanumeric())?;
                Ok((rest.len() == 16 && !rest.iter().any(u8::is_ascii_lowercase)).then_some(start..reader.at))
            }
            Self::Jwt => jwt(start, reader),
            Self::Authorization => authorization(reader),
            Self::Bearer if reader.eat(" ")? => value(reader, |head| is_random(head) || head.len() >= 24),
            Self::Field if separator(reader)? => value(reader, is_random),
            Self::PasswordField if separator(reader)? => {
                let is_literal = |head: &[u8]| !matches!(head, [] | [b'{' | b'$' | b'!' | b'*', ..]);
                token(reader, |byte| byte > b' ' && !b"\"'\\".contains(&byte), is_literal)
            }
            Self::Bearer | Self::Field | Self::PasswordField => Ok(None),
            Self::Webhook => value(reader, is_random),
            Self::UrlPassword => url_password(reader),
            Self::PrivateKey => private_key(reader),
        }
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

fn is_value(byte: u8) -> bool {
    is_word(byte) || is_base64(byte) || matches!(byte, b'.' | b'~')
}

/// Tells a generated token from a name made of words.
fn is_random(text: &[u8]) -> bool {
    text.split(|byte| !is_base64(*byte)).any(|part| {
        let count = |class: fn(&u8) -> bool| part.iter().filter(|byte| class(byte)).count();
        let (digits, capitals) = (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase));
        (part.len() >= 8 && digits >= 2) || (part.len() >= 16 && capitals * 3 >= part.len() && capitals < part.len())
    })
}

/// Reads a token if `accept` likes its head. Judging no more than that keeps hostile input linear.
fn token(reader: &mut Reader, belongs: fn(u8) -> bool, accept: impl Fn(&[u8]) -> bool) -> Span {
    let start = reader.at;
    if !accept(reader.run_up_to(48, belongs)?) {
        return Ok(None);
    }
    reader.run(belongs)?;
    let full_stops = reader.behind()[start..].iter().rev().take_while(|byte| **byte == b'.').count();
    Ok(Some(start..reader.at - full_stops).filter(|span| !span.is_empty()))
}

fn prefixed(start: usize, reader: &mut Reader, accept: impl Fn(&[u8]) -> bool) -> Span {
    let dotted = reader.behind().ends_with(b".");
    let belongs = if dotted { |byte| is_word(byte) || byte == b'.' } else { is_word };
    Ok(token(reader, belongs, accept)?.map(|rest| start..rest.end))
}

fn value(reader: &mut Reader, accept: impl Fn(&[u8]) -> bool) -> Span {
    let is_placeholder = |head: &[u8]| head.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_');
    token(reader, is_value, |head| !is_placeholder(head) && accept(head))
}

fn jwt(start: usize, reader: &mut Reader) -> Span {
    if reader.run_up_to(2048, is_word)?.len() < 8 || !reader.eat(".")? || reader.run(is_word)?.len() < 8 {
        return Ok(None);
    }
    // Three parts when signed, five when encrypted.
    let mut end = None;
    while reader.eat(".")? && !reader.run(is_word)?.is_empty() {
        end = Some(reader.at);
    }
    Ok(end.map(|end| start..end))
}

/// Passes what stands between a field's name and its value in headers, JSON, YAML and INI.
fn separator(reader: &mut Reader) -> Result<bool, Undecided> {
    let between = reader.run_up_to(12, |byte| b"\"'\\ :=".contains(&byte))?;
    Ok(between.contains(&b':') || between.contains(&b'='))
}

fn authorization(reader: &mut Reader) -> Span {
    if !separator(reader)? {
        return Ok(None);
    }
    for scheme in ["bearer ", "basic ", "token ", "bot ", "apikey ", "negotiate "] {
        if reader.eat_any_case(scheme)? {
            let is_prose = |head: &[u8]| head.len() < 16 && head.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'.'));
            return value(reader, |head| head.len() >= 6 && !is_prose(head));
        }
    }
    value(reader, is_random)
}

fn url_password(reader: &mut Reader) -> Span {
    let in_authority = |byte: u8| byte > b' ' && !b"/\"'`<>\\".contains(&byte);
    reader.run_up_to(256, |byte| in_authority(byte) && !b":?#[".contains(&byte))?;
    if !reader.eat(":")? {
        return Ok(None);
    }
    let start = reader.at;
    let rest = reader.run_up_to(2048, in_authority)?;
    let Some(length) = rest.iter().rposition(|byte| *byte == b'@') else { return Ok(None) };
    let password = &rest[..length];
    let is_variable = matches!(
        password,
        [] | [b'{' | b'*', ..] | [b'$' | b'#', b'{' | b'(', ..] | [b'%', b's' | b'v'] | [b'%', b'(', ..]
    ) || matches!(password, [b'$', name @ ..] if name.iter().all(|byte| is_word(*byte)));
    let digits = password.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_port = (1..=5).contains(&digits) && matches!(password.get(digits), Some(b'?' | b','));
    Ok((!is_variable && !is_port).then_some(start..start + length))
}

fn names_private_key(reader: &mut Reader) -> Result<bool, Undecided> {
    let kind = reader.run_up_to(40, |byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b' ')?;
    Ok(kind.ends_with(b"PRIVATE KEY") || kind.ends_with(b"PRIVATE KEY BLOCK"))
}

/// The body of a key, even if its end is missing. A header with no body, as in source code, is left alone.
fn private_key(reader: &mut Reader) -> Span {
    if !names_private_key(reader)? {
        return Ok(None);
    }
    let (mut body, mut last_line) = (None::<Range<usize>>, reader.at);
    while reader.at - last_line < KEY_LINE_DISTANCE {
        if reader.clone().eat("-----END")? {
            let mut before = reader.behind().trim_ascii_end();
            while let [rest @ .., b'\\', b'n' | b'r'] = before {
                before = rest;
            }
            return Ok(body.map(|body| body.start..before.len().max(body.end)));
        }
        let run = reader.run(is_base64)?.len();
        if run >= KEY_LINE {
            body = Some(body.map_or(reader.at - run, |body| body.start)..reader.at);
            last_line = reader.at;
        } else if run == 0 && !reader.eat("\\n")? && reader.run_up_to(1, |_| true)?.is_empty() {
            break;
        }
    }
    Ok(body)
}

/// The length of the rest of a token or of a private key at the start of the reader's text.
pub(super) fn cut_off_end(reader: &mut Reader) -> Result<usize, Undecided> {
    let is_break = |byte| matches!(byte, b'\r' | b'\n');
    // The pass for known values may have taken the first bytes for a fragment of its own.
    reader.eat(&mask_of(FRAGMENT))?;
    let first = reader.run(is_value)?;
    let token = if is_random(first) && first.iter().any(u8::is_ascii_uppercase) { reader.at } else { 0 };
    let mut end = reader.at;
    while !reader.run(is_break)?.is_empty() {
        let line = reader.run(is_base64)?.len();
        end = if line > 0 { reader.at } else { end };
        if line < KEY_LINE {
            reader.run(is_break)?;
            break;
        }
    }
    Ok(if reader.eat("-----END")? && names_private_key(reader)? { end } else { token })
}
