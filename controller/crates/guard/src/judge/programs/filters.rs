//! `sed` and `awk`, which only read unless their script says otherwise.

use std::str::Chars;

use super::Call;
use crate::judge::{Judge, paths::Access, table::Line, words::Word};

/// The scripts, and the files that they are applied to.
fn scripts_and_files(call: &Call, options: &str) -> (Vec<Word>, Vec<Word>) {
    if call.arguments.has(options) {
        (call.select(options), call.select("0.."))
    } else {
        (call.select("0"), call.select("1.."))
    }
}

pub(super) fn sed(judge: &mut Judge, call: &Call, _: &Line) {
    let (scripts, files) = scripts_and_files(call, "-e|--expression");
    if call.arguments.has("-i") || call.arguments.has_abbreviated("--in-place") {
        files.iter().for_each(|file| judge.write(file, Access::Write));
    }
    for script in scripts {
        // `${line}p` is an address and a command; `$script` could be anything.
        if script.is_unknown() && !script.text.ends_with("}p") {
            judge.ask("sed", "runs a script that cannot be seen");
        }
        let mut chars = script.text.chars();
        while let Some(command) = next_sed_command(&mut chars) {
            let rest_of_line: String = chars.by_ref().take_while(|c| *c != '\n').collect();
            match command {
                'e' => judge.ask("sed", "runs commands"),
                'w' | 'W' => judge.write(&script.part(rest_of_line.trim()), Access::Write),
                _ => {}
            }
        }
    }
}

/// Reads up to the next command, or flag of `s`, that takes the rest of its line.
fn next_sed_command(chars: &mut Chars) -> Option<char> {
    loop {
        match chars.next()? {
            '/' => skip_to('/', chars),
            '\\' => skip_to(chars.next()?, chars),
            's' | 'y' => {
                let delimiter = chars.next()?;
                skip_to(delimiter, chars);
                skip_to(delimiter, chars);
                if let flag @ ('e' | 'w') = chars.find(|c| ";}\new".contains(*c))? {
                    return Some(flag);
                }
            }
            ':' | 'b' | 't' | 'T' => drop(chars.find(|c| ";\n".contains(*c))),
            // A shell variable that stands for a line number.
            '$' if chars.as_str().starts_with('{') => skip_to('}', chars),
            command @ ('e' | 'w' | 'W' | 'a' | 'i' | 'c' | 'r' | 'R' | '#') => return Some(command),
            _ => {}
        }
    }
}

fn skip_to(delimiter: char, chars: &mut Chars) {
    while let Some(c) = chars.next().filter(|c| *c != delimiter) {
        if c == '\\' {
            chars.next();
        }
    }
}

pub(super) fn awk(judge: &mut Judge, call: &Call, _: &Line) {
    let (programs, files) = scripts_and_files(call, "-e|--source");
    if call.arguments.has("-i|--include") {
        files.iter().for_each(|file| judge.write(file, Access::Write));
    }
    for program in programs {
        let code = without_literals(&program.text);
        let pipes = code.replace("||", "").contains('|');
        if program.is_unknown() || pipes || code.contains("system(") || code.contains('@') {
            judge.ask(call.program, "runs commands");
        } else if code
            .split([';', '}', '\n'])
            .filter_map(|statement| statement.split_once("print"))
            .any(|(_, rest)| redirects(rest))
        {
            judge.ask(call.program, "writes to files that its program names");
        }
    }
}

/// An awk program without its strings, regular expressions and spaces.
fn without_literals(program: &str) -> String {
    let (mut code, mut chars) = (String::new(), program.chars());
    while let Some(c) = chars.next() {
        // After a value, a slash divides.
        let follows_value = code.ends_with(|last: char| last.is_alphanumeric() || ")]\"".contains(last));
        if c == '"' || (c == '/' && !follows_value) {
            skip_to(c, &mut chars);
            code.push('"');
        } else if c != ' ' {
            code.push(c);
        }
    }
    code
}

/// Whether the arguments of a `print` have a `>` outside parentheses.
fn redirects(arguments: &str) -> bool {
    let mut depth = 0_isize;
    arguments.chars().any(|c| {
        depth += isize::from(c == '(') - isize::from(c == ')');
        c == '>' && depth <= 0
    })
}
