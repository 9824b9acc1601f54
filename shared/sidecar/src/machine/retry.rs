//! When refused layers get another chance.

use std::time::{Duration, Instant};

use laminate_model::Backoff;

use crate::check::Verdict;

#[derive(Debug)]
pub(super) struct Retries {
    next: Option<Retry>,
    /// A rejection is retried too, since `nginx -t` also fails while DNS does.
    after_rejection: Backoff,
    after_failure: Backoff,
    random: fastrand::Rng,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Retry {
    pub at: Instant,
    /// Whether the checker is asked again about files that it has refused.
    pub asks_again: bool,
}

impl Retries {
    pub fn new(random: fastrand::Rng) -> Self {
        Self {
            next: None,
            after_rejection: Backoff::new(Duration::from_secs(30), Duration::from_secs(600)),
            after_failure: Backoff::new(Duration::from_secs(1), Duration::from_secs(60)),
            random,
        }
    }

    pub fn next(&self) -> Option<Retry> {
        self.next
    }

    pub fn take_due(&mut self, now: Instant) -> Option<Retry> {
        self.next.take_if(|retry| retry.at <= now)
    }

    /// For layers that were only passed over.
    pub fn at_once(&mut self, now: Instant) {
        self.next = Some(Retry { at: now, asks_again: false });
    }

    /// For a checker that could not run at all.
    pub fn after_outage(&mut self, now: Instant) {
        self.next = Some(Retry { at: now + self.after_failure.next(self.random.u8(..)), asks_again: true });
    }

    /// For a round that ended with these verdicts, and may have left layers untried.
    pub fn after_round<'v>(
        &mut self,
        verdicts: impl Iterator<Item = &'v Verdict>,
        has_untried: bool,
        now: Instant,
    ) {
        let refusals = verdicts.filter(|verdict| **verdict != Verdict::Accepted);
        let backoff = match refusals.map(|verdict| !matches!(verdict, Verdict::Rejected(_))).max() {
            Some(true) => &mut self.after_failure,
            _ if has_untried => &mut self.after_failure,
            Some(false) => &mut self.after_rejection,
            None => {
                self.after_rejection.reset();
                self.after_failure.reset();
                return self.next = None;
            }
        };
        let at = now + backoff.next(self.random.u8(..));
        let at = self.next.filter(|retry| retry.asks_again).map_or(at, |retry| retry.at.min(at));
        self.next = Some(Retry { at, asks_again: true });
    }
}
