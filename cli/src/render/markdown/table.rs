//! A Markdown table: in columns where they fit, and otherwise as a record for each row.

use pulldown_cmark::Alignment;

use super::wrap::{Styled, painted, styled, width, wrap};
use crate::render::style::{DIM, paint};

const GAP: &str = "  ";

/// The first row holds the headings.
pub struct Table {
    pub alignments: Vec<Alignment>,
    pub rows: Vec<Vec<Styled>>,
}

impl Table {
    pub fn lay_out(&self, room: usize) -> Vec<String> {
        let Some((headings, rows)) = self.rows.split_first() else { return Vec::new() };
        let Some(widths) = self.widths(room) else { return records(headings, rows, room) };
        let rule: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
        let mut lines = self.row(headings, &widths);
        lines.push(paint(DIM, rule.join(GAP)));
        lines.extend(rows.iter().flat_map(|row| self.row(row, &widths)));
        lines
    }

    /// Each column gets its longest word, and what is left goes round to those that can use it.
    fn widths(&self, room: usize) -> Option<Vec<usize>> {
        let columns = 0..self.alignments.len();
        let needed = |column: usize, wrapped_to: usize| {
            let lines = self.rows.iter().filter_map(|row| row.get(column)).flat_map(|cell| wrap(cell, wrapped_to));
            lines.map(|line| width(&line)).max().unwrap_or(0)
        };
        let mut widths: Vec<_> = columns.clone().map(|column| needed(column, 0)).collect();
        let wanted: Vec<_> = columns.map(|column| needed(column, room)).collect();
        let gaps = GAP.len() * widths.len().saturating_sub(1);
        for _ in 0..room.checked_sub(widths.iter().sum::<usize>() + gaps)? {
            let cramped = widths.iter_mut().zip(&wanted).filter(|(width, wanted)| **width < **wanted);
            let Some(narrowest) = cramped.map(|(width, _)| width).min() else { break };
            *narrowest += 1;
        }
        Some(widths)
    }

    fn row(&self, cells: &[Styled], widths: &[usize]) -> Vec<String> {
        let cells: Vec<_> = cells.iter().zip(widths).map(|(cell, width)| wrap(cell, *width)).collect();
        let line = |number: usize| {
            let parts = cells.iter().zip(widths).zip(&self.alignments).map(|((cell, room), alignment)| {
                let text = cell.get(number).map_or(&[][..], Vec::as_slice);
                let spare = room.saturating_sub(width(text));
                let before = match alignment {
                    Alignment::Right => spare,
                    Alignment::Center => spare / 2,
                    Alignment::Left | Alignment::None => 0,
                };
                format!("{}{}{}", " ".repeat(before), painted(text), " ".repeat(spare - before))
            });
            parts.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
        };
        (0..cells.iter().map(Vec::len).max().unwrap_or(0)).map(line).collect()
    }
}

fn records(headings: &[Styled], rows: &[Vec<Styled>], room: usize) -> Vec<String> {
    let field = |(heading, cell): (&Styled, &Styled)| {
        let text: Styled = heading.iter().copied().chain(styled(DIM, ": ")).chain(cell.iter().copied()).collect();
        wrap(&text, room).into_iter().map(|line| painted(&line))
    };
    let record = |row: &Vec<Styled>| headings.iter().zip(row).flat_map(field).collect::<Vec<_>>();
    rows.iter().map(record).collect::<Vec<_>>().join(&String::new())
}
