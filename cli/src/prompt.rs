//! Asking the operator, on the controlling terminal.

use std::io;

use posel_proto::{Decision, PromptEvent, PromptKind};
use rustix::process::{Signal, getpid, kill_process};
use tokio_util::sync::CancellationToken;
use unicode_width::UnicodeWidthChar;

use crate::keyboard::Keyboard;
use crate::render::style::{self, BOLD, DIM, WARNING, paint};
use crate::render::text::{self, Decoder};

#[derive(Debug, Default, PartialEq)]
pub struct Reply {
    pub decision: Decision,
    /// The answer, or the reason for a no.
    pub text: String,
}

/// Blocks until the prompt is answered or withdrawn. Ctrl-D, Ctrl-C and a withdrawal all give a no.
pub fn ask(prompt: &PromptEvent, withdrawn: &CancellationToken) -> io::Result<Reply> {
    let mut keyboard = Keyboard::take()?;
    keyboard.show(&question(prompt))?;
    let echo = prompt.kind() != PromptKind::Secret;
    loop {
        keyboard.show(&invitation(prompt))?;
        let typed = read_line(&mut keyboard, echo, withdrawn)?;
        keyboard.show("\n")?;
        match typed {
            Typed::Line(line) => match interpret(prompt, line) {
                Some(reply) => return Ok(reply),
                None => continue,
            },
            Typed::Nothing => {}
            Typed::Interrupt => {
                // The terminal is put back first, since the signal may end the process.
                drop(keyboard);
                kill_process(getpid(), Signal::INT)?;
            }
        }
        return Ok(Reply::default());
    }
}

/// Nothing in it is hidden or cut: the operator approves exactly what they see.
fn question(prompt: &PromptEvent) -> String {
    let mut lines = Vec::new();
    if prompt.kind() != PromptKind::Secret {
        lines.push(format!("{} {}", paint(WARNING, "?"), paint(BOLD, text::visible(prompt.text.trim_end()))));
    }
    if !prompt.targets.is_empty() {
        lines.push(format!("  {} {}", paint(DIM, "on"), text::visible(&prompt.targets)));
    }
    let detail = text::visible(&prompt.detail);
    let is_diff = detail.lines().any(|line| line.starts_with("@@ "));
    lines.extend(
        detail.lines().map(|line| format!("    {}", if is_diff { style::diff_line(line) } else { line.into() })),
    );
    lines.extend((1..).zip(&prompt.choices).map(|(number, choice)| format!("  {number}. {}", text::visible(choice))));
    lines.into_iter().map(|line| line + "\n").collect()
}

fn invitation(prompt: &PromptEvent) -> String {
    match prompt.kind() {
        PromptKind::Approval => "  Allow? [y] once, [s] this session, [a] always, [N] no, or `n REASON`: ".into(),
        PromptKind::Confirm => "  [y/N]: ".into(),
        PromptKind::Question => "  Answer: ".into(),
        PromptKind::Secret => {
            let asked = text::visible(prompt.text.trim_end().trim_end_matches(':'));
            format!("{} {}: ", paint(WARNING, "?"), paint(BOLD, asked))
        }
    }
}

/// `None` asks again.
fn interpret(prompt: &PromptEvent, line: String) -> Option<Reply> {
    let answer = |text| Some(Reply { decision: Decision::Once, text });
    let approving = match prompt.kind() {
        PromptKind::Secret => return answer(line),
        PromptKind::Question => {
            let line = line.trim();
            let chosen = line.parse::<usize>().ok().and_then(|number| prompt.choices.get(number.checked_sub(1)?));
            return if line.is_empty() { None } else { answer(chosen.map_or(line, String::as_str).to_owned()) };
        }
        kind => kind == PromptKind::Approval,
    };
    let (word, reason) = line.trim().split_once([' ', ',', ':']).unwrap_or((line.trim(), ""));
    // "a moment please" must not approve anything, so a yes stands alone.
    let decision = match (word.to_lowercase().as_str(), reason) {
        ("n" | "no", _) | ("", "") => Decision::No,
        ("y" | "yes" | "o" | "once", "") => Decision::Once,
        ("s" | "session", "") if approving => Decision::Session,
        ("a" | "always", "") if approving => Decision::Always,
        _ => return None,
    };
    Some(Reply { decision, text: reason.trim().to_owned() })
}

enum Typed {
    Line(String),
    Nothing,
    Interrupt,
}

fn read_line(keyboard: &mut Keyboard, echo: bool, withdrawn: &CancellationToken) -> io::Result<Typed> {
    const CTRL_C: char = '\x03';
    const CTRL_D: char = '\x04';
    const CTRL_U: char = '\x15';
    let rub_out = |key: char| "\x08 \x08".repeat(key.width().unwrap_or(0));
    let mut line = String::new();
    let mut decoder = Decoder::default();
    while !withdrawn.is_cancelled() {
        let keys = decoder.push(&keyboard.read()?);
        // Arrow and function keys come as escape sequences, each in a read of its own.
        for key in keys.chars().take_while(|&key| key != '\x1b') {
            let shown = match key {
                '\r' | '\n' => return Ok(Typed::Line(line)),
                CTRL_C => return Ok(Typed::Interrupt),
                CTRL_D if line.is_empty() => return Ok(Typed::Nothing),
                CTRL_U => line.drain(..).map(rub_out).collect(),
                '\x7f' | '\x08' => line.pop().map(rub_out).unwrap_or_default(),
                key if key.is_control() && key != '\t' => continue,
                key => {
                    line.push(key);
                    key.to_string()
                }
            };
            if echo {
                keyboard.echo(&shown)?;
            }
        }
    }
    Ok(Typed::Nothing)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prompt(kind: PromptKind) -> PromptEvent {
        PromptEvent { kind: kind.into(), choices: vec!["red".into(), "blue".into()], ..Default::default() }
    }

    #[test]
    fn answers_are_read_strictly() {
        use {Decision::*, PromptKind::*};
        for (kind, line, expected) in [
            (Approval, "Y", Some((Once, ""))),
            (Approval, " session ", Some((Session, ""))),
            (Approval, "a", Some((Always, ""))),
            (Approval, "", Some((No, ""))),
            (Approval, "no, use the staging host", Some((No, "use the staging host"))),
            (Approval, "a moment please", None),
            (Confirm, "always", None),
            (Secret, " n ", Some((Once, " n "))),
            (Question, "2", Some((Once, "blue"))),
            (Question, "0", Some((Once, "0"))),
            (Question, "", None),
        ] {
            let expected = expected.map(|(decision, text)| Reply { decision, text: text.into() });
            assert_eq!(interpret(&prompt(kind), line.into()), expected, "{kind:?} {line:?}");
        }
    }

    #[test]
    fn a_command_cannot_hide_part_of_itself() {
        let detail = "rm -rf /srv #\r\x1b[2Kls".into();
        let shown = question(&PromptEvent { detail, ..prompt(PromptKind::Approval) });
        assert!(shown.contains(r"rm -rf /srv #\r\u{1b}[2Kls"), "{shown:?}");
    }
}
