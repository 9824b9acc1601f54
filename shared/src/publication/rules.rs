//! The `--rules` file: bounds on source namespaces, and publications that no annotation declares.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, de};

use super::declaration::{Declaration, OwnerName, Patterns};
use super::source::Source;
use crate::kubernetes::selector;
use crate::model::contract::{self, PREFIX};
use crate::model::document::{self, Unreadable};
use crate::model::{Kind, Object, ObjectId, Problem, Weight, annotation, label};
use crate::render::layer::Layer;
use crate::render::pipeline;
use crate::render::scope::Scope;

const VERSION: u32 = 1;

/// A rules file, known to be valid.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rules {
    /// By source namespace. One that is not here has no bounds.
    pub(super) bounds: BTreeMap<String, Bounds>,
    pub(super) publications: Vec<Rule>,
}

/// What one source namespace may publish. `None` is anything.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Bounds {
    pub to: Option<Patterns>,
    pub names: Option<Patterns>,
    pub min_weight: Option<Weight>,
    /// That of each of its layers, before [`filled`].
    pub scope: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Rule {
    pub source: Source,
    pub declaration: Declaration,
    /// The replica's layer settings, on an object with the source's name and no data.
    pub layer: Layer,
    pub warnings: Vec<Problem>,
}

impl Bounds {
    /// The layer `source` with this scope in place of any of its own.
    pub(super) fn impose_scope(&self, source: &Object) -> Option<Arc<Object>> {
        let scope = self.scope.as_ref().filter(|_| source.label(label::STACK).is_some())?;
        Some(Arc::new(
            source.clone().with_annotation(annotation::SCOPE, &filled(scope, &source.id).unwrap_or_default()),
        ))
    }
}

impl Rules {
    pub(crate) fn extend(&mut self, other: Self) {
        self.bounds.extend(other.bounds);
        self.publications.extend(other.publications);
    }

    /// The objects that the rules publish. One may come more than once.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.publications.iter().map(|rule| &rule.source)
    }
}

impl FromStr for Rules {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        Self::read(text).map_err(|error| error.blame_no_break_space(text))
    }
}

impl Rules {
    fn read(text: &str) -> Result<Self, Unreadable> {
        let refuse = |message| Unreadable { position: None, message };
        // The version comes first: a later one may have fields that this release would call unknown.
        if document::parse::<Option<Versioned>>(text)?.and_then(|file| file.version) != Some(VERSION) {
            return Err(refuse(format!("this release reads only rules that say `version: {VERSION}`")));
        }
        let file: File = document::parse(text)?;
        let mut rules = Self::default();
        for (index, entry) in file.sources.into_iter().flatten().enumerate() {
            let at = |message| refuse(format!("sources[{index}].{message}"));
            if rules.bounds.insert(entry.namespace.clone(), entry.read().map_err(at)?).is_some() {
                return Err(at(format!("namespace: {:?} is bounded twice", entry.namespace)));
            }
        }
        for (index, entry) in file.publications.into_iter().flatten().enumerate() {
            let rule = entry.read().map_err(|message| refuse(format!("publications[{index}].{message}")))?;
            rules.publications.push(rule);
        }
        Ok(rules)
    }
}

#[derive(Deserialize)]
struct Versioned {
    version: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: u32,
    sources: Option<Vec<BoundsEntry>>,
    publications: Option<Vec<RuleEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct BoundsEntry {
    namespace: String,
    #[serde(default, deserialize_with = "list")]
    to: Option<String>,
    #[serde(default, deserialize_with = "list")]
    names: Option<String>,
    #[serde(default, deserialize_with = "scalar")]
    min_weight: Option<String>,
    #[serde(default, deserialize_with = "list")]
    scope: Option<String>,
}

impl BoundsEntry {
    fn read(&self) -> Result<Bounds, String> {
        ensure(contract::is_namespace_name(&self.namespace), "namespace", &self.namespace)?;
        let field = |name: &'static str| move |message: String| format!("{name}: {message}");
        if let Some(scope) = &self.scope {
            let example = ObjectId::new(Kind::ConfigMap, &self.namespace, "name");
            filled(scope, &example).map_err(field("scope"))?.parse::<Scope>().map_err(field("scope"))?;
        }
        Ok(Bounds {
            scope: self.scope.clone(),
            to: self.to.as_deref().map(Patterns::of_namespaces).transpose().map_err(field("to"))?,
            names: self.names.as_deref().map(Patterns::of_objects).transpose().map_err(field("names"))?,
            min_weight: self
                .min_weight
                .as_deref()
                .map(str::parse)
                .transpose()
                .map_err(field("min-weight"))?,
        })
    }
}

/// Each field but `source` and `owner` is the label or annotation of that name, and is read as one.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct RuleEntry {
    source: Option<SourceEntry>,
    owner: Option<OwnerName>,
    #[serde(deserialize_with = "list")]
    to: Option<String>,
    #[serde(deserialize_with = "scalar")]
    to_selector: Option<String>,
    #[serde(deserialize_with = "scalar")]
    on_request: Option<String>,
    r#as: Option<String>,
    #[serde(deserialize_with = "list")]
    keys: Option<String>,
    keep: Option<String>,
    stack: Option<String>,
    #[serde(deserialize_with = "scalar")]
    weight: Option<String>,
    pods: Option<String>,
    #[serde(deserialize_with = "list")]
    require: Option<String>,
    dir: Option<String>,
    mode: Option<String>,
    merge: Option<serde_json::Value>,
    #[serde(deserialize_with = "list")]
    scope: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SourceEntry {
    kind: String,
    namespace: String,
    name: String,
    kubeconfig: Option<String>,
}

impl RuleEntry {
    fn read(self) -> Result<Rule, String> {
        let source =
            self.source.ok_or("source: it is missing, and must give a kind, a namespace and a name")?;
        let source = source.read()?;
        let merge = self.merge.map(|merge| merge.as_str().map_or_else(|| merge.to_string(), str::to_owned));
        let aim = [self.to, self.to_selector, self.on_request, self.r#as, self.keys, self.keep];
        let scope = self.scope.map(|scope| filled(&scope, &source.object)).transpose();
        let scope = scope.map_err(|message| in_field(annotation::SCOPE, &message))?;
        let settings = [self.weight, self.pods, self.require, self.dir, self.mode, merge, scope];

        let aim = Object {
            annotations: annotations(annotation::OF_PUBLICATION, aim),
            ..Object::new(source.object.clone())
        };
        let declaration = Declaration::read(&source.object.name, &aim.annotations);
        let declaration = declaration.map_err(|faults| {
            faults.iter().map(|(name, message)| in_field(name, message)).collect::<Vec<_>>().join("; ")
        })?;
        let mut object = Object::new(source.object.clone());
        object.annotations = annotations(annotation::ALL_OF_LAYER, settings);
        if let Some(stack) = &self.stack {
            ensure(!stack.is_empty() && contract::is_label_value(stack), "stack", stack)?;
            object = object.with_label(label::STACK, stack);
        } else if let Some(name) = object.annotations.keys().find(|name| *name != annotation::WEIGHT) {
            return Err(in_field(name, "only a layer has this; give the replica a `stack`"));
        }
        if let Some(OwnerName { api_version, kind, name }) = &self.owner {
            let parts = api_version.split('/');
            let valid = parts.clone().count() <= 2 && parts.into_iter().all(contract::is_object_name);
            ensure(valid, "owner.apiVersion", api_version)?;
            ensure(!kind.is_empty() && contract::is_label_value(kind), "owner.kind", kind)?;
            ensure(contract::is_object_name(name), "owner.name", name)?;
        }
        let declaration = Declaration { owner: self.owner, ..declaration };
        let warnings = [&aim, &object].into_iter().flat_map(selector::warnings).collect();
        let layer = layer(object)?;
        if layer.scope.is_some() && !layer.weight.is_above_zero() {
            return Err("weight: a rule with a `scope` needs one above zero".to_owned());
        }
        Ok(Rule { source, declaration, warnings, layer })
    }
}

impl SourceEntry {
    fn read(self) -> Result<Source, String> {
        let Self { kind, namespace, name, kubeconfig } = self;
        let kind = Kind::parse(&kind).ok_or(format!("source.kind: {kind:?} is not ConfigMap or Secret"))?;
        ensure(contract::is_namespace_name(&namespace), "source.namespace", &namespace)?;
        ensure(contract::is_object_name(&name), "source.name", &name)?;
        ensure(kubeconfig.as_ref().is_none_or(|path| !path.trim().is_empty()), "source.kubeconfig", "")?;
        Ok(Source { object: ObjectId { kind, namespace, name }, kubeconfig })
    }
}

/// `text` with the source's namespace and name in their places.
pub(super) fn filled(text: &str, source: &ObjectId) -> Result<String, String> {
    let text = text.replace("{namespace}", &source.namespace).replace("{name}", &source.name);
    if text.contains(['{', '}']) {
        Err("only {namespace} and {name} may stand in braces".to_owned())
    } else {
        Ok(text)
    }
}

fn layer(settings: Object) -> Result<Layer, String> {
    let mut problems = Vec::new();
    let layer = Layer::read(&Arc::new(settings), &mut problems);
    problems.extend(layer.iter().flat_map(pipeline::check));
    let describe = |problem: &Problem| {
        let name = problem.places.iter().find_map(|place| place.annotation.as_deref());
        in_field(name.unwrap_or(annotation::MERGE), &problem.message)
    };
    let errors: Vec<String> = problems.iter().filter(|problem| problem.is_error()).map(describe).collect();
    layer.filter(|_| errors.is_empty()).ok_or_else(|| errors.join("; "))
}

fn annotations<const N: usize>(names: [&str; N], values: [Option<String>; N]) -> BTreeMap<String, String> {
    names.into_iter().zip(values).filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

fn in_field(annotation: &str, message: &str) -> String {
    format!("{}: {message}", annotation.trim_start_matches(PREFIX))
}

fn ensure(valid: bool, field: &str, value: &str) -> Result<(), String> {
    valid.then_some(()).ok_or_else(|| format!("{field}: {value:?} is not a valid name"))
}

/// A field with nothing after its colon is empty, not absent: absent would lift a bound.
fn scalar<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Ok(Some(Option::<String>::deserialize(input)?.unwrap_or_default()))
}

/// A YAML list, or the comma-separated text that the annotation takes.
fn list<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    struct List;

    impl<'de> de::Visitor<'de> for List {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of names, or names with commas between")
        }

        fn visit_str<E>(self, text: &str) -> Result<String, E> {
            Ok(text.to_owned())
        }

        fn visit_unit<E>(self) -> Result<String, E> {
            Ok(String::new())
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<String, A::Error> {
            Ok(Vec::<String>::deserialize(de::value::SeqAccessDeserializer::new(items))?.join(","))
        }
    }

    input.deserialize_any(List).map(Some)
}
