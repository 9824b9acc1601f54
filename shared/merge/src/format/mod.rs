//! The file formats. Each only parses to the one tree and emits from it.

mod env;
mod escape;
pub(crate) mod fluent_bit;
mod indexed;
pub(crate) mod ini;
mod json;
mod literal;
mod names;
mod out;
mod pasted;
mod pem;
mod properties;
mod reader;
pub(crate) mod spring;
mod toml;
mod unparsed;
mod variable;
mod yaml;

use std::ops::Range;

use bumpalo::Bump;
use serde::{Deserialize, Serialize};

use self::ini::Syntax;
use self::json::Grammar;
pub(crate) use self::names::is_indivisible;
use self::out::Out;
use self::reader::Reader;
pub(crate) use self::reader::{Flaw, Remedy};
use crate::budget::{Budget, Cost};
use crate::tree::{Dialect, FlatKeys, ListRule, Node};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Format {
    #[serde(alias = "yml")]
    Yaml,
    Spring,
    Json,
    Jsonc,
    Dotnet,
    Toml,
    Properties,
    SpringProperties,
    Env,
    Ini,
    Configparser,
    Grafana,
    Php,
    Mysql,
    Postgresql,
    Redis,
    Sshd,
    Rabbitmq,
    FluentBit,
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
    /// The format that it is a dialect of, or itself.
    pub(crate) fn plain(self) -> Self {
        match self {
            Self::Spring => Self::Yaml,
            Self::SpringProperties => Self::Properties,
            Self::Jsonc | Self::Dotnet => Self::Json,
            _ if self.syntax().is_some() => Self::Ini,
            _ => self,
        }
    }

    /// Whether a file has settings of its own, beyond `$`.
    pub(crate) fn has_settings(self) -> bool {
        !matches!(self, Self::Pem | Self::Concat | Self::Raw)
    }

    /// Its row, if it is INI or one of INI's dialects.
    pub(crate) fn syntax(self) -> Option<&'static Syntax> {
        Some(match self {
            Self::Ini => &ini::INI,
            Self::Configparser => &ini::CONFIGPARSER,
            Self::Grafana => &ini::GRAFANA,
            Self::Php => &ini::PHP,
            Self::Mysql => &ini::MYSQL,
            Self::Postgresql => &ini::POSTGRESQL,
            Self::Redis => &ini::REDIS,
            Self::Sshd => &ini::SSHD,
            Self::Rabbitmq => &ini::RABBITMQ,
            _ => return None,
        })
    }

    /// All that the merge needs to know of it.
    pub(crate) fn dialect(self) -> Dialect {
        let plain = Dialect::default();
        let nested = Dialect { joins_dots: true, ..plain };
        let is_conditional: Option<fn(&Node<'_>, bool) -> bool> = Some(spring::is_conditional);
        match self {
            Self::Yaml | Self::Json | Self::Jsonc => nested,
            Self::Spring => Dialect {
                flat_keys: FlatKeys::WithDots,
                fold: Some(spring::nest),
                loose_fold: Some(spring::fold),
                is_conditional,
                ..nested
            },
            Self::Dotnet => {
                Dialect { flat_keys: FlatKeys::WithColons, fold: Some(json::fold_for_dotnet), ..nested }
            }
            Self::Properties => Dialect { is_conditional, ..plain },
            Self::SpringProperties => {
                Dialect { loose_fold: Some(spring::fold_flat), is_conditional, ..plain }
            }
            Self::FluentBit => Dialect { is_line_based: true, fold: Some(fluent_bit::fold), ..plain },
            Self::Pem => Dialect { every_list: Some(&ListRule::Append), ..plain },
            Self::Concat => Dialect { every_list: Some(&ListRule::Concatenate), ..plain },
            _ => Dialect {
                is_line_based: self == Self::Env || self.syntax().is_some(),
                fold: self.syntax().map(|syntax| syntax.fold),
                winner_spells: self == Self::Mysql,
                ..plain
            },
        }
    }

    /// The comments of a file that has no settings, as whole lines.
    pub(crate) fn comments(self, bytes: &[u8]) -> String {
        let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n").replace('\r', "\n");
        // The others would begin a document, or join the line below.
        let is_comment = |line: &&str| match self {
            Self::Yaml | Self::Spring => {
                !line.starts_with(['-', '.', '%']) && !line.contains(['\u{85}', '\u{2028}', '\u{2029}'])
            }
            Self::Properties | Self::SpringProperties => {
                !matches!(line.trim(), "#---" | "!---" | "\\") && !properties::has_escape_for_spring(line)
            }
            _ => self.has_settings(),
        };
        let lines = text.trim_start_matches('\u{feff}').lines().filter(is_comment);
        Some(lines.flat_map(|line| [line, "\n"]).collect::<String>())
            .filter(|all| !all.trim().is_empty())
            .unwrap_or_default()
    }

    pub(crate) fn parse<'a>(
        self,
        bytes: &'a [u8],
        layer: u16,
        arena: &'a Bump,
        budget: &Budget,
    ) -> Result<Parsed<'a>, Flaw> {
        let (before, mut reader) = (budget.held(), Reader::new(arena, layer, bytes.len(), budget));
        if self.has_settings() {
            pasted::refuse_fence(bytes)?;
        }
        // Decoding, and undoing escapes, makes copies of the text.
        reader.scratch(if matches!(self, Self::Raw | Self::Concat) { 0 } else { 6 * bytes.len() })?;
        let documents = match self {
            Self::Yaml => yaml::parse(reader.decode(bytes)?, &mut reader),
            Self::Spring => yaml::parse(reader.decode(bytes)?, &mut reader).and_then(|documents| {
                documents
                    .into_iter()
                    .map(|root| Ok(spring::gather(&root, &mut reader)?.unwrap_or(root)))
                    .collect()
            }),
            Self::Json => json::parse(reader.decode(bytes)?, Grammar::Strict, &mut reader),
            Self::Jsonc | Self::Dotnet => json::parse(reader.decode(bytes)?, Grammar::Commented, &mut reader),
            Self::Toml => toml::parse(reader.decode(bytes)?, &mut reader),
            Self::Properties | Self::SpringProperties => properties::parse(bytes, &mut reader),
            Self::FluentBit => fluent_bit::parse(reader.decode_leniently(bytes)?, &mut reader),
            Self::Env => env::parse(reader.decode_leniently(bytes)?, &mut reader),
            Self::Pem => pem::parse(bytes, &mut reader),
            Self::Concat => unparsed::parse_part(bytes, &reader),
            _ if let Some(syntax) = self.syntax() => {
                ini::parse(reader.decode_leniently(bytes)?, syntax, &mut reader)
            }
            _ => Ok(unparsed::parse_whole(bytes, &reader)),
        };
        budget.release(reader.scratch.get());
        let documents = documents.map_err(|flaw| {
            let text = String::from_utf8_lossy(bytes);
            flaw.blame_no_break_space(&text).blame_template(&text)
        })?;
        pasted::refuse_no_break_indentation(bytes, &documents)?;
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

    /// `None` if the file would be past the size limit, or past the budget. `weighted` are the layers between the base and the policies.
    pub(crate) fn emit<'a>(
        self,
        documents: &'a [Node<'a>],
        weighted: Range<u16>,
        budget: &Budget,
    ) -> Option<Vec<u8>> {
        let mut out = Out::within(budget);
        for (index, document) in documents.iter().enumerate() {
            match self {
                Self::Yaml | Self::Spring => yaml::emit(document, index == 0, &mut out),
                Self::Json | Self::Jsonc | Self::Dotnet => json::emit(document, &mut out),
                Self::Toml => toml::emit(document, &mut out),
                Self::Properties | Self::SpringProperties => {
                    properties::emit(document, index == 0, index + 1 == documents.len(), &mut out)
                }
                Self::FluentBit => fluent_bit::emit(document, &mut out),
                Self::Env => env::emit(document, &mut out),
                Self::Pem => pem::emit(document, &mut out),
                _ if let Some(syntax) = self.syntax() => {
                    ini::emit(document, syntax, weighted.clone(), &mut out)
                }
                _ => unparsed::emit(document, &mut out),
            }
        }
        out.finish(budget)
    }
}
