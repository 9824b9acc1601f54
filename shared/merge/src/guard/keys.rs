//! Keys that are not a policy's to the merge, and may be to the app.

use std::collections::{HashMap, HashSet};

use laminate_model::{Problem, Reason};

use super::{At, Guard};
use crate::budget::Cost;
use crate::tree::{Dialect, FlatKeys, Node, Value, looks_typed};

/// The policies' keys as a tree of segments, in which those that look alike are one.
pub(super) struct Named<'a, 'g> {
    guard: &'g Guard<'a>,
    dialect: Dialect,
    /// Whether the merged file has several, so that a later one can override the first.
    has_documents: bool,
    /// The root is the first.
    segments: Vec<Segment<'a>>,
    below: HashMap<(usize, String), usize>,
    /// How the policies spell each segment.
    spellings: HashSet<(usize, String)>,
}

#[derive(Default)]
struct Segment<'a> {
    /// A policy's value, or delete, at exactly this name.
    setting: Option<&'a Node<'a>>,
    /// One that is further down.
    inner: Option<&'a Node<'a>>,
}

/// How a key relates to a policy's. A later one says more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Same,
    Similar,
    /// `0x50` and `80`, or `on` and `true`: one key to a reader of YAML that gives keys a type.
    SameWhenTyped,
}

impl<'a, 'g> Named<'a, 'g> {
    pub(super) fn of(guard: &'g Guard<'a>, dialect: Dialect, has_documents: bool) -> Self {
        let (below, spellings) = Default::default();
        let mut named =
            Self { guard, dialect, has_documents, segments: vec![Segment::default()], below, spellings };
        guard.policies.iter().for_each(|root| _ = named.add(root, 0));
        named
    }

    /// Returns a setting that is `node`, or is in it.
    fn add(&mut self, node: &'a Node<'a>, at: usize) -> Option<&'a Node<'a>> {
        if !node.is_map() || node.tag.is_some() {
            let is_named = !matches!(node.value, Value::Bare) || self.dialect.is_line_based;
            self.segments[at].setting = Some(node).filter(|_| is_named).or(self.segments[at].setting);
            return self.segments[at].setting;
        }
        let budget = self.guard.budget;
        for entry in node.children().iter().take_while(|_| !budget.is_spent()) {
            let mut way = vec![at];
            for text in self
                .dialect
                .key(entry)
                .split(self.dialect.separators(self.dialect.joins_dots))
                .take_while(|_| !budget.is_spent())
            {
                budget.steps(60 + 3 * text.len());
                let (key, next) = ((*way.last()?, self.skeleton(entry, text).0), self.segments.len());
                let segment = *self.below.entry(key).or_insert(next);
                self.segments.resize_with(next.max(segment + 1), Segment::default);
                if self.spellings.insert((segment, text.to_owned())) {
                    budget.spend(Cost::new(260 + 2 * text.len(), 0));
                }
                way.push(segment);
            }
            let inner = way.pop().and_then(|last| self.add(entry, last));
            way.into_iter()
                .for_each(|above| self.segments[above].inner = self.segments[above].inner.or(inner));
        }
        self.segments[at].inner
    }

    /// What look-alikes of the segment `text` of the key of `entry` share, and how alike they then are.
    fn skeleton(&self, entry: &Node<'_>, text: &str) -> (String, Likeness) {
        let is_unquoted = self.dialect.joins_dots && entry.key.written == text;
        // Spring reads only the letters and digits of a key.
        let is_ignored = |c: char| {
            if self.dialect.is_conditional.is_some() {
                !c.is_alphanumeric() && c != '.'
            } else {
                c == '-' || c == '_'
            }
        };
        let skeleton: (String, Likeness) = match typed(text).filter(|_| is_unquoted) {
            Some(value) => (value, Likeness::SameWhenTyped),
            // Go's JSON takes the long s and the Kelvin sign for letters of ASCII.
            None => (
                text.chars()
                    .filter(|c| !is_ignored(*c))
                    .flat_map(char::to_lowercase)
                    .flat_map(char::to_uppercase)
                    .collect(),
                Likeness::Similar,
            ),
        };
        // An empty `String` points at no memory, which makes comparing it many times slower under AVX-512.
        self.guard.budget.steps(if skeleton.0.is_empty() { 250 } else { 0 });
        skeleton
    }

    pub(super) fn check(&self, root: &Node<'_>) {
        self.check_value(root, 0, Likeness::Same);
    }

    fn check_value(&self, node: &Node<'_>, at: usize, likeness: Likeness) {
        let (guard, Segment { setting, inner }) = (self.guard, &self.segments[at]);
        let is_policys = guard.weight(node.layer).is_policy();
        let report = |problem: Problem, policy: &Node<'_>| {
            let problem = if guard.is_weighted(node.layer) { problem } else { problem.into_warning() };
            guard.report(problem, At::value(node), Some(policy));
        };
        let refuse =
            |message, remedy, policy| report(Problem::error(Reason::PolicyBypass, message, remedy), policy);
        match (*setting, *inner) {
            _ if is_policys && !node.is_map() => {}
            (Some(policy), None)
                if node.is_map()
                    && likeness == Likeness::Same
                    && guard.is_weighted(node.layer)
                    && self.map_hides(node, policy) =>
            {
                refuse(
                    "this is a map where the policy has a value, and the app may read it in that value's place",
                    "remove it",
                    policy,
                );
            }
            (_, Some(policy))
                if node.tag.is_some()
                    && !is_policys
                    && (node.is_collection() || node.tag.is_some_and(|tag| !tag.starts_with("!!"))) =>
            {
                refuse(
                    "this tagged value is not merged, and the policy has a setting inside it",
                    "remove the tag",
                    policy,
                );
            }
            (_, Some(_))
                if node.is_map()
                    && node.tag.is_none()
                    && (likeness == Likeness::Same || setting.is_none()) =>
            {
                self.check_entries(node, at, likeness)
            }
            (Some(policy), _) | (_, Some(policy)) if likeness == Likeness::SameWhenTyped && !is_policys => {
                refuse(
                    "to a reader of YAML, this key is the same number or boolean as the policy's",
                    "spell it as the policy does",
                    policy,
                );
            }
            (Some(policy), _) | (_, Some(policy))
                if likeness == Likeness::Similar
                    && !is_policys
                    && (self.dialect.loose_fold.is_some() || node.key.name.ends_with("[]")) =>
            {
                refuse("Spring takes this key for the policy's", "spell it as the policy does", policy);
            }
            (Some(policy), _) | (_, Some(policy)) if likeness == Likeness::Similar && !is_policys => {
                let message = "this key differs from the policy's only in case or punctuation, and an app that ignores those may take it in its place";
                report(
                    Problem::warning(
                        Reason::SimilarKey,
                        message,
                        "spell it as the policy does, or declare the file's dialect as its `format`",
                    ),
                    policy,
                );
            }
            (_, Some(policy))
                if self.dialect.flat_keys != FlatKeys::Unknown
                    && matches!(node.value, Value::List([_, ..]))
                    && self.below.contains_key(&(at, "0".to_owned())) =>
            {
                refuse(ITEM_BY_INDEX, WHOLE_LIST, policy);
            }
            (Some(_), _) if node.is_map() => self.check_entries(node, at, likeness),
            _ => {}
        }
    }

    /// Whether `map` can undo the `policy`'s value of the same name, which stands under another spelling.
    fn map_hides(&self, map: &Node<'_>, policy: &Node<'_>) -> bool {
        let hides = match self.dialect.flat_keys {
            FlatKeys::Unknown => self.has_documents,
            FlatKeys::WithDots | FlatKeys::WithColons => map.children().is_empty(),
        };
        hides && map.tag.is_none() && !matches!(policy.value, Value::Null(_))
    }

    fn check_entries(&self, map: &Node<'_>, at: usize, likeness: Likeness) {
        let (guard, separators) = (self.guard, self.dialect.separators(self.dialect.joins_dots));
        for entry in map.children().iter().take_while(|_| !guard.budget.is_spent()) {
            let step = |(at, likeness): (usize, Likeness), text: &str| {
                guard.budget.steps(40 + 3 * text.len());
                let list = self.segments[at].setting.filter(|policy| matches!(policy.value, Value::List(_)));
                // .NET takes whatever is below a list for an item.
                let is_index = match self.dialect.flat_keys {
                    FlatKeys::Unknown => false,
                    FlatKeys::WithDots => text.parse::<u32>().is_ok(),
                    FlatKeys::WithColons => true,
                };
                if list.is_some() && is_index && guard.is_weighted(entry.layer) {
                    guard.refuse(At::value(entry), list, ITEM_BY_INDEX, WHOLE_LIST);
                }
                let (skeleton, alike) = self.skeleton(entry, text);
                let segment = *self.below.get(&(at, skeleton))?;
                Some((
                    segment,
                    if self.spellings.contains(&(segment, text.to_owned())) {
                        likeness
                    } else {
                        likeness.max(alike)
                    },
                ))
            };
            if let Some((segment, likeness)) =
                self.dialect.key(entry).split(separators).try_fold((at, likeness), step)
            {
                self.check_value(entry, segment, likeness);
            }
        }
    }
}

const ITEM_BY_INDEX: &str = "one of these layers has a list, and the other sets an item of it by its index, which the app would add to it";
const WHOLE_LIST: &str = "write the whole list in both";

/// The value of an unquoted key that is no string, in one spelling. To Python, `true` is 1.
fn typed(text: &str) -> Option<String> {
    let text = Some(text).filter(|text| looks_typed(text))?.to_ascii_lowercase().replace('_', "");
    let (sign, digits) =
        text.strip_prefix('-').map_or((1.0, text.trim_start_matches('+')), |digits| (-1.0, digits));
    let whole = |digits, radix| u64::from_str_radix(digits, radix).ok().map(|number| number as f64);
    let number = match (digits, digits.split_at_checked(2)) {
        ("~" | "null", _) => return Some("null".to_owned()),
        ("true" | "yes" | "on", _) => 1.0,
        ("false" | "no" | "off", _) => 0.0,
        (_, Some(("0x", digits))) => whole(digits, 16)?,
        (_, Some(("0o", digits))) => whole(digits, 8)?,
        (_, Some(("0b", digits))) => whole(digits, 2)?,
        _ if let Some(octal) = digits.strip_prefix('0').and_then(|digits| whole(digits, 8)) => octal,
        _ => digits.split(':').try_fold(0.0, |sum, place| Some(sum * 60.0 + place.parse::<f64>().ok()?))?,
    };
    Some((sign * number + 0.0).to_string())
}
