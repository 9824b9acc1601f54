//! A layer that the files go without, and how that is reported.

use laminate_model::{Escaped, Place, Problem, Reason};

use crate::layer::Fault;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SetAside {
    pub fault: Fault,
    /// The version that stays in force.
    pub kept: Option<String>,
    /// Whether it was only a suspect when the search reached its bound.
    pub is_untried: bool,
}

impl SetAside {
    /// A warning, since the files are good without it.
    pub fn problem(&self) -> Problem {
        let Fault { id, weight, version, cause } = &self.fault;
        // A change that is not applied yet has the version of the object that it would replace.
        let is_proposed = self.kept.as_ref() == Some(version);
        let refused = if version.is_empty() || is_proposed {
            "this layer".to_owned()
        } else {
            format!("version {} of this layer", Escaped(version))
        };
        let state = match self.kept.as_deref() {
            None => "and the pod goes without it".to_owned(),
            Some(kept) if kept.is_empty() || is_proposed => "and its last good version stays".to_owned(),
            Some(kept) => format!("and version {} stays", Escaped(kept)),
        };
        let (mut places, others): (Vec<Place>, Vec<Place>) =
            cause.places.iter().cloned().partition(|place| place.object == *id);
        places.extend(places.is_empty().then(|| Place::of(id).weight(*weight)));
        let refused = if others.is_empty() {
            refused
        } else {
            refused.replace("this layer", "the first of these layers")
        };
        places.extend(others);
        let message = format!("{refused} is set aside, {state}: {}: {}", cause.reason, cause.message);
        Problem { reason: Reason::SetAside, places, message, ..cause.clone().into_warning() }
    }
}
