//! A list of problems that stays short, however many there are.

use std::collections::BTreeMap;

use super::ObjectId;
use super::problem::{Problem, Reason, Severity};

/// Of one reason and severity. Each kind has its own share, so that no flood hides an error or changes a phase.
const OF_A_KIND: usize = 25;
const PLACES: usize = 20;
/// A message may quote an annotation.
const MESSAGE_BYTES: usize = 1_000;

#[derive(Debug, Clone, Default)]
pub struct Problems {
    kept: Vec<Kept>,
    counts: BTreeMap<(Severity, Reason), usize>,
}

#[derive(Debug, Clone)]
struct Kept {
    problem: Problem,
    /// Whether it is an error of the same reason and objects as an earlier one.
    is_repeat: bool,
}

impl Problems {
    /// Past the limit, an error about other objects takes the place of a repeat. So one layer's errors hide no other's.
    pub fn push(&mut self, problem: Problem) {
        let is_full =
            self.counts.get(&(problem.severity, problem.reason)).is_some_and(|count| *count >= OF_A_KIND);
        if is_full
            && problem.is_error()
            && !problem.places.is_empty()
            && let Some(repeat) =
                self.kept.iter().rposition(|kept| kept.is_repeat && kept.problem.reason == problem.reason)
            && !self.repeats(&problem)
        {
            self.kept.remove(repeat);
            self.keep(problem.clone());
        }
        self.push_with(problem.severity, problem.reason, || problem);
    }

    /// Counts a problem, and makes it only if it will be shown.
    pub fn push_with(&mut self, severity: Severity, reason: Reason, make: impl FnOnce() -> Problem) {
        let count = self.counts.entry((severity, reason)).or_default();
        *count += 1;
        if *count <= OF_A_KIND {
            self.keep(make());
        }
    }

    fn keep(&mut self, problem: Problem) {
        self.kept.push(Kept { is_repeat: self.repeats(&problem), problem: shortened(problem) });
    }

    fn repeats(&self, problem: &Problem) -> bool {
        fn objects(problem: &Problem) -> impl Iterator<Item = &ObjectId> {
            problem.places.iter().take(PLACES).map(|place| &place.object)
        }
        let is_alike = |Kept { problem: kept, is_repeat }: &Kept| {
            !is_repeat
                && kept.is_error()
                && kept.reason == problem.reason
                && objects(kept).eq(objects(problem))
        };
        problem.is_error() && self.kept.iter().any(is_alike)
    }

    pub fn append(&mut self, other: &Self) {
        for Kept { problem, .. } in &other.kept {
            if problem.is_error() {
                self.push(problem.clone());
            } else {
                self.push_with(problem.severity, problem.reason, || problem.clone());
            }
        }
        for (kind, count) in &other.counts {
            *self.counts.entry(*kind).or_default() += count.saturating_sub(OF_A_KIND);
        }
    }

    pub fn has_error(&self) -> bool {
        self.counts.keys().any(|(severity, _)| *severity == Severity::Error)
    }

    /// About how much memory they take.
    pub fn bytes(&self) -> usize {
        self.kept.iter().map(|kept| kept.problem.bytes()).sum()
    }

    /// Those that were kept, and then "and N more" for each kind that has more.
    pub fn into_vec(self) -> Vec<Problem> {
        let more = |((severity, reason), count): ((Severity, Reason), usize)| {
            let message = format!("and {} more", count - OF_A_KIND);
            Problem {
                severity,
                ..Problem::error(reason, message, "correct the others of this kind to see them")
            }
        };
        self.kept
            .into_iter()
            .map(|kept| kept.problem)
            .chain(self.counts.into_iter().filter(|(_, count)| *count > OF_A_KIND).map(more))
            .collect()
    }
}

fn shortened(mut problem: Problem) -> Problem {
    for text in
        [&mut problem.message, &mut problem.remedy].into_iter().filter(|text| text.len() > MESSAGE_BYTES)
    {
        // The end of a message says what is wrong with the text that it quotes.
        let (head, tail) = (
            text.floor_char_boundary(MESSAGE_BYTES / 2),
            text.ceil_char_boundary(text.len() - MESSAGE_BYTES / 3),
        );
        text.replace_range(head..tail, "[...]");
        text.shrink_to_fit();
    }
    if problem.places.len() > PLACES {
        problem.message += &format!(" (and {} more places)", problem.places.len() - PLACES);
        problem.places.truncate(PLACES);
        problem.places.shrink_to_fit();
    }
    problem
}

impl Extend<Problem> for Problems {
    fn extend<I: IntoIterator<Item = Problem>>(&mut self, problems: I) {
        problems.into_iter().for_each(|problem| self.push(problem));
    }
}

impl FromIterator<Problem> for Problems {
    fn from_iter<I: IntoIterator<Item = Problem>>(problems: I) -> Self {
        let mut all = Self::default();
        all.extend(problems);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_counted_across_lists_and_hides_no_other_kind() {
        let flood =
            || Problems::from_iter(vec![Problem::warning(Reason::Duplicate, "é".repeat(9_000), ""); 100]);
        let mut all = flood();
        all.append(&flood());
        all.push(Problem::error(Reason::Duplicate, "the error", ""));
        let messages: Vec<String> = all.into_vec().into_iter().map(|problem| problem.message).collect();
        assert_eq!(messages[OF_A_KIND..], ["the error", "and 175 more"]);
        assert!(messages[0].len() <= MESSAGE_BYTES);
    }

    #[test]
    fn a_flood_of_errors_about_one_object_hides_no_other() {
        use crate::{Kind, Place};

        let error = |name: &&str| {
            Problem::error(Reason::Syntax, *name, "").at(Place::of(&ObjectId::new(
                Kind::ConfigMap,
                "n",
                name,
            )))
        };
        let mut all = Problems::from_iter(["a"; 100].iter().chain(&["b", "a", "b"]).map(error));
        all.append(&Problems::from_iter(["c"; 30].iter().map(error)));
        let messages: Vec<String> = all.into_vec().into_iter().map(|problem| problem.message).collect();
        assert_eq!(messages[OF_A_KIND - 3..], ["a", "b", "c", "and 108 more"]);
    }
}
