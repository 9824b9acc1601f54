//! Leader election as a step function: given the Lease as just read, whether to write our name in it.
//!
//! No two clocks are ever compared. A Lease has run out when it has been *seen* unchanged for nearly its
//! duration, and a leader counts a shorter term from *before* it sent the write that won it.

use std::time::{Duration, Instant};

const OFTEN: Duration = Duration::from_millis(500);

/// What an election reads of a Lease.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    /// Its `resourceVersion`, which every renewal changes.
    pub version: String,
    /// Empty once released.
    pub holder: String,
    pub duration: Duration,
}

impl Record {
    /// How often a standby reads it, which bounds a hand-over.
    fn interval(&self) -> Duration {
        (self.duration / 12).clamp(Duration::from_millis(50), OFTEN)
    }

    /// How long it must be seen unchanged. A take-over has to fit in the duration, so this leaves one interval
    /// for having seen the last renewal late, and one for the claim. That is a sixth of the duration at most,
    /// and its holder stops writing a third early.
    fn patience(&self) -> Duration {
        self.duration.saturating_sub(self.interval() * 2)
    }
}

#[derive(Debug, Clone)]
pub struct Election {
    identity: String,
    duration: Duration,
    /// The latest record, and when it was first seen.
    seen: Option<(Record, Instant)>,
}

impl Election {
    pub fn new(identity: String, duration: Duration) -> Self {
        Self { identity, duration, seen: None }
    }

    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// Whether to claim or renew the Lease, on condition that it is still as `found`.
    ///
    /// A Lease that was deleted is waited out like any other: its holder may not have noticed yet.
    pub fn may_claim(&mut self, found: Option<&Record>, now: Instant) -> bool {
        if let Some(found) = found.filter(|found| self.seen.as_ref().is_none_or(|(seen, _)| seen != *found)) {
            self.seen = Some((found.clone(), now));
        }
        self.seen.as_ref().is_none_or(|(record, since)| {
            record.holder.is_empty()
                || record.holder == self.identity
                || now.duration_since(*since) >= record.patience()
        })
    }

    /// Records a claim that was sent at `sent` and accepted. Returns the moment to stop writing at, unless it
    /// is renewed: a third of the duration early, which is left for writes that are already on their way.
    pub fn claimed(&mut self, record: Record, sent: Instant) -> Instant {
        self.seen = Some((record, sent));
        sent + self.duration * 2 / 3
    }

    /// How long to wait before the next round. A leader whose round has failed hurries, since its term is
    /// running out. A standby is there at the moment when the Lease does.
    pub fn pause(&self, leading: bool, failed: bool, now: Instant) -> Duration {
        let renewal = self.duration / 6;
        match &self.seen {
            Some((record, since)) if !leading && !failed => {
                let left = record.patience().saturating_sub(now.duration_since(*since));
                if left.is_zero() { record.interval() } else { left.min(record.interval()) }
            }
            _ if leading != failed => renewal,
            _ => renewal.min(OFTEN),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERM: Duration = Duration::from_secs(15);

    fn record(version: u32, holder: &str) -> Record {
        Record { version: version.to_string(), holder: holder.to_owned(), duration: TERM }
    }

    fn election(identity: &str) -> Election {
        Election::new(identity.to_owned(), TERM)
    }

    #[test]
    fn a_lease_that_is_absent_released_or_our_own_is_claimed_at_once() {
        for found in [None, Some(record(1, "")), Some(record(1, "a"))] {
            assert!(election("a").may_claim(found.as_ref(), Instant::now()));
        }
    }

    #[test]
    fn a_standby_counts_from_the_last_renewal_that_it_saw() {
        let (mut standby, start) = (election("b"), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        assert!(!standby.may_claim(Some(&record(1, "a")), at(0)));
        assert!(!standby.may_claim(Some(&record(2, "a")), at(14)));
        assert!(!standby.may_claim(Some(&record(2, "a")), at(27)));
        assert!(standby.may_claim(Some(&record(2, "a")), at(28)));
    }

    #[test]
    fn a_dead_leader_is_replaced_within_the_duration_and_well_after_its_term() {
        const ROUND_TRIP: Duration = Duration::from_millis(7);
        for duration in [1, 2, 5, 15, 600].map(Duration::from_secs) {
            for phase in (0..1_000).step_by(13).map(Duration::from_millis) {
                let (mut standby, mut now) = (election("b"), Instant::now());
                let last_renewal = now + phase / 2;
                let seen = |now| Record { duration, ..record((now >= last_renewal).into(), "a") };
                while !standby.may_claim(Some(&seen(now)), now) {
                    now += standby.pause(false, false, now) + ROUND_TRIP;
                }
                let took = now + ROUND_TRIP - last_renewal;
                assert!((duration * 5 / 6..=duration).contains(&took), "{took:?} of {duration:?}");
            }
        }
    }

    #[test]
    fn a_leader_stops_before_a_standby_with_a_shorter_duration_can_start() {
        let (mut standby, sent) = (Election::new("b".to_owned(), TERM / 10), Instant::now());
        let stop = election("a").claimed(record(1, "a"), sent);
        assert!(!standby.may_claim(Some(&record(1, "a")), sent));
        assert!(!standby.may_claim(Some(&record(1, "a")), stop + TERM / 4));
    }

    #[test]
    fn deleting_the_lease_does_not_make_two_leaders() {
        let (mut leader, mut standby, start) = (election("a"), election("b"), Instant::now());
        leader.claimed(record(1, "a"), start);
        standby.may_claim(Some(&record(1, "a")), start);
        assert!(leader.may_claim(None, start + TERM / 2));
        assert!(!standby.may_claim(None, start + TERM / 2));
        assert!(standby.may_claim(None, start + TERM));
    }
}
