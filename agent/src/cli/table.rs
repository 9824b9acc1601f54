//! Columns as kubectl lays them out.

use std::fmt::Display;

use super::output::{Style, Tone};

const GAP: usize = 3;

#[derive(Debug)]
pub(super) struct Cell(Tone, String);

impl Cell {
    pub(super) fn toned(tone: Tone, text: impl Display) -> Self {
        Self(tone, text.to_string())
    }

    pub(super) fn or_dash(text: Option<impl Display>) -> Self {
        text.map_or_else(|| cell("-"), cell)
    }
}

/// Users' text must be escaped before it gets here.
pub(super) fn cell(text: impl Display) -> Cell {
    Cell::toned(Tone::Plain, text)
}

/// A column in which every cell is empty is left out, and so is a table with no rows.
#[derive(Debug)]
pub(super) struct Table<const N: usize> {
    headings: [&'static str; N],
    rows: Vec<([Cell; N], Vec<String>)>,
}

impl<const N: usize> Table<N> {
    pub(super) fn new(headings: [&'static str; N]) -> Self {
        Self { headings, rows: Vec::new() }
    }

    pub(super) fn row(&mut self, cells: [Cell; N]) {
        self.row_with_notes(cells, Vec::new());
    }

    /// The notes go under the row, a line each.
    pub(super) fn row_with_notes(&mut self, cells: [Cell; N], notes: Vec<String>) {
        self.rows.push((cells, notes));
    }

    pub(super) fn lines(self, style: Style) -> Vec<String> {
        if self.rows.is_empty() {
            return Vec::new();
        }
        let widths: [usize; N] = std::array::from_fn(|column| {
            let widest = self.rows.iter().map(|(cells, _)| cells[column].1.chars().count()).max();
            widest.filter(|width| *width > 0).map_or(0, |width| width.max(self.headings[column].len()) + GAP)
        });
        let line = |cells: [Cell; N]| {
            let shown = cells.into_iter().zip(widths).filter(|(_, width)| *width > 0);
            let padded = shown.map(|(Cell(tone, text), width)| {
                style.paint(tone, &text) + &" ".repeat(width - text.chars().count())
            });
            padded.collect::<String>().trim_end().to_owned()
        };
        let mut lines = vec![line(self.headings.map(|heading| Cell::toned(Tone::Strong, heading)))];
        for (cells, notes) in self.rows {
            lines.push(line(cells));
            lines.extend(notes.into_iter().map(|note| format!("  {note}")));
        }
        lines
    }
}
