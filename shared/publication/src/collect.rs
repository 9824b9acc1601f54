//! Makes a publication of each object that a rule has collected, and keeps each namespace to its share.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use laminate_model::{ObjectId, Place, Problem, Reason};

use super::Config;
use super::entry::{Collected, Publication, unreadable};
use super::inventory::Inventory;
use super::payload::PayloadCache;
use super::rules::Collector;
use super::search::{Found, Match, Share};

/// The size of each replica that the rule has made, by its source's namespace and then its source.
type Kept<'a> = HashMap<&'a str, BTreeMap<&'a ObjectId, u64>>;

pub(super) struct Collecting<'a> {
    pub collector: &'a Arc<Collector>,
    pub found: &'a Found,
    pub inventory: &'a Inventory,
    /// This rule's publications from the last reading. Those whose source is unchanged are used again.
    pub before: HashMap<&'a ObjectId, &'a Arc<Publication>>,
    pub config: &'a Config,
}

impl<'a> Collecting<'a> {
    pub fn publications(
        &self,
        admits: impl Fn(&str) -> bool,
        checker: &mut PayloadCache,
    ) -> Vec<Arc<Publication>> {
        let (kept, none) = (self.kept(), BTreeMap::new());
        let matches: Vec<&Match> = self.found.matches.values().collect();
        let mut all = Vec::with_capacity(matches.len());
        for in_namespace in matches.chunk_by(|a, b| a.object.id.namespace == b.object.id.namespace) {
            let namespace = in_namespace.first().map_or("", |first| &first.object.id.namespace);
            if admits(namespace) {
                all.extend(self.of_namespace(in_namespace, kept.get(namespace).unwrap_or(&none), checker));
            }
        }
        settle_names(&mut all, &kept);
        all
    }

    fn kept(&self) -> Kept<'a> {
        let mut kept = Kept::new();
        for (slot, occupant) in &self.inventory.occupants {
            let Some((source, replica)) =
                occupant.replica().and_then(|replica| Some((replica.source.as_ref()?, replica)))
            else {
                continue;
            };
            let is_its_name = || match self.before.get(source) {
                Some(known) => known.name() == Some(&slot.name),
                None => self.collector.name_for(source) == slot.name,
            };
            if slot.kind == self.collector.search.kind && is_its_name() {
                kept.entry(&source.namespace).or_default().insert(source, replica.bytes);
            }
        }
        kept
    }

    /// What a namespace uses is what the target would hold: its valid sources, and the replicas that stay of its invalid
    /// and deleted ones. Otherwise it could grow without bound by breaking or renaming what was copied.
    fn of_namespace(
        &self,
        in_namespace: &[&Match],
        kept: &BTreeMap<&ObjectId, u64>,
        checker: &mut PayloadCache,
    ) -> Vec<Arc<Publication>> {
        let share = self.collector.search.share;
        let mut used = Share::of(in_namespace.iter().map(|found| found.bytes));
        if share.holds(used) {
            let all: Vec<Arc<Publication>> = in_namespace
                .iter()
                .map(|found| self.publication(found, self.unseen(found), checker))
                .collect();
            let size = |(found, publication): (&&Match, &Arc<Publication>)| {
                let stays = kept.get(&found.object.id).filter(|_| publication.is_held());
                found.bytes.max(stays.copied().unwrap_or_default())
            };
            let deleted = kept.iter().filter(|(source, _)| !self.found.matches.contains_key(**source));
            used = Share::of(in_namespace.iter().zip(&all).map(size).chain(deleted.map(|(_, bytes)| *bytes)));
            if share.holds(used) {
                return all;
            }
        }
        // A flood is told of on its newest object, and not on each of thousands.
        let newest =
            in_namespace.iter().max_by_key(|found| &found.object.created).map(|found| &found.object.id);
        let told = in_namespace
            .iter()
            .filter(|found| Some(&found.object.id) == newest || kept.contains_key(&found.object.id));
        let refusal = |found: &Match| {
            let what = if used.layers > share.layers { "more objects" } else { "more data" };
            let message = format!(
                "its namespace has {what} to collect than its share of {share}, replicas that have yet to go included"
            );
            let remedy = "delete or shrink some; until then none of that namespace's changes is copied";
            Problem::error(Reason::Limit, message, remedy).at(Place::of(&found.object.id))
        };
        told.map(|found| self.publication(found, Some(refusal(found)), checker)).collect()
    }

    fn unseen(&self, Match { object, is_whole, .. }: &Match) -> Option<Problem> {
        let cause = self.found.gaps.iter().find(|gap| gap.covers(&object.id)).map(|gap| gap.cause.as_str());
        cause.or((!is_whole).then_some("it is being read again")).map(|cause| unreadable(&object.id, cause))
    }

    fn publication(
        &self,
        found: &Match,
        hold: Option<Problem>,
        checker: &mut PayloadCache,
    ) -> Arc<Publication> {
        let is_unchanged = |known: &&&Arc<Publication>| {
            known.object.as_ref().is_some_and(|old| Arc::ptr_eq(old, &found.object))
                && known.collected.as_ref().is_some_and(|collected| collected.hold == hold)
        };
        match self.before.get(&found.object.id).filter(is_unchanged) {
            Some(known) => Arc::clone(known),
            None => {
                let collected = Collected { by: Arc::clone(self.collector), hold, marks: None };
                Arc::new(Publication::of_match(collected, &found.object, self.config, checker))
            }
        }
    }
}

/// Of two sources that come out under one name, the one that has the replica keeps it, or else the older gets it.
fn settle_names(all: &mut [Arc<Publication>], kept: &Kept<'_>) {
    let mut seen = HashSet::with_capacity(all.len());
    let twice: HashSet<String> = all
        .iter()
        .filter_map(|publication| publication.name().filter(|name| !seen.insert(*name)))
        .map(str::to_owned)
        .collect();
    let mut rivals: Vec<&mut Arc<Publication>> = all
        .iter_mut()
        .filter(|publication| publication.name().is_some_and(|name| twice.contains(name)))
        .collect();
    rivals.sort_by_cached_key(|rival| {
        let id = &rival.source.object;
        let has_replica = kept.get(id.namespace.as_str()).is_some_and(|sources| sources.contains_key(id));
        (Reverse(has_replica), rival.object.as_ref().and_then(|object| object.created.clone()))
    });
    let mut holders: HashMap<String, ObjectId> = HashMap::new();
    for rival in rivals {
        let (name, id) = (rival.name().unwrap_or_default().to_owned(), rival.source.object.clone());
        let holder = holders.entry(name.clone()).or_insert_with(|| id.clone());
        if *holder != id {
            let problem = Problem::error(
                Reason::Conflict,
                format!("both come out as {name}, which the second keeps"),
                "rename the first",
            );
            Arc::make_mut(rival).displace(problem.at(Place::of(&id)).at(Place::of(holder)));
        }
    }
}
