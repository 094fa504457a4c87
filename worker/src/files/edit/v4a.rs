//! The V4A patch format.
//!
//! ```text
//! *** Begin Patch
//! *** Update File: app.py
//! *** Move to: main.py
//! @@ def greet():
//!      name = input()
//! -    print("hi")
//! +    print("hello", name)
//! *** Add File: notes.txt
//! +first line
//! *** Delete File: old.txt
//! *** End Patch
//! ```

use std::iter::Peekable;

use super::rewrite::{Rewrite, Step};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatchSyntaxError {
    #[error(
        "the patch names no file: start each with `*** Update File: PATH`, `*** Add File: PATH` or `*** Delete File: PATH`"
    )]
    NoFile,
    #[error("the patch has no `*** End Patch`, so it may have been cut off")]
    Unfinished,
    #[error("line {0} of the patch: {1}")]
    Line(usize, &'static str),
}

#[derive(Debug, PartialEq, Eq)]
pub(in crate::files) enum FilePatch<'a> {
    Add { path: &'a str, content: String },
    Delete { path: &'a str },
    Update { path: &'a str, move_to: Option<&'a str>, hunks: Vec<Hunk<'a>> },
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(in crate::files) struct Hunk<'a> {
    /// What followed each `@@`: lines that come before the hunk, outermost first.
    pub(super) anchors: Vec<&'a str>,
    pub(super) rewrite: Rewrite<'a>,
    pub(super) at_end: bool,
}

impl Hunk<'_> {
    pub fn adds_only_ascii(&self) -> bool {
        self.rewrite.added().all(<[u8]>::is_ascii)
    }

    fn changes_something(&self) -> bool {
        self.rewrite.added().next().is_some() || self.rewrite.steps.len() < self.rewrite.old.len()
    }
}

/// A line of the patch, and its number.
type Numbered<'a> = (usize, &'a str);

pub(in crate::files) fn parse_patch(patch: &str) -> Result<Vec<FilePatch<'_>>, PatchSyntaxError> {
    let mut lines = (1..).zip(patch.lines()).peekable();
    let (mut files, mut open) = (Vec::new(), false);
    while let Some((number, line)) = lines.next() {
        let wrong = |problem| PatchSyntaxError::Line(number, problem);
        match directive(line) {
            Some(("Begin Patch", "")) => open = true,
            Some(("End Patch", "")) => open = false,
            Some((_, "")) => return Err(wrong("expected a file header with a path")),
            Some(("Add File", path)) => files.push(FilePatch::Add { path, content: content(&body(&mut lines))? }),
            Some(("Delete File", path)) => files.push(FilePatch::Delete { path }),
            Some(("Move File", paths)) => {
                let (path, to) = paths.split_once(" -> ").ok_or(wrong("write a move as `OLD -> NEW`"))?;
                files.push(FilePatch::Update {
                    path: path.trim(),
                    move_to: Some(to.trim()),
                    hunks: hunks(&body(&mut lines))?,
                });
            }
            Some(("Update File", path)) => {
                let moved = lines.next_if(|(_, line)| matches!(directive(line), Some(("Move to", _))));
                let move_to = moved.and_then(|(_, line)| directive(line)).map(|(_, path)| path);
                let hunks = hunks(&body(&mut lines))?;
                if move_to.is_none() && !hunks.iter().any(Hunk::changes_something) {
                    return Err(wrong("this update has no line that starts with `-` or `+`"));
                }
                files.push(FilePatch::Update { path, move_to, hunks });
            }
            Some(_) => return Err(wrong("this header is not known")),
            None if line.trim().is_empty() || line.starts_with("```") => {}
            None if files.is_empty() && !line.starts_with(['+', '-', '@']) => {}
            None if files.is_empty() => return Err(PatchSyntaxError::NoFile),
            None => return Err(wrong("this line belongs to no file that is added or updated")),
        }
    }
    match (open, files.is_empty()) {
        (_, true) => Err(PatchSyntaxError::NoFile),
        (true, _) => Err(PatchSyntaxError::Unfinished),
        _ => Ok(files),
    }
}

/// Splits `*** Name: argument`.
fn directive(line: &str) -> Option<(&str, &str)> {
    let rest = line.strip_prefix("***")?;
    let (name, argument) = rest.split_once(':').unwrap_or((rest.trim_end_matches([' ', '*']), ""));
    Some((name.trim(), argument.trim()))
}

fn is_end_of_file(line: &str) -> bool {
    directive(line) == Some(("End of File", ""))
}

/// The lines up to the next header.
fn body<'a>(lines: &mut Peekable<impl Iterator<Item = Numbered<'a>>>) -> Vec<Numbered<'a>> {
    std::iter::from_fn(|| lines.next_if(|(_, line)| directive(line).is_none() || is_end_of_file(line))).collect()
}

/// Empty lines at the end only set one part of the patch off from the next.
fn without_spacing<'a, 'b>(lines: &'b [Numbered<'a>]) -> &'b [Numbered<'a>] {
    &lines[..lines.iter().rposition(|(_, line)| !line.is_empty()).map_or(0, |last| last + 1)]
}

fn content(body: &[Numbered]) -> Result<String, PatchSyntaxError> {
    let mut content = String::new();
    for &(number, line) in without_spacing(body) {
        match line.strip_prefix('+') {
            Some(text) => content.extend([text, "\n"]),
            None if line.is_empty() => content.push('\n'),
            None if line.starts_with("\\ No newline") => drop(content.pop()),
            None if is_end_of_file(line) || (content.is_empty() && line.starts_with("@@")) => {}
            None => return Err(PatchSyntaxError::Line(number, "every line of a new file must start with `+`")),
        }
    }
    Ok(content)
}

fn hunks<'a>(body: &[Numbered<'a>]) -> Result<Vec<Hunk<'a>>, PatchSyntaxError> {
    let is_header = |line: &str| line.starts_with("@@");
    let parts = body.chunk_by(|(_, line), (_, next)| is_header(line) || !is_header(next));
    let hunks = parts.map(|part| hunk(without_spacing(part))).collect::<Result<Vec<_>, _>>()?;
    Ok(hunks.into_iter().filter(|hunk| hunk.rewrite != Rewrite::default()).collect())
}

fn hunk<'a>(lines: &[Numbered<'a>]) -> Result<Hunk<'a>, PatchSyntaxError> {
    let mut hunk = Hunk::default();
    let Rewrite { old, steps } = &mut hunk.rewrite;
    // The first removed line that no added one has taken the place of.
    let mut replaced = 0;
    for &(number, line) in lines {
        match line.as_bytes() {
            _ if hunk.at_end => return Err(PatchSyntaxError::Line(number, "nothing can follow `*** End of File`")),
            _ if is_end_of_file(line) => hunk.at_end = true,
            _ if line.starts_with("\\ No newline") => {}
            [b'@', b'@', ..] => hunk.anchors.extend(anchor(line)),
            [b'-', text @ ..] => old.push(text),
            [b'+', text @ ..] => {
                steps.push(Step::Add { text, like: replaced.min(old.len().saturating_sub(1)) });
                replaced = old.len().min(replaced + 1);
            }
            // Context that has lost its leading space is harmless, since it still has to match.
            [b' ', text @ ..] | text => {
                steps.push(Step::Keep(old.len()));
                old.push(text);
                replaced = old.len();
            }
        }
    }
    Ok(hunk)
}

/// The text of `@@ text`, `@@ text @@` or a unified diff's `@@ -1,2 +1,3 @@ text`, whose numbers are not trusted.
fn anchor(line: &str) -> Option<&str> {
    let rest = line.trim_start_matches('@');
    let is_range = |text: &str| text.chars().all(|character| character.is_ascii_digit() || " ,+-".contains(character));
    let text = rest.split_once("@@").filter(|(range, _)| is_range(range)).map_or(rest, |(_, text)| text).trim();
    Some(text.strip_suffix("@@").unwrap_or(text).trim_end()).filter(|text| !text.is_empty())
}
