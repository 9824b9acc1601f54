//! What the search knows of one layer, and which version of it an attempt takes.

use laminate_model::{ObjectId, Problem, Weight};

use crate::layer::Layer;

/// A layer that may be set aside.
#[derive(Debug)]
pub struct Isolable {
    pub id: ObjectId,
    pub(super) weight: Weight,
    pub(super) version: String,
    /// The namespace that it is a replica from.
    pub(super) team: Option<String>,
    /// Or why it is not worth trying.
    pub current: Result<Layer, Box<Problem>>,
    /// Its last good version, if that is another.
    pub previous: Option<Layer>,
    pub standing: Standing,
}

/// Of two layers that do not go together, the one that sorts first stays.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    InForce,
    New,
    RefusedBefore,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Choice {
    Current,
    Previous,
    Out,
}

impl Isolable {
    pub(super) fn fallback(&self) -> Choice {
        if self.previous.is_some() { Choice::Previous } else { Choice::Out }
    }

    /// Whether `choice` takes a version that is not in force.
    pub(super) fn is_changed_at(&self, choice: Choice) -> bool {
        choice == Choice::Current && self.standing != Standing::InForce
    }

    /// The first error that names it, or else the first.
    pub(super) fn cause(&self, problems: Vec<Problem>) -> Option<Problem> {
        let errors = problems.into_iter().filter(Problem::is_error);
        errors.min_by_key(|problem| problem.places.iter().all(|place| place.object != self.id))
    }

    /// Takes `layer` for the version of it that is in force.
    pub fn was(&mut self, layer: &Layer) {
        let (old, new) = (&layer.object, self.current.as_ref().map(|current| &current.object));
        if new.is_ok_and(|new| new.data == old.data && new.annotations == old.annotations) {
            self.standing = Standing::InForce;
        } else {
            self.previous = Some(layer.clone());
        }
    }
}
