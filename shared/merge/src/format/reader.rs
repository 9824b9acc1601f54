//! What every parser shares: decoding, positions, the arena, and how it says what is wrong.

use std::borrow::Cow;
use std::cell::Cell;

use bumpalo::Bump;
use laminate_model::{Position, Reason, limit};

use crate::budget::Budget;
use crate::tree::{Line, Node, Notes, Rank, Value};

pub(super) const NODE: usize = size_of::<Node<'_>>();

/// What is wrong with a file. The message never quotes the file.
#[derive(Clone)]
pub(crate) struct Flaw {
    pub reason: Reason,
    pub position: Option<Position>,
    pub message: Cow<'static, str>,
    pub remedy: Remedy,
}

#[derive(Clone, Copy)]
pub(crate) enum Remedy {
    Only(&'static str),
    /// The file may not be meant to be parsed. Whether it can be left unparsed depends on the other layers.
    OrUnparsed(&'static str),
}

impl Flaw {
    pub(super) fn syntax(position: Position, message: impl Into<Cow<'static, str>>) -> Self {
        let remedy = Remedy::OrUnparsed("correct the file");
        Self { reason: Reason::Syntax, position: Some(position), message: message.into(), remedy }
    }

    /// Readers disagree on what it means, so no merge of it could be trusted.
    pub(super) fn ambiguous(position: Position, message: &'static str, remedy: &'static str) -> Self {
        Self { reason: Reason::Ambiguous, ..Self::syntax(position, message).remedy(remedy) }
    }

    pub(crate) fn too_deep(position: Option<Position>) -> Self {
        let message = format!("it is nested past the limit of {} levels", limit::DEPTH).into();
        Self { reason: Reason::Limit, position, message, remedy: Remedy::Only("flatten it") }
    }

    pub(crate) fn too_large(position: Option<Position>) -> Self {
        let mib = limit::FILE_BYTES >> 20;
        let message =
            format!("it is past the limit of {mib} MiB for one file, with any aliases expanded").into();
        Self {
            reason: Reason::Limit,
            position,
            message,
            remedy: Remedy::Only("split the file, or repeat less in it"),
        }
    }

    /// Whoever holds the budget reports that it is spent, and names the layer.
    fn over_budget() -> Self {
        Self {
            reason: Reason::Limit,
            position: None,
            message: "it is past the budget".into(),
            remedy: Remedy::Only(""),
        }
    }

    fn encoding(position: Option<Position>, message: &'static str) -> Self {
        Self {
            reason: Reason::Encoding,
            position,
            message: message.into(),
            remedy: Remedy::Only("save it as UTF-8"),
        }
    }

    /// A no-break space cannot be seen, and a parser may notice it only on the next line.
    pub(super) fn blame_no_break_space(self, text: &str) -> Self {
        let line = self.position.filter(|_| self.reason == Reason::Syntax).map_or(0, |at| at.line as usize);
        match text.lines().take(line).skip(line.saturating_sub(2)).any(|line| line.contains('\u{a0}')) {
            true => {
                self.remedy("replace the no-break space on this line, or the one above, with an ordinary one")
            }
            false => self,
        }
    }

    /// A Go template is no file of its format until it is rendered. In quotes, `{{ }}` is only text.
    pub(super) fn blame_template(self, text: &str) -> Self {
        const ACTIONS: [&str; 12] = [
            ".",
            "$",
            "/*",
            "if ",
            "else",
            "end",
            "range ",
            "with ",
            "define ",
            "template ",
            "include ",
            "toYaml ",
        ];
        let Some(position) = self.position.filter(|_| self.reason == Reason::Syntax) else { return self };
        let has_action = |(line, number): (&str, u32)| {
            line.split_once("{{").is_some_and(|(before, action)| {
                let is_quoted = before.matches(['"', '\'']).count() % 2 == 1;
                let action = action.trim_start_matches(['-', ' ']);
                number.abs_diff(position.line) <= 1
                    && !is_quoted
                    && ACTIONS.iter().any(|word| action.starts_with(word))
            })
        };
        if !text.lines().zip(1..).any(has_action) {
            return self;
        }
        let message = format!("it is a Go template, and so {}", self.message).into();
        Self { message, remedy: Remedy::OrUnparsed("render it first"), ..self }
    }

    pub(super) fn remedy(self, remedy: &'static str) -> Self {
        Self { remedy: Remedy::Only(remedy), ..self }
    }
}

pub(super) struct Reader<'a, 'b> {
    pub arena: &'a Bump,
    pub flaws: Vec<Flaw>,
    pub size: usize,
    pub budget: &'b Budget,
    /// The bytes charged for what is freed when the parser returns.
    pub scratch: Cell<usize>,
    layer: u16,
}

impl<'a, 'b> Reader<'a, 'b> {
    pub(super) fn new(arena: &'a Bump, layer: u16, size: usize, budget: &'b Budget) -> Self {
        Self { arena, flaws: Vec::new(), size, budget, scratch: Cell::new(0), layer }
    }

    /// Charges for `bytes` that the parser needs while it runs, and stops it if the budget is spent.
    #[inline]
    pub(super) fn scratch(&self, bytes: usize) -> Result<(), Flaw> {
        self.scratch.update(|scratch| scratch + bytes);
        self.budget.bytes(bytes);
        if self.budget.is_spent() { Err(Flaw::over_budget()) } else { Ok(()) }
    }

    /// The file as text, without a byte-order mark and with `\n` for every line end.
    pub(super) fn decode(&self, bytes: &'a [u8]) -> Result<&'a str, Flaw> {
        let bytes = without_mark(bytes)?;
        std::str::from_utf8(bytes).map(|text| self.unix_lines(text)).map_err(|_| not_utf8(bytes))
    }

    /// For formats with no encoding of their own, where other bytes matter only to a merge.
    pub(super) fn decode_leniently(&mut self, bytes: &'a [u8]) -> Result<&'a str, Flaw> {
        let bytes = without_mark(bytes)?;
        let text = String::from_utf8_lossy(bytes);
        if matches!(text, Cow::Owned(_)) {
            self.flaws.push(not_utf8(bytes));
        }
        Ok(self.unix_lines(self.keep(text)))
    }

    /// Joining two files with `cat` leaves a byte-order mark where it would become an unseen part of a key.
    pub(super) fn check_key(&mut self, key: &str, position: Position) {
        if key.contains('\u{feff}') {
            let message = "a byte-order mark stands in the middle of the file";
            self.flaws.push(Flaw::ambiguous(position, message, "remove it"));
        }
    }

    pub(super) fn unix_lines(&self, text: &'a str) -> &'a str {
        if text.contains('\r') { self.keep(text.replace("\r\n", "\n").replace('\r', "\n")) } else { text }
    }

    pub(super) fn keep(&self, text: impl Into<Cow<'a, str>>) -> &'a str {
        match text.into() {
            Cow::Borrowed(text) => text,
            Cow::Owned(text) => self.copy(&text),
        }
    }

    pub(super) fn copy(&self, text: &str) -> &'a str {
        self.budget.bytes(text.len());
        self.arena.alloc_str(text)
    }

    pub(super) fn node(&self, value: Value<'a>, position: Position) -> Node<'a> {
        Node::new(value, self.layer, position)
    }

    pub(super) fn nodes(&self, nodes: &[Node<'a>]) -> &'a [Node<'a>] {
        self.arena.alloc_slice_copy(nodes)
    }

    /// Charges for one more member of a collection, which takes `scratch` bytes until it is in the tree.
    #[inline]
    pub(super) fn member(&self, scratch: usize) -> Result<(), Flaw> {
        self.budget.bytes(NODE);
        self.scratch(scratch)
    }

    pub(super) fn notes(&self, before: &'a str, after: &'a str, separator: &'a str) -> &'a Notes<'a> {
        if before.is_empty() && after.is_empty() && separator.is_empty() {
            return Notes::NONE;
        }
        self.store(Notes { before, after, separator, ..*Notes::NONE })
    }

    /// `notes`, for an entry that keeps its place among the lines of the file.
    pub(super) fn on_line(&self, position: Position, notes: Notes<'a>, line: Line<'a>) -> &'a Notes<'a> {
        let rank = Rank { layer: self.layer, line: position.line };
        self.store(Notes { line: Some(self.store(Line { rank, ..line })), ..notes })
    }

    pub(super) fn store<T: Copy>(&self, value: T) -> &'a T {
        self.budget.bytes(size_of::<T>());
        self.arena.alloc(value)
    }

    /// The document that `entries` make, if there are any. `footer` is the comments that follow them.
    pub(super) fn document(&self, entries: &[Node<'a>], footer: &'a str) -> Option<Node<'a>> {
        let root = self.node(Value::Map(self.nodes(entries)), entries.first()?.position);
        Some(Node { notes: self.notes("", footer, ""), ..root })
    }
}

/// Takes off a UTF-8 byte-order mark, and refuses the wider encodings.
pub(super) fn without_mark(bytes: &[u8]) -> Result<&[u8], Flaw> {
    match bytes {
        [0xff, 0xfe, ..]
        | [0xfe, 0xff, ..]
        | [0, 0, 0xfe, 0xff, ..]
        | [1..=0xff, 0, 1..=0xff, 0, ..]
        | [0, 1..=0xff, 0, 1..=0xff, ..] => {
            Err(Flaw::encoding(None, "it is UTF-16 or UTF-32, as Windows PowerShell writes by default"))
        }
        _ => {
            let mut bytes = bytes;
            while let [0xef, 0xbb, 0xbf, rest @ ..] = bytes {
                bytes = rest;
            }
            Ok(bytes)
        }
    }
}

fn not_utf8(bytes: &[u8]) -> Flaw {
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let position = Positions::new(valid).at(valid.len());
    Flaw::encoding(Some(position), "it is not UTF-8: perhaps Latin-1 or Windows-1252")
}

/// Turns byte offsets into positions, in any order and on lines of any length.
pub(super) struct Positions<'a> {
    text: &'a [u8],
    /// The position at every `STRIDE` bytes.
    marks: Vec<Position>,
}

impl<'a> Positions<'a> {
    const STRIDE: usize = 32;

    pub(super) fn new(text: &'a str) -> Self {
        let mut marks = vec![Position::new(1, 1)];
        for (index, chunk) in text.as_bytes().chunks(Self::STRIDE).enumerate() {
            marks.push(advance(marks[index], chunk));
        }
        Self { text: text.as_bytes(), marks }
    }

    pub(super) fn at(&self, offset: usize) -> Position {
        let offset = offset.min(self.text.len());
        let mark = offset / Self::STRIDE;
        advance(self.marks[mark], &self.text[mark * Self::STRIDE..offset])
    }
}

fn advance(from: Position, bytes: &[u8]) -> Position {
    bytes.iter().fold(from, |at, byte| match byte {
        b'\n' => Position { line: at.line + 1, column: 1 },
        // The rest of a character.
        0x80..0xc0 => at,
        _ => Position { column: at.column + 1, ..at },
    })
}

/// `text[start..end]`, or nothing if that is not a part of it.
pub(super) fn slice(text: &str, start: usize, end: usize) -> &str {
    text.get(start..end).unwrap_or_default()
}

/// What is left of the line at `offset`, without its end.
pub(super) fn rest_of_line(text: &str, offset: usize) -> &str {
    let rest = slice(text, offset, text.len());
    rest.split_once('\n').map_or(rest, |(line, _)| line)
}

/// Walks a line-oriented file, gathering the comments and blank lines above each entry.
#[derive(Clone, Copy)]
pub(super) struct Lines<'a> {
    pub text: &'a str,
    /// Where the current line begins.
    pub offset: usize,
    number: usize,
    notes_start: usize,
}

impl<'a> Lines<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, offset: 0, number: 1, notes_start: 0 }
    }

    pub(super) fn current(&self) -> Option<&'a str> {
        (self.offset < self.text.len()).then(|| rest_of_line(self.text, self.offset))
    }

    pub(super) fn position(&self, indent: usize) -> Position {
        Position::new(self.number, indent + 1)
    }

    /// The lines passed over since the last entry.
    pub(super) fn notes(&self) -> &'a str {
        slice(self.text, self.notes_start, self.offset)
    }

    /// Counts the lines since `earlier` among the notes, with those that it had.
    pub(super) fn keep_notes_of(&mut self, earlier: &Self) {
        self.notes_start = earlier.notes_start;
    }

    /// Passes over a comment or a blank line.
    pub(super) fn skip(&mut self) {
        self.offset = (self.offset + self.current().map_or(0, str::len) + 1).min(self.text.len());
        self.number += 1;
    }

    /// Moves past an entry that ends on the line with the offset `end`.
    pub(super) fn take_through(&mut self, end: usize) {
        while self.offset <= end && self.offset < self.text.len() {
            self.skip();
        }
        self.notes_start = self.offset;
    }
}
