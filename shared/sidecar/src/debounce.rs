//! Writes a lone change at once, and a burst of them a few times.

use std::time::{Duration, Instant};

#[derive(Debug, Clone, Default)]
pub struct Debounce {
    last_change: Option<Instant>,
    /// The oldest change that is not written yet.
    waiting_since: Option<Instant>,
    due: Option<Instant>,
}

impl Debounce {
    /// A change after this much quiet is not part of a burst.
    const QUIET: Duration = Duration::from_millis(200);
    /// The longest that a change waits for a burst to end, and the shortest time between two reloads.
    pub const PERIOD: Duration = Duration::from_millis(500);

    pub fn changed(&mut self, now: Instant) {
        let in_burst = self.last_change.replace(now).is_some_and(|last| now < last + Self::QUIET);
        let since = *self.waiting_since.get_or_insert(now);
        let overdue = self.due.is_some_and(|due| due <= now);
        self.due =
            Some(if in_burst && !overdue { (now + Self::QUIET).min(since + Self::PERIOD) } else { now });
    }

    /// When to write, if anything has changed.
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Whether it is time to write. If so, the changes until now count as written.
    pub fn take(&mut self, now: Instant) -> bool {
        let due = self.due.take_if(|due| *due <= now).is_some();
        self.waiting_since.take_if(|_| due);
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The milliseconds at which writes happen, given those at which changes do.
    fn writes(changes: &[u64]) -> Vec<u64> {
        let (start, mut debounce) = (Instant::now(), Debounce::default());
        let tick = |ms: &u64| {
            let now = start + Duration::from_millis(*ms);
            if changes.contains(ms) {
                debounce.changed(now);
            }
            debounce.take(now)
        };
        (0..3_000).filter(tick).collect()
    }

    #[test]
    fn a_change_after_quiet_is_written_at_once() {
        assert_eq!(writes(&[0, 200, 900]), [0, 200, 900]);
    }

    #[test]
    fn a_burst_is_written_when_it_ends() {
        assert_eq!(writes(&[0, 10, 20]), [0, 220]);
    }

    #[test]
    fn changes_that_never_stop_are_written_twice_a_second() {
        assert_eq!(writes(&(0..=2_000).step_by(10).collect::<Vec<_>>()), [0, 510, 1_020, 1_530, 2_040]);
    }
}
