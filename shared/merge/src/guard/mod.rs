//! With the base and the policies fixed, no other layer may change what the app reads for a setting that a policy names.
//!
//! The merge ensures that for the tree. An app reads text, though, and with a parser that may not be ours. So this looks
//! at what weighted layers have left in the merged tree, and refuses whatever a real reader would take for more than we do.
//! The same checks keep a layer that has a scope from writing more than the merge sees.

mod env;
mod ini;
mod keys;
mod php;

use std::cell::RefCell;

use laminate_model::{Position, Problem, Reason, Weight};

use super::budget::{Account, Budget};
use super::format::{Format, fluent_bit, spring};
use super::merge::Documents;
use super::rules::Part;
use super::tree::Node;

/// Each of these keys of Redis sets the default user's password.
pub(super) const REDIS_PASSWORD: [&str; 3] = ["requirepass", "user default", "aclfile"];

struct Guard<'a> {
    parts: &'a [Part],
    has_policy: bool,
    /// Every document of every policy.
    policies: Vec<&'a Node<'a>>,
    budget: &'a Budget,
    problems: RefCell<Vec<Problem>>,
}

/// A place in one of the file's layers.
#[derive(Clone, Copy)]
struct At {
    layer: u16,
    position: Position,
}

impl At {
    fn value(node: &Node<'_>) -> Self {
        Self { layer: node.layer, position: node.position }
    }

    /// Where its key and its comments are from.
    fn line(node: &Node<'_>) -> Self {
        node.rank().map_or(Self::value(node), |rank| Self {
            layer: rank.layer,
            position: Position { line: rank.line, column: 1 },
        })
    }
}

/// What is wrong with `merged`, the result of `layers`.
pub(super) fn check<'a>(
    format: Format,
    parts: &'a [Part],
    layers: &[Documents<'a>],
    merged: &'a [Node<'a>],
    budget: &'a Budget,
) -> Vec<Problem> {
    let roots = || layers.iter().flat_map(|layer| layer.roots);
    let policies: Vec<_> = roots().filter(|root| parts[usize::from(root.layer)].weight.is_policy()).collect();
    // A policy that is all comments has the file too.
    let has_policy = parts.last().is_some_and(|part| part.weight.is_policy());
    if !format.has_settings() || !has_policy && !parts.iter().any(Part::is_confined) {
        return Vec::new();
    }
    let guard = Guard { parts, has_policy, policies, budget, problems: RefCell::default() };
    for root in roots().filter(|root| guard.is_weighted(root.layer)) {
        budget.charge_to(Account::Part(root.layer.into()));
        if matches!(format, Format::Yaml | Format::Spring) {
            guard.check_tagged_keys(root);
        }
    }
    budget.steps(200 * merged.len());
    let named = keys::Named::of(&guard, format.dialect().loosened(), merged.len() > 1);
    for root in merged {
        named.check(root);
        match format {
            Format::Env => env::check(&guard, root),
            Format::Spring | Format::Properties | Format::SpringProperties => guard.check_import(root),
            Format::FluentBit => (root.children().iter())
                .filter(|entry| fluent_bit::included(entry.key.name).is_some())
                .for_each(|include| guard.refuse_include(At::value(include))),
            _ => format.syntax().into_iter().for_each(|syntax| ini::check(&guard, format, syntax, root)),
        }
    }
    guard.problems.take()
}

impl Guard<'_> {
    fn weight(&self, layer: u16) -> Weight {
        self.parts[usize::from(layer)].weight
    }

    fn is_confined(&self, layer: u16) -> bool {
        self.parts[usize::from(layer)].is_confined()
    }

    fn is_weighted(&self, layer: u16) -> bool {
        self.weight(layer).is_weighted() || self.is_confined(layer)
    }

    /// `policy` is the setting that is at stake, where one is known.
    fn report(&self, problem: Problem, at: At, policy: Option<&Node<'_>>) {
        if self.budget.is_spent() || !self.has_policy && !self.is_confined(at.layer) {
            return;
        }
        let place = |at: At| self.parts[usize::from(at.layer)].place(at.position);
        let strongest = || self.parts.last().map(|part| part.place(None));
        let policy = policy.map(At::value).map(place).or_else(strongest);
        let problem = if self.has_policy {
            Problem { places: [place(at)].into_iter().chain(policy).collect(), ..problem }
        } else {
            let message = "some readers take more from this line than the layer's scope allows";
            Problem::error(Reason::OutOfScope, message, problem.remedy).at(place(at))
        };
        self.budget.charge_to(Account::Part(at.layer.into()));
        self.budget.problem(&problem);
        self.problems.borrow_mut().push(problem);
    }

    fn refuse(&self, at: At, policy: Option<&Node<'_>>, message: &'static str, remedy: &'static str) {
        self.report(Problem::error(Reason::PolicyBypass, message, remedy), at, policy);
    }

    fn refuse_include(&self, at: At) {
        if self.weight(at.layer).is_above_zero() {
            let message = "this includes another file, which could undo the policy";
            self.refuse(at, None, message, "put the settings in the layer, or move the line to the base; if it includes nothing, declare the file's dialect");
        }
    }

    /// A tag can make a key a merge key, or spell another key in base64.
    fn check_tagged_keys(&self, node: &Node<'_>) {
        let key = node.key.written;
        if key.starts_with('!') && !key.starts_with("!!str ") {
            let message =
                "this key has a tag, so some readers take it for another key, which may be the policy's";
            self.refuse(At::value(node), None, message, "remove the tag");
        }
        node.children().iter().for_each(|member| self.check_tagged_keys(member));
    }

    /// To Spring, an imported file wins over the one that imports it.
    fn check_import(&self, root: &Node<'_>) {
        let mut refuse = |import: &Node<'_>, _| {
            [import]
                .into_iter()
                .chain(import.children())
                .for_each(|node| self.refuse_include(At::value(node)))
        };
        spring::find(root, "spring.config.import", &mut refuse);
    }
}

/// `text` from its first character that is no white space to any reader.
fn trim_start(text: &str) -> &str {
    text.trim_start_matches(is_space)
}

fn trim(text: &str) -> &str {
    text.trim_matches(is_space)
}

/// Python counts four control characters, and JavaScript the byte-order mark.
fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{1c}'..='\u{1f}' | '\u{feff}')
}
