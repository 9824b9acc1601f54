//! The fuzzer's checks, on a fixed run of its cases.

use fastrand::Rng;

use crate::checks::{self, Check};
use crate::{files, stacks};

#[track_caller]
fn holds(check: Check) {
    let mut rng = Rng::with_seed(1);
    let mut merged = 0;
    for case in std::iter::repeat_with(|| stacks::case(&mut rng)).take(400) {
        assert_eq!(check(&case), Ok(()), "{case}");
        merged += usize::from(case.generate().is_ok());
    }
    assert!((200..390).contains(&merged), "the cases should hold both merges and refusals: {merged}");
}

#[test]
fn the_order_of_arrival_changes_nothing() {
    holds(stacks::arrival_order_changes_nothing);
}

#[test]
fn names_decide_no_value() {
    holds(stacks::names_decide_no_value);
}

#[test]
fn an_empty_layer_changes_nothing() {
    holds(stacks::an_empty_layer_changes_nothing);
}

#[test]
fn a_layer_merged_with_itself_means_the_same() {
    holds(checks::a_layer_merged_with_itself_means_the_same);
}

#[test]
fn the_output_parses_to_what_was_merged() {
    holds(stacks::the_output_parses_to_what_was_merged);
}

#[test]
fn the_strongest_layers_value_always_stands() {
    holds(stacks::the_strongest_value_stands);
}

#[test]
fn no_problem_name_or_explanation_shows_a_secret() {
    holds(stacks::no_secret_is_shown);
}

#[test]
fn a_difference_in_meaning_is_always_a_change() {
    holds(checks::a_difference_in_meaning_is_a_change);
}

#[test]
fn a_merge_that_builds_on_the_last_gives_what_a_fresh_one_does() {
    holds(checks::what_came_before_changes_nothing);
}

#[test]
fn a_mutated_file_of_any_format_is_merged_faithfully_or_refused() {
    for (extension, _) in files::SEEDS {
        let (mut mutator, mut rng, mut merged) =
            (files::Mutator::for_extension(extension).unwrap(), Rng::with_seed(1), 0);
        for _ in 0..150 {
            let case = mutator.case(&mut rng);
            assert_eq!(files::CHECKS.iter().try_for_each(|check| check(&case)), Ok(()), "{case}");
            if case.generate().is_ok() {
                mutator.remember(&case, &mut rng);
                merged += 1;
            }
        }
        assert!(merged >= 10, "only {merged} {extension} cases reached the merge");
    }
}
