//! Warnings for what merges, and is probably not what its author meant.

use std::collections::HashMap;

use crate::model::{Problem, Reason, glob};
use crate::render::budget::Budget;
use crate::render::format::Format;
use crate::render::rules::Part;
use crate::render::tree::Node;

/// For a file that is taken whole although no layer says so.
pub(super) fn replaced_whole(path: &str, parts: &[Part]) -> Option<Problem> {
    let winner = parts.last()?;
    let loser = parts.iter().rfind(|part| part.weight != winner.weight && part.content != winner.content)?;
    let remedy = match likely_format(path, parts) {
        Some(format) => format!("to merge them, declare `format: {format}` on each layer; if this is meant, `format: raw`"),
        None => "if this is meant, declare `format: raw`; otherwise declare the file's format, or give each layer a file of its own".to_owned(),
    };
    let message = "this file is not merged, so the first of these layers replaces the other whole";
    Some(
        Problem::warning(Reason::ReplacedWhole, message, remedy).at(winner.place(None)).at(loser.place(None)),
    )
}

fn likely_format(path: &str, parts: &[Part]) -> Option<&'static str> {
    const BY_NAME: [(&str, &[&str]); 9] = [
        ("mysql", &["my.cnf", "*mysql*.cnf", "*maria*.cnf", "*server*.cnf"]),
        ("env", &[".env.*", ".env-*", "*.envrc", "env"]),
        ("properties", &["zoo.cfg"]),
        ("toml", &["telegraf*.conf", "influxdb.conf"]),
        ("postgresql", &["postgresql*.conf"]),
        ("redis", &["redis*.conf", "valkey*.conf", "sentinel.conf"]),
        ("sshd", &["sshd_config*"]),
        ("configparser", &["airflow.cfg", "ansible.cfg", "setup.cfg"]),
        ("jsonc", &["*.jsonc"]),
    ];
    let name = path.rsplit('/').next()?.to_ascii_lowercase();
    let is_named = |patterns: &[&str]| patterns.iter().any(|pattern| glob::matches(pattern, &name));
    if let Some((format, _)) = BY_NAME.iter().find(|(_, patterns)| is_named(patterns)) {
        return Some(format);
    }
    // As in `app.yaml.dist`, or by the first line that is no comment.
    let inner = name.rsplit('.').skip(1).find_map(|part| {
        ["yaml", "yml", "json", "toml", "properties", "ini"].into_iter().find(|own| *own == part)
    });
    let start = parts.first()?.content.expose();
    let start = String::from_utf8_lossy(start.get(..8_192).unwrap_or(start));
    let first = start
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    inner.or(match first? {
        // A chain is one certificate's, and is not to be joined with another.
        "-----BEGIN CERTIFICATE-----" if !is_named(&["tls.*", "*chain*"]) => Some("pem"),
        "[mysqld]" | "[mariadb]" | "[client]" | "[server]" if is_named(&["*.cnf"]) => Some("mysql"),
        "{" => Some("json"),
        line if line.starts_with('[') && line.ends_with(']') => Some("ini"),
        _ => None,
    })
}

/// For the values of a merged `.env` file that use a variable before it is set.
pub(super) fn variable_order(
    format: Format,
    root: &Node<'_>,
    parts: &[Part],
    budget: &Budget,
) -> Vec<Problem> {
    let entries = root.children();
    if format != Format::Env || !entries.iter().any(|entry| entry.written.contains('$')) {
        return Vec::new();
    }
    budget.bytes(64 * entries.len());
    let index: HashMap<&str, usize> = entries
        .iter()
        .enumerate()
        .filter(|(_, entry)| !entry.written.is_empty())
        .map(|(index, entry)| (entry.key.name, index))
        .collect();
    let part = |node: &Node<'_>| &parts[usize::from(node.layer)];
    let problem = |(at, entry): (usize, &Node<'_>)| {
        let value = Some(entry.written).filter(|value| !value.starts_with('\''))?;
        let names = value.split('$').skip(1).filter_map(|rest| {
            rest.trim_start_matches('{').split(|c: char| !c.is_alphanumeric() && c != '_').next()
        });
        let later = &entries[names.filter_map(|name| index.get(name).copied()).find(|later| *later > at)?];
        // The name is a part of the value.
        let name = if part(entry).layer.kind.is_secret() || later.has_no_value() {
            "a variable"
        } else {
            later.key.name
        };
        let message = format!(
            "this value uses {name}, which is set further down in the merged file, so readers find it empty"
        );
        let problem = Problem::warning(
            Reason::VariableOrder,
            message,
            "set the variable above this one in the weakest layer that has either",
        );
        Some(
            problem
                .setting(entry.key.name)
                .at(part(entry).place(entry.position))
                .at(part(later).place(later.position)),
        )
    };
    entries
        .iter()
        .enumerate()
        .take_while(|_| !budget.is_spent())
        .filter_map(problem)
        .inspect(|problem| budget.problem(problem))
        .collect()
}
