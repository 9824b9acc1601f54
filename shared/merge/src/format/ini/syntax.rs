//! How each program reads its lines.

use std::borrow::Cow;

use super::{BLANK, mysql};
use crate::tree::{Node, Style};

pub(crate) struct Syntax {
    pub name: &'static str,
    /// What a line of comment begins with.
    pub(crate) comments: &'static [char],
    pub(super) sections: Sections,
    pub(super) sign: Sign,
    pub(super) end: ValueEnd,
    /// A key, or a section's name, as the program compares it.
    pub fold: for<'a> fn(&Node<'a>) -> Cow<'a, str>,
    /// Which line counts, of a key that is given twice.
    pub(super) duplicates: Style,
    /// The keys, folded, whose lines all count.
    pub(crate) repeats: &'static [&'static str],
    /// Whether the program has several names for a setting, of which `fold` cannot know all.
    pub(super) has_aliases: bool,
    /// The first words of lines that read another file.
    pub includes: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sections {
    None,
    /// `[name]`, where spaces around the name do not count.
    Trimmed,
    /// `[name]`, as it is written.
    Exact,
    /// Only `[PATH=…]` and `[HOST=…]`. Any other header is as good as a comment.
    PathAndHost,
    /// `Match CRITERIA`.
    Match,
}

/// What stands between a key and its value.
#[derive(Clone, Copy)]
pub(super) enum Sign {
    /// The first `=`, or a colon where that is the only sign or has a blank after it.
    Likeliest,
    EqualsOrColon,
    Equals,
    /// The same, and a key alone is a switch.
    EqualsOrSwitch,
    /// The same, and no key is alone.
    EqualsAlways,
    /// The key is as many words as `words` says, given the first and the rest of the line.
    Blanks {
        words: fn(&str, &str) -> usize,
        or_equals: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ValueEnd {
    /// It runs on through lines that are indented further than its key.
    Indentation,
    /// The same, and through triple quotes.
    IndentationOrTripleQuote,
    /// The same, and a line that has no quotes ends at a `#` or a `;` that begins a word.
    CommentOrTripleQuote,
    /// At a `;` or a line end that is not in quotes.
    Semicolon,
    Line,
    /// At a `#` that is outside these quotes.
    Hash(&'static str),
    /// At a `#` that begins a word.
    HashWord,
}

pub(crate) const INI: Syntax = Syntax {
    name: "INI",
    comments: &[';', '#'],
    sections: Sections::Trimmed,
    sign: Sign::Likeliest,
    end: ValueEnd::IndentationOrTripleQuote,
    fold: |entry| entry.key.name.into(),
    duplicates: Style::Plain,
    repeats: &[],
    has_aliases: false,
    includes: &["%include", "!include", "!includedir", ".include", "@include"],
};

pub(crate) const CONFIGPARSER: Syntax = Syntax {
    name: "INI for configparser",
    sections: Sections::Exact,
    sign: Sign::EqualsOrColon,
    end: ValueEnd::Indentation,
    fold: |entry| if entry.is_map() { entry.key.name.into() } else { entry.key.name.to_lowercase().into() },
    duplicates: Style::LastCounts,
    includes: &[],
    ..INI
};

pub(crate) const GRAFANA: Syntax = Syntax {
    name: "grafana.ini",
    end: ValueEnd::CommentOrTripleQuote,
    duplicates: Style::LastCounts,
    includes: &[],
    ..INI
};

pub(crate) const PHP: Syntax = Syntax {
    name: "php.ini",
    sections: Sections::PathAndHost,
    sign: Sign::Equals,
    end: ValueEnd::Semicolon,
    fold: |entry| match entry.key.written {
        key if key.eq_ignore_ascii_case("extension") || key.eq_ignore_ascii_case("zend_extension") => {
            lower(key)
        }
        key => key.into(),
    },
    duplicates: Style::LastCounts,
    repeats: &["extension", "zend_extension"],
    includes: &[],
    ..INI
};

pub(crate) const MYSQL: Syntax = Syntax {
    name: "MySQL options",
    sections: Sections::Exact,
    sign: Sign::EqualsOrSwitch,
    end: ValueEnd::Hash("'\""),
    fold: mysql::fold,
    duplicates: Style::LastCounts,
    repeats: &[
        "binlog_do_db",
        "binlog_ignore_db",
        "ignore_db_dirs",
        "optimizer_switch",
        "performance_schema_instrument",
        "plugin_load_add",
        "replicate_do_db",
        "replicate_do_table",
        "replicate_ignore_db",
        "replicate_ignore_table",
        "replicate_rewrite_db",
        "replicate_wild_do_table",
        "replicate_wild_ignore_table",
    ],
    has_aliases: true,
    includes: &["!include", "!includedir"],
    ..INI
};

pub(crate) const POSTGRESQL: Syntax = Syntax {
    name: "postgresql.conf",
    comments: &['#'],
    sections: Sections::None,
    sign: Sign::Blanks { words: |_, _| 1, or_equals: true },
    end: ValueEnd::Hash("'"),
    fold: |entry| {
        let older = [
            ("sort_mem", "work_mem"),
            ("vacuum_mem", "maintenance_work_mem"),
            ("ssl_ecdh_curve", "ssl_groups"),
        ];
        renamed(entry.key.name, &older)
    },
    duplicates: Style::LastCounts,
    repeats: &[],
    has_aliases: true,
    includes: &["include", "include_dir", "include_if_exists"],
};

pub(crate) const REDIS: Syntax = Syntax {
    name: "redis.conf",
    sign: Sign::Blanks {
        words: |word, rest| match &*lower(word) {
            "client-output-buffer-limit" | "loadmodule" | "rename-command" | "user" => 2,
            // `sentinel OPTION VALUE` is for all masters, and `sentinel OPTION MASTER VALUE` for one.
            "sentinel" => 2 + usize::from(rest.split_whitespace().nth(2).is_some()),
            _ => 1,
        },
        or_equals: false,
    },
    end: ValueEnd::Line,
    fold: |entry| {
        let words = words(entry.key.name, &["loadmodule", "user"]);
        let key = words.replacen("slave", "replica", 1).replacen("ziplist", "listpack", 1);
        let older = [
            ("lua-time-limit", "busy-reply-threshold"),
            ("masterauth", "primaryauth"),
            ("masteruser", "primaryuser"),
            ("slowlog-log-slower-than", "commandlog-execution-slower-than"),
            ("slowlog-max-len", "commandlog-slow-execution-max-len"),
            ("server_cpulist", "server-cpulist"),
            ("bio_cpulist", "bio-cpulist"),
            ("aof_rewrite_cpulist", "aof-rewrite-cpulist"),
            ("bgsave_cpulist", "bgsave-cpulist"),
        ];
        older.iter().find(|(old, _)| *old == key).map_or(key.into(), |(_, new)| (*new).into())
    },
    repeats: &["save"],
    includes: &["include"],
    ..POSTGRESQL
};

pub(crate) const SSHD: Syntax = Syntax {
    name: "sshd_config",
    sections: Sections::Match,
    sign: Sign::Blanks {
        words: |word, _| 1 + usize::from(word.eq_ignore_ascii_case("subsystem")),
        or_equals: true,
    },
    end: ValueEnd::HashWord,
    fold: |entry| {
        let older = [
            ("challengeresponseauthentication", "kbdinteractiveauthentication"),
            ("skeyauthentication", "kbdinteractiveauthentication"),
            ("dsaauthentication", "pubkeyauthentication"),
            ("hostbasedacceptedkeytypes", "hostbasedacceptedalgorithms"),
            ("pubkeyacceptedkeytypes", "pubkeyacceptedalgorithms"),
            ("hostdsakey", "hostkey"),
            ("keepalive", "tcpkeepalive"),
        ];
        match entry.key.name {
            name if name.contains(BLANK) => words(name, &["match", "subsystem"]).into(),
            name => renamed(name, &older),
        }
    },
    duplicates: Style::FirstCounts,
    repeats: &[
        "acceptenv",
        "allowgroups",
        "allowusers",
        "denygroups",
        "denyusers",
        "hostcertificate",
        "hostkey",
        "listenaddress",
        "port",
    ],
    includes: &["include"],
    ..POSTGRESQL
};

pub(crate) const RABBITMQ: Syntax = Syntax {
    name: "rabbitmq.conf",
    sign: Sign::EqualsAlways,
    fold: |entry| entry.key.name.into(),
    includes: &["include"],
    ..POSTGRESQL
};

impl Syntax {
    pub(crate) fn is_note(&self, line: &str) -> bool {
        line.trim_start_matches(BLANK).chars().next().is_none_or(|c| self.comments.contains(&c))
    }

    pub(crate) fn is_include(&self, statement: &str) -> bool {
        let word = statement.split([' ', '\t', '=', '\'', '"']).next().unwrap_or_default();
        self.includes.iter().any(|include| include.eq_ignore_ascii_case(word))
    }

    /// Whether indentation has a meaning, so that no key of a merged file may have any.
    pub(crate) fn continues_lines(&self) -> bool {
        matches!(
            self.end,
            ValueEnd::Indentation | ValueEnd::IndentationOrTripleQuote | ValueEnd::CommentOrTripleQuote
        )
    }
}

fn lower(text: &str) -> Cow<'_, str> {
    if text.contains(|c: char| c.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    }
}

/// In lower case, and by today's name if it is one of the `older`.
fn renamed<'a>(key: &'a str, older: &[(&str, &'static str)]) -> Cow<'a, str> {
    older
        .iter()
        .find(|(old, _)| old.eq_ignore_ascii_case(key))
        .map_or_else(|| lower(key), |(_, new)| (*new).into())
}

/// A key of several words, in lower case. After one of `keep_case`, only the first word is.
fn words(key: &str, keep_case: &[&str]) -> String {
    let mut words = key.split(BLANK).filter(|word| !word.is_empty());
    let first = words.next().unwrap_or_default().to_ascii_lowercase();
    let keeps_case = keep_case.contains(&first.as_str());
    words
        .map(|word| word.trim_matches(['"', '\'']))
        .fold(first, |key, word| key + " " + &if keeps_case { word.into() } else { lower(word) })
}
