//! Files of several documents, such as Spring's profiles.

use laminate_model::{Problem, Reason, limit};

use super::{Context, Merge};
use crate::tree::{Node, Path, Value};

/// The documents of one layer, which has at least one.
pub(crate) struct Documents<'a> {
    pub roots: &'a [Node<'a>],
    /// In bytes, with aliases expanded.
    pub size: usize,
}

/// Merges `layers`, weakest first, into one result for each document.
///
/// The layers' main documents merge. One layer may have more, which the stronger layers then apply to as well.
pub(crate) fn merge<'a>(
    context: Context<'a>,
    layers: &[Documents<'a>],
    problems: &mut Vec<Problem>,
) -> Vec<Merge<'a>> {
    let part = |node: &Node<'_>| &context.parts[usize::from(node.layer)];
    for second in layers.iter().filter_map(|layer| layer.roots.get(1)).filter(|root| part(root).is_confined())
    {
        let message = "a further document is outside the layer's scope";
        problems.push(
            Problem::error(Reason::OutOfScope, message, "keep one").at(part(second).place(second.position)),
        );
    }
    let layers = arrange(context, layers);
    let mains: Vec<&Node<'a>> = layers.iter().map(|layer| layer.main).collect();
    let mut results = vec![Merge::run(context, &mains, false, problems)];
    let mut several = layers.iter().filter(|layer| !layer.others.is_empty());
    let Some(owner) = several.next() else { return results };
    let (later, laters) = (&owner.others[..], several.map(|layer| &layer.others[..]));

    let place = |later: &[&Node<'_>]| part(later[0]).place(later[0].position);
    let weight = part(later[0]).weight;
    if owner.has_several && !context.rules.applies_to_all_documents() {
        let message = "it has several documents, so none is the one to merge into";
        let remedy = "to have stronger layers apply to each, give the file the merge option `documents: all`";
        problems.push(Problem::error(Reason::SeveralDocuments, message, remedy).at(place(later)));
    }
    for other in laters {
        let remedy = "keep the later documents in one layer";
        let problem = if part(other[0]).weight != weight {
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

    let stronger = || layers.iter().filter(|layer| part(layer.main).weight < weight);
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
            [*document].into_iter().chain(stronger().map(|layer| layer.main)).collect();
        results.push(Merge::run(context, &roots, true, problems));
    }
    results.get_mut(..=owner.main_index).unwrap_or_default().rotate_left(1.min(owner.main_index));
    results
}

/// A layer's documents, by how they are merged.
struct Arranged<'a> {
    /// The one that merges with the other layers' main documents, and so gets new settings.
    main: &'a Node<'a>,
    main_index: usize,
    others: Vec<&'a Node<'a>>,
    has_several: bool,
    size: usize,
}

/// The main document is the first that the app always reads. A layer that has none gets an empty one, unless no layer has.
fn arrange<'a>(context: Context<'a>, layers: &[Documents<'a>]) -> Vec<Arranged<'a>> {
    let is_conditional = |root: &Node<'_>, layer: &Documents<'_>| {
        context.dialect.is_conditional.is_some_and(|test| test(root, layer.roots.len() > 1))
    };
    let firsts: Vec<_> =
        layers.iter().map(|layer| layer.roots.iter().position(|root| !is_conditional(root, layer))).collect();
    let has_main = firsts.iter().any(Option::is_some);
    let arranged = |(layer, first): (&Documents<'a>, Option<usize>)| {
        let main = first.or((!has_main).then_some(0));
        let empty = || {
            &*context.arena.alloc(Node::new(Value::Map(&[]), layer.roots[0].layer, layer.roots[0].position))
        };
        let others = layer.roots.iter().enumerate().filter(|(index, _)| Some(*index) != main);
        Arranged {
            main: main.map_or_else(empty, |index| &layer.roots[index]),
            main_index: main.unwrap_or(0),
            others: others.map(|(_, root)| root).collect(),
            has_several: layer.roots.len() > 1,
            size: layer.size,
        }
    };
    layers.iter().zip(firsts).map(arranged).collect()
}
