use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read};

use posel_proto::search_tools_event::Kind;
use posel_proto::{SearchToolsRequest, ToolMatch};
use serde_json::json;

use crate::client::{Client, Context};
use crate::error::{Error, Result, SUCCESS};
use crate::render::screen::{self, STDOUT};
use crate::render::style::{BOLD, DIM, PLAIN, paint};
use crate::render::table::Table;
use crate::render::{json, text};

const BUFFER_BYTES: usize = 64 << 10;
const MAX_QUERY_KIB: u64 = 64;

#[derive(clap::Args)]
pub struct Search {
    /// What the tool should do, or its name [default: a query on each line of stdin]
    query: Vec<String>,
    /// How many tools to show [default: tools.tool_search.search_default_limit, 5]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// As if only these toolsets were enabled, with commas
    #[arg(short, long, value_delimiter = ',')]
    toolsets: Vec<String>,
    /// Print a line for each query: an array of `name` and `description`, best first
    #[arg(long)]
    json: bool,
}

impl Search {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let (mut client, mut warned) = (context.client().await?, HashSet::new());
        if !self.query.is_empty() {
            return self.answer(&mut client, vec![self.query.join(" ")], &mut warned).await.map(|()| SUCCESS);
        }
        let mut input = BufReader::with_capacity(BUFFER_BYTES, io::stdin());
        loop {
            match next_queries(&mut input)? {
                queries if queries.is_empty() => return Ok(SUCCESS),
                queries => self.answer(&mut client, queries, &mut warned).await?,
            }
        }
    }

    async fn answer(&self, client: &mut Client, queries: Vec<String>, warned: &mut HashSet<String>) -> Result<()> {
        let (limit, toolsets) = (self.limit.unwrap_or_default(), self.toolsets.clone());
        let mut events =
            client.search_tools(SearchToolsRequest { queries: queries.clone(), limit, toolsets }).await?.into_inner();
        let (mut queries, mut last_progress) = (queries.iter(), String::new());
        while let Some(event) = events.message().await? {
            match event.kind {
                Some(Kind::Matches(found)) => self.show(queries.next().map_or("", String::as_str), &found.matches)?,
                Some(Kind::Warning(warning)) if warned.insert(warning.clone()) => screen::warning(&warning),
                Some(Kind::Progress(progress)) if progress != last_progress => {
                    screen::progress(&progress);
                    last_progress = progress;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn show(&self, query: &str, matches: &[ToolMatch]) -> Result<()> {
        let is_piped = self.query.is_empty();
        if is_piped && !self.json {
            STDOUT.line(&paint(BOLD, format!("> {}", text::one_line(query))))?;
        }
        if !(is_piped && self.json || matches.iter().any(|found| found.good)) {
            screen::progress("Nothing matches well. `posel tools` lists the toolsets.");
        }
        if self.json {
            let entries = matches.iter().map(|found| json!({ "name": found.name, "description": found.description }));
            return json::print_text(entries.collect::<serde_json::Value>().to_string());
        }
        let mut table = Table::new(&["NAME", "MATCH", "DESCRIPTION"], "");
        for found in matches {
            let (style, quality) = if found.good { (PLAIN, "good") } else { (DIM, "weak") };
            table.styled_row(style, &[&found.name, quality, &found.description]);
        }
        if matches.is_empty() { Ok(()) } else { table.print() }
    }
}

/// The next line and those that came with it, so that a file takes few calls and a typed line is answered at once.
fn next_queries(input: &mut BufReader<io::Stdin>) -> Result<Vec<String>> {
    let (mut queries, mut line) = (Vec::new(), Vec::new());
    let limit = MAX_QUERY_KIB << 10;
    while queries.is_empty() || input.buffer().contains(&b'\n') {
        match input.take(limit + 1).read_until(b'\n', &mut line).map_err(Error::io("read stdin"))? as u64 {
            0 => break,
            bytes if bytes > limit => {
                return Err(Error::Usage(format!("a query is longer than the limit of {MAX_QUERY_KIB} KiB")));
            }
            _ => {}
        }
        queries.push(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').trim().to_owned());
        line.clear();
    }
    Ok(queries)
}
