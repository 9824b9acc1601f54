//! What is particular to MySQL's and MariaDB's option files.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use bumpalo::Bump;

use crate::budget::{Budget, Cost};
use crate::tree::{Node, Value};

/// `-` is `_`, and `loose-x`, `skip-x` and `enable-x` all set `x`.
pub(super) fn fold<'a>(entry: &Node<'a>) -> Cow<'a, str> {
    if entry.is_map() {
        return entry.key.name.trim_end().to_ascii_lowercase().into();
    } else if entry.key.name.starts_with('!') {
        return entry.key.name.into();
    }
    let key = entry.key.name.to_ascii_lowercase().replace('-', "_");
    let mut rest = key.as_str();
    while let Some(inner) = PREFIXES.iter().chain(&["loose_"]).find_map(|prefix| rest.strip_prefix(prefix)) {
        rest = inner;
    }
    rest.to_owned().into()
}

/// Those that change what a line means.
const PREFIXES: [&str; 4] = ["skip_", "disable_", "enable_", "autoset_"];

/// Whether the server reads this section, whose name is folded.
pub(crate) fn is_for_server(section: &str) -> bool {
    let versioned =
        section.rsplit_once('-').filter(|(_, version)| version.starts_with(|c: char| c.is_ascii_digit()));
    // Only a server that is built for NDB reads this one, so its options are not spread to the others.
    section == "mysql_cluster" || is_for_any_version(versioned.map_or(section, |(name, _)| name))
}

fn is_for_any_version(section: &str) -> bool {
    matches!(section, "mysqld" | "server" | "mariadb" | "mariadbd" | "client-server" | "galera")
}

/// The server reads several sections, and the last line wins. So a layer's option also goes into each other
/// such section in which a weaker layer has it.
#[derive(Default)]
pub(crate) struct ServerSections<'a> {
    /// For each option, the sections that have it so far.
    known: BTreeMap<Cow<'a, str>, BTreeMap<Cow<'a, str>, &'a Node<'a>>>,
}

impl<'a> ServerSections<'a> {
    /// `root`, which is stronger than those before it, with its options repeated.
    pub(crate) fn spread(&mut self, root: &Node<'a>, arena: &'a Bump, budget: &Budget) -> Node<'a> {
        let sections =
            root.children().iter().filter(|section| section.is_map() && is_for_server(&fold(section)));
        let options =
            sections.flat_map(|section| section.children().iter().map(move |option| (section, option)));
        let options = options
            .filter(|(_, option)| !option.key.name.starts_with('!'))
            .take_while(|_| !budget.is_spent());
        let priced = options.inspect(|(section, option)| {
            budget.spend(Cost::new(
                900 + 2 * (section.key.name.len() + option.key.name.len()),
                100 + section.key.name.len(),
            ));
        });
        let options: Vec<_> =
            priced.map(|(section, option)| (fold(section), fold(option), section, option)).collect();
        let mut present: BTreeSet<(&str, &str)> =
            options.iter().map(|(section, key, ..)| (&**section, &**key)).collect();
        let mut added: BTreeMap<&str, (&Node<'a>, Vec<Node<'a>>)> = BTreeMap::new();
        for (_, key, _, option) in options.iter().rev().filter(|(section, ..)| is_for_any_version(section)) {
            let others = self.known.get(key).into_iter().flatten().take_while(|_| !budget.is_spent());
            for (name, other) in others.inspect(|_| budget.spend(Cost::new(600, 60))) {
                if present.insert((name, key)) {
                    added.entry(name).or_insert((other, Vec::new())).1.push(**option);
                }
            }
        }
        let with = |section: &Node<'a>, kept: &[Node<'a>], more: &[Node<'a>]| {
            let options = arena.alloc_slice_copy(&[kept, more].concat());
            Node { value: Value::Map(options), layer: root.layer, ..*section }
        };
        let extended = |entry: &Node<'a>| match added.remove(&*fold(entry)) {
            Some((_, more)) => with(entry, entry.children(), &more),
            None => *entry,
        };
        budget.bytes(3 * size_of_val(root.children()));
        let mut entries: Vec<Node<'a>> = root.children().iter().map(extended).collect();
        entries.extend(added.values().map(|(section, more)| with(section, &[], more)));
        for (name, key, section, _) in options {
            self.known.entry(key).or_default().entry(name).or_insert(section);
        }
        Node { value: Value::Map(arena.alloc_slice_copy(&entries)), ..*root }
    }
}

/// The value of an option whose key says more than its name, as `skip-networking` does: the line, spelt in one way.
pub(super) fn switch(key: &str, value: Option<&str>) -> Option<String> {
    let key = key.to_ascii_lowercase().replace('-', "_");
    let key = key.trim_start_matches("loose_");
    match value {
        None => Some(key.to_owned()),
        Some(value) => {
            PREFIXES.iter().any(|prefix| key.starts_with(prefix)).then(|| format!("{key}={value}"))
        }
    }
}
