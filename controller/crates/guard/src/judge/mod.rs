//! Judges what a shell command would do, without running it.
//!
//! `syntax` walks the parsed text and `words` undoes its quoting. Each simple command then goes to `programs`,
//! which looks it up in `tables/`. `paths` knows which files matter.

mod arguments;
mod paths;
mod programs;
mod redirects;
mod syntax;
mod table;
mod words;

use std::collections::HashMap;

use words::Word;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Risk {
    /// Known to change nothing.
    ReadOnly,
    /// May change something, with no sign of harm.
    Changes,
    /// Needs a yes, for the reason given.
    Dangerous(String),
}

#[derive(Debug, Clone)]
pub struct Judgement {
    /// The highest risk of any part.
    pub risk: Risk,
    pub commands: Vec<SimpleCommand>,
}

/// One step of a command line, as rules see it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SimpleCommand {
    /// Its words without quoting, with and without each wrapper: `sudo rm x`, `rm x`.
    /// Empty for what no pattern can stand for, such as text that did not parse.
    pub spellings: Vec<String>,
    pub read_only: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Surroundings<'a> {
    /// Where the command starts. Empty for the home directory.
    pub directory: &'a str,
    /// Absolute paths of Posel's own configuration, secrets and database.
    pub protected: &'a [String],
}

impl Judgement {
    /// For a call that is no shell command. Rules' command patterns are matched against `subject`.
    pub fn plain(risk: Risk, subject: &str) -> Self {
        let command = SimpleCommand { spellings: vec![subject.to_owned()], read_only: risk == Risk::ReadOnly };
        Self { risk, commands: vec![command] }
    }

    pub fn of_write(path: &str, surroundings: &Surroundings) -> Self {
        Self::plain(judge_write(path, surroundings), path)
    }
}

/// The judgement of several things that are done together.
impl FromIterator<Self> for Judgement {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let mut whole = Self { risk: Risk::ReadOnly, commands: Vec::new() };
        for part in parts {
            whole.risk.raise(part.risk);
            whole.commands.extend(part.commands);
        }
        whole
    }
}

impl Risk {
    /// Of two dangers, the first one's reason is kept.
    fn raise(&mut self, other: Self) {
        if other != Self::ReadOnly && !matches!(self, Self::Dangerous(_)) {
            *self = other;
        }
    }
}

pub fn judge_command(command: &str, surroundings: &Surroundings) -> Judgement {
    judge_with_input(command, &Input::Nothing, surroundings)
}

/// Judges typing `text` into a job that runs `command`.
///
/// A shell may be in the middle of a line, so text typed into anything that obeys its input is never taken for harmless.
pub fn judge_input(command: &str, text: &str, surroundings: &Surroundings) -> Judgement {
    // Pagers and editors run a command after `!`.
    let escapes = text.trim_start_matches(':').starts_with('!');
    if text.is_empty()
        || !(escapes || matches!(judge_with_input(command, &Input::Unseen, surroundings).risk, Risk::Dangerous(_)))
    {
        return Judgement::plain(Risk::Changes, text);
    }
    let risk = Risk::Dangerous("it is typed into a job that may run it".to_owned());
    let typing = Judgement { risk, commands: vec![SimpleCommand { spellings: Vec::new(), read_only: false }] };
    // The text's own commands are there for deny rules.
    [typing, judge_command(text, surroundings)].into_iter().collect()
}

fn judge_with_input(command: &str, input: &Input, surroundings: &Surroundings) -> Judgement {
    let mut judge = Judge {
        protected: paths::Protected::new(surroundings.protected),
        scope: Scope { directory: paths::starting_directory(surroundings), variables: HashMap::new() },
        functions: HashMap::new(),
        judgement: Judgement { risk: Risk::ReadOnly, commands: Vec::new() },
        current: None,
        depth: 0,
        budget: BUDGET,
    };
    judge.script(command, input);
    judge.judgement
}

/// The risk of a file tool's writing to `path`.
pub fn judge_write(path: &str, surroundings: &Surroundings) -> Risk {
    if paths::is_protected(path, surroundings) {
        return Risk::Dangerous(format!("{path} is one of Posel's own files"));
    }
    paths::write_risk(&Word::literal(path), paths::starting_directory(surroundings).as_deref(), paths::Access::Write)
}

/// The work allowed for one judgement, in bytes of text looked at.
const BUDGET: usize = 1 << 20;
const DEEPEST: usize = 200;

/// What a command finds on its standard input.
#[derive(Clone)]
enum Input {
    Nothing,
    /// A here-document or here-string.
    Text(Word),
    /// The output of `echo`.
    Echoed(Word),
    Unseen,
}

/// The state that a subshell does not hand back.
#[derive(Clone)]
struct Scope {
    /// `None` after a `cd` to a place that cannot be seen.
    directory: Option<String>,
    /// `None` for a variable that has been given differing values.
    variables: HashMap<String, Option<Word>>,
}

struct Judge {
    protected: paths::Protected,
    scope: Scope,
    /// The functions defined so far, and whether the definition is complete.
    functions: HashMap<String, bool>,
    judgement: Judgement,
    /// The index of the simple command being judged.
    current: Option<usize>,
    depth: usize,
    budget: usize,
}

impl Judge {
    fn raise(&mut self, risk: Risk) {
        if risk == Risk::ReadOnly {
            return;
        }
        if let Some(command) = self.current.and_then(|index| self.judgement.commands.get_mut(index)) {
            command.read_only = false;
        }
        self.judgement.risk.raise(risk);
    }

    fn ask(&mut self, program: &str, reason: &str) {
        self.raise(Risk::Dangerous(format!("{program} {reason}")));
    }

    /// Judges something as a step of its own, which allow rules must cover separately.
    fn step<T>(&mut self, spelling: Option<String>, judge: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.current.replace(self.judgement.commands.len());
        self.judgement.commands.push(SimpleCommand { spellings: spelling.into_iter().collect(), read_only: true });
        let result = judge(self);
        self.current = outer;
        result
    }

    /// A danger that no command pattern can allow.
    fn ask_regardless(&mut self, reason: &str) {
        self.step(None, |judge| judge.ask("the command", reason));
    }

    /// Goes one level deeper at the given cost, unless that is more than a judgement may take.
    fn descend(&mut self, cost: usize, judge: impl FnOnce(&mut Self)) {
        if self.depth < DEEPEST && self.spend(cost) {
            self.depth += 1;
            judge(self);
            self.depth -= 1;
        } else {
            self.spend(usize::MAX);
        }
    }

    fn spend(&mut self, cost: usize) -> bool {
        if cost >= self.budget && self.budget > 0 {
            self.ask_regardless("is too long or too deeply nested to be judged");
        }
        self.budget = self.budget.saturating_sub(cost);
        self.budget > 0
    }

    fn subshell<T>(&mut self, judge: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        self.spend(
            outer.variables.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, |v| v.text.len())).sum(),
        );
        let result = judge(self);
        self.scope = outer;
        result
    }

    fn write(&mut self, path: &Word, access: paths::Access) {
        self.raise(paths::write_risk(path, self.scope.directory.as_deref(), access));
    }
}
