//! The commands that start with a slash.

use clap::Parser;
use posel_config::suggestion;
use posel_proto::run_request::Resume;
use posel_proto::{ListSessionsRequest, ListToolsRequest, RunRequest, ToolSummary};

use super::{Chat, Next};
use crate::Cli;
use crate::error::{Error, Result, SUCCESS};
use crate::render::markdown::Markdown;
use crate::render::screen;
use crate::render::table::Table;
use crate::render::text;

/// How many sessions `/resume` looks through, and how many it offers.
const SESSIONS_SEARCHED: u32 = 200;
const SESSIONS_OFFERED: usize = 10;
/// An MCP server can have thousands.
const TOOLS_NAMED: usize = 12;

const KEYS: &str = "\
Alt-Enter, or `\\` and Enter, starts a new line. Tab completes a command, and Ctrl-R searches the history. \
Ctrl-C cancels a turn, or clears the line.";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    On,
    Model,
    Tools,
    Jobs,
    Resume,
    New,
    Compact,
    Help,
    Quit,
}

/// Each command's name, its argument, and what it does.
pub const COMMANDS: [(Command, &str, &str, &str); 9] = [
    (Command::On, "/on", "[SELECTOR]", "Show or change the targets"),
    (Command::Model, "/model", "[MODEL]", "Show or change the model"),
    (Command::Tools, "/tools", "[VERB]", "List the tools, or `search`, `enable` or `disable` them"),
    (Command::Jobs, "/jobs", "[VERB JOB]", "List the jobs, read one's `logs`, or `kill` it"),
    (Command::Resume, "/resume", "[ID]", "List sessions, or go on with one"),
    (Command::New, "/new", "", "Start a new session"),
    (Command::Compact, "/compact", "", "Replace the history with a summary"),
    (Command::Help, "/help", "", "Show this list"),
    (Command::Quit, "/quit", "", "Leave, as Ctrl-D does"),
];

impl Command {
    /// A command and its argument, or `None` for a message, such as `/var is full`.
    pub fn parse(line: &str) -> Result<Option<(Self, &str)>> {
        let line = line.trim_end();
        let (word, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let is_name = word.strip_prefix('/').is_some_and(|name| name.chars().all(char::is_alphabetic));
        if !is_name || line.contains('\n') {
            return Ok(None);
        }
        let name = match word.to_lowercase().as_str() {
            "/" => "/help".to_owned(),
            "/exit" => "/quit".to_owned(),
            name => name.to_owned(),
        };
        match COMMANDS.iter().find(|(_, known, ..)| *known == name) {
            Some((_, _, "", _)) if !argument.is_empty() => Err(Error::Usage(format!("{name} takes no argument"))),
            Some((command, ..)) => Ok(Some((*command, argument.trim()))),
            None if argument.trim().contains(' ') => Ok(None),
            None => {
                let hint = suggestion(&name, COMMANDS.iter().map(|(_, name, ..)| *name));
                let hint =
                    if hint.is_empty() { "; /help lists them, and a space before it sends it as text" } else { &hint };
                Err(Error::Usage(format!("there is no command {word}{hint}")))
            }
        }
    }
}

impl Chat<'_> {
    pub(super) async fn obey(&mut self, command: Command, argument: &str) -> Result<Next> {
        let settings = self.settings.clone();
        let argument = argument.to_owned();
        match command {
            Command::On | Command::Model if argument.is_empty() => self.switch(settings).await?,
            Command::On => self.switch(RunRequest { on: argument, ..settings }).await?,
            Command::Model => self.switch(RunRequest { model: argument, ..settings }).await?,
            Command::Tools if argument.is_empty() => self.list_tools().await?,
            Command::Tools => {
                self.run_command("tools", &["search", "enable", "disable"], &argument).await?;
                if argument.starts_with("enable") && self.session().is_some() {
                    screen::progress("A session keeps the tools that it began with: /new starts one with these.");
                }
            }
            Command::Jobs => self.run_command("jobs", &["logs", "kill"], &argument).await?,
            Command::Resume if argument.is_empty() => self.offer_sessions().await?,
            Command::Resume => {
                self.switch(RunRequest { resume: Some(Resume::Session(argument)), ..settings }).await?;
                self.recap().await?;
            }
            Command::New => self.switch(RunRequest { resume: None, ..settings }).await?,
            Command::Compact if self.session().is_none() => screen::progress("There is nothing to compact yet."),
            Command::Compact => return self.turn(RunRequest { compact: true, ..settings }).await,
            Command::Help => help()?,
            Command::Quit => return Ok(Next::Exit(SUCCESS)),
        }
        Ok(Next::Line)
    }

    async fn switch(&mut self, settings: RunRequest) -> Result<()> {
        self.change(settings).await?;
        let session = self.session().map_or("new session".to_owned(), |id| format!("session {id}"));
        screen::progress(&format!("{} · {session}", self.describe()));
        Ok(())
    }

    /// Runs `posel NAME ARGUMENTS`. Verbs that would keep the keyboard, or never end, are left to a shell.
    async fn run_command(&self, name: &str, verbs: &[&str], arguments: &str) -> Result<()> {
        let words = shlex::split(if arguments.is_empty() { "list" } else { arguments });
        let words = words.ok_or_else(|| Error::usage("a quote is not closed"))?;
        let fits = match words.as_slice() {
            [verb, ..] if verb == "list" => true,
            [verb, _, ..] => verbs.contains(&verb.as_str()) && !words.iter().any(|word| word.starts_with('-')),
            _ => false,
        };
        if !fits {
            return Err(Error::Usage(format!("/{name} takes {} and a name, or nothing", verbs.join(" or "))));
        }
        let cli = Cli::try_parse_from(["posel", name].into_iter().chain(words.iter().map(String::as_str)));
        if let Some(command) = cli.map_err(Error::usage)?.command {
            Box::pin(command.run(self.context)).await?;
        }
        Ok(())
    }

    /// A row for each toolset, where `posel tools list` has one for each tool.
    async fn list_tools(&mut self) -> Result<()> {
        let request = ListToolsRequest { toolsets: self.settings.toolsets.clone() };
        let mut tools = self.client.list_tools(request).await?.into_inner().tools;
        tools.retain(|tool| tool.enabled);
        tools.sort_by(|one, other| one.toolset.cmp(&other.toolset));
        let row = |set: &[ToolSummary]| {
            let mut names: Vec<_> = set.iter().take(TOOLS_NAMED).map(|tool| format!("`{}`", tool.name)).collect();
            names.extend((set.len() > TOOLS_NAMED).then(|| format!("and {} more", set.len() - TOOLS_NAMED)));
            Some(format!("| {} | {} |\n", text::one_line(&set.first()?.toolset), text::one_line(&names.join(", "))))
        };
        let rows: String = tools.chunk_by(|one, next| one.toolset == next.toolset).filter_map(row).collect();
        print(&format!("| Toolset | Enabled |\n|---|---|\n{rows}\n`/tools list` also says what is off, and why."))
    }

    async fn offer_sessions(&mut self) -> Result<()> {
        let request = ListSessionsRequest { limit: SESSIONS_SEARCHED, ..Default::default() };
        let sessions = self.client.list_sessions(request).await?.into_inner().sessions;
        let mut table = Table::new(&["ID", "ACTIVE", "TITLE"], "No sessions.");
        for session in sessions.iter().filter(|session| session.kind == "agent").take(SESSIONS_OFFERED) {
            table.row(&[&session.id, &text::ago(session.updated_ms), &session.title]);
        }
        table.print()?;
        screen::progress("/resume takes an id, or its start.");
        Ok(())
    }
}

fn help() -> Result<()> {
    let row = |(_, name, argument, purpose): &(_, &str, &str, &str)| format!("| `{name}` {argument} | {purpose} |\n");
    let page = format!("| Command | Does |\n|---|---|\n{}\n{KEYS}", COMMANDS.iter().map(row).collect::<String>());
    print(&page)
}

fn print(page: &str) -> Result<()> {
    let mut markdown = Markdown::new(false);
    markdown.push(page)?;
    markdown.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_a_message_and_a_typo_is_not() {
        assert_eq!(Command::parse("/on  web*,db ").unwrap(), Some((Command::On, "web*,db")));
        assert_eq!(Command::parse("/EXIT").unwrap(), Some((Command::Quit, "")));
        for message in ["/var is full", "/etc/hosts", " /quit", "/on\nthe second line", "on"] {
            assert_eq!(Command::parse(message).unwrap(), None, "{message:?}");
        }
        for (typo, said) in [("/modle x", "did you mean `/model`"), ("/zzzzzz", "/help"), ("/new one", "no argument")] {
            let error = Command::parse(typo).unwrap_err().to_string();
            assert!(error.contains(said), "{error}");
        }
    }
}
