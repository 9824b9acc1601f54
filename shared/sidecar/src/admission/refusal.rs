//! Why a version of a layer does not run, when it gets another try, and how that is reported.

use laminate_merge::layer::Fault;
use laminate_model::{Escaped, Place, Problem, Reason};

use crate::digest::Digest;
use crate::status::{LayerStatus, RefusedLayer};

/// So many layers are named in one problem.
pub(super) const NAMED: usize = 10;
/// So many layers are listed as refused in the status.
pub(crate) const LISTED: usize = 100;

#[derive(Debug)]
pub(crate) struct Refusal {
    pub fault: Fault,
    /// `None` if the layer cannot be read.
    pub digest: Option<Digest>,
    /// Whether something has happened since that may let the version pass.
    pub is_due: bool,
    /// Set if the version is never to be tried again.
    pub rejection: Option<Rejection>,
}

/// The version was in a change that the app refused, or that took the checker's container down. Neither can be asked
/// about parts of a change, so all its layers are suspects.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Rejection {
    /// Whether the app has yet to accept the files without this version.
    pub is_unproven: bool,
    /// The set that the app refused, and its number of suspects.
    pub change: Option<(Digest, usize)>,
}

impl Refusal {
    pub fn new(fault: Fault, digest: Option<Digest>) -> Self {
        Self { fault, digest, is_due: false, rejection: None }
    }

    pub(super) fn can_be_retried(&self) -> bool {
        self.digest.is_some() && self.rejection.is_none()
    }

    pub(super) fn is_one_of_several_suspects(&self) -> bool {
        self.rejection.and_then(|rejection| rejection.change).is_some_and(|(_, suspects)| suspects > 1)
    }

    /// Whether an edit of another team's layer may mend it. Otherwise the layer has failed by itself.
    pub(super) fn depends_on_others(&self) -> bool {
        let Fault { id, cause, .. } = &self.fault;
        let is_of_other_team =
            |place: &Place| place.object != *id && place.weight.is_some_and(|weight| weight.is_above_zero());
        matches!(cause.reason, Reason::MissingLayer | Reason::Schema | Reason::Rejected)
            || cause.places.iter().any(is_of_other_team)
    }

    /// `kept` is the `resourceVersion` that runs instead.
    pub(super) fn status(&self, kept: Option<&str>) -> RefusedLayer {
        let Fault { id, weight, version, .. } = &self.fault;
        let layer = LayerStatus { id: id.clone(), weight: *weight, resource_version: version.clone() };
        RefusedLayer {
            layer,
            running_version: kept.map(str::to_owned),
            reason: Reason::SetAside,
            at_fault: true,
        }
    }

    /// A warning, since the files are good without the version.
    pub(super) fn problem(&self, kept: Option<&str>) -> Problem {
        let Fault { id, weight, version, cause } = &self.fault;
        let (mut places, others): (Vec<Place>, Vec<Place>) =
            cause.places.iter().cloned().partition(|place| place.object == *id);
        places.extend(places.is_empty().then(|| Place::of(id).weight(*weight)));
        let layer = if others.is_empty() { "this layer" } else { "the first of these layers" };
        places.extend(others);
        // A change that is not applied yet has the version of the object that it would replace.
        let is_proposed = kept == Some(version);
        let refused = match version.is_empty() || is_proposed {
            true => layer.to_owned(),
            false => format!("version {} of {layer}", Escaped(version)),
        };
        let state = match kept {
            None => "the pod goes without it".to_owned(),
            Some(kept) if kept.is_empty() || is_proposed => "its last good version stays".to_owned(),
            Some(kept) => format!("version {} stays", Escaped(kept)),
        };
        let message = format!("{refused} is set aside, and {state}: {}: {}", cause.reason, cause.message);
        Problem { reason: Reason::SetAside, places, message, ..cause.clone().into_warning() }
    }
}
