//! Redirections: the files that they write, and the input that they give.

use super::{
    Input, Judge, Risk,
    paths::{self, Access},
    syntax::Syntax,
    words::Word,
};

impl Judge {
    /// Judges `redirects`, and `body` with its input and with the arguments that stood among them (`rm >log -r x`).
    pub(super) fn redirected(
        &mut self,
        redirects: &[Syntax],
        input: &Input,
        body: impl FnOnce(&mut Self, &Input, Vec<Word>),
    ) {
        let (mut own_input, mut arguments, mut followers) = (None, Vec::new(), Vec::new());
        let mut pending: Vec<_> = redirects.iter().rev().copied().collect();
        while let Some(redirect) = pending.pop() {
            match redirect.kind() {
                "file_redirect" => {
                    let mut words = self.words(&redirect.fields("destination")).into_iter();
                    if let Some(file) = words.next() {
                        own_input = self.file_redirect(operator(redirect), &file).or(own_input);
                    }
                    arguments.extend(words);
                }
                "herestring_redirect" => {
                    own_input = redirect.named_children().pop().map(|text| Input::Text(self.word(text)))
                }
                // The grammar puts the rest of a here-document's first line inside it.
                _ => {
                    own_input = Some(Input::Text(self.here_document(redirect)));
                    arguments.extend(self.words(&redirect.fields("argument")));
                    pending.extend(redirect.fields("redirect").into_iter().rev());
                    followers.extend(redirect.named_children().into_iter().filter(|child| child.kind() == "pipeline"));
                    followers.extend(redirect.field("right"));
                }
            }
        }
        body(self, own_input.as_ref().unwrap_or(input), arguments);
        for follower in followers {
            self.statement(follower, &Input::Unseen, &[]);
        }
    }

    /// For redirections of a command that prints nothing or endless filler, which can only destroy a file.
    pub(super) fn emptied(&mut self, redirects: &[Syntax]) {
        for redirect in redirects.iter().filter(|redirect| matches!(operator(**redirect), ">" | ">|")) {
            if let Some(file) = redirect.field("destination").map(Syntax::text).filter(|file| *file != "/dev/null") {
                self.step(Some(format!("> {file}")), |judge| judge.ask("the command wipes", file));
            }
        }
    }

    /// Gives the new input, if this sets one.
    fn file_redirect(&mut self, operator: &str, file: &Word) -> Option<Input> {
        let is_descriptor =
            operator.contains('&') && file.text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        if operator.starts_with('<') {
            return Some(if file.text == "/dev/null" { Input::Nothing } else { Input::Unseen });
        }
        if !is_descriptor {
            let access = if operator.ends_with(">>") { Access::Append } else { Access::Write };
            match paths::write_risk(file, self.scope.directory.as_deref(), access) {
                Risk::ReadOnly => {}
                risk => self.step(Some(format!("{operator} {}", file.text)), |judge| judge.raise(risk)),
            }
        }
        None
    }

    fn here_document(&mut self, redirect: Syntax) -> Word {
        let child = |kind| redirect.named_children().into_iter().find(|child| child.kind() == kind);
        let Some(body) = child("heredoc_body") else { return Word::default() };
        if child("heredoc_start").is_some_and(|start| start.text().contains(['\'', '"', '\\'])) {
            return Word::literal(body.text());
        }
        self.interpolated(body, body.node.byte_range())
    }
}

fn operator<'t>(redirect: Syntax<'t>) -> &'t str {
    redirect.children().into_iter().find(|child| !child.node.is_named()).map(Syntax::kind).unwrap_or_default()
}
