//! When to do things: retries, writes in a burst, and the pause after a layer goes. The caller brings the clock.

mod backoff;
mod burst;
mod removal;

pub use backoff::Backoff;
pub use burst::Burst;
pub use removal::{Removals, Verdict};
