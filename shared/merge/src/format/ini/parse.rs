//! Reads the lines into sections and keys.

use std::borrow::Cow;

use indexmap::IndexMap;
use indexmap::map::Entry;
use laminate_model::Position;

use super::syntax::{Sections, Sign, Syntax, ValueEnd};
use super::value::{self, indentation};
use super::{BLANK, mysql};
use crate::format::reader::{Flaw, Lines, NODE, Reader, rest_of_line, slice};
use crate::tree::{Key, Line, Node, Notes, Style, Value};

/// Each key of a section, with every line that sets it.
type Entries<'a> = IndexMap<Cow<'a, str>, Vec<Node<'a>>>;

struct Parser<'a, 'b, 'r> {
    syntax: &'static Syntax,
    lines: Lines<'a>,
    reader: &'r mut Reader<'a, 'b>,
    /// The last header, if its section has had one before.
    reopened: Option<&'a Node<'a>>,
    /// The last header, if it does not count. It is still a part of the settings' names.
    heading: &'a str,
}

pub(in crate::format) fn parse<'a>(
    text: &'a str,
    syntax: &'static Syntax,
    reader: &mut Reader<'a, '_>,
) -> Result<Vec<Node<'a>>, Flaw> {
    let mut parser = Parser { syntax, lines: Lines::new(text), reader, reopened: None, heading: "" };
    let (mut top, mut sections) = (Entries::new(), IndexMap::<Cow<'a, str>, (Node<'a>, Entries<'a>)>::new());
    let mut current: Option<usize> = None;
    while let Some(line) = parser.lines.current() {
        let position = parser.lines.position(indentation(line));
        if syntax.is_note(line) {
            parser.lines.skip();
        } else if let Some((key, after)) = parser.header(line.trim_matches(BLANK), position)? {
            if !parser.counts(key.written) {
                parser.heading = if current.is_none() { key.name } else { "" };
                parser.lines.skip();
                continue;
            }
            parser.reader.member(6 * NODE + key.name.len())?;
            (parser.reopened, parser.heading) = (None, "");
            let notes = parser.notes(line, "", Notes { after, ..*Notes::NONE });
            let section = Node { key, notes, ..parser.reader.node(Value::Map(&[]), position) };
            let known = sections.entry((syntax.fold)(&section));
            parser.reopened = matches!(known, Entry::Occupied(_)).then(|| parser.reader.store(section));
            current = Some(known.index());
            known.or_insert((section, Entries::new()));
            parser.lines.take_through(parser.lines.offset);
        } else {
            parser.reader.member(6 * NODE)?;
            let entry = parser.entry(line, position)?;
            parser.check(&entry, current.is_some());
            let entries = current.map_or(&mut top, |index| &mut sections[index].1);
            entries.entry((syntax.fold)(&entry)).or_insert_with(|| Vec::with_capacity(1)).push(entry);
        }
    }
    let mut entries = parser.gather(top);
    entries.extend(sections.into_values().map(|(section, entries)| Node {
        value: Value::Map(parser.reader.nodes(&parser.gather(entries))),
        ..section
    }));
    Ok(parser.reader.document(&entries, parser.lines.notes()).into_iter().collect())
}

impl<'a> Parser<'a, '_, '_> {
    fn invalid(&self, position: Position, what: &str) -> Flaw {
        Flaw::syntax(position, format!("invalid {}: {what}", self.syntax.name))
    }

    /// A section's name and the comment after it, if `statement` is a header.
    fn header(&self, statement: &'a str, position: Position) -> Result<Option<(Key<'a>, &'a str)>, Flaw> {
        let inside = match (self.syntax.sections, statement.strip_prefix('[')) {
            (Sections::Match, _) => {
                let word = statement.split([' ', '\t', '=']).next().unwrap_or_default();
                let name = value::without_comment(statement, self.syntax.end).trim_end_matches(BLANK);
                let header = (Key { name, written: name }, slice(statement, name.len(), statement.len()));
                return Ok(word.eq_ignore_ascii_case("match").then_some(header));
            }
            (Sections::None, _) | (_, None) => return Ok(None),
            (_, Some(inside)) => inside,
        };
        let parts = |(end, _): (usize, &str)| (slice(inside, 0, end), slice(inside, end + 1, inside.len()));
        let (written, comment) =
            (inside.match_indices(']').map(parts).find(|(_, rest)| self.syntax.is_note(rest)))
                .ok_or_else(|| self.invalid(position, "a section's header does not end with its bracket"))?;
        let is_exact = self.syntax.sections == Sections::Exact;
        // MySQL ends the name at the first bracket, and configparser at the last.
        if is_exact && (written.contains(']') || self.syntax.continues_lines() && comment.contains(']')) {
            return Err(self.invalid(position, "a section's header has a second closing bracket"));
        }
        Ok(Some((
            Key { name: if is_exact { written } else { written.trim_matches(BLANK) }, written },
            comment,
        )))
    }

    fn counts(&self, section: &str) -> bool {
        let start = section.trim_start_matches(['"', '\'']).get(..4).unwrap_or_default();
        self.syntax.sections != Sections::PathAndHost
            || ["path", "host"].iter().any(|word| word.eq_ignore_ascii_case(start))
    }

    fn notes(&self, line: &'a str, key: &'a str, notes: Notes<'a>) -> &'a Notes<'a> {
        let indent = if self.syntax.continues_lines() { "" } else { slice(line, 0, indentation(line)) };
        let (notes, position) = (Notes { before: self.lines.notes(), ..notes }, self.lines.position(0));
        self.reader.on_line(position, notes, Line { indent, key, reopened: self.reopened, ..Line::default() })
    }

    fn entry(&mut self, line: &'a str, position: Position) -> Result<Node<'a>, Flaw> {
        let (syntax, text) = (self.syntax, self.lines.text);
        let statement = value::without_comment(line.trim_start_matches(BLANK), syntax.end);
        let (start, whole) = (self.lines.offset + indentation(line), statement.trim_end_matches(BLANK));
        let pair = value::split(statement, syntax.sign);
        // An include line is a key alone, so that every layer's lines stay.
        let is_include = syntax.is_include(whole)
            && pair.is_none_or(|(key, _)| key.contains(BLANK) || !syntax.continues_lines());
        let pair = pair.filter(|_| !is_include);
        let key = pair.map_or(whole, |(key, _)| key);
        if !is_include && !self.is_key(key, pair.is_some()) {
            return Err(self.invalid(position, "a line is not a section, a setting or a comment"));
        }

        let value_start = start + pair.map_or(whole.len(), |(_, first)| statement.len() - first.len());
        let end = match syntax.end {
            _ if pair.is_none() => value_start,
            ValueEnd::Semicolon => value::php_length(slice(text, value_start, text.len())).map_or_else(
                || {
                    let message = "a quote is not closed, so PHP would not read the rest of the file";
                    self.reader.flaws.push(Flaw::ambiguous(position, message, "close it"));
                    text.len()
                },
                |length| value_start + length,
            ),
            _ if syntax.continues_lines() => {
                value::continued_end(syntax, text, value_start, indentation(line), position, self.reader)?
            }
            _ => start + statement.len(),
        };
        let written = slice(text, value_start, end).trim_end_matches(BLANK);
        let after = rest_of_line(text, value_start + written.len()).trim_end_matches(BLANK);
        let notes = self.notes(
            line,
            key,
            Notes { separator: slice(text, start + key.len(), value_start), after, ..*Notes::NONE },
        );
        self.lines.take_through(end);

        let is_option = matches!(syntax.sign, Sign::EqualsOrSwitch) && !is_include;
        let switch = is_option.then(|| mysql::switch(key, pair.map(|_| written))).flatten();
        let (value, style) = match (switch, pair) {
            (Some(switch), _) => (Value::Untyped(self.reader.keep(switch)), Style::Repeatable),
            (None, Some(_)) => (Value::Untyped(written), Style::Repeatable),
            (None, None) => (Value::Bare, Style::Plain),
        };
        let is_space = |c: char| syntax.continues_lines() && (c.is_whitespace() || c.is_control());
        let name = match (self.heading, key.trim_matches(is_space)) {
            ("", name) => name,
            (heading, name) => self.reader.keep(format!("{heading}.{name}")),
        };
        Ok(Node {
            key: Key { name, written: key },
            written,
            notes,
            style,
            ..self.reader.node(value, position)
        })
    }

    /// Where the program is known, a key is a plain word, so that no two spellings of it can differ.
    fn is_key(&self, key: &str, has_value: bool) -> bool {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        match self.syntax.sign {
            _ if key.is_empty() => false,
            Sign::Likeliest | Sign::EqualsOrColon | Sign::Equals => {
                has_value || !key.contains(BLANK) || key.starts_with('!')
            }
            Sign::EqualsOrSwitch => key.chars().all(is_plain),
            // A dot that is part of a name has a backslash.
            Sign::EqualsAlways => has_value && key.replace("\\.", "").chars().all(is_plain),
            Sign::Blanks { or_equals, .. } => {
                let (first, arguments) =
                    key.split_once(|c| BLANK.contains(&c) || or_equals && c == '=').unwrap_or((key, ""));
                first.chars().all(is_plain)
                    && !arguments.contains('\\')
                    && !arguments.trim_matches(['"', '\'', ' ']).contains(['"', '\''])
            }
        }
    }

    fn check(&mut self, entry: &Node<'a>, has_section: bool) {
        self.reader.check_key(entry.key.written, entry.position);
        if matches!(self.syntax.sign, Sign::EqualsOrSwitch)
            && !has_section
            && !matches!(entry.value, Value::Bare)
        {
            let message = "this option is in no section, which the server refuses";
            self.reader.flaws.push(Flaw::ambiguous(entry.position, message, "put `[mysqld]` above it"));
        }
        let is_quote_open = entry.written.strip_prefix('\'').is_some_and(|rest| !rest.contains('\''));
        let is_empty = matches!(entry.value, Value::Untyped(""));
        if matches!(self.syntax.sign, Sign::EqualsAlways) && (is_quote_open || is_empty) {
            let message =
                "this value is empty or leaves its quote open, so the server refuses it or reads on";
            self.reader.flaws.push(Flaw::ambiguous(entry.position, message, "give it a value, on one line"));
        }
        let is_limit = entry
            .key
            .name
            .get(..26)
            .is_some_and(|key| key.eq_ignore_ascii_case("client-output-buffer-limit"));
        if is_limit && self.syntax.end == ValueEnd::Line && entry.written.split_whitespace().count() > 3 {
            let message = "this line has the limits of several classes, which are separate settings";
            self.reader.flaws.push(Flaw::ambiguous(entry.position, message, "give each class a line"));
        }
    }

    fn gather(&self, entries: Entries<'a>) -> Vec<Node<'a>> {
        let one_entry = |(key, mut lines): (Cow<'a, str>, Vec<Node<'a>>)| {
            let first = *lines.first()?;
            if lines.len() == 1 {
                return Some(first);
            }
            lines.iter_mut().for_each(|line| line.key = Key::default());
            // The comments of the first line are the key's.
            lines.first_mut()?.notes = self.reader.store(Notes { before: "", after: "", ..*first.notes });
            let repeats = self.syntax.repeats.contains(&&*key) || key.ends_with("[]");
            let style = if repeats { Style::Plain } else { self.syntax.duplicates };
            Some(Node { value: Value::List(self.reader.nodes(&lines)), written: "", style, ..first })
        };
        entries.into_iter().filter_map(one_entry).collect()
    }
}
