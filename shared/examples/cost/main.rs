//! A seeded fuzzer that seeks cost. It breeds layers that take the most memory and time, and fails on any that takes
//! more than the budget allows. The tests run a short form of it, under a small limit.
//!
//! `cargo run --release -p laminate-shared --example cost -- FORMAT SECONDS [SEED [MIB]]`
//!
//! The seconds are those of CPU, which it reads as Linux gives them. `cost again [MIB]` measures the cases on its
//! standard input, one to a line, as a run prints them.

mod allocator;
mod cases;
mod oracle;
mod pieces;
mod search;

use std::process::ExitCode;
use std::time::Duration;

use cases::Case;
use pieces::{FORMATS, Format};
use search::Search;

/// What any one layer may take of an agent with the default limit: a merge, and the diff after it.
const CPU: Duration = Duration::from_secs(2);

fn main() -> ExitCode {
    if !cfg!(target_os = "linux") {
        eprintln!("it needs Linux, for its count of CPU time");
        return ExitCode::from(2);
    }
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let number = |index: usize| arguments.get(index).and_then(|text| text.parse::<u64>().ok());
    let limit = |index: usize| number(index).unwrap_or(128) << 20;
    let first = arguments.first().map_or("", String::as_str);
    let findings = match (FORMATS.iter().find(|format| format.name == first), number(1)) {
        (Some(format), Some(seconds)) => search(format, seconds, number(2).unwrap_or(0), limit(3)),
        _ if first == "again" => again(limit(1)),
        _ => {
            let formats = FORMATS.map(|format| format.name).join("|");
            eprintln!("usage: cost {formats} SECONDS [SEED [MIB]]\n       cost again [MIB] <CASES");
            return ExitCode::from(2);
        }
    };
    if findings == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The shares of the memory, the steps and the CPU that `case` takes, and whether it merged.
fn measure(case: &Case, limit: u64) -> ([f64; 3], bool) {
    let usage = oracle::measure(case, limit);
    let cpu = usage.cpu.div_duration_f64(CPU);
    ([usage.memory, usage.steps, cpu], usage.merged)
}

fn is_finding(shares: [f64; 3]) -> bool {
    shares.iter().any(|share| *share > 1.0)
}

/// Returns how many cases were past the budget. It stops at five.
fn search(format: &'static Format, seconds: u64, seed: u64, limit: u64) -> usize {
    let mut search = Search::new(format, limit, seed);
    let (mut cases, mut merged, mut findings, mut worst) = (0, 0, 0, [0.0_f64; 3]);
    while oracle::cpu_time().as_secs() < seconds && findings < 5 {
        let case = search.next();
        let (shares, has_merged) = measure(&case, limit);
        if is_finding(shares) {
            eprintln!("past the budget, with {shares:.2?}: {case}");
            findings += 1;
        } else {
            if (0..3).any(|index| shares[index] > worst[index].max(0.8)) {
                eprintln!("close, with {shares:.2?}: {case}");
            }
            search.judge(case, shares, has_merged);
        }
        (cases, merged) = (cases + 1, merged + u64::from(has_merged));
        worst = [0, 1, 2].map(|index| worst[index].max(shares[index]));
    }
    eprintln!(
        "{}: {cases} cases, of which {merged} merged; at worst {worst:.2?} of the memory, the steps and the CPU; {findings} findings",
        format.name
    );
    findings
}

/// Returns how many lines were past the budget, or were no case.
fn again(limit: u64) -> usize {
    let fails = |line: &String| {
        let case = serde_json::from_str(line.trim_start_matches(|c| c != '{'));
        let measured = case.map(|case| measure(&case, limit));
        eprintln!("{measured:.2?}");
        measured.map_or(true, |(shares, _)| is_finding(shares))
    };
    std::io::stdin().lines().map_while(Result::ok).filter(fails).count()
}
