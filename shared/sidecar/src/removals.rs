//! The pause after a layer goes, so that replacing an object shows no weaker values in between.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use laminate_merge::layer::Layer;
use laminate_model::{ObjectId, Problem};

/// Remembers each layer that has gone, until its pause is over.
#[derive(Debug, Clone)]
pub struct Removals {
    delay: Duration,
    present: Vec<Layer>,
    gone: Vec<(Layer, Instant)>,
    /// The layers at fault since the last usable selection.
    faulty: BTreeSet<ObjectId>,
    /// Invalid layers that were then deleted. Unlike a valid one, they cannot be merged during the pause.
    gone_faulty: Vec<(ObjectId, Instant)>,
    holding_since: Option<Instant>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum RemovalStep {
    /// Write nothing before then.
    Hold(Instant),
    /// Merge these. They can include layers that have just gone, and then it is time to ask `again`.
    Merge { layers: Vec<Layer>, again: Option<Instant> },
}

impl Removals {
    pub fn new(delay: Duration) -> Self {
        Self {
            delay,
            present: Vec::new(),
            gone: Vec::new(),
            faulty: BTreeSet::new(),
            gone_faulty: Vec::new(),
            holding_since: None,
        }
    }

    /// Takes note of a selection that cannot be used. An invalid policy is often mended by replacing it.
    pub fn observe_faults(&mut self, problems: &[Problem]) {
        let places = problems.iter().filter(|problem| problem.is_error()).flat_map(|problem| &problem.places);
        self.faulty.extend(places.map(|place| place.object.clone()));
    }

    /// Takes note of the layers that are selected now.
    pub fn observe(&mut self, layers: Vec<Layer>, now: Instant) {
        let before = std::mem::replace(&mut self.present, layers);
        // Most changes are edits, which need no search.
        if self.gone.is_empty()
            && self.faulty.is_empty()
            && self.gone_faulty.is_empty()
            && before.iter().map(Layer::id).eq(self.present.iter().map(Layer::id))
        {
            return;
        }
        let present: BTreeSet<&ObjectId> = self.present.iter().map(Layer::id).collect();
        self.gone.retain(|(layer, until)| !present.contains(layer.id()) && now < *until);
        let gone = before.into_iter().filter(|layer| !present.contains(layer.id()));
        self.gone.extend(gone.map(|layer| (layer, now + self.delay)));
        self.gone_faulty
            .extend(std::mem::take(&mut self.faulty).into_iter().map(|id| (id, now + self.delay)));
        self.gone_faulty.retain(|(id, until)| !present.contains(id) && now < *until);
    }

    /// The layers that were selected last, for an edit that neither adds nor removes one.
    pub(crate) fn present(&mut self) -> &mut [Layer] {
        &mut self.present
    }

    /// Everything waits for a removal, so that a layer and its replacement change places in one generation.
    /// Removals that never stop must not starve the rest: after twice the delay, the latest are merged as if still there.
    pub fn step(&mut self, now: Instant) -> RemovalStep {
        if let Some((_, until)) = self.gone_faulty.last().filter(|(_, until)| now < *until) {
            return RemovalStep::Hold(*until);
        }
        self.gone.retain(|(_, until)| now < *until);
        let again = self.gone.last().map(|(_, until)| *until);
        if let Some(until) = again {
            let patience = *self.holding_since.get_or_insert(now) + self.delay * 2;
            if now < patience {
                return RemovalStep::Hold(until.min(patience));
            }
        }
        self.holding_since = None;
        let layers = self.present.iter().chain(self.gone.iter().map(|(layer, _)| layer)).cloned().collect();
        RemovalStep::Merge { layers, again }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use laminate_model::{Kind, Object, Reason};

    use super::*;

    fn layers(names: &str) -> Vec<Layer> {
        let object = |name| Arc::new(Object::new(ObjectId::new(Kind::Secret, "shop", name)));
        names.split(' ').map(|name| Layer::read(&object(name), &mut Vec::new()).unwrap()).collect()
    }

    fn after(steps: &[(u64, &str)], start: Instant) -> RemovalStep {
        let mut removals = Removals::new(Duration::from_secs(2));
        let verdicts = steps.iter().map(|(ms, names)| {
            let now = start + Duration::from_millis(*ms);
            removals.observe(layers(names), now);
            removals.step(now)
        });
        verdicts.collect::<Vec<_>>().pop().unwrap()
    }

    #[test]
    fn a_removal_holds_every_write_until_its_pause_is_over() {
        let start = Instant::now();
        let steps = [(0, "a b"), (1_000, "a"), (2_000, "a c"), (3_000, "a c")];
        assert_eq!(after(&steps[..3], start), RemovalStep::Hold(start + Duration::from_secs(3)));
        assert_eq!(after(&steps, start), RemovalStep::Merge { layers: layers("a c"), again: None });
    }

    #[test]
    fn a_layer_that_comes_back_ends_the_pause() {
        let verdict = after(&[(0, "a b"), (1, "a"), (2, "a b")], Instant::now());
        assert_eq!(verdict, RemovalStep::Merge { layers: layers("a b"), again: None });
    }

    #[test]
    fn a_layer_that_was_never_valid_is_waited_for_if_it_goes_and_not_if_it_is_mended() {
        let (now, delay) = (Instant::now(), Duration::from_secs(2));
        let fault = [Problem::error(Reason::BadAnnotation, "", "").at(layers("b")[0].place())];
        let merge = |names| RemovalStep::Merge { layers: layers(names), again: None };
        for (names, verdict) in [("a", RemovalStep::Hold(now + delay)), ("a b", merge("a b"))] {
            let mut removals = Removals::new(delay);
            removals.observe_faults(&fault);
            removals.observe(layers(names), now);
            assert_eq!(removals.step(now), verdict);
            assert_eq!(removals.step(now + delay), merge(names));
        }
    }

    #[test]
    fn endless_removals_neither_starve_writes_nor_cut_a_pause_short() {
        let start = Instant::now();
        let steps = [(0, "a b c d"), (0, "a b c"), (1_500, "a b"), (3_000, "a"), (4_000, "a x")];
        let again = Some(start + Duration::from_secs(5));
        assert_eq!(after(&steps, start), RemovalStep::Merge { layers: layers("a x b"), again });
    }
}
