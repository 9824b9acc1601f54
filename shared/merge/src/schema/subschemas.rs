//! Which subschemas may apply to a value, whichever branches it takes, and what applying them costs.
//!
//! A subschema that two references lead to is here twice, as the crate may run it twice.

use std::sync::LazyLock;

use serde_json::{Map, Value as Json};

use super::{Schema, pattern};
use crate::budget::{Budget, Cost};

/// The crate validates on the stack, with a few frames for each subschema that it is in.
pub(crate) const MAX_DEPTH: usize = 400;

/// The keywords that hold a subschema, or a list of them, for the same value.
const IN_PLACE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
const IN_PLACE_BY_NAME: [&str; 2] = ["dependentSchemas", "dependencies"];
const FOR_OTHER_MEMBERS: [&str; 2] = ["additionalProperties", "unevaluatedProperties"];
const FOR_ITEMS: [&str; 5] = ["items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"];
const BY_NAME: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const FOR_NAMES: &str = "propertyNames";

/// The keywords whose errors each hold a copy of what the schema says.
const QUOTED: [&str; 7] = [
    "not",
    "pattern",
    "contentEncoding",
    "contentMediaType",
    "required",
    "dependentRequired",
    "dependencies",
];
/// Those that a value is compared with, part by part.
const COMPARED: [&str; 2] = ["enum", "const"];
const ERROR: usize = 300;

type Keywords = Map<String, Json>;

/// Those of the subschema `false`, which has an error for every value.
static NO_KEYWORDS: LazyLock<Keywords> = LazyLock::new(Keywords::new);

#[derive(Clone, Copy)]
struct Applied<'s> {
    keywords: &'s Keywords,
    depth: usize,
    /// Whether it is in an `anyOf` or a `oneOf`, whose errors each hold a copy of the value.
    is_choice: bool,
}

#[derive(Clone)]
pub(super) struct Subschemas<'s> {
    root: &'s Json,
    all: Vec<Applied<'s>>,
    is_too_deep: bool,
    /// Asked for each key of a map, so they are kept.
    has_keywords: bool,
    has_patterns: bool,
}

/// Most subschemas have a few keywords, which are compared in less time than one takes to hash.
fn get<'s>(keywords: &'s Keywords, keyword: &str) -> Option<&'s Json> {
    match keywords.len() {
        ..8 => keywords.iter().find(|(written, _)| *written == keyword).map(|(_, value)| value),
        _ => keywords.get(keyword),
    }
}

/// The keywords that hold subschemas.
pub(super) fn keywords() -> impl Iterator<Item = &'static str> {
    [&IN_PLACE[..], &IN_PLACE_BY_NAME, &FOR_OTHER_MEMBERS, &FOR_ITEMS, &BY_NAME, &[FOR_NAMES]]
        .into_iter()
        .flatten()
        .copied()
}

pub(super) fn written_in(map: &Keywords) -> impl Iterator<Item = &Json> {
    keywords()
        .filter_map(|keyword| Some((keyword, get(map, keyword)?)))
        .flat_map(|(keyword, value)| held_by(keyword, value))
}

fn held_by<'s>(keyword: &str, value: &'s Json) -> Vec<&'s Json> {
    match value {
        Json::Array(items) => items.iter().collect(),
        Json::Object(map) if BY_NAME.contains(&keyword) || IN_PLACE_BY_NAME.contains(&keyword) => {
            map.values().collect()
        }
        _ => vec![value],
    }
}

/// Where `reference` leads, if it is a plain JSON Pointer into `root`.
pub(super) fn target<'s>(root: &'s Json, reference: &Json) -> Option<&'s Json> {
    root.pointer(reference.as_str()?.strip_prefix('#').filter(|pointer| !pointer.contains('%'))?)
}

pub(super) fn patterns_in(map: &Keywords) -> impl Iterator<Item = (&String, &Json)> {
    get(map, "patternProperties").and_then(Json::as_object).into_iter().flatten()
}

pub(super) fn names_in(map: &Keywords) -> impl Iterator<Item = &str> {
    let by_name = ["properties", "dependentRequired", "dependentSchemas", "dependencies"];
    let entries = by_name.into_iter().filter_map(|keyword| get(map, keyword)?.as_object()).flatten();
    let listed =
        entries.clone().map(|(_, value)| value).chain(get(map, "required")).filter_map(Json::as_array);
    entries.map(|(name, _)| name.as_str()).chain(listed.flatten().filter_map(Json::as_str))
}

impl<'s> Subschemas<'s> {
    pub fn of_root(schema: &'s Schema, budget: &Budget) -> Self {
        Self::of(&schema.root, &schema.root, budget)
    }

    pub fn is_endless(root: &Json, subschema: &Json, budget: &Budget) -> bool {
        Subschemas::of(root, subschema, budget).is_too_deep
    }

    fn none(root: &'s Json) -> Self {
        Self { root, all: Vec::new(), is_too_deep: false, has_keywords: false, has_patterns: false }
    }

    fn of(root: &'s Json, subschema: &'s Json, budget: &Budget) -> Self {
        let mut subschemas = Self::none(root);
        subschemas.add(subschema, 0, false, budget);
        subschemas
    }

    fn add(&mut self, subschema: &'s Json, depth: usize, is_choice: bool, budget: &Budget) {
        budget.steps(10);
        let keywords = subschema.as_object().or_else(|| (*subschema == false).then(|| &*NO_KEYWORDS));
        let Some(keywords) = keywords.filter(|_| !budget.is_spent() && !self.is_too_deep) else {
            return;
        };
        self.is_too_deep = depth > MAX_DEPTH;
        // The crate's work, ours, and the room in `all`.
        budget.steps(100 + 30 * keywords.len());
        if self.all.len() >= 100 {
            budget.bytes(2 * size_of::<Applied<'_>>());
        }
        self.all.push(Applied { keywords, depth, is_choice });
        self.has_keywords |= !keywords.is_empty();
        self.has_patterns |= get(keywords, "patternProperties").is_some();
        // To know what is unevaluated, the crate runs the others again.
        let times = if keywords.keys().any(|keyword| keyword.starts_with("unevaluated")) { 2 } else { 1 };
        for (keyword, value) in std::iter::repeat_n(keywords, times).flatten() {
            let (keyword, is_choice) =
                (keyword.as_str(), is_choice || keyword == "anyOf" || keyword == "oneOf");
            if keyword == "$ref" {
                target(self.root, value)
                    .into_iter()
                    .for_each(|target| self.add(target, depth + 1, is_choice, budget));
            } else if IN_PLACE.contains(&keyword) || IN_PLACE_BY_NAME.contains(&keyword) {
                held_by(keyword, value)
                    .into_iter()
                    .for_each(|held| self.add(held, depth + 1, is_choice, budget));
            }
        }
    }

    fn below(&self, budget: &Budget, pick: impl Fn(&'s Keywords) -> Vec<&'s Json>) -> Self {
        let mut below = Self::none(self.root);
        for Applied { keywords, depth, is_choice } in self.all.iter().take_while(|_| !budget.is_spent()) {
            budget.steps(30);
            pick(keywords)
                .into_iter()
                .for_each(|subschema| below.add(subschema, depth + 1, *is_choice, budget));
        }
        if below.is_too_deep {
            budget.give_up_on_depth();
        }
        below
    }

    /// Those of a map's member.
    pub fn member(&self, name: &str, schema: &Schema, budget: &Budget) -> Self {
        self.below(budget, |keywords| {
            let named = get(keywords, "properties").and_then(|properties| properties.get(name));
            let matching =
                patterns_in(keywords).filter(|(pattern, _)| matches(schema, pattern, name, budget));
            let mut matching: Vec<&Json> =
                named.into_iter().chain(matching.map(|(_, subschema)| subschema)).collect();
            if matching.is_empty() {
                matching.extend(FOR_OTHER_MEMBERS.iter().filter_map(|keyword| get(keywords, keyword)));
            }
            matching
        })
    }

    /// Those of a member's name.
    pub fn name(&self, budget: &Budget) -> Self {
        self.below(budget, |keywords| Vec::from_iter(get(keywords, FOR_NAMES)))
    }

    pub fn item(&self, index: usize, budget: &Budget) -> Self {
        let each = |value: &'s Json| if value.is_array() { value.get(index) } else { Some(value) };
        self.below(budget, |keywords| {
            FOR_ITEMS.iter().filter_map(|keyword| each(get(keywords, keyword)?)).collect()
        })
    }

    pub fn is_empty(&self) -> bool {
        !self.has_keywords
    }

    fn values(&self, keyword: &'static str) -> impl Iterator<Item = &'s Json> {
        self.all.iter().filter_map(move |applied| get(applied.keywords, keyword))
    }

    /// The values of `keyword`, with the items of those that are lists.
    fn listed(&self, keyword: &'static str) -> impl Iterator<Item = &'s Json> {
        self.values(keyword)
            .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
    }

    pub fn names(&self, name: &str, budget: &Budget) -> bool {
        let is_in = |applied: &Applied<'_>| {
            budget.steps(20);
            get(applied.keywords, "properties").is_some_and(|properties| properties.get(name).is_some())
                || names_in(applied.keywords).inspect(|_| budget.steps(3)).any(|listed| listed == name)
        };
        self.all.iter().any(is_in)
    }

    pub fn has_patterns(&self) -> bool {
        self.has_patterns
    }

    pub fn has_pattern_for(&self, name: &str, schema: &Schema, budget: &Budget) -> bool {
        budget.steps(10 * self.all.len());
        let mut patterns = self.all.iter().flat_map(|applied| patterns_in(applied.keywords));
        patterns.any(|(pattern, _)| matches(schema, pattern, name, budget))
    }

    pub fn has_type(&self, name: &str) -> bool {
        self.listed("type").any(|listed| listed == name)
    }

    /// Whether every `type` that is given is a scalar's, and one is.
    pub fn is_for_scalars(&self) -> bool {
        self.values("type").next().is_some() && !self.has_type("object") && !self.has_type("array")
    }

    pub fn asks_for_number(&self) -> bool {
        let bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"];
        self.has_type("number")
            || self.has_type("integer")
            || bounds.into_iter().any(|keyword| self.values(keyword).next().is_some())
            || self.listed("enum").chain(self.values("const")).any(Json::is_number)
    }

    pub fn asks_for_boolean(&self) -> bool {
        self.has_type("boolean") || self.listed("enum").chain(self.values("const")).any(Json::is_boolean)
    }

    /// Charges for the keywords that go through a value, which takes `bytes` and has `text` of its own.
    /// Returns what its errors could take, each of which spells out the `path` to the value.
    pub fn charge_for(&self, text: usize, bytes: usize, path: usize, budget: &Budget) -> Cost {
        let mut errors = Cost::default();
        for Applied { keywords, depth, is_choice } in self.all.iter().take_while(|_| !budget.is_spent()) {
            let size = |all: &[&str]| {
                all.iter().filter_map(|keyword| get(keywords, keyword)).map(size_of_copy).sum::<usize>()
            };
            let lists = || {
                ["dependentRequired", "dependencies"]
                    .into_iter()
                    .filter_map(|keyword| get(keywords, keyword)?.as_object())
            };
            let required =
                lists().flat_map(Map::values).chain(get(keywords, "required")).filter_map(Json::as_array);
            let required: usize = required.map(Vec::len).sum();
            let pattern = get(keywords, "pattern")
                .and_then(Json::as_str)
                .map_or(0, |pattern| pattern::steps(pattern, text));
            let format = if get(keywords, "format").is_some() { 300 } else { 0 };
            let unique = if get(keywords, "uniqueItems").is_some() { 2 * bytes } else { 0 };
            let properties = get(keywords, "properties").and_then(Json::as_object).map_or(0, Map::len);
            let quoted = size(&QUOTED);
            let steps =
                text * (1 + format) + pattern + unique + 20 * properties + (quoted + size(&COMPARED)) / 2;
            budget.steps(steps + 30 + 10 * keywords.len());
            let each = ERROR + 40 * depth + path + if *is_choice { bytes / 2 } else { 0 };
            let cost = (keywords.len().max(1) + required).saturating_mul(each).saturating_add(quoted);
            errors = errors.and(Cost::new(cost, cost.saturating_add(2 * steps)));
        }
        errors
    }
}

fn size_of_copy(json: &Json) -> usize {
    size_of::<Json>()
        + match json {
            Json::String(text) => text.len(),
            Json::Array(items) => items.iter().map(size_of_copy).sum(),
            Json::Object(map) => {
                map.iter().fold(600, |all, (name, member)| all + 50 + name.len() + size_of_copy(member))
            }
            _ => 0,
        }
}

fn matches(schema: &Schema, pattern: &str, name: &str, budget: &Budget) -> bool {
    budget.steps(50 + 2 * pattern::steps(pattern, name.len()));
    !budget.is_spent() && schema.patterns.get(pattern).is_some_and(|compiled| compiled.is_valid(&name.into()))
}
