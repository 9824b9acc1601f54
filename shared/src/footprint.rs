//! Whether layers and files fit in an agent's memory limit. Refusing them beats being killed for them.

use crate::contract::limit;
use crate::generation::Generation;
use crate::problem::{Problem, Reason};

/// What an agent takes with no layers, with room for a page of a list.
const BASE: u64 = 12 << 20;
const PAGE: u64 = 4096;

/// How many bytes of layers to hold, given the container's memory limit.
///
/// Each byte can be there four times: in its layer, in the merge, and on the volume in two generations.
pub fn layer_budget(memory_limit: Option<u64>) -> u64 {
    let most = 2 * limit::GENERATION_BYTES as u64;
    memory_limit.map_or(most, |limit| (limit.saturating_sub(BASE) / 4).clamp(1 << 20, most))
}

/// The problem of holding more layers than [`layer_budget`] allows.
pub fn over_budget(bytes: u64, budget: u64) -> Problem {
    let (bytes, budget) = (bytes.div_ceil(1024), budget / 1024);
    let message = format!(
        "the layers hold {bytes} KiB, past the limit of {budget} KiB that fits in the agent's memory"
    );
    Problem::error(Reason::Limit, message, "raise the agent's memory limit, or make the layers smaller")
}

/// Checks that `new` fits beside `old`. A memory-backed volume's pages are charged to whoever wrote them.
pub fn check(
    new: &Generation,
    old: Option<&Generation>,
    layer_bytes: u64,
    memory_limit: u64,
) -> Option<Problem> {
    let pages = |generation: &Generation| -> u64 {
        generation.files.values().map(|file| (file.content.len() as u64).next_multiple_of(PAGE)).sum()
    };
    let content = layer_bytes + new.bytes() as u64 + pages(new) + old.map_or(0, pages);
    // Under a limit too tight for the estimate of the base, small configs still deserve a try.
    (content > memory_limit.saturating_sub(BASE).max(4 << 20)).then(|| {
        let (needed, limit) = ((BASE + content).div_ceil(1 << 20), memory_limit >> 20);
        let message =
            format!("these files need about {needed} MiB, past the agent's memory limit of {limit} MiB");
        Problem::error(Reason::Limit, message, "raise that limit, or make the files smaller")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generation_must_fit_beside_the_one_that_it_replaces() {
        let files = Generation::found([("big".to_owned(), vec![0; 8 << 20].into(), 0o644)]);
        assert_eq!(check(&files, None, 8 << 20, 40 << 20), None);
        let problem = check(&files, Some(&files), 8 << 20, 40 << 20).unwrap();
        assert!(problem.message.contains("44 MiB") && problem.message.contains("40 MiB"), "{problem}");
        assert_eq!([Some(0), Some(64 << 20), None].map(|limit| layer_budget(limit) >> 20), [1, 13, 128]);
    }
}
