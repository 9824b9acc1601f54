//! Finds the property of a schema that a key stands for, however either is spelt.

use std::collections::{HashMap, HashSet};

use laminate_model::Position;

use super::subschemas::Subschemas;
use super::{Schema, Subject};
use crate::budget::{Budget, Cost};
use crate::format::Format;
use crate::format::ini::mysql;
use crate::tree::{Dialect, FlatKeys, Key, NESTS, Node, Value};

pub(super) struct Spellings<'s> {
    schema: &'s Schema,
    budget: &'s Budget,
    format: Format,
    dialect: Dialect,
    /// The schema's names, by what their look-alikes share.
    names: HashMap<String, Vec<&'s str>>,
    /// Its names with dots, by each of their beginnings.
    longer: HashMap<String, Vec<&'s str>>,
    /// The most dots in one of them. A key with more is none of them.
    dots: usize,
    /// The keys that the base or a policy has, and so the app reads.
    known_keys: HashSet<&'s str>,
}

/// Where the schema has a key.
pub(super) struct Target {
    pub name: String,
    /// What is left of a key that goes on inside that property.
    pub rest: Option<String>,
}

impl<'s> Spellings<'s> {
    pub fn of<'a: 's>(schema: &'s Schema, subject: Subject<'s, 'a>, budget: &'s Budget) -> Self {
        let (format, (names, longer, known_keys)) = (subject.format, Default::default());
        let mut spelling = Self {
            schema,
            budget,
            format,
            dialect: format.dialect().loosened(),
            names,
            longer,
            dots: 0,
            known_keys,
        };
        for name in schema.names.iter().take_while(|_| !budget.is_spent()) {
            let skeleton = spelling.skeleton(name);
            for (end, _) in skeleton.match_indices('.').take_while(|_| !budget.is_spent()) {
                budget.spend(Cost::new(150 + end, 40 + end));
                spelling
                    .longer
                    .entry(skeleton.get(..end).unwrap_or_default().to_owned())
                    .or_default()
                    .push(name);
            }
            spelling.dots = spelling.dots.max(skeleton.matches('.').count());
            budget.spend(Cost::new(150 + skeleton.len(), 40));
            spelling.names.entry(skeleton).or_default().push(name);
        }
        let roots = subject.layers.iter().flat_map(|layer| layer.roots);
        roots
            .filter(|root| !subject.parts[usize::from(root.layer)].weight.is_weighted())
            .for_each(|root| spelling.learn(root));
        spelling
    }

    fn learn(&mut self, node: &Node<'s>) {
        for member in node.children().iter().take_while(|_| !self.budget.is_spent()) {
            let is_new = self.known_keys.insert(member.key_alone());
            self.budget.spend(Cost::new(if is_new { 50 } else { 0 }, 20 + member.key_alone().len() / 2));
            self.learn(member);
        }
    }

    /// `key` as the dialect compares it.
    fn folded(&self, key: &str) -> String {
        // MySQL's keys are folded twice, as a section and as an option, and each time in several copies.
        self.budget.steps(if self.format == Format::Mysql { 160 } else { 60 } + 4 * key.len());
        let entry =
            |value| Node { key: Key { name: key, written: key }, ..Node::new(value, 0, Position::new(1, 1)) };
        if self.format == Format::Mysql && mysql::is_for_server(&self.dialect.key(&entry(Value::Map(&[])))) {
            return "mysqld".to_owned();
        }
        self.dialect.key(&entry(Value::Bare)).replace(NESTS, ".")
    }

    /// What keys share that differ in case, `-` or `_`, or that the dialect takes for one.
    pub fn skeleton(&self, key: &str) -> String {
        self.budget.steps(4 * key.len());
        let letters = self.folded(key);
        letters
            .chars()
            .filter(|c| !matches!(c, '-' | '_'))
            .flat_map(char::to_lowercase)
            .flat_map(char::to_uppercase)
            .collect()
    }

    /// `key`, with a dot wherever the app nests it.
    fn dotted(&self, key: &str) -> String {
        match self.dialect.flat_keys {
            FlatKeys::WithColons => key.replace(':', "."),
            FlatKeys::WithDots => key.replace(".[", ".").replace('[', ".").replace(']', ""),
            FlatKeys::Unknown => key.to_owned(),
        }
    }

    fn named(&self, key: &str, here: &Subschemas<'_>) -> Option<&'s str> {
        let key = Some(key).filter(|key| key.matches('.').nth(self.dots).is_none())?;
        let alike = self.names.get(&self.skeleton(key))?.iter().copied();
        alike.filter(|name| here.names(name, self.budget)).min_by_key(|name| *name != key)
    }

    /// The properties that a beginning of `key` names, each with the rest of the key.
    fn beginnings<'k>(&self, key: &'k str, here: &Subschemas<'_>) -> Vec<(&'s str, &'k str)> {
        let dots = key.match_indices('.').take(self.dots + 1).take_while(|_| !self.budget.is_spent());
        dots.filter_map(|(at, _)| Some((self.named(key.get(..at)?, here)?, key.get(at + 1..)?))).collect()
    }

    /// `key`, or else the look-alike of it that a pattern is for.
    fn matching(&self, key: &str, here: &Subschemas<'_>) -> Option<String> {
        here.has_patterns().then_some(())?;
        let (lower, mut tried) = (key.to_lowercase(), Vec::new());
        let alike = [
            key.to_owned(),
            lower.replace('-', "_"),
            lower.replace('_', "-"),
            key.to_uppercase().replace('-', "_"),
        ];
        alike.into_iter().find(|name| {
            let is_new = !tried.contains(name);
            tried.push(name.clone());
            is_new && here.has_pattern_for(name, self.schema, self.budget)
        })
    }

    /// Whether `here` says anything in particular of `key`, at some depth.
    fn describes(&self, key: &str, here: &Subschemas<'_>) -> bool {
        let (mut key, mut here) = (key, here.clone());
        while !here.is_empty() && !self.budget.is_spent() {
            let (first, rest) = key.split_once('.').map_or((key, None), |(first, rest)| (first, Some(rest)));
            if self.named(key, &here).is_some()
                || !self.beginnings(key, &here).is_empty()
                || self.matching(first, &here).is_some()
            {
                return true;
            }
            let Some(rest) = rest else { break };
            (key, here) = (rest, here.member(first, self.schema, self.budget));
        }
        false
    }

    /// Every place where `here` has `key`. With none, the key stays as it is written.
    pub fn targets(&self, key: &str, here: &Subschemas<'_>) -> Vec<Target> {
        let whole = self.named(key, here).map(|name| Target { name: name.to_owned(), rest: None });
        let (mut targets, dotted) = (Vec::from_iter(whole), self.dotted(key));
        let inside = |name: &str| here.member(name, self.schema, self.budget);
        let target =
            |(name, rest): (&str, &str)| Target { name: name.to_owned(), rest: Some(rest.to_owned()) };
        // `stage.frozen` is not in `stage`, if that is a number.
        let holds = |(name, rest): &(&str, &str)| {
            let inside = inside(name);
            !inside.is_for_scalars() || self.describes(rest, &inside)
        };
        targets.extend(self.beginnings(&dotted, here).into_iter().filter(holds).map(target));
        if targets.is_empty() {
            let whole = self.matching(key, here).map(|name| Target { name, rest: None });
            let split = || {
                let (first, rest) = dotted.split_once('.')?;
                let matched = self.matching(first, here).filter(|name| holds(&(name, rest)));
                let name =
                    matched.or_else(|| self.describes(rest, &inside(first)).then(|| first.to_owned()))?;
                Some(target((&name, rest)))
            };
            targets.extend(whole.or_else(split));
        }
        targets
    }

    /// Whether `here` has a name that goes on, after a dot, where `key` ends.
    pub fn has_longer(&self, key: &str, here: &Subschemas<'_>) -> bool {
        !self.longer.is_empty()
            && self
                .longer
                .get(&self.skeleton(key))
                .is_some_and(|names| names.iter().any(|name| here.names(name, self.budget)))
    }

    /// Whether the app is known to take the key of `entry` for `target`.
    pub fn is_certain(&self, entry: &Node<'_>, key: &str, target: &Target) -> bool {
        let nests = self.dialect.flat_keys != FlatKeys::Unknown
            || self.dialect.is_line_based
            || self.format.plain() == Format::Properties;
        let spelt =
            target.rest.as_ref().map_or(target.name.clone(), |rest| format!("{}.{rest}", target.name));
        target.name == key
            || self.known_keys.contains(entry.key_alone())
            || (target.rest.is_none() || nests || entry.key_alone().len() < key.len())
                && self.folded(&spelt) == self.folded(key)
    }
}
