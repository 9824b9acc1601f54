//! Spells a string, and the keys that lead to it, so that the app reads exactly that string.

use bumpalo::Bump;
use laminate_model::Position;

use super::Format;
use super::ini::TRIPLE_QUOTE;
use super::properties::escape;
use crate::tree::{Key, Line, NewEntry, Node, Notes, Rank, Style, Value, looks_typed, quote};

const NO_ESCAPE: &str = "it has a character that readers of this format disagree on";

impl Format {
    /// `bytes` as a value of the part `layer`. The error says why that cannot be, and quotes nothing.
    pub(crate) fn string<'a>(
        self,
        bytes: &'a [u8],
        layer: u16,
        arena: &'a Bump,
    ) -> Result<Node<'a>, &'static str> {
        let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text")?;
        let why =
            if text.ends_with('\n') { "it ends in a line break, as `echo` leaves one" } else { NO_ESCAPE };
        let written = &*arena.alloc_str(&self.spell(text).ok_or(why)?);
        let (value, style) = match self.plain() {
            Self::Yaml | Self::Json | Self::Toml => (Value::Text(text), Style::Quoted),
            Self::Properties => (Value::Untyped(text), Style::Plain),
            _ => (Value::Untyped(written), Style::Plain),
        };
        Ok(Node { written, style, ..Node::new(value, layer, Position::new(1, 1)) })
    }

    fn spell(self, text: &str) -> Option<String> {
        let lacks = |forbidden: &[&str]| !forbidden.iter().any(|part| text.contains(part));
        let has_no_control_but = |allowed: &str| {
            text.chars().all(|c| {
                allowed.contains(c) || !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}')
            })
        };
        let is_word =
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_@+=:,./-".contains(c));
        let is_bare_line = has_no_control_but("") && text.trim() == text;
        let within = |mark: char, special: &str| {
            let escaped = |c: char| match c {
                '\n' => "\\n".to_owned(),
                '\r' => "\\r".to_owned(),
                _ if special.contains(c) => format!("\\{c}"),
                _ => c.to_string(),
            };
            format!("{mark}{}{mark}", text.chars().map(escaped).collect::<String>())
        };
        match self {
            // Spring would look a placeholder up, and has an escape only since version 6.2.
            Self::Spring => lacks(&["${"]).then(|| quote(text)),
            Self::Yaml | Self::Json | Self::Jsonc | Self::Dotnet | Self::Toml => Some(quote(text)),
            Self::SpringProperties if !lacks(&["${"]) => None,
            Self::Properties | Self::SpringProperties => Some(escape(text, Key::default())),
            Self::Env if is_word || text.is_empty() => Some(text.to_owned()),
            Self::Env if !has_no_control_but("\t\n") => None,
            // Some dotenv readers expand a variable, and undo an escape, even in single quotes.
            Self::Env if lacks(&["'", "${", "\\\\"]) && !text.ends_with('\\') => Some(format!("'{text}'")),
            Self::Env => lacks(&["\"", "$", "`", "\\"]).then(|| format!("\"{text}\"")),
            Self::Ini => {
                let is_unquoted = !text.starts_with(['"', '\'', '`']) && !text.ends_with('\\');
                (is_bare_line && is_unquoted && lacks(&["#", ";", "%(", "${", "$__"]))
                    .then(|| text.to_owned())
            }
            // Grafana expands variables even in triple quotes.
            Self::Grafana if !has_no_control_but("\t") || !lacks(&["%(", "${", "$__", TRIPLE_QUOTE]) => None,
            Self::Grafana => Self::Ini.spell(text).or_else(|| {
                (text.trim() == text && !text.ends_with('"'))
                    .then(|| [TRIPLE_QUOTE, text, TRIPLE_QUOTE].concat())
            }),
            Self::Rabbitmq if !is_bare_line || text.is_empty() || !lacks(&["$("]) => None,
            Self::Rabbitmq if lacks(&["#"]) && !text.starts_with('\'') => Some(text.to_owned()),
            Self::Rabbitmq => lacks(&["'"]).then(|| format!("'{text}'")),
            Self::FluentBit => (is_bare_line && !text.is_empty() && lacks(&["${"])).then(|| text.to_owned()),
            Self::Configparser => (is_bare_line && lacks(&["%"])).then(|| text.to_owned()),
            Self::Php if lacks(&["'"]) => has_no_control_but("\t").then(|| format!("'{text}'")),
            Self::Php => (has_no_control_but("\t") && !text.ends_with('\\')).then(|| within('"', "\"\\$")),
            Self::Mysql | Self::Redis => has_no_control_but("\t\n\r").then(|| within('"', "\"\\")),
            Self::Postgresql => has_no_control_but("\t\n\r").then(|| within('\'', "'\\")),
            // Some keywords take quotes off, and others take the rest of the line as it is.
            Self::Sshd => (is_word && !text.starts_with('=')).then(|| text.to_owned()),
            Self::Pem | Self::Concat | Self::Raw => None,
        }
    }

    /// [`Self::entry`], for a merge, which sees no format.
    pub(crate) fn new_entry(self, arena: &Bump) -> &NewEntry {
        fn kept(
            arena: &Bump,
            entry: impl for<'a> Fn(&'a str, bool, Node<'a>, &'a Bump) -> Option<Node<'a>> + 'static,
        ) -> &NewEntry {
            arena.alloc(entry)
        }
        kept(arena, move |name, is_top, value, arena| self.entry(name, is_top, value, arena))
    }

    /// The entry that gives a map the new setting `name`, nested as the format nests. `None` if it can have no such key.
    fn entry<'a>(self, name: &'a str, is_top: bool, value: Node<'a>, arena: &'a Bump) -> Option<Node<'a>> {
        let keys: Vec<&str> = match self {
            Self::Ini | Self::Configparser | Self::Grafana | Self::Mysql if is_top => {
                name.rsplitn(2, '.').collect()
            }
            Self::FluentBit if is_top => {
                let (section, key) =
                    name.split_once('.').filter(|(section, _)| section.eq_ignore_ascii_case("service"))?;
                vec![key, section]
            }
            _ if matches!(self.plain(), Self::Yaml | Self::Json | Self::Toml) => name.rsplit('.').collect(),
            _ => vec![name],
        };
        let line = arena.alloc(Line { rank: Rank { layer: value.layer, line: 1 }, ..Line::default() });
        let notes = &*arena.alloc(Notes { line: Some(line), ..*Notes::NONE });
        let keyed = |node: Node<'a>, name: &'a str| {
            Some(Node { key: Key { name, written: arena.alloc_str(&self.key(name)?) }, notes, ..node })
        };
        let (first, others) = keys.split_first()?;
        others.iter().try_fold(keyed(value, first)?, |inner, name| {
            keyed(Node::new(Value::Map(arena.alloc([inner])), value.layer, value.position), name)
        })
    }

    fn key(self, name: &str) -> Option<String> {
        let is_word = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        match self.plain() {
            Self::Yaml | Self::Toml if is_word && !looks_typed(name) => Some(name.to_owned()),
            Self::Yaml | Self::Json | Self::Toml => Some(quote(name)),
            Self::Properties => Some(escape(name, Key::default())),
            _ => is_word.then(|| name.to_owned()),
        }
    }
}
