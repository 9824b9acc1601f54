//! Reads a policy's schema, and refuses one whose cost could not be counted.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use bumpalo::Bump;
use jsonschema::{PatternOptions, ValidationError, Validator};
use laminate_model::{Problem, Problems, Reason, annotation, text};
use serde_json::{Map, Value as Json, json};

use super::draft::{Draft, Ignored};
use super::subschemas::{self, Subschemas};
use super::{Origin, Schema, scalar};
use crate::budget::{Budget, Cost};
use crate::format::Format;
use crate::layer::Layer;
use crate::schema::subschemas::MAX_DEPTH;
use crate::tree::{Node, Value};

/// The crate's schemas for schemas, which it compiles once.
const FIRST_USE: Cost = Cost::new(1 << 20, 0);
const SCHEMA: Cost = Cost::new(20_000, 100_000);
/// One value of a schema: as JSON, checked against the schema for schemas, and compiled.
const VALUE: Cost = Cost::new(700, 3_000);
/// What a compiled pattern, and its cache, may each take.
const PATTERN_BYTES: usize = 100 << 10;
/// The crate compiles what a reference leads to on the stack.
const MAX_REFERENCES: usize = 200;

const BOUNDS: [&str; 12] = [
    "required",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "pattern",
    "minLength",
    "maxLength",
    "items",
    "minItems",
    "maxItems",
];
const OTHER_KEYWORDS: [&str; 23] = [
    "$schema",
    "$id",
    "$ref",
    "$comment",
    "title",
    "description",
    "default",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
    "type",
    "enum",
    "const",
    "format",
    "dependentRequired",
    "uniqueItems",
    "minContains",
    "maxContains",
    "minProperties",
    "maxProperties",
    "contentEncoding",
    "contentMediaType",
];
/// With these, where a reference leads cannot be told from the reference alone.
const INDIRECT: [&str; 6] = ["$id", "id", "$anchor", "$dynamicRef", "$dynamicAnchor", "$recursiveRef"];

impl Schema {
    /// `None` if an error is added to `problems`, or if the budget is spent.
    pub(crate) fn compile(
        layer: &Layer,
        key: &str,
        budget: &Budget,
        problems: &mut Problems,
    ) -> Option<Self> {
        let Some(content) = layer.object.data.get(key) else {
            let near = text::nearest(key, layer.object.data.keys().map(String::as_str).take(1_000));
            let remedy = near.map_or("add it".to_owned(), |near| format!("did you mean {near}?"));
            let problem = Problem::error(Reason::BadSchema, format!("the layer has no key {key}"), remedy);
            problems.push(problem.at(layer.place().annotation(annotation::SCHEMA)));
            return None;
        };
        let (weight, action) = (layer.weight, layer.schemas.action);
        let origin = Origin {
            layer: layer.id().clone(),
            weight,
            key: key.to_owned(),
            action,
            content: content.clone(),
        };
        let mut compiler = Compiler { origin: &Arc::new(origin), budget, problems: Problems::default() };
        let compiled = compiler.run();
        problems.append(&compiler.problems);
        compiled
    }
}

struct Compiler<'c> {
    origin: &'c Arc<Origin>,
    budget: &'c Budget,
    problems: Problems,
}

#[derive(Default)]
struct Inventory {
    patterns: HashMap<String, Validator>,
    names: BTreeSet<String>,
}

impl Compiler<'_> {
    fn run(&mut self) -> Option<Schema> {
        self.budget.spend(SCHEMA);
        self.budget.spend(FIRST_USE);
        self.budget.release(FIRST_USE.bytes);
        let mut root = self.parse()?;
        // Otherwise a layer could get round all of them by making the file a list.
        if let Some(map) =
            root.as_object_mut().filter(|map| map.contains_key("properties") || map.contains_key("required"))
            && !refers_to_root(self.origin.content.expose())
        {
            map.entry("type").or_insert("object".into());
        }
        let Inventory { patterns, names } = self.inspect(&root);
        if self.problems.has_error() || self.budget.is_spent() {
            return None;
        }
        let validator = build(&root).map_err(|error| self.refuse_as_the_crate_does(&error)).ok()?;
        Some(Schema {
            origin: Arc::clone(self.origin),
            root,
            validator,
            patterns,
            names: Vec::from_iter(names),
        })
    }

    fn parse(&mut self) -> Option<Json> {
        let (arena, key) = (Bump::new(), &self.origin.key);
        let format = if Format::of_extension(key) == Format::Json { Format::Json } else { Format::Yaml };
        let parsed = format.parse(self.origin.content.expose(), 0, &arena, self.budget);
        let parsed = parsed.and_then(|mut parsed| parsed.flaws.pop().map_or(Ok(parsed), Err));
        match parsed.map(|parsed| parsed.documents) {
            Ok([root]) if root.is_map() => return Some(self.json(root, 0, 1)),
            Ok(_) => self.refuse("it is not one map", "write one JSON Schema, as JSON or YAML"),
            Err(_) if self.budget.is_spent() => {}
            Err(flaw) => {
                let problem = Problem::error(flaw.reason, flaw.message, "correct the schema");
                self.problems.push(problem.at(self.origin.place().position(flaw.position)));
            }
        }
        None
    }

    /// The crate spells out the `path` to each subschema, and has one of the `copies` for each `not` that it is in.
    fn json(&mut self, node: &Node<'_>, path: usize, copies: usize) -> Json {
        let (path, copies) = (path + node.key.name.len(), copies + usize::from(node.key.name == "not"));
        let text = node.key.name.len() + node.scalar().map_or(0, str::len);
        let value_bytes = copies * (VALUE.bytes + 4 * text) + 8 * path;
        self.budget.spend(Cost::new(value_bytes, VALUE.steps + value_bytes / 4));
        match node.value {
            _ if self.budget.is_spent() => Json::Null,
            Value::List(items) => items.iter().map(|item| self.json(item, path, copies)).collect(),
            Value::Map(entries) => {
                let mut map = Map::new();
                for entry in entries {
                    if map.insert(entry.key.name.to_owned(), self.json(entry, path, copies)).is_some() {
                        let problem =
                            Problem::error(Reason::Duplicate, "this is a duplicate key", "keep one of them");
                        self.problems.push(problem.at(self.origin.place().position(entry.position)));
                    }
                }
                map.into()
            }
            Value::Typed(text) => scalar::as_yaml_1_2(text),
            _ => node.scalar().into(),
        }
    }

    /// Visits each subschema once, and charges for its patterns.
    fn inspect(&mut self, root: &Json) -> Inventory {
        let (mut inventory, mut seen, mut targets) = (Inventory::default(), HashSet::new(), HashSet::new());
        let (draft, mut pending) = (Draft::of(root), vec![root]);
        while let Some(json) = pending.pop().filter(|_| !self.budget.is_spent()) {
            let Some(map) = json.as_object().filter(|_| seen.insert(std::ptr::from_ref(json))) else {
                continue;
            };
            pending.extend(subschemas::written_in(map));
            self.lint(map, std::ptr::eq(json, root));
            for Ignored { keyword, why, remedy } in draft.ignored_in(map) {
                self.refuse(&format!("`{keyword}` bounds nothing {why}"), remedy);
            }
            if let Some(reference) = map.get("$ref") {
                let target = subschemas::target(root, reference);
                pending.extend(target);
                targets.insert(target.map(std::ptr::from_ref));
                if target.is_none() {
                    let remedy = "put what it refers to under `$defs`, and write it as #/$defs/NAME";
                    self.refuse("a `$ref` leads nowhere in the schema, and nothing is ever fetched", remedy);
                } else if Subschemas::is_endless(root, json, self.budget) {
                    self.refuse(
                        &format!("a `$ref` leads back to itself, or through more than {MAX_DEPTH} subschemas, for one value"),
                        "refer back only for a member, and nest `allOf` and `$ref` less deeply",
                    );
                }
            }
            inventory.names.extend(subschemas::names_in(map).map(str::to_owned));
            map.get("pattern")
                .and_then(Json::as_str)
                .into_iter()
                .for_each(|pattern| self.charge_for(pattern));
            for pattern in subschemas::patterns_in(map).map(|(pattern, _)| pattern) {
                // Once for the validator, and once to follow it.
                [pattern; 2].into_iter().for_each(|pattern| self.charge_for(pattern));
                let compiled = (!self.budget.is_spent()).then(|| build(&json!({"pattern": pattern})).ok());
                inventory.patterns.extend(compiled.flatten().map(|validator| (pattern.clone(), validator)));
            }
        }
        if targets.len() > MAX_REFERENCES {
            let message = format!("it refers to more than {MAX_REFERENCES} subschemas");
            self.refuse(&message, "keep only the bounds that the policy is about");
        }
        inventory
    }

    fn charge_for(&self, pattern: &str) {
        let size = super::pattern::size(pattern);
        // For each optional part of the text, the crate lists the literals that a match could begin with.
        let steps = 100_000 + 1_000 * size + 2_000 * pattern.len();
        self.budget.spend(Cost::new(20_000 + (200 * size).min(3 * PATTERN_BYTES), steps));
    }

    fn lint(&mut self, map: &Map<String, Json>, is_root: bool) {
        let known = || BOUNDS.into_iter().chain(OTHER_KEYWORDS).chain(subschemas::keywords());
        for keyword in map.keys().map(String::as_str) {
            if INDIRECT.contains(&keyword) && !(is_root && keyword.ends_with("id")) {
                self.refuse(
                    &format!("`{keyword}` is not supported here"),
                    "refer to subschemas as #/$defs/NAME",
                );
            } else if !keyword.starts_with("x-") && !known().any(|other| other == keyword) {
                self.budget.steps(50_000);
                let remedy = text::nearest(keyword, known()).map(|near| format!("did you mean `{near}`?"));
                let message = format!("{} is no keyword, and bounds nothing", self.quoted(keyword));
                self.warn(
                    message,
                    remedy.unwrap_or_else(|| "put a setting's name under `properties`".to_owned()),
                );
            }
        }
        let settings = map.get("properties").and_then(Json::as_object).into_iter().flatten();
        for (name, setting) in settings {
            let has = |keyword: &&str| setting.get(keyword).is_some();
            let is_typed = ["type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"].iter().any(has);
            if let Some(bound) = BOUNDS.into_iter().find(has).filter(|_| !is_typed) {
                let message = format!(
                    "{} has `{bound}` and no `type`, so a value of another type passes",
                    self.quoted(name)
                );
                self.warn(message, "give it a `type`".to_owned());
            }
        }
    }

    /// A schema that is in a Secret is not quoted.
    fn quoted(&self, word: &str) -> String {
        if self.origin.layer.kind.is_secret() { "a key".to_owned() } else { format!("`{word}`") }
    }

    fn refuse_as_the_crate_does(&mut self, error: &ValidationError<'_>) {
        let message = if self.origin.layer.kind.is_secret() {
            format!("it is no JSON Schema: it breaks `{}` of the schema for schemas", error.kind().keyword())
        } else {
            format!("it is no JSON Schema at #{}: {error}", error.instance_path())
        };
        self.refuse(
            &message,
            if error.to_string().contains("regex") {
                "a pattern may not look around or refer back"
            } else {
                "correct it"
            },
        );
    }

    fn refuse(&mut self, message: &str, remedy: &str) {
        self.problems.push(Problem::error(Reason::BadSchema, message, remedy).at(self.origin.place()));
    }

    fn warn(&mut self, message: String, remedy: String) {
        self.problems.push(Problem::warning(Reason::BadSchema, message, remedy).at(self.origin.place()));
    }
}

/// Then the root is for members too, which need not be maps.
fn refers_to_root(text: &[u8]) -> bool {
    text.windows(3).any(|three| three == b"\"#\"" || three == b"'#'")
}

/// With patterns that match in linear time, and with `format` as a bound, which is what a policy's author means by it.
fn build(schema: &Json) -> Result<Validator, Box<ValidationError<'static>>> {
    let patterns = PatternOptions::regex().size_limit(PATTERN_BYTES).dfa_size_limit(PATTERN_BYTES);
    let options = jsonschema::options()
        .offline()
        .should_validate_formats(true)
        .should_ignore_unknown_formats(false)
        .with_pattern_options(patterns);
    options.build(schema).map_err(Box::new)
}
