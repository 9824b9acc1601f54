//! Files of several documents, such as Spring's profiles.

use super::{Context, Merge};
use crate::model::{Problem, Reason, limit};
use crate::render::tree::{Node, Path};

/// The documents of one layer, which has at least one.
pub(crate) struct Documents<'a> {
    pub roots: &'a [Node<'a>],
    /// In bytes, with aliases expanded.
    pub size: usize,
}

/// Merges `layers`, weakest first, into one result for each document.
///
/// All first documents merge. One layer may have more, which the stronger layers then apply to as well.
pub(crate) fn merge<'a>(
    context: Context<'a>,
    layers: &[Documents<'a>],
    problems: &mut Vec<Problem>,
) -> Vec<Merge<'a>> {
    let firsts: Vec<&Node<'a>> = layers.iter().filter_map(|layer| layer.roots.first()).collect();
    let mut results = vec![Merge::run(context, &firsts, false, problems)];
    let mut laters = layers.iter().filter_map(|layer| layer.roots.get(1..)).filter(|later| !later.is_empty());
    let Some(later) = laters.next() else { return results };

    let part = |node: &Node<'_>| &context.parts[usize::from(node.layer)];
    let place = |later: &[Node<'_>]| part(&later[0]).place(later[0].position);
    let weight = part(&later[0]).weight;
    if !context.rules.applies_to_all_documents() {
        let message = "it has several documents, so none is the one to merge into";
        let remedy = "to have stronger layers apply to each, give the file the merge option `documents: all`";
        problems.push(Problem::error(Reason::SeveralDocuments, message, remedy).at(place(later)));
    }
    for other in laters {
        let remedy = "keep the later documents in one layer";
        let problem = if part(&other[0]).weight != weight {
            Problem::error(
                Reason::SeveralDocuments,
                "both have several documents, and nothing pairs them up",
                remedy,
            )
        } else if other.len() != later.len() || !other.iter().zip(later).all(|(a, b)| a.same_value(b)) {
            let message = "these layers have one weight, and their later documents differ";
            Problem::error(Reason::Conflict, message, remedy).setting(Path::ROOT)
        } else {
            continue;
        };
        problems.push(problem.at(place(later)).at(place(other)));
    }

    let stronger = || layers.iter().filter(|layer| part(&layer.roots[0]).weight < weight);
    let once: usize = stronger().map(|layer| layer.size).sum();
    if once.saturating_mul(later.len()) > limit::FILE_BYTES {
        let mib = limit::FILE_BYTES >> 20;
        let message =
            format!("the stronger layers, once for each of its documents, pass the limit of {mib} MiB");
        problems.push(Problem::error(Reason::Limit, message, "split the file").at(place(later)));
        return results;
    }
    for document in later.iter().take_while(|_| !context.budget.is_spent()) {
        context.budget.steps(3 * layers.len());
        let roots: Vec<&Node<'a>> =
            [document].into_iter().chain(stronger().map(|layer| &layer.roots[0])).collect();
        results.push(Merge::run(context, &roots, true, problems));
    }
    results
}
