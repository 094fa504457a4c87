//! Every example in the manual and in `--help` parses.

use std::path::Path;

use clap::{CommandFactory, Parser};
use posel_config::Config;
use pulldown_cmark::{CodeBlockKind, Event, Tag};

use crate::Cli;

/// The code blocks in these languages, of the README and the pages in `docs`.
fn blocks(languages: &[&str]) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let pages = std::fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut blocks = Vec::new();
    for page in pages.filter(|path| path.is_file()).chain([root.join("README.md")]) {
        let text = std::fs::read_to_string(page).unwrap();
        let mut events = pulldown_cmark::TextMergeStream::new(pulldown_cmark::Parser::new(&text));
        while let Some(event) = events.next() {
            if let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event
                && languages.contains(&&*language)
                && let Some(Event::Text(code)) = events.next()
            {
                blocks.push(code.into_string());
            }
        }
    }
    assert!(!blocks.is_empty(), "there is no example in {languages:?}");
    blocks
}

/// The words of each `posel` command in a line of shell.
fn commands(line: &str) -> Vec<Vec<String>> {
    let line = if line.contains("=$(") { line.replace("=$(", "=; ").replace(')', " ;") } else { line.to_owned() };
    let words = shlex::split(&line.replace("; ", " ; ")).unwrap_or_else(|| panic!("bad quotes: {line}"));
    let commands = words.split(|word| ["|", "&&", "&", ";", "do", "$"].contains(&word.as_str()));
    let bare = |words: &[String]| {
        let after_variables = words.iter().skip_while(|word| word.contains('='));
        after_variables.take_while(|word| !word.starts_with(['<', '>'])).cloned().collect::<Vec<_>>()
    };
    commands.map(bare).filter(|words| words.first().is_some_and(|program| program == "posel")).collect()
}

fn assert_parse(lines: impl IntoIterator<Item = String>) {
    let commands: Vec<_> = lines.into_iter().flat_map(|line| commands(&line)).collect();
    assert!(commands.len() > 20);
    let refused = |words: &Vec<String>| {
        let error = Cli::try_parse_from(words).err().filter(clap::Error::use_stderr)?;
        Some(format!("{}\n{error}", words.join(" ")))
    };
    let refusals: Vec<_> = commands.iter().filter_map(refused).collect();
    assert!(refusals.is_empty(), "{}", refusals.join("\n"));
}

fn lines(text: &str) -> Vec<String> {
    text.replace("\\\n", "").lines().map(str::to_owned).collect()
}

#[test]
fn the_manuals_commands_parse() {
    let typed = blocks(&["console"]).into_iter().flat_map(|block| lines(&block)).filter(|line| line.starts_with("$ "));
    assert_parse(blocks(&["sh"]).into_iter().flat_map(|block| lines(&block)).chain(typed));
}

#[test]
fn the_helps_commands_parse() {
    fn examples(command: &clap::Command) -> Vec<String> {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let indented = lines(&help).into_iter().filter(|line| line.starts_with("  "));
        // An explanation follows after a gap.
        let own = indented.filter_map(|line| line.trim().split("  ").next().map(str::to_owned));
        own.filter(|line| line.contains("posel ")).chain(command.get_subcommands().flat_map(examples)).collect()
    }
    assert_parse(examples(&Cli::command()));
}

#[test]
fn the_manuals_configurations_load() {
    for block in blocks(&["yaml"]).into_iter().filter(|block| !block.starts_with("# .")) {
        let names = block.split("${").skip(1).filter_map(|rest| rest.split(['}', ':']).next());
        let variables = names.map(|name| (name.to_owned(), "https://example.org".to_owned())).collect();
        if let Err(error) = Config::parse(&block, &variables, Path::new("/")) {
            panic!("{error:?}\n{block}");
        }
    }
}

#[test]
fn the_manuals_json_is_well_formed() {
    for block in blocks(&["json"]) {
        let mut values = serde_json::Deserializer::from_str(&block).into_iter::<serde_json::Value>();
        assert!(values.all(|value| value.is_ok()), "{block}");
    }
}
