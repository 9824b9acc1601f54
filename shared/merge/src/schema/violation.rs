//! Says which setting breaks a schema, and which layer is at fault. The crate's messages quote values, and are not used.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use laminate_model::{Place, Problem, Reason};
use serde_json::Value as Json;

use super::instance::{Doubt, Origin};
use super::{MOST_VIOLATIONS, Schema};
use crate::budget::Budget;
use crate::merge::{Merge, SecretKeys, Setting, name_in_document};
use crate::rules::Part;
use crate::tree::{Node, Path};

/// How many layers are named for a list or a map that fails as a whole.
const CONTRIBUTORS: usize = 10;
/// How much of a keyword's value is quoted.
const QUOTED_BYTES: usize = 120;

pub(super) struct Blame<'b, 'a> {
    schema: &'b Schema,
    parts: &'b [Part],
    merge: &'b Merge<'a>,
    root: &'b Node<'a>,
    document: usize,
    budget: &'b Budget,
    settings: OnceCell<Vec<Setting>>,
}

impl<'b, 'a> Blame<'b, 'a> {
    pub fn new(
        schema: &'b Schema,
        parts: &'b [Part],
        merge: &'b Merge<'a>,
        root: &'b Node<'a>,
        document: usize,
        budget: &'b Budget,
    ) -> Self {
        Self { schema, parts, merge, root, document, budget, settings: OnceCell::new() }
    }

    pub fn of_doubt(&self, Doubt { node, message, remedy }: &Doubt<'_>) -> Problem {
        let mut indexes = Vec::new();
        self.find(self.root, node, &mut indexes);
        let key = (self.is_secret_key(node) && indexes.pop().is_some()).then(|| node.hidden_key());
        let path = key.iter().fold(self.merge.path_to(self.root, &indexes), |path, key| path.key(key));
        self.problem(&path, Vec::from_iter(self.place(node)), (*message).to_owned(), (*remedy).to_owned())
    }

    pub fn of_error(&self, error: &ValidationError<'_>, root: &Origin<'_>) -> Vec<Problem> {
        let mut problems = self.at_instance(error, root);
        // The base's value breaks a bound that holds only for another value, which a weighted layer may have set.
        let is_conditional = error
            .evaluation_path()
            .as_str()
            .split('/')
            .any(|keyword| ["then", "else"].contains(&keyword) || keyword.starts_with("dependen"));
        for problem in
            problems.iter_mut().filter(|problem| is_conditional && !problem.places.iter().any(is_weighted))
        {
            problem.places.splice(..0, self.writers(root.node).into_iter().filter(is_weighted));
        }
        problems
    }

    fn at_instance(&self, error: &ValidationError<'_>, root: &Origin<'_>) -> Vec<Problem> {
        let pointer = error.instance_path().as_str().split('/').skip(1);
        let names = pointer.map(|name| name.replace("~1", "/").replace("~0", "~"));
        let (path, origin) = names.fold((Path::default(), root), |at, name| self.descend(at, &name));
        let member = |name: &str| {
            let (path, origin) = self.descend((path.clone(), origin), name);
            self.violation(error, "it is not allowed by", &path, self.writers(origin.node))
        };
        match error.kind() {
            Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
                unexpected.iter().take(MOST_VIOLATIONS).map(|name| member(name)).collect()
            }
            Kind::PropertyNames { error } => Vec::from_iter(error.instance().as_str().map(member)),
            Kind::Required { property } => {
                let path = path.clone().key(property.as_str().unwrap_or_default());
                let culprit = self.remover(&path).or_else(|| self.place(origin.node));
                vec![self.violation(error, "it is missing, against", &path, Vec::from_iter(culprit))]
            }
            Kind::FalseSchema => {
                vec![self.violation(error, "it is not allowed by", &path, self.writers(origin.node))]
            }
            _ => vec![self.violation(error, "it breaks", &path, self.writers(origin.node))],
        }
    }

    fn descend<'o, 'n>(&self, (path, origin): (Path, &'o Origin<'n>), name: &str) -> (Path, &'o Origin<'n>) {
        self.budget.steps(2 * origin.members.len());
        let Some((_, member)) = origin.members.iter().find(|(member_name, _)| member_name == name) else {
            return (path, origin);
        };
        let mut indexes = Vec::new();
        let is_item = origin.node.children().as_ptr_range().contains(&std::ptr::from_ref(member.node))
            && !origin.node.is_map();
        let path = if is_item && self.find(self.root, member.node, &mut indexes) {
            self.merge.path_to(self.root, &indexes)
        } else if self.is_secret_key(member.node) {
            path.key(&member.node.hidden_key())
        } else {
            path.key(name)
        };
        (path, member)
    }

    /// Whether `wanted` is within `node`. If so, `indexes` lead to it.
    fn find(&self, node: &Node<'_>, wanted: &Node<'_>, indexes: &mut Vec<usize>) -> bool {
        self.budget.steps(3);
        std::ptr::addr_eq(node, wanted)
            || node.children().iter().enumerate().any(|(index, member)| {
                indexes.push(index);
                self.find(member, wanted, indexes) || indexes.pop().is_none()
            })
    }

    fn is_secret_key(&self, node: &Node<'_>) -> bool {
        node.has_no_value() && self.place(node).is_some_and(|place| place.object.kind.is_secret())
    }

    fn place(&self, node: &Node<'_>) -> Option<Place> {
        Some(self.parts.get(usize::from(node.layer))?.place(node.position))
    }

    /// The weighted layers that have a part in `node`, the strongest first, or else the one that wrote it.
    fn writers(&self, node: &Node<'_>) -> Vec<Place> {
        let (mut pending, mut firsts) = (vec![node], BTreeMap::new());
        while let Some(node) = pending.pop() {
            self.budget.steps(5);
            firsts.entry(node.layer).or_insert(node);
            pending.extend(node.children().iter().rev());
        }
        let places = firsts.into_values().rev().filter_map(|node| self.place(node));
        let weighted: Vec<Place> = places.filter(is_weighted).take(CONTRIBUTORS).collect();
        if weighted.is_empty() { Vec::from_iter(self.place(node)) } else { weighted }
    }

    /// The layer that deleted the setting at `path`, or one in it.
    fn remover(&self, path: &Path) -> Option<Place> {
        let settings = self.settings.get_or_init(|| {
            let mut all = Vec::new();
            self.merge.settings(0, None, SecretKeys::Hidden, &mut all);
            all.retain(|setting| setting.value.is_none());
            all
        });
        self.budget.steps(5 * settings.len());
        let claim = &settings.iter().find(|setting| setting.is_within(path.as_str()))?.winner;
        Some(Place::of(&claim.layer).weight(claim.weight).key(&claim.key).position(claim.position))
    }

    fn violation(&self, error: &ValidationError<'_>, verb: &str, path: &Path, places: Vec<Place>) -> Problem {
        let pointer = error.schema_path().as_str();
        // What a Secret holds is not quoted, a schema included.
        let shown = Some(&self.schema.root).filter(|_| !self.schema.origin.layer.kind.is_secret());
        let bound = shown
            .and_then(|root| root.pointer(pointer))
            .map(Json::to_string)
            .inspect(|text| self.budget.steps(2 * text.len()))
            .filter(|text| text.len() <= QUOTED_BYTES);
        let keyword = match (error.kind(), bound) {
            (Kind::FalseSchema, _) if shown.is_some() => format!("`false` at #{pointer}"),
            (Kind::FalseSchema, _) => "`false`".to_owned(),
            (_, Some(bound)) => format!("`{}: {bound}`", pointer.rsplit('/').next().unwrap_or_default()),
            (kind, None) => format!("`{}`", kind.keyword()),
        };
        let holders = pointer.rmatch_indices('/').filter_map(|(end, _)| shown?.pointer(pointer.get(..end)?));
        let description = holders.take(2).find_map(|holder| holder.get("description")?.as_str());
        let remedy = description.map_or("change it, or ask the policy's owner for a wider bound", |text| {
            text.trim().trim_end_matches('.')
        });
        self.problem(path, places, format!("{verb} the schema's {keyword}"), remedy.to_owned())
    }

    fn problem(&self, path: &Path, places: Vec<Place>, message: String, remedy: String) -> Problem {
        let problem = Problem { places, ..Problem::error(Reason::Schema, message, remedy) };
        let problem = problem.setting(&name_in_document(path.as_str(), self.document));
        self.budget.problem(&problem);
        problem
    }
}

fn is_weighted(place: &Place) -> bool {
    place.weight.is_some_and(|weight| weight.is_weighted())
}
