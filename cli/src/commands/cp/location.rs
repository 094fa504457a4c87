//! Telling `SELECTOR:PATH` from a path on this machine.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

#[derive(Debug, PartialEq)]
pub enum Location {
    Here(PathBuf),
    Remote(Remote),
}

#[derive(Debug, PartialEq)]
pub struct Remote {
    pub selector: String,
    pub path: String,
}

impl Location {
    pub fn parse(argument: &OsStr) -> Result<Self> {
        if argument.is_empty() {
            return Err(Error::usage("a path is empty"));
        }
        let text = argument.to_string_lossy();
        match separator(&text).map(|at| (&text[..at], &text[at + 1..])) {
            None if text.starts_with("ssh://") || text.starts_with("docker://") => {
                Err(Error::usage(format!("`{text}` has no path: write it as {text}:PATH")))
            }
            None => Ok(Self::Here(argument.into())),
            Some(_) if argument.to_str().is_none() => Err(Error::usage(format!("`{text}` is not valid UTF-8"))),
            Some((selector, path)) => {
                let path = if path.is_empty() { "." } else { path };
                Ok(Self::Remote(Remote { selector: selector.to_owned(), path: path.to_owned() }))
            }
        }
    }
}

impl Remote {
    /// What a copy of this is called. It is worked out here, since a target must not choose where its data lands.
    pub fn name(&self) -> Vec<u8> {
        let is_a_home = self.path.starts_with('~') && !self.path.trim_end_matches('/').contains('/');
        if is_a_home { Vec::new() } else { posel_archive::source_name(Path::new(&self.path)).as_bytes().to_vec() }
    }
}

/// The colon that ends the selector. As with scp, a slash before it makes the whole a path.
fn separator(text: &str) -> Option<usize> {
    let (mut term_start, mut bracketed, mut scheme) = (0, false, None);
    for (at, character) in text.char_indices() {
        match character {
            '[' | ']' => bracketed = character == '[',
            '/' if scheme.is_none() => return None,
            _ if bracketed => {}
            ',' => (term_start, scheme) = (at + 1, None),
            ':' => {
                let (term, rest) = (text[term_start..at].trim_start_matches(['!', '&']), &text[at + 1..]);
                if matches!(term, "ssh" | "docker") && rest.starts_with("//") {
                    scheme = Some(term);
                } else if !scheme.is_some_and(|scheme| continues_address(scheme, rest)) {
                    return (at > 0).then_some(at);
                }
            }
            _ => {}
        }
    }
    None
}

/// Whether what follows a colon is a port or an image's tag. It can only be if another colon is still to come.
fn continues_address(scheme: &str, rest: &str) -> bool {
    let part = rest.split([':', ',']).next().unwrap_or_default();
    let fits = match scheme {
        "ssh" => part.parse::<u16>().is_ok(),
        _ => part.starts_with(|first: char| first.is_ascii_alphanumeric()),
    };
    fits && rest.contains(':')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_selector_ends_at_the_right_colon() {
        for (selector, path) in [
            ("web[01-20],!web03", "/etc/a:b"),
            ("role=web", "~/x"),
            ("ssh", "file"),
            ("ssh://me@host", "/etc/a:b"),
            ("ssh://me@host:2222", "22"),
            ("ssh://[::1]:22,db", "x"),
            ("docker://debian:12", "/etc"),
            ("docker://registry:5000/team/app:1.2", "x"),
            ("docker://busybox", "x"),
        ] {
            let expected = Location::Remote(Remote { selector: selector.into(), path: path.into() });
            assert_eq!(Location::parse(format!("{selector}:{path}").as_ref()).unwrap(), expected);
        }
        for path in ["file", "./a:b", "/a:b", "logs/12:00", ":odd"] {
            assert_eq!(Location::parse(path.as_ref()).unwrap(), Location::Here(path.into()));
        }
    }
}
