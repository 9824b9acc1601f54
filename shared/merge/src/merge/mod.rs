//! The one merge. It sees trees and weights, never a format.
//!
//! Three tables hold its state:
//!
//! - a *write* is one node of one layer, with what it asks for ([`writes`]);
//! - a *name* is a setting's identity, which all its spellings share, with every claim made on it;
//! - a *slot* is a written key of the result ([`slots`]).
//!
//! Layers go in one weight at a time: first all that they remove ([`remove`]), then all that they set
//! ([`apply`]). Conflicts are found from the claims alone ([`conflict`]), so that no order among equal
//! weights can hide one. A policy first takes back what weighted layers have spelt anew ([`spelling`]).
//! [`lists`] says how each list combines, [`scope`] refuses what a layer may not write, and [`values`] puts in single values of Secrets.
//! [`result`] and [`provenance`] read the tables back.
//!
//! # An example
//!
//! ```text
//! base                 team, weight 10      policy, weight -10      result
//! log:                 log:                 log.level: warn         log:
//!   level: debug         file: null                                   level: warn
//!   file: a.log
//! ```
//!
//! 1. The base's root and its three keys become writes, named `$`, `log`, `log.level` and `log.file`. Each gets a slot.
//! 2. The team's `file: null` is a write to the name `log.file`. It removes that name's slot.
//! 3. The policy's `log.level` has the name of the base's nested `level`. So it wins that slot, which keeps the
//!    base's spelling and place, and no dotted key appears.
//!
//! # Invariants
//!
//! - Layers go in from the weakest to the strongest, so a slot's last write is its winner.
//! - Nothing leaves a table. A removed slot is only marked, so every loser and every removal can be explained.
//! - A slot's key and place come from the write that created it, and its value from the winner.
//! - Only weights, layers' names and the order within a layer decide the result. The order of arrival never does.
//! - A scalar's text is never changed.

mod aliases;
mod apply;
mod conflict;
mod documents;
mod lists;
mod provenance;
mod remove;
mod result;
mod scope;
mod slots;
mod spelling;
mod summary;
mod table;
mod values;
mod walk;
mod writes;

use std::collections::{BTreeSet, HashMap, HashSet};

use bumpalo::Bump;
use foldhash::fast::RandomState;
use laminate_model::{Problem, Weight};

use self::conflict::Conflict;
pub(crate) use self::documents::{Documents, merge};
pub use self::provenance::{Claim, Setting, Value};
use self::slots::Slot;
pub(crate) use self::summary::{Summaries, Summary};
use self::table::{Id, Table};
pub(crate) use self::walk::{SecretKeys, name as name_in_document};
use self::writes::{Name, Segment, Write};
use crate::budget::{Account, Budget, Cost};
use crate::rules::{Part, Rules, Used};
use crate::tree::{Dialect, NewEntry, Node};

/// The tables of one document, while they are nearly empty.
const DOCUMENT: Cost = Cost::new(2_000, 3_000);
/// A row of each table. That of a name includes its index, and that of a slot its node in the result.
const WRITE: Cost = Cost::new(90, 60);
const NAME: Cost = Cost::new(170, 25);
const SLOT: Cost = Cost::new(270, 10);

/// All that the merge of one file depends on.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    /// The file's path, for remedies.
    pub file: &'a str,
    /// Weakest first. A node's `layer` is an index into these.
    pub parts: &'a [Part],
    pub rules: &'a Rules,
    pub used: &'a Used,
    pub dialect: Dialect,
    /// Whether any of the layers has a YAML alias.
    pub has_aliases: bool,
    /// Lists that are one setting, whatever the rules say.
    pub whole_lists: Option<&'a HashSet<String>>,
    pub new_entry: &'a NewEntry,
    pub arena: &'a Bump,
    /// Once it is spent, the merge stops early, and its result means nothing.
    pub budget: &'a Budget,
}

/// The merge of one document.
pub(crate) struct Merge<'a> {
    context: Context<'a>,
    writes: Table<Write<'a>>,
    names: Table<Name<'a>>,
    /// Each name, by the name above it and its last segment.
    name_index: HashMap<(NameId<'a>, Segment<'a>), NameId<'a>, RandomState>,
    slots: Table<Slot<'a>>,
    /// The slots that are not the first of their name, by their parent and name.
    other_spellings: HashMap<(SlotId<'a>, NameId<'a>), SlotId<'a>, RandomState>,
    /// Whether the layers now going in have their dotted keys matched with nested ones.
    joins_dots: bool,
    /// Whether keys are now compared by the dialect's `loose_fold`.
    is_loose: bool,
    /// Whether any key so far has several segments, so that a setting can have several spellings.
    has_flat_keys: bool,
    /// Whether a layer has gone in that is neither the base nor a policy.
    has_weighted: bool,
    round: Round<'a>,
    conflicts: Vec<Conflict<'a>>,
    problems: Vec<Problem>,
}

type WriteId<'a> = Id<Write<'a>>;
type NameId<'a> = Id<Name<'a>>;
type SlotId<'a> = Id<Slot<'a>>;

/// The state of one round, which applies all layers of one weight.
#[derive(Default)]
struct Round<'a> {
    /// Its first write.
    start: WriteId<'a>,
    /// Whether it is the weakest, where null is data.
    is_weakest: bool,
    /// Whether it may change only the settings that are there already.
    only_existing: bool,
    /// Whether it is a policy's, whose settings a weighted layer may have put in another order, or spelt in another way.
    guards_order: bool,
    guards_spelling: bool,
    /// Its settings that the base has too.
    reclaimed: HashSet<WriteId<'a>, RandomState>,
    /// For each of its maps: the member that was applied last, and the furthest place of those before that.
    placed: HashMap<WriteId<'a>, (WriteId<'a>, Option<SlotId<'a>>), RandomState>,
    /// Its deletes, and its maps that replace: those with the weight that asked for it.
    removals: Vec<(WriteId<'a>, Option<Weight>)>,
    /// Which layer sets which name, if there are removals.
    sets: HashSet<(NameId<'a>, u16), RandomState>,
    /// The last removal that a scope has ruled out, which is reported once.
    refused_removal: Option<WriteId<'a>>,
    /// The write that is being applied, and those before it that have lost their slot since.
    cursor: WriteId<'a>,
    evicted: BTreeSet<WriteId<'a>>,
}

impl<'a> Merge<'a> {
    fn run(
        context: Context<'a>,
        roots: &[&'a Node<'a>],
        is_later_document: bool,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let mut merge = Self {
            context,
            writes: Table::default(),
            names: Table::starting_with(Name::default()),
            name_index: HashMap::default(),
            slots: Table::starting_with(Slot::above_root()),
            other_spellings: HashMap::default(),
            joins_dots: false,
            is_loose: false,
            has_flat_keys: false,
            has_weighted: false,
            round: Round::default(),
            conflicts: Vec::new(),
            problems: Vec::new(),
        };
        context.budget.spend(DOCUMENT);
        let weight = |root: &Node<'_>| context.parts[usize::from(root.layer)].weight;
        let setting = |root: &Node<'_>| context.parts[usize::from(root.layer)].setting.as_deref();
        for (index, peers) in
            roots.chunk_by(|a, b| weight(a) == weight(b) && setting(b).is_none()).enumerate()
        {
            context.budget.steps(context.rules.len());
            if merge.is_spent() {
                break;
            }
            let joins_dots = !merge.joins_dots
                && context.dialect.joins_dots
                && !context.rules.has_literal_dots(weight(peers[0]));
            let loosens = !merge.is_loose && context.dialect.loose_fold.is_some() && index + peers.len() > 1;
            if joins_dots || loosens {
                merge.mark_overridden_conflicts();
                merge.joins_dots |= joins_dots;
                merge.is_loose |= loosens;
                merge.context.dialect =
                    if merge.is_loose { context.dialect.loosened() } else { context.dialect };
                merge.rename();
            }
            let (start, is_weakest) = (merge.writes.next_id(), index == 0);
            merge.round = Round {
                start,
                is_weakest,
                only_existing: is_later_document && !is_weakest,
                ..Round::default()
            };
            if let Some(setting) = setting(peers[0]) {
                merge.put_value(peers[0], setting);
                merge.has_weighted = true;
                continue;
            }
            let mut largest = (0, 0);
            for root in peers {
                let before = context.budget.held().bytes;
                context.budget.charge_to(Account::Part(root.layer.into()));
                let first = merge.writes.next_id();
                merge.record(root, None, None);
                merge.check_scope(first);
                largest = largest.max((context.budget.held().bytes - before, root.layer));
            }
            // The layers of one weight are applied together, and the largest is charged for that.
            context.budget.charge_to(Account::Part(largest.1.into()));
            let end = merge.writes.next_id();
            merge.has_weighted |= weight(peers[0]).is_weighted();
            merge.round.guards_order =
                weight(peers[0]).is_policy() && merge.has_weighted && !merge.round.only_existing;
            merge.round.guards_spelling = merge.round.guards_order && merge.has_flat_keys;
            let of_base = merge.reclaim_spellings(end);
            // A weighted layer's `replace` makes the policy's map take the base's slots out once more.
            let is_imposed =
                merge.round.removals.iter().any(|(_, asked_at)| asked_at.is_some_and(Weight::is_weighted));
            merge.apply_removals();
            if is_imposed {
                merge.reclaim_spellings(end);
            }
            merge.apply_values(end);
            merge.warn_of_nested_keys(end, &of_base);
            merge.find_conflicts();
        }
        merge.mark_overridden_conflicts();
        merge.report_conflicts();
        merge.warn_of_stale_aliases();
        if !is_later_document && !merge.is_spent() {
            merge.warn_of_lost_values(roots);
        }
        problems.append(&mut merge.problems);
        merge
    }

    #[inline]
    fn is_spent(&self) -> bool {
        self.context.budget.is_spent()
    }

    /// Charges for following one link.
    #[inline]
    fn step(&self) {
        self.context.budget.steps(3);
    }

    /// The layer that made a write or, for a record of a removal, the layer that removed.
    fn layer(&self, id: WriteId<'a>) -> u16 {
        self.writes[self.author(id)].node.layer
    }

    fn part(&self, id: WriteId<'a>) -> &'a Part {
        &self.context.parts[usize::from(self.layer(id))]
    }

    fn weight(&self, id: WriteId<'a>) -> Weight {
        self.part(id).weight
    }

    /// A problem with the setting that `id` writes, at the place of each of `causes`.
    fn report(&mut self, problem: Problem, id: WriteId<'a>, causes: &[WriteId<'a>]) {
        if self.is_spent() {
            return;
        }
        let place = |id: &WriteId<'a>| self.part(*id).place(self.writes[self.author(*id)].node.position);
        let problem = causes.iter().map(place).fold(problem, Problem::at);
        let problem = problem.setting(self.public_path(id).as_str());
        self.context.budget.problem(&problem);
        self.problems.push(problem);
    }
}
