//! Waits that double with each failure.

use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    failures: u32,
}

/// From half a second to 30 seconds.
impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(500), Duration::from_secs(30))
    }
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, failures: 0 }
    }

    /// Counts a failure, and says how long to wait. A random `jitter` takes off up to half,
    /// so that pods that failed together do not come back together.
    pub fn next(&mut self, jitter: u8) -> Duration {
        let full = self.first.saturating_mul(2_u32.saturating_pow(self.failures)).min(self.longest);
        self.failures = self.failures.saturating_add(1);
        full - full / 512 * u32::from(jitter)
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_the_bound_and_jitter_takes_at_most_half() {
        let mut backoff = Backoff::default();
        let waits: Vec<u128> = (0..100).map(|_| backoff.next(0).as_millis()).collect();
        assert_eq!(waits[..8], [500, 1_000, 2_000, 4_000, 8_000, 16_000, 30_000, 30_000]);
        assert_eq!(backoff.next(u8::MAX).as_secs(), 15);
        backoff.reset();
        assert_eq!(backoff.next(0).as_millis(), 500);
    }
}
