//! Turns a merged tree into the JSON that a schema judges.

use std::borrow::Cow;

use indexmap::IndexMap;
use laminate_model::{Problem, limit};
use serde_json::{Map, Value as Json};

use super::spelling::Spellings;
use super::subschemas::Subschemas;
use super::{MOST_VIOLATIONS, Schema, Subject, scalar};
use crate::budget::{Account, Budget, Cost};
use crate::format::Format;
use crate::tree::{Node, Style, Value};

/// One value, as JSON and as an [`Origin`], and while it is sorted into its map.
const VALUE: Cost = Cost::new(450, 250);

/// One way in which apps read a file.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Reading {
    /// As YAML 1.1 does, or as those readers of lines do that know comments after a value, and octal numbers.
    other_scalars: bool,
    /// A weighted layer's dotted or look-alike key is a setting of its own.
    literal_keys: bool,
}

pub(super) struct Instance<'n> {
    pub json: Json,
    pub origin: Origin<'n>,
    pub doubts: Vec<Doubt<'n>>,
    pub cost_of_errors: Cost,
    /// What would come out differently in another reading.
    differs: Reading,
}

/// The node that a value of the JSON is from, and the same for its members.
pub(super) struct Origin<'n> {
    pub node: &'n Node<'n>,
    pub members: Vec<(String, Origin<'n>)>,
}

/// Something of which no reading is sure to be the app's.
pub(super) struct Doubt<'n> {
    pub node: &'n Node<'n>,
    pub message: &'static str,
    pub remedy: &'static str,
}

/// An entry, under what is left of its key.
#[derive(Clone)]
struct Entry<'n> {
    key: Cow<'n, str>,
    node: &'n Node<'n>,
}

/// All that the tree has for one property.
#[derive(Default)]
struct Spelt<'n> {
    whole: Vec<&'n Node<'n>>,
    inside: Vec<Entry<'n>>,
}

pub(super) struct Reader<'r, 'n> {
    schema: &'r Schema,
    subject: Subject<'r, 'n>,
    spellings: &'r Spellings<'r>,
    reading: Reading,
    budget: &'r Budget,
    doubts: Vec<Doubt<'n>>,
    cost_of_errors: Cost,
    differs: Reading,
    depth: usize,
    /// The most bytes of a JSON Pointer to the value that is being read.
    path: usize,
}

impl Reading {
    /// `problem`, saying which reading it is of, unless that is the usual one.
    pub fn explain(self, mut problem: Problem) -> Problem {
        if self.literal_keys {
            problem.message += ", if a key is read just as it is spelt";
            "spell and nest its keys as the schema does".clone_into(&mut problem.remedy);
        } else if self.other_scalars {
            problem.message +=
                ", to a reader that knows YAML 1.1's words, octal numbers, or comments after a value";
            "write true or false, no leading zero, and text in quotes".clone_into(&mut problem.remedy);
        }
        problem
    }
}

impl Instance<'_> {
    /// Those that give other JSON, the last to try first.
    pub fn other_readings(&self) -> Vec<Reading> {
        let Reading { other_scalars, literal_keys } = self.differs;
        let all = [(true, true), (false, true), (true, false)].into_iter();
        let useful = all.filter(|(scalars, keys)| *scalars <= other_scalars && *keys <= literal_keys);
        useful.map(|(other_scalars, literal_keys)| Reading { other_scalars, literal_keys }).collect()
    }
}

impl<'r, 'n> Reader<'r, 'n> {
    pub fn read(
        root: &'n Node<'n>,
        schema: &'r Schema,
        subject: Subject<'r, 'n>,
        spellings: &'r Spellings<'r>,
        reading: Reading,
        budget: &'r Budget,
    ) -> Instance<'n> {
        let (doubts, cost_of_errors, differs) = Default::default();
        let mut reader = Self {
            schema,
            subject,
            spellings,
            reading,
            budget,
            doubts,
            cost_of_errors,
            differs,
            depth: 0,
            path: 0,
        };
        if subject.format.dialect().is_line_based {
            reader.doubt_lines(root, false);
        }
        let spelt = Spelt { whole: vec![root], inside: Vec::new() };
        let (json, origin) = reader.value(root, spelt, &Subschemas::of_root(schema, budget));
        let Self { doubts, cost_of_errors, differs, .. } = reader;
        Instance { json, origin, doubts, cost_of_errors, differs }
    }

    fn is_weighted(&self, node: &Node<'_>) -> bool {
        self.subject.parts.get(usize::from(node.layer)).is_some_and(|part| part.weight.is_weighted())
    }

    fn doubt(&mut self, node: &'n Node<'n>, message: &'static str, remedy: &'static str) {
        if self.reading == Reading::default() && self.doubts.len() < MOST_VIOLATIONS {
            self.doubts.push(Doubt { node, message, remedy });
        }
    }

    /// `overrides` says that the section's lines stand in for others: PHP's `[PATH=…]`, sshd's `Match`, and `[DEFAULT]`.
    fn doubt_lines(&mut self, section: &'n Node<'n>, overrides: bool) {
        for entry in section.children() {
            if self.is_weighted(entry) && !entry.is_plain_line() {
                let message = "some readers take this for another setting, which the schema may bound";
                self.doubt(entry, message, "give it a plain key, and a value on one line");
            } else if entry.is_map() {
                let is_for_all = matches!(self.subject.format, Format::Php | Format::Sshd);
                self.doubt_lines(entry, is_for_all || entry.key.name == "DEFAULT");
            } else if overrides && self.is_weighted(entry) {
                let message = "a setting in this section stands in for others, which the schema may bound";
                self.doubt(entry, message, "move it out of the section");
            }
        }
    }

    /// `first` is one of the nodes in `spelt`.
    fn value(&mut self, first: &'n Node<'n>, spelt: Spelt<'n>, here: &Subschemas<'_>) -> (Json, Origin<'n>) {
        let (before, Spelt { whole, mut inside }) = (self.budget.held().bytes, spelt);
        self.budget.charge_to(Account::Part(first.layer.into()));
        self.budget.spend(VALUE);
        self.depth += 1;
        for node in whole.iter().filter(|node| node.tag.is_some_and(|tag| *tag != "!!str")) {
            if !here.is_empty() && self.is_weighted(node) {
                self.doubt(
                    node,
                    "what a tagged value stands for cannot be held to the schema",
                    "remove the tag",
                );
            }
        }
        let plain = whole.iter().copied().find(|node| !node.is_map());
        if plain.is_some_and(|plain| {
            !inside.is_empty()
                || whole.iter().any(|node| !std::ptr::eq(*node, plain) && !node.same_value(plain))
        }) {
            let all = whole.iter().copied().chain(inside.iter().map(|entry| entry.node));
            let culprit = all.rev().find(|node| self.is_weighted(node)).unwrap_or(first);
            let message = "a setting that the schema bounds is here under two spellings, with two values";
            self.doubt(culprit, message, "keep one, spelt as the base spells it");
        }
        let (json, origin) = match plain.map(Node::as_read) {
            _ if self.budget.is_spent() => (Json::Null, Origin { node: first, members: Vec::new() }),
            None => {
                let entries = whole.iter().flat_map(|map| map.children());
                inside.splice(..0, entries.map(|node| Entry { key: node.key_alone().into(), node }));
                self.map(first, inside, here)
            }
            Some(node @ Node { value: Value::List(items), .. }) => self.list(node, items, here),
            Some(node)
                if node.style == Style::Repeatable && !node.key.name.is_empty() && here.has_type("array") =>
            {
                let (json, origin) = self.scalar(node, &here.item(0, self.budget));
                (Json::Array(vec![json]), Origin { node, members: vec![("0".to_owned(), origin)] })
            }
            Some(node) => self.scalar(node, here),
        };
        self.depth -= 1;
        self.charge(here, 0, self.budget.held().bytes.saturating_sub(before));
        (json, origin)
    }

    fn charge(&mut self, here: &Subschemas<'_>, text: usize, bytes: usize) {
        self.cost_of_errors = self.cost_of_errors.and(here.charge_for(text, bytes, self.path, self.budget));
    }

    fn scalar(&mut self, node: &'n Node<'n>, here: &Subschemas<'_>) -> (Json, Origin<'n>) {
        let length = node.scalar().map_or(0, str::len);
        self.budget.spend(Cost::new(2 * length, length));
        here.charge_for(length, 0, 0, self.budget);
        let [usual, other] = scalar::read(node, self.subject.format, here);
        self.differs.other_scalars |= usual != other;
        (if self.reading.other_scalars { other } else { usual }, Origin { node, members: Vec::new() })
    }

    fn list(
        &mut self,
        node: &'n Node<'n>,
        items: &'n [Node<'n>],
        here: &Subschemas<'_>,
    ) -> (Json, Origin<'n>) {
        let (budget, room) = (self.budget, first_room(items.len()));
        let (mut all, mut members) = (Vec::with_capacity(room), Vec::with_capacity(room));
        for (index, item) in items.iter().enumerate().take_while(|_| !budget.is_spent()) {
            let (json, origin) =
                self.value(item, Spelt { whole: vec![item], inside: Vec::new() }, &here.item(index, budget));
            all.push(json);
            members.push((index.to_string(), origin));
        }
        (all.into(), Origin { node, members })
    }

    fn map(
        &mut self,
        node: &'n Node<'n>,
        entries: Vec<Entry<'n>>,
        here: &Subschemas<'_>,
    ) -> (Json, Origin<'n>) {
        let (budget, mut properties) = (self.budget, IndexMap::new());
        entries
            .into_iter()
            .take_while(|_| !budget.is_spent())
            .for_each(|entry| self.sort_in(entry, here, &mut properties));
        let (room, of_names) = (first_room(properties.len()), here.name(budget));
        let (mut all, mut members) = (Map::with_capacity(room), Vec::with_capacity(room));
        for (name, spelt) in properties.into_iter().take_while(|_| !budget.is_spent()) {
            let Some(first) = spelt.whole.first().copied().or(spelt.inside.first().map(|entry| entry.node))
            else {
                continue;
            };
            budget.bytes(3 * name.len());
            self.path += 2 * name.len();
            self.charge(&of_names, name.len(), name.len());
            let (json, origin) = self.value(first, spelt, &here.member(&name, self.schema, budget));
            self.path -= 2 * name.len();
            all.insert(name.clone(), json);
            members.push((name, origin));
        }
        (all.into(), Origin { node, members })
    }

    /// Adds `entry` to each property that the schema has for it, or else under its own key.
    fn sort_in(
        &mut self,
        entry: Entry<'n>,
        here: &Subschemas<'_>,
        properties: &mut IndexMap<String, Spelt<'n>>,
    ) {
        let Entry { key, node } = entry;
        self.budget.charge_to(Account::Part(node.layer.into()));
        self.budget.spend(Cost::new(100 + key.len(), 30 + key.len()));
        if self.budget.is_spent() {
            return;
        } else if node.is_map() && !node.children().is_empty() && self.spellings.has_longer(&key, here) {
            let joined = |member: &'n Node<'n>| Entry {
                key: format!("{key}.{}", member.key_alone()).into(),
                node: member,
            };
            return node.children().iter().for_each(|member| self.sort_in(joined(member), here, properties));
        }
        let mut targets = if here.is_empty() { Vec::new() } else { self.spellings.targets(&key, here) };
        if self.is_weighted(node)
            && !targets.iter().all(|target| self.spellings.is_certain(node, &key, target))
        {
            self.differs.literal_keys = true;
            targets
                .retain(|target| !self.reading.literal_keys || self.spellings.is_certain(node, &key, target));
        }
        if self.depth > limit::DEPTH && targets.iter().any(|target| target.rest.is_some()) {
            self.doubt(node, "this key nests too deeply to be held to the schema", "give it fewer dots");
            targets.clear();
        }
        if targets.is_empty() {
            properties.entry(key.into_owned()).or_default().whole.push(node);
        }
        for target in targets {
            let spelt = properties.entry(target.name).or_default();
            match target.rest {
                Some(rest) => spelt.inside.push(Entry { key: rest.into(), node }),
                None => spelt.whole.push(node),
            }
        }
    }
}

/// Left to itself a collection begins with room for four, which a lone member's price does not cover.
fn first_room(members: usize) -> usize {
    members.min(4)
}
