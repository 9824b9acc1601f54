//! Waits for conditions, not for time.

use std::fmt::{Debug, Display};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long anything may take. Only a failing test waits this long, so it allows for a starved machine.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// What a condition may return: a `bool`, an `Option`, or a `Result` whose error says what it saw instead.
pub trait Outcome {
    type Value;
    fn reached(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();
    fn reached(self) -> Result<(), String> {
        self.then_some(()).reached()
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn reached(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: Display> Outcome for Result<T, E> {
    type Value = T;
    fn reached(self) -> Result<T, String> {
        self.map_err(|seen| format!("; last seen: {seen}"))
    }
}

/// Repeats `condition` until it holds, and returns its value.
#[track_caller]
pub fn eventually<O: Outcome>(what: &str, condition: impl FnMut() -> O) -> O::Value {
    eventually_within(DEADLINE, what, condition)
}

#[track_caller]
pub fn eventually_within<O: Outcome>(
    limit: Duration,
    what: &str,
    mut condition: impl FnMut() -> O,
) -> O::Value {
    let start = Instant::now();
    loop {
        match condition().reached() {
            Ok(value) => return value,
            Err(seen) if start.elapsed() > limit => panic!("waited {limit:?} in vain for: {what}{seen}"),
            Err(_) => pause(start),
        }
    }
}

/// Repeats `read` until it gives `wanted`. A failure shows the last value.
#[track_caller]
pub fn eventually_eq<T: PartialEq<W> + Debug, W: Debug>(what: &str, wanted: W, mut read: impl FnMut() -> T) {
    eventually(what, || match read() {
        seen if seen == wanted => Ok(()),
        seen => Err(format!("{seen:?}, not {wanted:?}")),
    });
}

/// Checks that `condition` keeps holding, for the cases where nothing marks the end of "nothing happens".
#[track_caller]
pub fn throughout<O: Outcome>(period: Duration, what: &str, mut condition: impl FnMut() -> O) {
    let start = Instant::now();
    loop {
        let last = start.elapsed() >= period;
        if let Err(seen) = condition().reached() {
            panic!("after {:?} this no longer held: {what}{seen}", start.elapsed());
        }
        if last {
            return;
        }
        pause(start);
    }
}

/// Short at first, so that quick things stay quick; then longer, so that waiting costs little.
fn pause(start: Instant) {
    sleep((start.elapsed() / 5).clamp(Duration::from_millis(5), Duration::from_millis(250)));
}
