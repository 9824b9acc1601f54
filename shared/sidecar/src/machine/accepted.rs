//! Which version of each layer is in force, and how a refusal is told.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use laminate_merge::isolation::SetAside;
use laminate_merge::layer::Layer;
use laminate_model::{Object, ObjectId, Place, Problem, Reason};

use crate::record::{Digest, Record};
use crate::status::{LayerStatus, RefusedLayer};

/// So many layers are named in one problem, and so many are listed as refused.
const NAMED: usize = 10;
pub(super) const LISTED: usize = 100;

/// The digest of each version of a layer that is still held, so that it is worked out once.
#[derive(Debug, Default)]
pub(super) struct Digests(BTreeMap<usize, (Weak<Object>, Digest)>);

impl Digests {
    pub fn of(&mut self, layers: Vec<Layer>, record: &Record) -> Vec<(Layer, Digest)> {
        self.0.retain(|_, (object, _)| object.strong_count() > 0);
        let with_digest = |layer: Layer| {
            let known = self.0.entry(Arc::as_ptr(&layer.object).addr());
            let digest = known.or_insert_with(|| (Arc::downgrade(&layer.object), record.of_layer(&layer))).1;
            (layer, digest)
        };
        layers.into_iter().map(with_digest).collect()
    }
}

/// The layers of the last accepted generation.
pub(super) struct Accepted<'a>(BTreeMap<&'a ObjectId, &'a (LayerStatus, Digest)>);

impl<'a> Accepted<'a> {
    pub fn of(record: &'a Record) -> Self {
        Self(record.accepted.iter().map(|known| (&known.0.id, known)).collect())
    }

    pub fn has(&self, id: &ObjectId, digest: Digest) -> bool {
        self.0.get(id).is_some_and(|known| known.1 == digest)
    }

    pub fn changed<'l>(&self, layers: &'l [(Layer, Digest)]) -> Vec<&'l (Layer, Digest)> {
        layers.iter().filter(|(layer, digest)| !self.has(layer.id(), *digest)).collect()
    }

    /// Adds to `problem`, a refusal of all `layers`, those that changed. `before` were refused last time.
    pub fn blame(
        &self,
        mut problem: Problem,
        layers: &[(Layer, Digest)],
        before: &[RefusedLayer],
    ) -> (Problem, Vec<RefusedLayer>) {
        let changed: Vec<&Layer> = self.changed(layers).into_iter().map(|(layer, _)| layer).collect();
        let was_at_fault =
            |layer: &Layer| before.iter().any(|own| own.at_fault && own.layer == LayerStatus::from(layer));
        // What changes behind a refused layer is not the cause, and a new pod knows nothing.
        let has_culprit = changed.iter().any(|layer| was_at_fault(layer));
        let is_known = problem.reason == Reason::Rejected && (!self.0.is_empty() || changed.len() == 1);
        let refused = |layer: &&Layer| RefusedLayer {
            layer: LayerStatus::from(*layer),
            running_version: self.0.get(layer.id()).map(|known| known.0.resource_version.clone()),
            reason: problem.reason,
            at_fault: is_known && (!has_culprit || was_at_fault(layer)),
        };
        let mut refused: Vec<RefusedLayer> = changed.iter().map(refused).collect();
        refused.sort_by_key(|own| !own.at_fault);
        refused.truncate(LISTED);

        let version = |own: &RefusedLayer| match (&*own.layer.resource_version, &own.running_version) {
            ("", _) => own.layer.id.to_string(),
            (refused, None) => format!("{} (version {refused} is refused, and none runs)", own.layer.id),
            (refused, Some(running)) => {
                format!("{} (version {refused} is refused, and {running} runs)", own.layer.id)
            }
        };
        let gone = self.0.keys().filter(|id| layers.iter().all(|(layer, _)| layer.id() != **id));
        let mut named: Vec<String> = refused
            .iter()
            .map(version)
            .chain(gone.map(|id| format!("{id} (gone)")))
            .take(NAMED + 1)
            .collect();
        if named.len() > NAMED {
            named.splice(NAMED.., ["more".to_owned()]);
        }
        if !self.0.is_empty() && !named.is_empty() {
            problem.message += &format!("; changed since the last accepted files: {}", named.join(", "));
        }
        let at_fault = refused.iter().filter(|own| own.at_fault).take(NAMED);
        problem.places = at_fault.map(|own| Place::of(&own.layer.id).weight(own.layer.weight)).collect();
        (problem, refused)
    }
}

impl From<&SetAside> for RefusedLayer {
    fn from(SetAside { fault, kept, is_untried }: &SetAside) -> Self {
        let layer = LayerStatus {
            id: fault.id.clone(),
            weight: fault.weight,
            resource_version: fault.version.clone(),
        };
        Self { layer, running_version: kept.clone(), reason: Reason::SetAside, at_fault: !is_untried }
    }
}
