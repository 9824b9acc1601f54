//! Ties publications to their records, and tells the plan which version each namespace is to have.

use std::collections::{BTreeMap, HashMap};

use laminate_model::{ObjectId, Place, Problem, Reason};

use super::cache::Cache;
use crate::entry::State;
use crate::rollout::Target;
use crate::rollout::record::RecordName;
use crate::stage::Stage;
use crate::{Config, Occupant, Publication, Source};

/// What a record's publication wants of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Claim {
    /// That of this index has a rollout.
    RollsOut(usize),
    /// It goes everywhere at once now, so the record's stable version is about to be out of date.
    Dropped,
}

pub(super) type Claims = BTreeMap<RecordName, Claim>;

pub(super) fn claims(cache: &Cache, config: &Config, namespace: &str) -> Claims {
    let (mut claims, mut rules) = (Claims::new(), HashMap::<(&Source, &str), usize>::new());
    if cache.records.all.is_empty()
        && cache.publications.iter().all(|publication| publication.strategy().is_none())
    {
        return claims;
    }
    for (index, publication) in cache
        .publications
        .iter()
        .enumerate()
        .filter(|(_, publication)| !matches!(publication.state, State::Absent))
    {
        let name = publication.name().unwrap_or_default();
        let rule = publication.by_rule.then(|| {
            (name, *rules.entry((&publication.source, name)).and_modify(|before| *before += 1).or_default())
        });
        let name = RecordName::of(&publication.source, rule, &config.instance, namespace);
        let has_record = cache.records.all.contains_key(&name);
        if publication.strategy().is_some() || has_record && publication.is_held() && !publication.by_rule {
            claims.insert(name, Claim::RollsOut(index));
        } else if has_record {
            claims.insert(name, Claim::Dropped);
        }
    }
    claims
}

/// `trouble` is what keeps the leader from going on with this rollout.
pub(super) fn stage(
    cache: &Cache,
    name: &RecordName,
    publication: &Publication,
    trouble: Option<&Problem>,
) -> Stage {
    let held = |cause: &Problem| {
        let remedy = if cause.reason == Reason::Forbidden {
            "turn on the chart's `publisher.rollouts`; this is retried"
        } else {
            &cause.remedy
        };
        Problem::error(Reason::RolloutHeld, format!("its rollout is held: {}", cause.message), remedy)
            .at(Place::of(&publication.source.object))
    };
    match cache.records_are_current() {
        Ok(()) => {
            let mut stage =
                cache.records.all.get(name).map(|record| record.stage(publication)).unwrap_or_default();
            stage.problems.extend(trouble.map(held));
            stage
        }
        Err(failure) => Stage { problems: Vec::from_iter(failure.map(held)), ..Stage::default() },
    }
}

/// The namespaces in which `publication` has its name to itself or, if it cannot be read, those of its replicas.
pub(super) fn targets<'a>(
    cache: &'a Cache,
    publication: &'a Publication,
) -> BTreeMap<&'a String, Target<'a>> {
    let inventory = &cache.inventory;
    let target = |slot: &ObjectId| {
        let ((name, namespace), occupant) =
            (inventory.namespaces.get_key_value(&slot.namespace)?, inventory.occupants.get(slot));
        let wins = |other: &Publication| {
            other.rank < publication.rank
                && other.source.object.kind == slot.kind
                && other.payload().is_some()
                && other.targets(name, namespace)
        };
        let is_known = !inventory.gaps.iter().any(|gap| gap.covers(slot));
        let target =
            Target { labels: &namespace.labels, replica: occupant.and_then(Occupant::replica), is_known };
        (occupant != Some(&Occupant::Foreign) && !cache.publications.named(&slot.name).any(wins))
            .then_some((name, target))
    };
    match publication.name() {
        Some(name) => {
            let slot = |namespace: &String| ObjectId::new(publication.source.object.kind, namespace, name);
            publication
                .targets_among(&inventory.namespaces)
                .filter_map(|namespace| target(&slot(namespace)))
                .collect()
        }
        None => {
            let made = inventory
                .occupants
                .iter()
                .filter(|(_, occupant)| occupant.replica().is_some_and(|replica| publication.made(replica)));
            made.filter_map(|(slot, _)| target(slot)).collect()
        }
    }
}
