//! Walks the syntax tree down to its simple commands.

use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::{Input, Judge, Risk, words::Word};

/// What each node costs of the budget.
const NODE_COST: usize = 16;
/// A loop over more values is judged once, with its variable unknown.
const MOST_ROUNDS: usize = 16;

/// Variables that make other programs run code.
const CODE_VARIABLES: &str = "LD_PRELOAD LD_AUDIT BASH_ENV PROMPT_COMMAND PS4 SHELLOPTS GIT_SSH GIT_SSH_COMMAND \
    GIT_EXTERNAL_DIFF GIT_ASKPASS GIT_EXEC_PATH GIT_CONFIG_COUNT GIT_CONFIG_PARAMETERS LESSOPEN LESSCLOSE SUDO_ASKPASS \
    SSH_ASKPASS PERL5OPT TAR_OPTIONS RSYNC_RSH DYLD_INSERT_LIBRARIES";
/// Variables that decide which program or settings a name stands for.
const LOOKUP_VARIABLES: &str = "PATH LD_LIBRARY_PATH PYTHONPATH NODE_OPTIONS HOME CDPATH";

/// A node with the text that it was parsed from.
#[derive(Clone, Copy)]
pub(super) struct Syntax<'t> {
    pub node: Node<'t>,
    pub source: &'t str,
}

impl<'t> Syntax<'t> {
    pub fn kind(self) -> &'t str {
        self.node.kind()
    }

    pub fn text(self) -> &'t str {
        self.source.get(self.node.byte_range()).unwrap_or_default()
    }

    pub fn children(self) -> Vec<Self> {
        self.node.children(&mut self.node.walk()).map(|node| Self { node, ..self }).collect()
    }

    pub fn named_children(self) -> Vec<Self> {
        let mut children = self.children();
        children.retain(|child| child.node.is_named() && child.kind() != "comment");
        children
    }

    pub fn field(self, name: &str) -> Option<Self> {
        self.node.child_by_field_name(name).map(|node| Self { node, ..self })
    }

    pub fn fields(self, name: &str) -> Vec<Self> {
        self.node.children_by_field_name(name, &mut self.node.walk()).map(|node| Self { node, ..self }).collect()
    }

    pub fn is_redirect(self) -> bool {
        self.kind().ends_with("_redirect")
    }
}

fn parse(source: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    // Recovering from errors is what can take long, and its result would not be used.
    let mut stop_at_error =
        |state: &ParseState| if state.has_error() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let options = ParseOptions::new().progress_callback(&mut stop_at_error);
    let mut read = |at: usize, _| source.as_bytes().get(at..).unwrap_or_default();
    parser.parse_with_options(&mut read, None, Some(options)).filter(|tree| !tree.root_node().has_error())
}

impl Judge {
    pub(super) fn script(&mut self, source: &str, input: &Input) {
        // Parsing costs more than looking.
        self.descend(source.len().saturating_mul(4), |judge| match parse(source) {
            Some(tree) => judge.statement(Syntax { node: tree.root_node(), source }, input, &[]),
            None => judge.unparsed(),
        });
    }

    pub(super) fn unparsed(&mut self) {
        self.ask_regardless("cannot be parsed");
    }

    /// `redirects` were written after `syntax`. The grammar hangs them on a whole list, the shell on its last command.
    pub(super) fn statement(&mut self, syntax: Syntax, input: &Input, redirects: &[Syntax]) {
        self.descend(NODE_COST, |judge| match syntax.kind() {
            "command" => judge.simple_command(syntax, input, redirects),
            "list" | "negated_command" => {
                if let Some((last, others)) = syntax.named_children().split_last() {
                    others.iter().for_each(|other| judge.statement(*other, input, &[]));
                    judge.statement(*last, input, redirects);
                }
            }
            "pipeline" => judge.pipeline(syntax, input, redirects),
            "redirected_statement" => {
                let (mut own, body): (Vec<_>, Vec<_>) =
                    syntax.named_children().into_iter().partition(|child| child.is_redirect());
                own.extend(redirects);
                match body.first() {
                    Some(body) => judge.statement(*body, input, &own),
                    None => judge.redirected(&own, input, |judge, _, more| judge.command(more, &Input::Nothing, &own)),
                }
            }
            _ => judge.redirected(redirects, input, |judge, input, _| judge.compound(syntax, input)),
        });
    }

    fn pipeline(&mut self, syntax: Syntax, input: &Input, redirects: &[Syntax]) {
        let (stages, mut input) = (syntax.named_children(), input.clone());
        for (index, stage) in stages.iter().enumerate() {
            let (first_step, is_last) = (self.judgement.commands.len(), index + 1 == stages.len());
            self.subshell(|judge| judge.statement(*stage, &input, if is_last { redirects } else { &[] }));
            let echoed = match self.judgement.commands.get(first_step..) {
                Some([only]) => only.spellings.first().and_then(|spelling| spelling.strip_prefix("echo ")),
                _ => None,
            };
            input = echoed
                .map_or(Input::Unseen, |text| Input::Echoed(Word { text: text.into(), opaque: text.contains('$') }));
        }
    }

    fn compound(&mut self, syntax: Syntax, input: &Input) {
        let children = |judge: &mut Self, input: &Input| {
            syntax.named_children().into_iter().for_each(|child| judge.statement(child, input, &[]));
        };
        match syntax.kind() {
            "subshell" | "command_substitution" => self.subshell(|judge| children(judge, input)),
            "process_substitution" => self.subshell(|judge| children(judge, &Input::Unseen)),
            "variable_assignment" => {
                let value = syntax.field("value").map(|value| self.word(value)).unwrap_or_default();
                if let Some(name) = syntax.field("name") {
                    self.statement(name, input, &[]);
                    self.assign(name.text(), value, syntax.children().iter().any(|child| child.kind() == "+="));
                }
            }
            "for_statement" => self.for_loop(syntax, input),
            "function_definition" => {
                let name = syntax.field("name").map(Syntax::text).unwrap_or_default();
                self.functions.insert(name.to_owned(), false);
                children(self, &Input::Unseen);
                self.functions.insert(name.to_owned(), true);
            }
            // Inside single brackets this is a redirection, though the grammar reads a comparison.
            "test_command" if !syntax.text().starts_with("[[") && syntax.text().contains(" >") => self.unparsed(),
            "word" | "regex" | "extglob_pattern" | "string" | "concatenation" => drop(self.word(syntax)),
            _ if syntax.is_redirect() => self.redirected(&[syntax], input, |_, _, _| {}),
            _ => children(self, input),
        }
    }

    fn for_loop(&mut self, syntax: Syntax, input: &Input) {
        let (Some(variable), Some(body)) = (syntax.field("variable"), syntax.field("body")) else { return };
        let values = self.words(&syntax.fields("value"));
        let rounds = match values.len() {
            1..=MOST_ROUNDS => values.into_iter().map(Some).collect(),
            _ => vec![None],
        };
        for value in rounds {
            self.scope.variables.insert(variable.text().to_owned(), value);
            self.statement(body, input, &[]);
        }
    }

    pub(super) fn assign(&mut self, name: &str, value: Word, appends: bool) {
        let is_among = |names: &str| names.split(' ').any(|known| known == name);
        let is_viewer = name.ends_with("PAGER") || name.ends_with("EDITOR") || name == "VISUAL";
        let plain_viewer = ["", "cat", "less", "more", "true", "vi", "vim", "nano"].contains(&value.text.as_str());
        let spelling = || Some(format!("{name}={}", value.text));
        if is_among(CODE_VARIABLES) || (is_viewer && !plain_viewer) {
            self.step(spelling(), |judge| judge.ask(name, "makes other programs run code"));
        } else if is_among(LOOKUP_VARIABLES) {
            self.step(spelling(), |judge| judge.raise(Risk::Changes));
        }
        // Which of two assignments holds depends on branches that are not followed here.
        let differs = self.scope.variables.get(name).is_some_and(|old| old.as_ref() != Some(&value));
        self.scope.variables.insert(name.to_owned(), (!differs && !appends).then_some(value));
    }

    fn simple_command(&mut self, syntax: Syntax, input: &Input, outer: &[Syntax]) {
        let (mut words, mut redirects) = (Vec::new(), Vec::new());
        for child in syntax.children() {
            match child.kind() {
                "variable_assignment" | "subshell" | "comment" => self.statement(child, input, &[]),
                _ if child.is_redirect() => redirects.push(child),
                _ => words.push(child),
            }
        }
        redirects.extend(outer);
        let mut words = self.words(&words);
        self.redirected(&redirects, input, |judge, input, more| {
            words.extend(more);
            judge.command(words, input, &redirects);
        });
    }

    fn command(&mut self, words: Vec<Word>, input: &Input, redirects: &[Syntax]) {
        let texts: Vec<_> = words.iter().take(3).map(|word| word.text.as_str()).collect();
        if matches!(
            texts[..],
            [] | [":" | "true"]
                | ["echo", "-n"]
                | ["printf", ""]
                | ["yes", ..]
                | ["cat", "/dev/null" | "/dev/zero" | "/dev/urandom"]
        ) {
            self.emptied(redirects);
        }
        if !words.is_empty() {
            self.step(None, |judge| judge.program(&words, input));
        }
    }
}
