//! INI and its dialects.
//!
//! A dialect has one reader, which the parser follows. Plain INI has many: configparser, go-ini, npm's ini and inih each
//! cut a key, a header and a continued line in their own way.

use std::borrow::Cow;
use std::collections::HashMap;

use super::{At, Guard, REDIS_PASSWORD, is_space, php, trim, trim_start};
use crate::budget::Cost;
use crate::format::Format;
use crate::format::ini::{Row, Syntax, mysql, rows};
use crate::tree::{Node, Value};

/// MySQL reads a line in pieces of 4,095 bytes, and takes each for a line.
const LONGEST_OPTION: usize = 4_000;

struct Lines<'a, 'g> {
    guard: &'g Guard<'a>,
    format: Format,
    syntax: &'g Syntax,
    /// The policies' settings by key, then by section. Those outside any have the section "".
    settings: HashMap<Cow<'a, str>, HashMap<Cow<'a, str>, &'a Node<'a>>>,
    headers: HashMap<Cow<'a, str>, &'a Node<'a>>,
    /// One setting of each section.
    sections: HashMap<Cow<'a, str>, &'a Node<'a>>,
    /// Whether a policy's line follows the one at hand, under the same header. To a layer with a scope, any line may.
    is_above_policy: bool,
}

pub(super) fn check<'a>(guard: &Guard<'a>, format: Format, syntax: &Syntax, root: &'a Node<'a>) {
    let mut lines = Lines {
        guard,
        // Grafana's reader is one of the many.
        format: if format == Format::Grafana { Format::Ini } else { format },
        syntax,
        settings: HashMap::new(),
        headers: HashMap::new(),
        sections: HashMap::new(),
        is_above_policy: false,
    };
    for entry in guard.policies.iter().flat_map(|root| root.children()) {
        let (section, entries) = if entry.is_map() {
            ((syntax.fold)(entry), entry.children())
        } else {
            ("".into(), std::slice::from_ref(entry))
        };
        guard.budget.bytes(100 + section.len());
        lines.headers.extend(entry.is_map().then(|| (section.clone(), entry)));
        for entry in entries.iter().take_while(|_| !guard.budget.is_spent()) {
            guard
                .budget
                .spend(Cost::new(400 + 2 * (section.len() + entry.key.name.len()), 100 + section.len()));
            lines.settings.entry((syntax.fold)(entry)).or_default().insert(section.clone(), entry);
            lines.sections.entry(section.clone()).or_insert(entry);
        }
    }
    let rows = rows(root);
    for section in rows.chunk_by(|a, b| a.header.map(std::ptr::from_ref) == b.header.map(std::ptr::from_ref))
    {
        let last = section
            .iter()
            .rposition(|row| row.setting.is_some_and(|(_, value)| guard.weight(value.layer).is_policy()));
        for (index, row) in section.iter().enumerate().take_while(|_| !guard.budget.is_spent()) {
            let is_confined = row.setting.is_some_and(|(_, value)| guard.is_confined(value.layer));
            lines.is_above_policy = is_confined || last.is_some_and(|last| index < last);
            lines.check_row(row);
        }
    }
    lines.check_notes(root.notes.after, At::value(root));
}

impl<'a> Lines<'a, '_> {
    fn check_row(&self, row: &Row<'a>) {
        let guard = self.guard;
        let Some(owner) = row.setting.map(|(entry, _)| entry).or(row.header) else { return };
        let noted = At::line(&Node { notes: row.notes, ..*owner });
        [row.notes.before, row.notes.after].into_iter().for_each(|notes| self.check_notes(notes, noted));
        let (at, [key, value]) = match row.setting {
            Some((_, value)) => (At::value(value), [row.spelling().0, value.written]),
            None => (noted, [owner.key.written, ""]),
        };
        let around = row.spelling().1.len()
            + row.notes.after.len()
            + row.notes.line.map_or(0, |line| line.indent.len());
        if self.format == Format::Mysql && key.len() + value.len() + around > LONGEST_OPTION {
            [at, noted]
                .into_iter()
                .filter(|at| guard.is_weighted(at.layer))
                .take(1)
                .for_each(|at| self.refuse_long_line(at));
        }
        if !guard.is_weighted(at.layer) {
            return;
        }
        guard.budget.steps(200 + 10 * row.header.map_or(0, |header| header.key.written.len()));
        let section = row.header.map_or("".into(), self.syntax.fold);
        if key.contains('\0')
            || value.contains('\0')
            || self.syntax.continues_lines() && trim_start(key) != key && row.setting.is_some()
        {
            let message = "this line has an unseen character, at which some readers end the file or continue the line above";
            guard.refuse(at, None, message, "remove it");
        }
        match row.setting {
            None => self.check_header(owner, &section, at),
            Some((entry, value)) => self.check_setting(row, &section, entry, value),
        }
    }

    fn refuse_long_line(&self, at: At) {
        self.guard.refuse(
            at,
            None,
            "a line here is so long that the server reads it as several",
            "keep it under 4,000 bytes",
        );
    }

    fn check_notes(&self, notes: &str, at: At) {
        if !self.guard.is_weighted(at.layer) {
            return;
        }
        if notes.contains('\0') {
            self.guard.refuse(
                at,
                None,
                "a comment here has a NUL, at which some readers end the file",
                "remove it",
            );
        } else if self.format == Format::Php && !notes.lines().all(php::is_note) {
            let message = "PHP may not take a line above this one for a comment or a header, and would then skip the policy's lines";
            self.guard.refuse(at, None, message, "begin comments with `;`, and keep headers to plain words");
        } else if self.format == Format::Mysql && notes.lines().any(|line| line.len() > LONGEST_OPTION) {
            self.refuse_long_line(at);
        }
    }

    fn check_header(&self, header: &Node<'a>, section: &str, at: At) {
        let guard = self.guard;
        match self.format {
            Format::Sshd if guard.weight(at.layer).is_above_zero() => {
                guard.refuse(
                    at,
                    None,
                    "a `Match` block overrides the settings above it, the policy's too",
                    "move the block to the base",
                );
            }
            Format::Php if !php::is_section(header.key.written) => self.refuse_php(at),
            Format::Ini
                if let Some(policy) =
                    self.headers.get(section).filter(|policy| spelling(policy) != spelling(header)) =>
            {
                let message = "to some readers this is not the header of the policy's section, whose keys may come below it";
                guard.refuse(
                    at,
                    Some(policy),
                    message,
                    "write it as the policy does, or open the section only once",
                );
            }
            // To npm's ini, `[a.b]` is the key `b` of `[a]`.
            Format::Ini => {
                for name in readings(section) {
                    let starts = [0]
                        .into_iter()
                        .chain(name.match_indices('.').map(|(at, _)| at + 1))
                        .take_while(|_| !guard.budget.is_spent());
                    let policy = starts.inspect(|_| guard.budget.steps(30 + name.len())).find_map(|start| {
                        self.setting(
                            name.get(..start.saturating_sub(1))?,
                            name.get(start..)?.split('.').next()?,
                        )
                    });
                    if policy.is_some() {
                        return guard.refuse(
                            at,
                            policy,
                            "some readers take this section's name for the policy's setting",
                            "rename the section",
                        );
                    }
                }
            }
            _ => {}
        }
    }

    fn refuse_php(&self, at: At) {
        let message = "PHP may find a syntax error here, and would then skip the policy's lines";
        self.guard.refuse(
            at,
            None,
            message,
            "keep the key to a plain word, and put the value in double quotes",
        );
    }

    fn setting(&self, section: &str, key: &str) -> Option<&'a Node<'a>> {
        self.settings.get(key)?.get(section).copied()
    }

    fn check_setting(&self, row: &Row<'a>, section: &str, entry: &Node<'a>, value: &Node<'a>) {
        let (guard, at, written) = (self.guard, At::value(value), row.spelling().0);
        let (key, is_bare) = ((self.syntax.fold)(entry), matches!(value.value, Value::Bare));
        let same = self.setting(section, &key);
        if self.syntax.is_include(written) || self.format == Format::Mysql && written.starts_with('!') {
            return guard.refuse_include(at);
        } else if !is_bare && same.is_some_and(|policy| matches!(policy.value, Value::Bare)) {
            return guard.refuse(
                at,
                same,
                "this gives a value to a key that the policy has as a switch",
                "remove the line",
            );
        }
        // Where another section is read over the policy's.
        let overrides = |theirs: &str| match self.format {
            Format::Mysql if theirs == "client" => {
                !mysql::is_for_server(section)
                    && ["mysql", "mariadb", "client"].iter().any(|start| section.starts_with(start))
                    && !section.ends_with("safe")
            }
            Format::Mysql => mysql::is_for_server(section) && mysql::is_for_server(theirs),
            Format::Php | Format::Sshd => !section.is_empty(),
            _ => false,
        };
        let elsewhere = self
            .settings
            .get(&key)
            .into_iter()
            .flatten()
            .filter(|_| same.is_none() && self.format != Format::Ini);
        if let Some((_, policy)) = elsewhere
            .inspect(|_| guard.budget.steps(20))
            .filter(|(theirs, _)| overrides(theirs))
            .min_by_key(|(theirs, _)| *theirs)
        {
            return guard.refuse(
                at,
                Some(policy),
                "this sets the policy's key in another section, which the app reads over the policy's",
                "remove the line",
            );
        }
        match self.format {
            Format::Php if !php::is_key(written, !is_bare) || !php::is_value(value.written) => {
                self.refuse_php(at)
            }
            Format::Php
                if let Some(policy) =
                    written.split_once('[').and_then(|(name, _)| self.setting("", name)) =>
            {
                guard.refuse(
                    at,
                    Some(policy),
                    "this makes an array of the policy's setting",
                    "remove the line",
                );
            }
            Format::Redis if let Some(policy) = self.password_beside(&key) => {
                guard.refuse(
                    at,
                    Some(policy),
                    "this and the policy's line both set the default user's password",
                    "remove the line",
                );
            }
            Format::Ini
                if section == "uwsgi"
                    && self.is_above_policy
                    && (key.starts_with("if-") || key == "for" || key.starts_with("for-")) =>
            {
                let message =
                    "this begins a condition or a loop, which uwsgi may apply to the policy's lines below it";
                guard.refuse(at, None, message, "move it to the base");
            }
            Format::Ini
                if section == "uwsgi" && ["ini", "xml", "yaml", "json", "inherit"].contains(&&*key) =>
            {
                guard.refuse_include(at)
            }
            Format::Ini => self.check_for_any_reader(row, value, same.is_some()),
            _ => {}
        }
    }

    /// A policy's line for Redis that sets what `key` does.
    fn password_beside(&self, key: &str) -> Option<&'a Node<'a>> {
        REDIS_PASSWORD
            .iter()
            .filter(|other| REDIS_PASSWORD.contains(&key) && **other != key)
            .find_map(|other| self.setting("", other))
    }

    /// With `is_opened`, the line is an item of a list that the policy lets others add to.
    fn check_for_any_reader(&self, row: &Row<'a>, value: &Node<'a>, is_opened: bool) {
        let (guard, at, (key, separator)) = (self.guard, At::value(value), row.spelling());
        let mut sections = readings(row.header.map_or("", |header| header.key.written));
        // go-ini has what is outside any section in `[DEFAULT]`.
        if sections.iter().any(|name| name.is_empty() || name == "DEFAULT") {
            sections.extend(["", "DEFAULT"].map(Cow::from));
        }
        // npm's ini does not see such a header, and so puts the key in whichever section is above.
        let is_unseen = row
            .header
            .is_some_and(|header| !header.notes.after.is_empty() || header.key.written.contains(']'));
        let of_sections: usize = sections.iter().map(|name| 20 + name.len()).sum();
        let sets = |key: &str| {
            let anywhere = || {
                self.settings
                    .get(key)?
                    .values()
                    .min_by_key(|policy| (policy.layer, policy.position))
                    .copied()
                    .filter(|_| is_unseen)
            };
            let as_section = || {
                self.sections
                    .get(key)
                    .copied()
                    .filter(|_| (row.header.is_none() || is_unseen) && !key.is_empty())
            };
            guard.budget.steps(
                of_sections + if is_unseen { 5 * self.settings.get(key).map_or(0, HashMap::len) } else { 0 },
            );
            sections
                .iter()
                .find_map(|section| self.setting(section, key))
                .or_else(as_section)
                .or_else(|| is_unseen.then(anywhere)?)
        };
        let text =
            [key, if matches!(value.value, Value::Bare) { "" } else { separator }, value.written].concat();
        let (mut start, last_of) = (0, QUOTES.map(|quote| text.rfind(quote)));
        for line in text.split('\n').take_while(|_| !guard.budget.is_spent()) {
            let (is_first, statement) = (start == 0, trim_start(line));
            let end = start + line.len();
            start = end + 1;
            guard.budget.steps(300 + 10 * line.len() + of_sections);
            if self.syntax.is_note(statement) {
                continue;
            } else if let Some(inside) = statement.strip_prefix('[').filter(|inside| inside.contains(']')) {
                let names = readings(inside.rsplit_once(']').map_or(inside, |(name, _)| name));
                let nested = |name: &Cow<'_, str>| {
                    name.split('.').next().and_then(|first| {
                        self.sections.get(first).or_else(|| self.settings.get(first)?.get(""))
                    })
                };
                let in_section = sections
                    .iter()
                    .filter(|_| self.is_above_policy)
                    .chain(&names)
                    .find_map(|name| self.sections.get(name));
                if let Some(policy) = in_section
                    .or_else(|| names.iter().find_map(nested))
                    .or(self.sections.get("").filter(|_| names.iter().any(|name| name == "DEFAULT")))
                {
                    let message = "some readers take a line of this value for a section's header, which moves the keys below it";
                    return guard.refuse(at, Some(policy), message, "write the value on one line");
                }
            }
            let keys = readings(statement);
            let is_include = |name: &Cow<'_, str>| name.eq_ignore_ascii_case("include");
            if self.syntax.is_include(statement)
                || keys.iter().chain(&sections).any(is_include) && statement.contains('=')
            {
                return guard.refuse_include(at);
            } else if let Some(policy) =
                keys.iter().find_map(|key| sets(key)).filter(|_| !(is_first && is_opened))
            {
                let (message, remedy) = match is_first {
                    true => (
                        "some readers take this key, or its section, for the policy's",
                        "spell both as the policy does, with no comment after a header",
                    ),
                    false => (
                        "a line within this value sets the policy's key, for readers that go line by line",
                        "write the value on one line",
                    ),
                };
                return guard.refuse(at, Some(policy), message, remedy);
            }
            // A quote that nothing in this value closes runs on into the lines of other layers.
            let values =
                [statement.find('='), statement.find(':'), last_sign(statement)].into_iter().flatten();
            let mut opened = values.filter_map(|sign| statement.get(sign + 1..)).map(trim_start);
            let is_open = |value: &str| {
                let quote = QUOTES.iter().zip(last_of).find(|(quote, _)| value.starts_with(**quote));
                quote.is_some_and(|(quote, last)| last < Some(end - value.len() + quote.len()))
            };
            if opened.any(is_open) {
                let message = "this value opens a quote that it does not close, so some readers take the policy's lines for more of it";
                return guard.refuse(at, None, message, "close the quote");
            }
        }
    }
}

fn spelling<'a>(header: &Node<'a>) -> (&'a str, bool) {
    (header.key.written, header.notes.after.is_empty())
}

/// The longest comes first.
const QUOTES: [&str; 4] = ["\"\"\"", "`", "\"", "'"];

/// The sign after a key in quotes, which may have signs of its own.
fn last_sign(statement: &str) -> Option<usize> {
    let quote = QUOTES.iter().find(|quote| statement.starts_with(**quote))?;
    let end = statement.get(quote.len()..)?.find(quote)? + 2 * quote.len();
    Some(end + statement.get(end..)?.find(['=', ':'])?)
}

/// The names that readers give the key that `text` begins with, or the section that it is.
fn readings(text: &str) -> Vec<Cow<'_, str>> {
    let text = trim(text);
    let cuts = [&['='][..], &['=', ':'], &['=', ';', '#'], &[']']]
        .map(|signs| trim(text.split(signs).next().unwrap_or_default()));
    let mut names: Vec<Cow<'_, str>> = [text].into_iter().chain(cuts).map(Cow::from).collect();
    if let Some(quote) = QUOTES.iter().find(|quote| text.starts_with(**quote)) {
        let inside = text.get(quote.len()..).unwrap_or_default();
        names.push(trim(inside.split(quote).next().unwrap_or_default()).into());
        // npm's ini reads what is in quotes as JSON, and so does it with what is in apostrophes.
        for whole in [text, cuts[0]] {
            let json = whole.strip_prefix('\'').and_then(|inside| inside.strip_suffix('\'')).unwrap_or(whole);
            let name = |value: serde_json::Value| match value.get(0).unwrap_or(&value) {
                serde_json::Value::String(name) => name.clone(),
                other => other.to_string(),
            };
            names.extend(
                json.get(..json.len().min(4_096))
                    .and_then(|json| serde_json::from_str(json).ok())
                    .map(name)
                    .map(Cow::from),
            );
        }
    }
    let arrays: Vec<Cow<'_, str>> = names
        .iter()
        .filter_map(|name| name.strip_suffix("[]"))
        .map(|name| name.trim_end_matches(is_space).to_owned().into())
        .collect();
    names.extend(arrays);
    names.sort();
    names.dedup();
    names
}
