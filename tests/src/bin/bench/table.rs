//! Samples, units and the table.

use std::fmt::{self, Display};
use std::time::Duration;

pub const MIB: f64 = 1024.0 * 1024.0;

#[derive(Default)]
pub struct Row {
    what: String,
    laminate: String,
    floor: String,
    peer: String,
    target: String,
    met: Option<bool>,
}

impl Row {
    pub fn new(what: impl Into<String>, laminate: impl Into<String>) -> Self {
        Self { what: what.into(), laminate: laminate.into(), ..Self::default() }
    }

    pub fn floor(self, floor: String) -> Self {
        Self { floor, ..self }
    }

    pub fn peer(self, peer: Option<String>) -> Self {
        Self { peer: peer.unwrap_or_default(), ..self }
    }

    pub fn target(self, target: impl Into<String>, met: bool) -> Self {
        Self { target: target.into(), met: Some(met), ..self }
    }

    /// Shows the figure as a multiple of `other`, and sets the largest multiple allowed.
    pub fn within(mut self, limit: f64, other: &str, multiple: f64) -> Self {
        self.laminate += &format!(" ({multiple:.2}×)");
        self.target(format!("{limit}× {other}"), multiple <= limit)
    }

    pub fn is_missed(&self) -> bool {
        self.met == Some(false)
    }
}

impl Display for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { what, laminate, floor, peer, target, met } = self;
        let met = met.map_or("", |met| if met { "yes" } else { "**no**" });
        write!(formatter, "| {what} | {laminate} | {floor} | {peer} | {target} | {met} |")
    }
}

pub fn render(rows: &[Row]) -> String {
    let head = "| What | Laminate | Floor | Peer | Target, at most | Met |\n|---|---|---|---|---|---|\n";
    rows.iter().fold(head.to_owned(), |table, row| format!("{table}{row}\n"))
}

/// By nearest rank, so it is always a time that was seen.
pub fn percentile(samples: &[Duration], percent: usize) -> Duration {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[(sorted.len() * percent).div_ceil(100).saturating_sub(1)]
}

pub fn median(samples: &[Duration]) -> Duration {
    percentile(samples, 50)
}

pub fn time(duration: Duration) -> String {
    match duration.as_secs_f64() * 1e3 {
        ms if ms < 10.0 => format!("{ms:.2} ms"),
        ms if ms < 100.0 => format!("{ms:.1} ms"),
        ms if ms < 1e3 => format!("{ms:.0} ms"),
        ms => format!("{:.2} s", ms / 1e3),
    }
}

pub fn bytes(bytes: f64) -> String {
    if bytes.abs() < MIB { format!("{:.1} KiB", bytes / 1024.0) } else { format!("{:.2} MiB", bytes / MIB) }
}

pub fn count(number: usize) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", count(number / 1000), number % 1000) }
}

/// Compares what a unit adds between the last two sizes with what it adds between the first two.
///
/// That leaves out the fixed cost, behind which faster growth could hide.
pub fn growth(what: &str, points: [(usize, f64); 3], unit: impl Fn(f64) -> String) -> Row {
    let slope =
        |from: usize| (points[from + 1].1 - points[from].1) / (points[from + 1].0 - points[from].0) as f64;
    let (first, second) = (slope(0), slope(1));
    Row::new(what, format!("{}, then {}", unit(first), unit(second)))
        .target("linear: 1.5× the first", second <= first.max(0.0) * 1.5)
}
