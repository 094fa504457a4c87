//! A command's output, passed on as it comes.

use std::collections::HashMap;

use posel_proto::{Channel, OutputEvent};

use super::screen::{Output, STDERR, STDOUT};
use super::style::{ACCENT, paint};
use super::text::{self, Cleaner};
use crate::error::Result;

/// A longer line is broken, so that memory stays flat.
const LONGEST_LINE_BYTES: usize = 1 << 20;

fn output_for(channel: Channel) -> &'static Output {
    match channel {
        Channel::Stdout => &STDOUT,
        Channel::Stderr => &STDERR,
    }
}

/// One command's output: byte for byte into a pipe or a file, and cleaned for a terminal.
#[derive(Default)]
pub struct Pipe {
    stdout: Cleaner,
    stderr: Cleaner,
    pub is_used: bool,
}

impl Pipe {
    pub fn write(&mut self, channel: Channel, data: &[u8]) -> Result<()> {
        self.is_used = true;
        let output = output_for(channel);
        let cleaner = if channel == Channel::Stdout { &mut self.stdout } else { &mut self.stderr };
        if output.is_terminal { output.write(cleaner.push(data).as_bytes()) } else { output.write(data) }
    }
}

/// The output of many targets, in whole lines that each start with their target.
#[derive(Default)]
pub struct PrefixedLines {
    unfinished: HashMap<(String, Channel), Vec<u8>>,
}

impl PrefixedLines {
    pub fn write(&mut self, chunk: &OutputEvent) -> Result<()> {
        let unfinished = self.unfinished.entry((chunk.target.clone(), chunk.channel())).or_default();
        let (whole, rest) = match chunk.data.iter().rposition(|&byte| byte == b'\n') {
            Some(end) => chunk.data.split_at(end + 1),
            None if unfinished.len() >= LONGEST_LINE_BYTES => (&[][..], &chunk.data[..]),
            None => {
                unfinished.extend_from_slice(&chunk.data);
                return Ok(());
            }
        };
        unfinished.extend_from_slice(whole);
        print_lines(&chunk.target, chunk.channel(), &std::mem::replace(unfinished, rest.to_vec()))
    }

    /// Prints a target's last lines, which had no newline.
    pub fn finish(&mut self, target: &str) -> Result<()> {
        [Channel::Stdout, Channel::Stderr].into_iter().try_for_each(|channel| {
            print_lines(target, channel, &self.unfinished.remove(&(target.to_owned(), channel)).unwrap_or_default())
        })
    }
}

fn print_lines(target: &str, channel: Channel, bytes: &[u8]) -> Result<()> {
    let prefix = paint(ACCENT, format!("{}:", text::one_line(target)));
    let lines: Vec<String> = text::clean(bytes).lines().map(|line| format!("{prefix} {line}")).collect();
    if lines.is_empty() { Ok(()) } else { output_for(channel).line(&lines.join("\n")) }
}
