//! The file formats. Each only parses to the one tree and emits from it.

mod env;
mod escape;
mod ini;
mod json;
mod out;
mod pem;
mod properties;
mod reader;
mod toml;
mod unparsed;
mod yaml;

use crate::render::budget::{Budget, Cost};
use bumpalo::Bump;
use serde::Deserialize;

use self::out::Out;
pub(crate) use self::reader::Flaw;
use self::reader::Reader;
use crate::render::tree::{Dialect, ListRule, Node};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    #[serde(alias = "yml")]
    Yaml,
    Json,
    Toml,
    Properties,
    Env,
    Ini,
    Pem,
    Concat,
    Raw,
}

/// One layer's file.
#[derive(Clone)]
pub(crate) struct Parsed<'a> {
    /// Those that hold anything: none, for an empty or comment-only file.
    pub documents: &'a [Node<'a>],
    /// What stops it from being merged, although an app may read it well enough.
    pub flaws: Vec<Flaw>,
    /// About how many bytes it would take with its aliases written out.
    pub size: usize,
    /// What it was charged, and the bytes that it took on top of that for a while.
    cost: Cost,
    scratch: usize,
}

impl Parsed<'_> {
    /// Charges what parsing it again would cost, so that a budget does not depend on what is cached.
    pub(crate) fn charge_again(&self, budget: &Budget) {
        budget.spend(Cost::new(self.cost.bytes + self.scratch, self.cost.steps));
        budget.release(self.scratch);
    }
}

impl Format {
    /// The format that a file's extension stands for.
    pub(crate) fn of(path: &str) -> Self {
        let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
        match extension.to_ascii_lowercase().as_str() {
            "yaml" | "yml" => Self::Yaml,
            "json" => Self::Json,
            "toml" => Self::Toml,
            "properties" => Self::Properties,
            "env" => Self::Env,
            "ini" => Self::Ini,
            _ => Self::Raw,
        }
    }

    /// Whether a file has settings of its own, beyond `$`.
    pub(crate) fn has_settings(self) -> bool {
        !matches!(self, Self::Pem | Self::Concat | Self::Raw)
    }

    /// All that the merge needs to know of it.
    pub(crate) fn dialect(self) -> Dialect {
        let every_list = match self {
            Self::Pem => Some(&ListRule::Append),
            Self::Concat => Some(&ListRule::Concatenate),
            _ => None,
        };
        Dialect { joins_dots: matches!(self, Self::Yaml | Self::Json), every_list }
    }

    pub(crate) fn parse<'a>(
        self,
        bytes: &'a [u8],
        layer: u16,
        arena: &'a Bump,
        budget: &Budget,
    ) -> Result<Parsed<'a>, Flaw> {
        let (before, mut reader) = (budget.held(), Reader::new(arena, layer, bytes.len(), budget));
        // Decoding, and undoing escapes, makes copies of the text.
        reader.scratch(if matches!(self, Self::Raw | Self::Concat) { 0 } else { 6 * bytes.len() })?;
        let documents = match self {
            Self::Yaml => yaml::parse(reader.decode(bytes)?, &mut reader),
            Self::Json => json::parse(reader.decode(bytes)?, &mut reader),
            Self::Toml => toml::parse(reader.decode(bytes)?, &mut reader),
            Self::Properties => properties::parse(bytes, &mut reader),
            Self::Env => env::parse(reader.decode_leniently(bytes)?, &mut reader),
            Self::Ini => ini::parse(reader.decode_leniently(bytes)?, &mut reader),
            Self::Pem => pem::parse(bytes, &mut reader),
            Self::Concat => unparsed::parse_part(bytes, &reader),
            Self::Raw => Ok(unparsed::parse_whole(bytes, &reader)),
        };
        budget.release(reader.scratch.get());
        let documents =
            documents.map_err(|flaw| flaw.blame_no_break_space(&String::from_utf8_lossy(bytes)))?;
        let cost = Cost::new(budget.held().bytes - before.bytes, budget.held().steps - before.steps);
        let Reader { flaws, size, scratch, .. } = reader;
        Ok(Parsed {
            documents: arena.alloc_slice_copy(&documents),
            flaws,
            size,
            cost,
            scratch: scratch.get(),
        })
    }

    /// `None` if the file would be past the size limit, or past the budget.
    pub(crate) fn emit(self, documents: &[Node<'_>], budget: &Budget) -> Option<Vec<u8>> {
        let mut out = Out::within(budget);
        for (index, document) in documents.iter().enumerate() {
            match self {
                Self::Yaml => yaml::emit(document, index == 0, &mut out),
                Self::Json => json::emit(document, &mut out),
                Self::Toml => toml::emit(document, &mut out),
                Self::Properties => properties::emit(document, index == 0, &mut out),
                Self::Env => env::emit(document, &mut out),
                Self::Ini => ini::emit(document, &mut out),
                Self::Pem => pem::emit(document, &mut out),
                Self::Concat | Self::Raw => unparsed::emit(document, &mut out),
            }
        }
        out.finish(budget)
    }
}
