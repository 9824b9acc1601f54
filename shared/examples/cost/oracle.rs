//! Does to a case what an agent would, and measures that apart from the budget: with an allocator that counts.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use laminate_shared::kubernetes::Update;
use laminate_shared::render::memory;
use laminate_shared::sidecar::access::Writer;
use laminate_shared::sidecar::machine::{AgentMachine, Effect, Event, Local, OpenFolder, Start, Stored};
use laminate_shared::sidecar::spec::AgentSpec;

use super::cases::Case;

thread_local! {
    /// The bytes in use, their peak, and the calls.
    static COUNTS: Cell<[usize; 3]> = const { Cell::new([0; 3]) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// A large block is mapped, and only the pages that are written take memory. Vectors and arenas grow by doubling, so
/// on average a third of such a block is never written. The tests on a real kernel check that this is so.
fn weight(size: usize) -> usize {
    if size >= 128 << 10 { size / 3 * 2 } else { (size + 8).next_multiple_of(16).max(32) }
}

fn count(freed: usize, taken: usize) {
    let [bytes, peak, calls] = COUNTS.get();
    let bytes = (bytes + taken).saturating_sub(freed);
    COUNTS.set([bytes, peak.max(bytes), calls + 1]);
}

#[allow(unsafe_code, reason = "every call is handed on to the system's allocator as it is")]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(0, weight(layout.size()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(weight(layout.size()), 0);
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(weight(layout.size()), weight(size));
        unsafe { System.realloc(block, layout, size) }
    }
}

pub struct Usage {
    /// Shares of what the limit allows. The steps are the allocator's calls, which no price of ours goes into.
    pub memory: f64,
    pub steps: f64,
    /// For the slower of the two versions.
    pub cpu: Duration,
    pub merged: bool,
}

/// Gives an agent the case, and then the same with every value changed.
pub fn measure(case: &Case, limit: u64) -> Usage {
    let args = [
        "--stack=s".to_owned(),
        "--secrets=none".to_owned(),
        "--out=/out".to_owned(),
        "--state-dir=/state".to_owned(),
        format!("--memory-limit={limit}"),
        "--on-change={high: {match: ['*:*aaaaaaaaab', '*:k1']}, medium: {http: {url: 'http://app/'}}}"
            .to_owned(),
    ];
    let spec = AgentSpec::from_args(&args, &BTreeMap::new()).unwrap_or_default();
    let (output, writer) = (Some(OpenFolder::default()), Writer { uid: 0, shares_group: false });
    let start = Start {
        local: Local::default(),
        output,
        state: Stored::Absent,
        record: None,
        writer,
        key: [0; 16],
        seed: 0,
    };
    let (mut now, allowed) = (Instant::now(), memory::allowance(limit));
    COUNTS.set([0; 3]);
    let mut machine = AgentMachine::new(&spec, start, now);
    let (mut cpu, mut calls, mut merged) = (Duration::ZERO, 0, false);
    for version in 0..2 {
        let objects = case.objects(version);
        let (began, calls_before, meter) =
            (cpu_time(), COUNTS.get()[2], Arc::clone(&machine.watches().meter));
        machine.step(Event::Watched(0, Update::Expired), now);
        machine.step(
            Event::Watched(0, Update::Listed(objects.into_iter().map(|object| meter.hold(object)).collect())),
            now,
        );
        let mut events = vec![Event::Tick];
        while let Some(event) = events.pop() {
            for effect in machine.step(event, now) {
                if let Effect::Write { new, .. } = effect {
                    // The volume's pages are the agent's too.
                    let pages = new
                        .files
                        .values()
                        .map(|file| 1_500 + file.content.len().next_multiple_of(4096))
                        .sum();
                    count(0, pages);
                    merged = true;
                    events.push(Event::Written(Ok(version as u64 + 1)));
                }
            }
        }
        let status = serde_json::to_vec(&machine.status(now)).unwrap_or_default();
        assert!(status.len() < 2 << 20, "the status has {} bytes: {case}", status.len());
        (cpu, calls) = (cpu.max(cpu_time() - began), calls.max(COUNTS.get()[2] - calls_before));
        now += Duration::from_secs(10);
    }
    // A call to the allocator takes some ten steps.
    let steps = (10 * calls) as f64 / allowed.steps as f64;
    Usage { memory: COUNTS.get()[1] as f64 / allowed.bytes as f64, steps, cpu, merged }
}

/// Of this thread, so that other work on the machine does not count.
pub fn cpu_time() -> Duration {
    let statistics = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    Duration::from_nanos(statistics.split(' ').next().and_then(|time| time.parse().ok()).unwrap_or(0))
}
