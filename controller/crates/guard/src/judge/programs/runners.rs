//! Programs that run other programs.

use super::Call;
use crate::judge::{
    Input, Judge, Risk,
    paths::{self, Access},
    table::Line,
    words::Word,
};

/// Stands for the arguments that `xargs` reads.
const READ_ARGUMENT: &str = "$INPUT";

fn words_from<'c>(call: &Call<'c>, line: &Line) -> &'c [Word] {
    call.arguments.starting_at(line.detail.parse().unwrap_or(0))
}

/// The operands from some position on are a command, perhaps after assignments.
pub(super) fn run(judge: &mut Judge, call: &Call, line: &Line) {
    let mut words = words_from(call, line);
    while let Some((first, rest)) = words.split_first() {
        match first.text.split_once('=') {
            Some((name, value)) if !name.contains(['/', ' ', '$']) => judge.assign(name, first.part(value), false),
            _ if first.text == "-" => {}
            _ => break,
        }
        words = rest;
    }
    judge.program(words, call.input);
}

/// An option's value, or the operands from some position on, are shell text.
pub(super) fn script(judge: &mut Judge, call: &Call, line: &Line) {
    let texts = match line.detail.parse::<usize>() {
        Ok(_) => vec![Word::joined(words_from(call, line))],
        Err(_) => call.select(line.detail.trim_start_matches('#')),
    };
    for text in texts {
        shell_text(judge, call, &text, call.input);
    }
}

fn shell_text(judge: &mut Judge, call: &Call, text: &Word, input: &Input) {
    if call.program == "eval" {
        judge.script(&text.text, input);
    } else {
        judge.subshell(|judge| judge.script(&text.text, input));
    }
    // What is pasted into shell text is run as well. Plain variables are usual there; another command's output is not.
    if text.opaque && (call.program == "eval" || text.text.contains("$(") || text.text.contains('`')) {
        judge.ask(call.program, "runs text that is known only when it runs");
    }
}

/// A shell that reads its commands from its input.
pub(super) fn shell(judge: &mut Judge, call: &Call, line: &Line) {
    match call.input {
        Input::Text(text) => shell_text(judge, call, text, &Input::Unseen),
        Input::Echoed(text) => {
            judge.ask(call.program, "runs text that is piped into it");
            // So that deny rules see its commands.
            shell_text(judge, call, text, &Input::Unseen);
        }
        _ => interpreter(judge, call, line),
    }
}

/// A program that obeys its input, in a language that is not judged. What is typed into it later is asked about then.
pub(super) fn interpreter(judge: &mut Judge, call: &Call, _: &Line) {
    match call.input {
        Input::Nothing => judge.raise(Risk::Changes),
        _ => judge.ask(call.program, "runs what it is given as input"),
    }
}

pub(super) fn find(judge: &mut Judge, call: &Call, _: &Line) {
    let words = call.arguments.words;
    let starts = words.iter().skip_while(|word| ["-H", "-L", "-P"].contains(&word.text.as_str()));
    let mut starts: Vec<_> = starts.take_while(|word| !word.text.starts_with(['-', '(', '!'])).cloned().collect();
    if starts.is_empty() {
        starts.push(Word::literal("."));
    }
    let (mut rest, mut previous) = (words.iter(), "-");
    while let Some(word) = rest.next() {
        match word.text.as_str() {
            "-delete" => judge.ask("find", "deletes files"),
            "-fprint" | "-fprint0" | "-fprintf" | "-fls" => {
                rest.next().into_iter().for_each(|file| judge.write(file, Access::Write))
            }
            "-exec" | "-execdir" | "-ok" | "-okdir" => {
                let command: Vec<_> =
                    rest.by_ref().take_while(|word| word.text != ";" && word.text != "+").cloned().collect();
                for start in &starts {
                    let found =
                        Word { text: format!("{}/*/*", start.text.trim_end_matches('/')), opaque: start.opaque };
                    run_with(judge, &command, "{}", &found);
                }
            }
            _ if word.is_unknown() && !previous.starts_with('-') => {
                judge.ask("find", "is given an action that cannot be seen")
            }
            _ => {}
        }
        previous = &word.text;
    }
}

pub(super) fn xargs(judge: &mut Judge, call: &Call, _: &Line) {
    let (mut command, read) = (call.arguments.starting_at(0).to_vec(), Word::unknown(READ_ARGUMENT));
    let placeholder = call.arguments.values("-I|-i|--replace").next().map(|word| word.text.as_str());
    if placeholder.is_none() && !command.is_empty() {
        command.push(read.clone());
    }
    run_with(judge, &command, placeholder.filter(|text| !text.is_empty()).unwrap_or("{}"), &read);
}

fn run_with(judge: &mut Judge, command: &[Word], placeholder: &str, value: &Word) {
    let growth = |word: &Word| word.text.len() + word.text.matches(placeholder).count() * value.text.len();
    if judge.budget == 0 || !judge.spend(command.iter().map(growth).sum()) {
        return;
    }
    let filled = |word: &Word| Word {
        text: word.text.replace(placeholder, &value.text),
        opaque: word.opaque || (value.opaque && word.text.contains(placeholder)),
    };
    let words: Vec<_> = command.iter().map(filled).collect();
    judge.step(None, |judge| judge.program(&words, &Input::Nothing));
}

pub(super) fn change_directory(judge: &mut Judge, call: &Call, _: &Line) {
    let place = call.arguments.operands().next().cloned().unwrap_or_else(|| Word::literal("~"));
    let goes_back = place.text == "-" || call.program == "popd";
    let directory = paths::resolve_word(&place, judge.scope.directory.as_deref());
    // No real path is longer, and every later word is resolved against this one.
    judge.scope.directory = directory.filter(|directory| !goes_back && directory.len() <= 4096);
}
