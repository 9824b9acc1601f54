//! How many members toml_edit moves. A header whose key is there already takes it out of its parent, and all after it move up.

use std::borrow::Cow;
use std::collections::HashMap;

use foldhash::quality::RandomState;
use toml_parser::Source;
use toml_parser::parser::{Event, EventKind};

const ROOT: usize = 0;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Value,
    Table,
    ArrayOfTables,
}

struct Member {
    kind: Kind,
    /// Of the table that it is, or of its last one.
    number: usize,
    /// How many members its parent had with it.
    place: usize,
}

/// Every member that the document has so far. After an error it may have more than toml_edit does, and never fewer.
#[derive(Default)]
pub(super) struct Tables<'a> {
    /// By the parent's number and the name.
    members: HashMap<(usize, Cow<'a, str>), Member, RandomState>,
    /// The members of each table, by its number.
    sizes: HashMap<usize, usize, RandomState>,
    numbers: usize,
    /// The last header's table, and the one that the key being read has reached.
    open: usize,
    at: usize,
    name: Option<Cow<'a, str>>,
    header: Option<Kind>,
    /// Whether an array's next table may be one that toml_edit drops.
    is_invalid: bool,
}

impl<'a> Tables<'a> {
    /// Takes each event that is outside values. Returns the most members that it moves.
    pub fn follow(&mut self, event: Event, source: Source<'a>, has_error: bool) -> usize {
        self.is_invalid |= has_error;
        match event.kind() {
            EventKind::StdTableOpen => (self.header, self.at) = (Some(Kind::Table), ROOT),
            EventKind::ArrayTableOpen => (self.header, self.at) = (Some(Kind::ArrayOfTables), ROOT),
            EventKind::SimpleKey => {
                self.enter(None);
                let name = self.name.insert(Cow::Borrowed(""));
                source.get(event).iter().for_each(|raw| raw.decode_key(name, &mut ()));
            }
            EventKind::Newline => {
                let header = self.header.take();
                let moves = self.enter(Some(header.unwrap_or(Kind::Value)));
                self.open = header.map_or(self.open, |_| self.at);
                self.at = self.open;
                return moves;
            }
            _ => {}
        }
        0
    }

    /// Goes into the part of a key that was read last. It has a `kind` if it ends the key.
    fn enter(&mut self, kind: Option<Kind>) -> usize {
        let Some(name) = self.name.take() else { return 0 };
        self.numbers += 1;
        let size = self.sizes.entry(self.at).or_default();
        let member = self.members.entry((self.at, name)).or_insert_with(|| {
            *size += 1;
            Member { kind: kind.unwrap_or(Kind::Table), number: self.numbers, place: *size }
        });
        self.is_invalid |= kind.map_or(member.kind == Kind::Value, |kind| kind != member.kind);
        if kind == Some(Kind::ArrayOfTables) && !self.is_invalid {
            member.number = self.numbers;
        }
        self.at = member.number;
        // A header that is not closed lends its brackets to the next one.
        let is_opened = kind == Some(Kind::Table) || kind == Some(Kind::ArrayOfTables) && self.is_invalid;
        if is_opened && member.place < *size { *size } else { 0 }
    }
}
