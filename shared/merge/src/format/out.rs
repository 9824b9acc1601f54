//! The buffer that a format emits into.

use laminate_model::limit;

use crate::budget::Budget;
use crate::tree::Rank;

/// Stops growing at the size limit, so that an emitter need not check.
pub(super) struct Out {
    bytes: Vec<u8>,
    most: usize,
    overflowed: bool,
    /// Where each piece begins that is still to be sorted.
    pieces: Vec<(Order, usize)>,
}

/// The place of a piece of text: that of its table, which of the tables in that place it is, and that of its line.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Order {
    pub table: Rank,
    pub count: u32,
    pub line: Rank,
}

/// The buffer grows by doubling, and is then copied.
const COPIES: usize = 3;

impl Out {
    pub(super) fn within(budget: &Budget) -> Self {
        Self {
            bytes: Vec::new(),
            most: limit::FILE_BYTES.min(budget.left().bytes / COPIES),
            overflowed: false,
            pieces: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, text: impl AsRef<[u8]>) {
        let bytes = text.as_ref();
        self.overflowed |= self.bytes.len() + bytes.len() > self.most;
        if !self.overflowed {
            self.bytes.extend_from_slice(bytes);
        }
    }

    pub(super) fn push_all(&mut self, texts: &[&str]) {
        texts.iter().for_each(|text| self.push(text));
    }

    pub(super) fn indent(&mut self, width: usize) {
        if !self.overflowed {
            self.bytes.resize(self.bytes.len() + width, b' ');
        }
    }

    /// Copies whole lines, such as the comments above an entry.
    pub(super) fn lines(&mut self, text: &str) {
        text.lines().for_each(|line| self.push_all(&[line, "\n"]));
    }

    /// Ends a line, with the comment that was on it.
    pub(super) fn end_line(&mut self, comment: &str) {
        if !comment.is_empty() {
            self.push_all(&[" ", comment]);
        }
        self.push("\n");
    }

    /// Begins a piece, which [`Self::sort`] moves to its place.
    pub(super) fn begin(&mut self, order: Order) {
        self.pieces.push((order, self.bytes.len()));
    }

    pub(super) fn sort(&mut self) {
        let pieces = std::mem::take(&mut self.pieces);
        let Some(&(_, first)) = pieces.first().filter(|_| !pieces.is_sorted()) else { return };
        let mut sorted: Vec<usize> = (0..pieces.len()).collect();
        sorted.sort_unstable_by_key(|index| pieces[*index]);
        let (end, text) = (self.bytes.len(), self.bytes.split_off(first));
        for index in sorted {
            let end = pieces.get(index + 1).map_or(end, |next| next.1);
            self.bytes.extend_from_slice(&text[pieces[index].1 - first..end - first]);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Takes out the lines that begin at `start`, as far as they are `unwanted`.
    pub(super) fn drop_lines_at(&mut self, start: usize, unwanted: fn(&[u8]) -> bool) {
        let lines = self.bytes[start..].split_inclusive(|byte| *byte == b'\n');
        let length: usize = lines.take_while(|line| unwanted(line)).map(<[u8]>::len).sum();
        self.bytes.drain(start..start + length);
    }

    pub(super) fn is_at_line_start(&self) -> bool {
        self.bytes.last().is_none_or(|byte| *byte == b'\n')
    }

    pub(super) fn finish(self, budget: &Budget) -> Option<Vec<u8>> {
        let is_past_budget = self.overflowed && self.most < limit::FILE_BYTES;
        budget.bytes(COPIES * if is_past_budget { self.most + 1 } else { self.bytes.len() });
        // Indentation and the headers of TOML's tables can make it far longer than its layers.
        budget.steps(self.bytes.len() / 4);
        (!self.overflowed).then_some(self.bytes)
    }
}
