//! A seeded fuzzer that seeks cost. It breeds layers that take the most memory and time, and fails on any that takes
//! more than the budget allows. The tests run a short form of it, under a small limit.
//!
//! `cargo run --release -p laminate-shared --example cost -- FORMAT SECONDS [SEED [MIB]]`
//!
//! The seconds are those of CPU, which it reads as Linux gives them.

mod cases;
mod oracle;

use std::process::ExitCode;
use std::time::Duration;

use cases::{FORMATS, Search};

/// What any one layer may take of an agent with the default limit: a merge, and the diff after it.
const CPU: Duration = Duration::from_secs(2);

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let number = |index: usize| arguments.get(index).and_then(|text| text.parse::<u64>().ok());
    let format = FORMATS.iter().find(|format| arguments.first().is_some_and(|name| name == format.name));
    let (Some(format), Some(seconds)) = (format, number(1)) else {
        eprintln!("usage: cost {} SECONDS [SEED [MIB]]", FORMATS.map(|format| format.name).join("|"));
        return ExitCode::from(2);
    };
    if !cfg!(target_os = "linux") {
        eprintln!("it needs Linux, for its count of CPU time");
        return ExitCode::from(2);
    }
    let limit = number(3).unwrap_or(128) << 20;
    let mut search = Search::new(format, limit, number(2).unwrap_or(0));
    let (mut cases, mut merged, mut findings, mut worst) = (0, 0, 0, [0.0_f64; 3]);
    while oracle::cpu_time().as_secs() < seconds && findings < 5 {
        let case = search.next();
        let usage = oracle::measure(&case, limit);
        let shares = [usage.memory, usage.steps, usage.cpu.div_duration_f64(CPU)];
        if shares.iter().any(|share| *share > 1.0) {
            eprintln!("{shares:.2?} of the memory, the steps and the CPU: {case:?}");
            findings += 1;
        } else {
            if shares[2] > worst[2].max(0.7) {
                eprintln!("close, with {:.2?} of CPU: {case:?}", usage.cpu);
            }
            search.judge(case, shares);
        }
        (cases, merged) = (cases + 1, merged + u64::from(usage.merged));
        worst = [0, 1, 2].map(|index| worst[index].max(shares[index]));
    }
    eprintln!(
        "{}: {cases} cases, of which {merged} merged; at worst {worst:.2?} of the memory, the steps and the CPU; {findings} findings",
        format.name
    );
    if findings == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
