//! `posel tools` with no command: the toolsets and what they cost, to be ticked.

use std::io::{self, IsTerminal};

use posel_proto::{ListToolsResponse, SwitchToolsRequest, ToolSearchSetting, ToolsetSummary};

use super::list;
use crate::client::Context;
use crate::error::{Error, Result, SUCCESS};
use crate::keyboard::Keyboard;
use crate::render::screen::{self, LiveLine, STDERR, STDOUT};
use crate::render::style::{ACCENT, BOLD, DIM, PLAIN};
use crate::render::table::Table;
use crate::render::text;

const NAMED_TOOLS: usize = 12;
/// The lines above and below the rows, with one for the cursor.
const FRAME_LINES: usize = 8;

pub async fn run(context: &Context) -> Result<u8> {
    let listed = list::fetch(context, Vec::new()).await?;
    if !(io::stdin().is_terminal() && STDOUT.is_terminal && screen::has_live_lines()) {
        return print(&listed).map(|()| SUCCESS);
    }
    let picked = Picker::new(&listed).pick();
    screen::settle();
    match picked.map_err(Error::io("read the terminal"))? {
        Some(request) if request != SwitchToolsRequest::default() => super::switch(context, request).await,
        _ => {
            screen::progress("Nothing changed.");
            Ok(SUCCESS)
        }
    }
}

fn print(listed: &ListToolsResponse) -> Result<()> {
    let mut table = Table::new(&["TOOLSET", "STATE", "TOKENS", "TOOLS"], "No toolsets.");
    for set in &listed.toolsets {
        let state = state(set).map_or("partly", |on| if on { "on" } else { "off" });
        table.row(&[&set.name, state, &set.tokens.to_string(), &contents(set)]);
    }
    table.print()?;
    STDOUT.line(&text::clean(format!("\n{}", list::summary(listed).join("\n"))))
}

/// None if only some of its tools are on.
fn state(set: &ToolsetSummary) -> Option<bool> {
    match set.enabled_tools as usize {
        0 => Some(set.enabled),
        on => (on == set.tools.len()).then_some(true),
    }
}

fn contents(set: &ToolsetSummary) -> String {
    let tools = if (1..=NAMED_TOOLS).contains(&set.tools.len()) {
        set.tools.join(", ")
    } else {
        text::count(set.tools.len(), "tool")
    };
    text::one_line(&if set.reason.is_empty() { tools } else { format!("({}) {tools}", set.reason) })
}

struct Picker<'a> {
    listed: &'a ListToolsResponse,
    /// Each set's [`state`], as it is ticked now.
    ticks: Vec<Option<bool>>,
    search: ToolSearchSetting,
    /// The row after the sets is tool search.
    cursor: usize,
}

impl<'a> Picker<'a> {
    fn new(listed: &'a ListToolsResponse) -> Self {
        let search = listed.search.as_ref().map(|search| search.setting()).unwrap_or_default();
        Self { listed, ticks: listed.toolsets.iter().map(state).collect(), search, cursor: 0 }
    }

    /// The changes to save, or none if the user left without saving.
    fn pick(mut self) -> io::Result<Option<SwitchToolsRequest>> {
        let (mut keyboard, rows, mut drawn) = (Keyboard::take()?, self.ticks.len() + 1, None);
        loop {
            let frame = Some((self.lines(), STDERR.size()));
            if frame != drawn {
                screen::draw_live(&self.lines());
                drawn = frame;
            }
            let typed = keyboard.read()?;
            let mut keys = typed.as_slice();
            while let Some(key) = next_key(&mut keys) {
                match key {
                    b"k" | [0x1b, _, b'A'] => self.cursor = (self.cursor + rows - 1) % rows,
                    b"j" | [0x1b, _, b'B'] => self.cursor = (self.cursor + 1) % rows,
                    b" " => self.toggle(),
                    b"\r" | b"\n" => return Ok(Some(self.changes())),
                    b"q" | b"\x1b" | b"\x03" | b"\x04" => return Ok(None),
                    _ => {}
                }
            }
        }
    }

    fn toggle(&mut self) {
        match self.ticks.get_mut(self.cursor).zip(self.listed.toolsets.get(self.cursor)) {
            // A set that was partly on can be put back to that.
            Some((tick @ Some(false), set)) if state(set).is_none() => *tick = None,
            Some((tick, _)) => *tick = Some(*tick != Some(true)),
            None => {
                self.search = match self.search {
                    ToolSearchSetting::Auto => ToolSearchSetting::On,
                    ToolSearchSetting::On => ToolSearchSetting::Off,
                    _ => ToolSearchSetting::Auto,
                }
            }
        }
    }

    fn sets(&self) -> impl Iterator<Item = (&ToolsetSummary, Option<bool>)> {
        self.listed.toolsets.iter().zip(self.ticks.iter().copied())
    }

    fn changes(&self) -> SwitchToolsRequest {
        let newly = |on| {
            self.sets()
                .filter(move |(set, tick)| *tick == Some(on) && *tick != state(set))
                .map(|(set, _)| set.name.clone())
        };
        let search = Some(self.search).filter(|search| *search != Self::new(self.listed).search).unwrap_or_default();
        SwitchToolsRequest { enable: newly(true).collect(), disable: newly(false).collect(), search: search.into() }
    }

    fn lines(&self) -> Vec<LiveLine> {
        const SEARCH: &str = "tool search";
        let width = self.sets().map(|(set, _)| set.name.chars().count()).fold(SEARCH.len(), usize::max);
        let sets = self.sets().map(|(set, tick)| {
            let (style, mark) = tick.map_or((PLAIN, '-'), |on| if on { (PLAIN, 'x') } else { (DIM, ' ') });
            (
                style,
                format!("[{mark}] {:width$}  {:>6} tokens  {}", text::one_line(&set.name), set.tokens, contents(set)),
            )
        });
        let (mark, setting) = match self.search {
            ToolSearchSetting::On => ('x', "on: only the most used tools are shown, and the model finds the rest"),
            ToolSearchSetting::Off => (' ', "off: the model is shown every tool"),
            _ => ('~', "auto: on when there are many tools"),
        };
        let rows = sets.chain([(PLAIN, format!("[{mark}] {SEARCH:width$}  {setting}"))]).enumerate();
        let rows = rows.map(
            |(at, (style, row))| {
                if at == self.cursor { (ACCENT, format!("> {row}")) } else { (style, format!("  {row}")) }
            },
        );
        let height = STDERR.size().1.saturating_sub(FRAME_LINES).max(1);
        let first = self.cursor.saturating_sub(height / 2).min((self.ticks.len() + 1).saturating_sub(height));

        let ticked: u64 = self.sets().filter(|(_, tick)| *tick != Some(false)).map(|(set, _)| set.tokens).sum();
        let blank = (PLAIN, String::new());
        let mut lines =
            vec![(BOLD, "Toolsets: ↑↓ move, space switches, enter saves, q leaves".to_owned()), blank.clone()];
        lines.extend(rows.skip(first).take(height));
        lines.extend([blank, (PLAIN, format!("Ticked: about {ticked} tokens without tool search. As saved:"))]);
        lines.extend(list::summary(self.listed).map(|line| (DIM, text::one_line(&line))));
        lines
    }
}

/// One byte, or a whole escape sequence.
fn next_key<'a>(keys: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = match keys {
        [0x1b, b'[' | b'O', rest @ ..] => {
            rest.iter().position(|byte| *byte >= b'@').map_or(keys.len(), |last| last + 3)
        }
        _ => 1,
    };
    keys.split_off(..length)
}
