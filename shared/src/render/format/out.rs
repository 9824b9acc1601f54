//! The buffer that a format emits into.

use crate::model::limit;

/// Stops growing at the size limit, so that an emitter need not check.
#[derive(Default)]
pub(super) struct Out {
    bytes: Vec<u8>,
    overflowed: bool,
}

impl Out {
    pub(super) fn push(&mut self, text: impl AsRef<[u8]>) {
        let bytes = text.as_ref();
        self.overflowed |= self.bytes.len() + bytes.len() > limit::FILE_BYTES;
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

    pub(super) fn is_at_line_start(&self) -> bool {
        self.bytes.last().is_none_or(|byte| *byte == b'\n')
    }

    pub(super) fn finish(self) -> Option<Vec<u8>> {
        (!self.overflowed).then_some(self.bytes)
    }
}
