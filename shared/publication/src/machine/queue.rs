//! Which slot to work on next: lanes that take turns, and timers for grace periods and back-off.
//!
//! It holds names and no writes. Each slot is decided again when its turn comes, so no stale write is sent.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use laminate_model::{Backoff, ObjectId, Problem};

use crate::Payload;

/// A replica that someone keeps changing is repaired at once the first few times, and then ever more slowly.
const REPEATS: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(30));
/// After this long without an attempt, a slot starts afresh.
const CALM: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct Queue {
    /// One lane for each replica name, so that a small publication never waits behind a large one.
    /// The lane `None` is for urgent slots: those of a new namespace, or of one changed replica.
    lanes: BTreeMap<Option<String>, VecDeque<ObjectId>>,
    last_lane: Option<String>,
    queued: HashSet<(ObjectId, bool)>,
    timers: BTreeSet<(Instant, ObjectId)>,
    unwanted_since: HashMap<ObjectId, Instant>,
    attempts: HashMap<ObjectId, Attempt>,
}

/// The last try at a slot.
#[derive(Debug)]
struct Attempt {
    /// What it wrote, if anything. Weak, so that old content does not linger.
    payload: Weak<Payload>,
    not_before: Instant,
    repeats: Backoff,
    failures: Backoff,
    problem: Option<Problem>,
}

impl Attempt {
    fn was_with(&self, payload: Option<&Arc<Payload>>) -> bool {
        self.payload.ptr_eq(&payload.map(Arc::downgrade).unwrap_or_default())
    }
}

impl Queue {
    pub fn push(&mut self, slot: &ObjectId, urgent: bool) {
        if self.queued.insert((slot.clone(), urgent)) {
            self.lanes.entry((!urgent).then(|| slot.name.clone())).or_default().push_back(slot.clone());
        }
    }

    pub fn pop(&mut self, now: Instant) -> Option<ObjectId> {
        while let Some((_, slot)) =
            self.next_timer().filter(|due| *due <= now).and_then(|_| self.timers.pop_first())
        {
            self.push(&slot, false);
        }
        let later = self.lanes.range((Excluded(&self.last_lane), Unbounded));
        self.last_lane = later.chain(&self.lanes).next()?.0.clone();
        let lane = self.lanes.get_mut(&self.last_lane)?;
        let entry = (lane.pop_front()?, self.last_lane.is_none());
        if lane.is_empty() {
            self.lanes.remove(&self.last_lane);
        }
        self.queued.remove(&entry);
        Some(entry.0)
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    /// Whether the work that `slot` needs may start now. If not, it comes round again when it may.
    /// `grace` is given for a deletion, and counts from when the replica was last wanted or in doubt.
    pub fn admit(
        &mut self,
        slot: &ObjectId,
        payload: Option<&Arc<Payload>>,
        grace: Option<Duration>,
        now: Instant,
    ) -> bool {
        let graced = match grace {
            Some(grace) => Some(*self.unwanted_since.entry(slot.clone()).or_insert(now) + grace),
            None => self.unwanted_since.remove(slot).and(None),
        };
        // A back-off holds only for the content that caused it.
        let retry = self.attempts.get(slot).filter(|attempt| attempt.was_with(payload));
        let due = graced.max(retry.map(|attempt| attempt.not_before)).filter(|due| now < *due);
        self.timers.extend(due.map(|due| (due, slot.clone())));
        due.is_none()
    }

    /// Notes that `slot` needs no work.
    pub fn settle(&mut self, slot: &ObjectId) {
        self.unwanted_since.remove(slot);
        if let Some(attempt) = self.attempts.get_mut(slot) {
            attempt.problem = None;
        }
    }

    pub fn attempted(
        &mut self,
        slot: &ObjectId,
        payload: Option<&Arc<Payload>>,
        problem: Option<Problem>,
        jitter: u8,
        now: Instant,
    ) {
        let before =
            self.attempts.remove(slot).filter(|last| last.was_with(payload) && now < last.not_before + CALM);
        let (mut repeats, mut failures) =
            before.map_or((REPEATS, Backoff::default()), |last| (last.repeats, last.failures));
        let wait = if problem.is_some() { &mut failures } else { &mut repeats }.next(jitter);
        let payload = payload.map(Arc::downgrade).unwrap_or_default();
        self.attempts
            .insert(slot.clone(), Attempt { payload, not_before: now + wait, repeats, failures, problem });
    }

    /// Why the last attempt at `slot` failed, if it did.
    pub fn failure(&self, slot: &ObjectId) -> Option<Problem> {
        self.attempts.get(slot)?.problem.clone()
    }

    /// The failures to delete, which belong to no publication.
    pub fn failed_deletions(&self) -> Vec<Problem> {
        let slots: BTreeSet<&ObjectId> = self.unwanted_since.keys().collect();
        slots.into_iter().filter_map(|slot| self.failure(slot)).take(100).collect()
    }

    /// Drops what no longer matters, so that namespaces that come and go leave nothing behind.
    pub fn tidy(&mut self, now: Instant) {
        self.attempts.retain(|_, attempt| now < attempt.not_before + CALM);
    }
}

#[cfg(test)]
mod tests {
    use laminate_model::{Kind, Reason};

    use super::*;

    fn slot(namespace: &str, name: &str) -> ObjectId {
        ObjectId::new(Kind::ConfigMap, namespace, name)
    }

    #[test]
    fn a_new_namespace_and_a_small_publication_go_ahead_of_a_backlog() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        (0..2_000).for_each(|n| queue.push(&slot(&format!("ns{}", n % 1_000), "large"), false));
        assert_eq!(queue.pop(now), Some(slot("ns0", "large")));
        queue.push(&slot("new", "large"), true);
        queue.push(&slot("ns9", "small"), false);
        let order: Vec<ObjectId> = std::iter::from_fn(|| queue.pop(now)).collect();
        assert_eq!(order[..3], [slot("ns9", "small"), slot("new", "large"), slot("ns1", "large")]);
        assert_eq!(order.len(), 1_001);
    }

    #[test]
    fn the_grace_period_starts_over_once_a_replica_was_wanted_or_in_doubt() {
        let (mut queue, start, slot) = (Queue::default(), Instant::now(), slot("a", "x"));
        let (at, grace) = (|seconds| start + Duration::from_secs(seconds), Some(Duration::from_secs(30)));
        assert!(!queue.admit(&slot, None, grace, at(0)));
        queue.settle(&slot);
        assert!(!queue.admit(&slot, None, grace, at(20)));
        assert!(!queue.admit(&slot, None, grace, at(49)));
        assert_eq!(queue.pop(at(29)), None);
        assert_eq!(queue.pop(at(50)), Some(slot.clone()));
        assert!(queue.admit(&slot, None, grace, at(50)));
    }

    #[test]
    fn failures_and_endless_repairs_both_slow_down_to_a_few_a_minute() {
        for problem in [None, Some(Problem::error(Reason::WriteFailed, "", ""))] {
            let (mut queue, start, slot) = (Queue::default(), Instant::now(), slot("a", "x"));
            let try_at = |tick: &u64| {
                let now = start + Duration::from_millis(tick * 10);
                let admitted = queue.admit(&slot, None, None, now);
                admitted.then(|| queue.attempted(&slot, None, problem.clone(), 100, now)).is_some()
            };
            let late = (0..18_000).filter(try_at).filter(|tick| *tick >= 12_000).count();
            assert!((1..=4).contains(&late), "{late} in the third minute");
        }
    }
}
