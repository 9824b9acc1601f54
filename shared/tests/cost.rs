//! The short form of the fuzzer that seeks cost, under the smallest budget. It counts, and times nothing.

#[path = "../examples/cost/allocator.rs"]
mod allocator;
#[path = "../examples/cost/cases.rs"]
mod cases;
#[allow(dead_code, reason = "the CPU time is for the long form")]
#[path = "../examples/cost/oracle.rs"]
mod oracle;
#[path = "../examples/cost/pieces.rs"]
mod pieces;
#[path = "../examples/cost/search.rs"]
mod search;

#[test]
fn no_layer_takes_more_memory_or_steps_than_the_budget_allows() {
    const LIMIT: u64 = 16 << 20;
    for format in &pieces::FORMATS {
        let (mut search, mut merged, mut most) = (search::Search::new(format, LIMIT, 1), 0, 0.0_f64);
        for round in 0..400 {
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

#[test]
fn the_allocator_counts_the_pages_of_a_large_block_that_are_written() {
    for written in [0, 3 << 20, 8 << 20] {
        allocator::reset();
        let mut block = Vec::with_capacity(8 << 20);
        block.resize(written, 1_u8);
        drop(std::hint::black_box(block));
        let peak = allocator::counts().peak;
        assert!((written..written + (256 << 10)).contains(&peak), "{peak} for {written}");
    }
}

/// In order: what a schema's errors quote, the paths of many files in a deep folder, lists of one item under a schema,
/// deep inline tables in many files, a schema's names for each of many files, a long heading in every key's name, a
/// Secret's value in a very long list, many layers with long names that all have the same files, and many schemas
/// for many files that are not parsed.
#[test]
fn cases_that_only_show_at_full_size_fit_in_the_default_limit() {
    for line in include_str!("cost.jsonl").lines() {
        let usage = oracle::measure(&serde_json::from_str(line).unwrap(), 128 << 20);
        assert!(usage.memory <= 1.0 && usage.steps <= 1.0, "{} and {}: {line}", usage.memory, usage.steps);
    }
}
