//! Judges one program with its arguments, by its entry in the tables.

mod filters;
mod queries;
mod runners;
mod verbs;

use super::{
    Input, Judge, Risk,
    arguments::Arguments,
    paths::Access,
    table::{Entry, Line},
    words::Word,
};

/// A program named by a path is taken for what its name says only in these directories.
const PROGRAM_DIRECTORIES: &str =
    "/bin /sbin /usr/bin /usr/sbin /usr/local/bin /usr/local/sbin /snap/bin /opt/homebrew/bin";
const SCRIPT_ENDINGS: [&str; 7] = [".sh", ".bash", ".py", ".pl", ".rb", ".js", ".php"];

struct Call<'c> {
    program: &'c str,
    arguments: Arguments<'c>,
    input: &'c Input,
}

type Action = fn(&mut Judge, &Call, &Line);

/// What a line of a table can say, and whether that ends the entry.
const ACTIONS: &[(&str, bool, Action)] = &[
    ("read", true, |_, _, _| {}),
    ("change", true, |judge, _, _| judge.raise(Risk::Changes)),
    ("ask", true, |judge, call, line| judge.ask(call.program, line.detail)),
    ("verbs", true, |judge, call, _| judge.raise(verbs::of_known(call))),
    ("alter", false, |judge, _, _| judge.raise(Risk::Changes)),
    ("write", false, |judge, call, line| judge.write_all(call, line.detail, Access::Write)),
    ("append", false, |judge, call, line| judge.write_all(call, line.detail, Access::Append)),
    ("take", false, |judge, call, line| judge.write_all(call, line.detail, Access::Take)),
    ("run", true, runners::run),
    ("script", true, runners::script),
    ("shell", true, runners::shell),
    ("interpreter", true, runners::interpreter),
    ("find", true, runners::find),
    ("xargs", true, runners::xargs),
    ("cd", true, runners::change_directory),
    ("sed", true, filters::sed),
    ("awk", true, filters::awk),
    ("sql", true, queries::sql),
    ("mongo", true, queries::mongo),
];

#[cfg(test)]
pub(super) fn is_action(name: &str) -> bool {
    ACTIONS.iter().any(|(action, ..)| *action == name)
}

impl Judge {
    /// Judges `words` as part of the current step.
    pub(super) fn program(&mut self, words: &[Word], input: &Input) {
        let Some((name, arguments)) = words.split_first() else { return };
        let program = match name.text.rsplit_once('/') {
            Some((directory, program)) if PROGRAM_DIRECTORIES.split(' ').any(|known| known == directory) => program,
            _ => &name.text,
        };
        let spelling = arguments.iter().fold(program.to_owned(), |text, word| text + " " + &word.text);
        self.descend(spelling.len(), |judge| {
            if let Some(command) = judge.current.and_then(|index| judge.judgement.commands.get_mut(index)) {
                command.spellings.push(spelling);
            }
            if name.opaque || (program.contains(['*', '?', '[', '{', '$']) && program != "[") {
                judge.ask(program, "names a program that is known only when it runs");
            } else if program.contains('/')
                || (SCRIPT_ENDINGS.iter().any(|ending| program.ends_with(ending)) && !Entry::exists(program))
            {
                judge.ask(program, "is a script or program whose content cannot be seen");
            } else {
                judge.named_program(program, arguments, input);
            }
        });
    }

    fn named_program(&mut self, program: &str, words: &[Word], input: &Input) {
        let (entry, function) = (Entry::of(program), self.functions.get(program).copied());
        if function == Some(false) {
            return self.ask(program, "is a function that calls itself");
        }
        // A function's body was judged where it was defined.
        if (function.is_some() && entry.is_none())
            || matches!(words, [only] if only.text == "--version" || only.text == "--help")
        {
            return;
        }
        let arguments =
            Arguments::parse(words, entry.map_or("", Entry::valued_options), entry.is_some_and(Entry::is_ordered));
        let call = Call { program, arguments, input };
        for line in entry.into_iter().flat_map(Entry::lines).filter(|line| line.applies_to(&call.arguments)) {
            if let Some((_, is_final, action)) = ACTIONS.iter().find(|(name, ..)| *name == line.action) {
                action(self, &call, &line);
                if *is_final {
                    return;
                }
            }
        }
        if entry.is_some() && call.arguments.operands().next().is_some_and(Word::is_unknown) {
            return self.ask(program, "is given a subcommand that is known only when it runs");
        }
        if entry.is_none() && words.is_empty() && self.is_under_sudo() {
            return self.ask(program, "is not known, and runs as root");
        }
        self.raise(verbs::of_unknown(&call));
    }

    fn is_under_sudo(&self) -> bool {
        let command = self.current.and_then(|index| self.judgement.commands.get(index));
        command.is_some_and(|command| command.spellings.iter().any(|spelling| spelling.starts_with("sudo ")))
    }

    fn write_all(&mut self, call: &Call, place: &str, access: Access) {
        for path in call.select(place).iter().filter(|path| path.text != "-") {
            // `host:/path` is judged as that path.
            let remote = path.text.split_once(':').filter(|(host, _)| !host.contains('/'));
            self.write(&remote.map_or_else(|| path.clone(), |(_, rest)| path.part(rest)), access);
        }
    }
}

impl Call<'_> {
    /// The arguments that a table's line points at.
    fn select(&self, place: &str) -> Vec<Word> {
        let operands: Vec<_> = self.arguments.operands().cloned().collect();
        let (last, others) = operands.split_last().map_or((None, &[][..]), |(last, others)| (Some(last), others));
        match place {
            "here" => vec![Word::literal(".")],
            "sources" => others.to_vec(),
            // The last operand may be a directory, in which the others keep their names.
            "destination" => last.map_or_else(Vec::new, |last| {
                let inside = |source: &Word| Word {
                    text: format!("{}/{}", last.text, source.text.rsplit('/').next().unwrap_or_default()),
                    opaque: last.opaque,
                };
                let inside = others.iter().map(inside).filter(|_| !last.text.starts_with("/dev/"));
                [last.clone()].into_iter().chain(inside).collect()
            }),
            _ if place.starts_with('-') => self.arguments.values(place).cloned().collect(),
            _ if place.ends_with('=') => {
                operands.iter().filter_map(|word| Some(word.part(word.text.strip_prefix(place)?))).collect()
            }
            _ => {
                let count = if place.ends_with("..") { usize::MAX } else { 1 };
                operands.iter().skip(place.trim_end_matches('.').parse().unwrap_or(0)).take(count).cloned().collect()
            }
        }
    }
}
