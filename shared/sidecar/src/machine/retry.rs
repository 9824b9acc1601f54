//! When the checker is asked again about what it has refused.

use std::time::{Duration, Instant};

use laminate_model::{Backoff, Reason};

#[derive(Debug)]
pub(super) struct Retries {
    /// With the reason of the refusal.
    next: Option<(Instant, Reason)>,
    /// A rejection is retried too, since `nginx -t` also fails while DNS does.
    after_rejection: Backoff,
    after_failure: Backoff,
    random: fastrand::Rng,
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

    pub fn deadline(&self) -> Option<Instant> {
        self.next.map(|(at, _)| at)
    }

    pub fn take_due(&mut self, now: Instant) -> bool {
        self.next.take_if(|(at, _)| *at <= now).is_some()
    }

    /// Plans a retry for a refusal of this reason, unless one is planned. With no refusal left, the waits begin anew.
    pub fn plan(&mut self, refusal: Option<Reason>, now: Instant) {
        let Some(reason) = refusal else {
            self.after_rejection.reset();
            self.after_failure.reset();
            return self.next = None;
        };
        if self.next.is_none_or(|(_, planned)| planned != reason) {
            let backoff =
                if reason == Reason::Rejected { &mut self.after_rejection } else { &mut self.after_failure };
            self.next = Some((now + backoff.next(self.random.u8(..)), reason));
        }
    }
}
