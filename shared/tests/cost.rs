//! The short form of the fuzzer that seeks cost, under the smallest budget. It counts, and times nothing.

#[path = "../examples/cost/cases.rs"]
mod cases;
#[allow(dead_code, reason = "the CPU time is for the long form")]
#[path = "../examples/cost/oracle.rs"]
mod oracle;
#[path = "../examples/cost/pieces.rs"]
mod pieces;

#[test]
fn no_layer_takes_more_memory_or_steps_than_the_budget_allows() {
    const LIMIT: u64 = 16 << 20;
    for format in &pieces::FORMATS {
        let (mut search, mut merged, mut most) = (cases::Search::new(format, LIMIT, 1), 0, 0.0_f64);
        for round in 0..150 {
            if round >= 30 && merged >= 3 {
                break;
            }
            let case = search.next();
            let usage = oracle::measure(&case, LIMIT);
            assert!(
                usage.memory <= 1.0 && usage.steps <= 1.0,
                "{} and {}: {case}",
                usage.memory,
                usage.steps
            );
            search.judge(case, [usage.memory, usage.steps, usage.memory], usage.merged);
            (merged, most) = (merged + usize::from(usage.merged), most.max(usage.memory));
        }
        assert!(
            merged >= 3 && most > 0.1,
            "{}: {merged} merged, and the costliest took {most} of the budget",
            format.name
        );
    }
}

/// What a schema's errors quote, the paths of many files in a deep folder, and lists of one item under a schema.
#[test]
fn cases_that_only_show_at_full_size_fit_in_the_default_limit() {
    for line in include_str!("cost.jsonl").lines() {
        let usage = oracle::measure(&serde_json::from_str(line).unwrap(), 128 << 20);
        assert!(usage.memory <= 1.0 && usage.steps <= 1.0, "{} and {}: {line}", usage.memory, usage.steps);
    }
}
