//! Objects that a pod reads by name, and not by their labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use laminate_model::{Gap, Kind, Object, ObjectId, Problem, Problems, Reason};

/// Those of one namespace, as far as they are there.
pub(super) struct Named<'a> {
    pub namespace: &'a str,
    pub found: BTreeMap<(Kind, &'a str), &'a Arc<Object>>,
    pub gaps: &'a [Gap],
}

impl Named<'_> {
    /// `absent` says what it means if the object is known not to exist.
    pub fn get(
        &self,
        kind: Kind,
        name: &str,
        problems: &mut Problems,
        absent: impl FnOnce(ObjectId) -> Option<Problem>,
    ) -> Option<Arc<Object>> {
        let (found, id) = (self.found.get(&(kind, name)), ObjectId::new(kind, self.namespace, name));
        if found.is_none() {
            let gap = self.gaps.iter().find(|gap| gap.covers(&id));
            problems.extend(gap.map_or_else(|| absent(id), |gap| Some(unreadable(gap))));
        }
        found.map(|object| Arc::clone(object))
    }
}

pub(super) fn unreadable(gap: &Gap) -> Problem {
    Problem::error(Reason::Unreadable, gap.describe(), "make it readable")
}
