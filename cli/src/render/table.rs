//! Listings: a table for people, or an array for programs.

use anstyle::Style;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::screen::{self, STDOUT};
use super::style::{BOLD, PLAIN, paint};
use super::{json, text};
use crate::error::Result;

/// The last column is cut to the terminal's width, but never to less than this.
const NARROWEST_LAST_COLUMN: usize = 20;

/// The `--json` flag of a listing.
#[derive(clap::Args, Default)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    pub fn list<T>(&self, items: &[T], as_json: impl Fn(&T) -> Value, table: impl FnOnce(&[T]) -> Table) -> Result<()> {
        if self.json { json::print(&items.iter().map(as_json).collect()) } else { table(items).print() }
    }
}

pub struct Table {
    rows: Vec<(Style, Vec<String>)>,
    when_empty: &'static str,
    columns: Option<usize>,
}

impl Table {
    pub fn new(headings: &[&str], when_empty: &'static str) -> Self {
        let rows = vec![(BOLD, headings.iter().map(|&heading| heading.to_owned()).collect())];
        Self { rows, when_empty, columns: STDOUT.columns() }
    }

    /// For a last column that must be read to its end.
    pub fn uncut(self) -> Self {
        Self { columns: None, ..self }
    }

    pub fn row(&mut self, cells: &[&str]) {
        self.styled_row(PLAIN, cells);
    }

    pub fn styled_row(&mut self, style: Style, cells: &[&str]) {
        self.rows.push((style, cells.iter().map(|cell| text::one_line(cell)).collect()));
    }

    pub fn print(&self) -> Result<()> {
        if self.rows.len() == 1 {
            screen::progress(self.when_empty);
            return Ok(());
        }
        STDOUT.line(&self.layout(self.columns))
    }

    fn layout(&self, columns: Option<usize>) -> String {
        let mut widths = Vec::new();
        for (_, cells) in &self.rows {
            widths.resize(widths.len().max(cells.len()), 0);
            widths.iter_mut().zip(cells).for_each(|(width, cell)| *width = cell.width().max(*width));
        }
        let line = |(style, cells): &(Style, Vec<String>)| {
            let Some((last, others)) = cells.split_last() else { return String::new() };
            let pad = |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width - cell.width() + 2));
            let start: String = others.iter().zip(&widths).map(pad).collect();
            let room = columns.map_or(usize::MAX, |all| all.saturating_sub(start.width()).max(NARROWEST_LAST_COLUMN));
            paint(*style, (start + &text::clip(last, room)).trim_end())
        };
        self.rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_only_a_terminal_cuts_the_last() {
        let mut table = Table::new(&["NAME", "COMMAND"], "");
        table.row(&["日本語", "tail -f /var/log/syslog\ndate"]);
        assert_eq!(text::clean(table.layout(None)), "NAME    COMMAND\n日本語  tail -f /var/log/syslog ⏎ date");
        assert_eq!(text::clean(table.layout(Some(30))), "NAME    COMMAND\n日本語  tail -f /var/log/sysl…");
    }
}
