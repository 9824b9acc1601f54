//! Whether the publisher has carried each source to its replicas.

use std::collections::BTreeSet;
use std::sync::Arc;

use laminate_merge::layer::Layer;
use laminate_model::{Object, ObjectId, Phase, Reason, label};
use laminate_publication::{Config, PublicationStatus, Source, Write, ignored, plan};

use super::{Focus, PublicationRow, Publisher, State, errors};
use crate::pick::listed;
use crate::publishing::{Publishing, source_of};
use crate::rollout::{self, Standing};
use crate::{ClusterState, Partial};

pub(super) struct Progress {
    pub(super) rows: Vec<PublicationRow>,
    /// The replicas that the publisher has yet to remove.
    pub(super) withdrawn: BTreeSet<ObjectId>,
    /// The policies with a foreign object in their replica's place.
    pub(super) displaced: Vec<Layer>,
}

pub(super) fn rows(
    cluster: &ClusterState,
    focus: &Focus,
    publisher: &Publisher,
    partial: &mut Partial,
) -> Progress {
    let Publisher { config, certain, .. } = publisher;
    let publishing = Publishing::read(&cluster.snapshot, config, focus.namespaces.as_ref());
    let in_view: BTreeSet<ObjectId> = focus.layers(cluster).filter_map(|layer| source_of(layer)).collect();

    let mut rows = Vec::new();
    for (publication, status) in publishing.iter() {
        let (source, object) = (&publication.source, publication.object.as_ref());
        if focus.has_stack(publication.stack.as_deref()) || in_view.contains(&source.object) {
            let mut state = state(status, *certain);
            state.created = object.and_then(|object| object.created.clone());
            if state.phase.is_none() {
                partial.insert(format!("{source} cannot be read, so its replicas were not compared with it"));
            }
            let (name, weight) = (status.name.clone(), status.weight);
            let mut row =
                PublicationRow { source: source.clone(), name, weight, rollout: None, refusal: None, state };
            if publication.strategy().is_some() && row.state.phase.is_some() {
                follow_rollout(&mut row, object.map(|object| object.version.as_str()), cluster, partial);
            }
            rows.push(row);
        }
    }

    let in_focus = |object: &&Arc<Object>| {
        focus.has_namespace(&object.id.namespace) && focus.has_stack(object.label(label::STACK))
    };
    rows.extend(
        cluster.snapshot.objects.values().filter(in_focus).filter_map(|object| unpublished(object, config)),
    );

    let Publishing { publications, inventory, .. } = &publishing;
    let sources: BTreeSet<&ObjectId> =
        publications.iter().map(|publication| &publication.source.object).collect();
    let steps = plan(inventory, publications).steps.into_iter();
    let mut withdrawn: BTreeSet<ObjectId> =
        steps.filter(|step| matches!(step.write, Write::Delete(_))).map(|step| step.slot).collect();
    let mut untraced = BTreeSet::new();
    for replica in focus.layers(cluster) {
        let Some(source) = source_of(replica) else { continue };
        let ours = replica.label(label::PUBLISHER) == Some(&config.instance);
        if !ours || !certain && !sources.contains(&source) {
            withdrawn.remove(&replica.id);
            untraced.insert(source);
        }
    }
    if !untraced.is_empty() {
        partial.insert(format!(
            "the replicas of {} were not compared with a source, as their publication is not in sight",
            listed(untraced)
        ));
    }
    Progress { rows, withdrawn, displaced: publishing.displaced_policies() }
}

/// Its replicas may all have the source's content while the last wave is still being watched. `version` is the source's.
fn follow_rollout(
    row: &mut PublicationRow,
    version: Option<&str>,
    cluster: &ClusterState,
    partial: &mut Partial,
) {
    let Some(rollouts) = &cluster.rollouts else {
        partial.insert(format!("the rollout of {} is out of sight", row.source));
        return;
    };
    let progress = rollouts
        .iter()
        .find(|progress| progress.source == row.source && Some(&progress.name) == row.name.as_ref());
    let no_record =
        || Standing::UnderWay("its rollout has no record yet; see `kubectl describe` on it".to_owned());
    row.rollout = progress.map(|progress| progress.status());
    let (phase, reason) =
        match progress.map_or_else(no_record, |progress| rollout::standing(progress, version)) {
            _ if !matches!(row.state.phase, Some(Phase::Ready | Phase::Applying)) => return,
            Standing::Done => return,
            Standing::UnderWay(reason) => (Phase::Applying, reason),
            Standing::Stopped(reason) => {
                let is_failed = progress
                    .and_then(|progress| progress.problem())
                    .is_some_and(|problem| problem.reason == Reason::RolloutFailed);
                (if is_failed { Phase::Invalid } else { Phase::Waiting }, row.refusal.insert(reason).clone())
            }
        };
    (row.state.phase, row.state.reasons, row.state.settled) = (Some(phase), vec![reason], false);
}

/// The row of an object that is marked for publishing in vain. Another publisher may read it, so no wait depends on it.
fn unpublished(object: &Object, config: &Config) -> Option<PublicationRow> {
    let reasons = vec![ignored(object, config)?.to_string()];
    let state = State { settled: true, created: object.created.clone(), reasons, ..State::default() };
    Some(PublicationRow {
        source: Source { object: object.id.clone(), kubeconfig: None },
        name: None,
        weight: None,
        rollout: None,
        refusal: None,
        state,
    })
}

fn state(status: &PublicationStatus, certain: bool) -> State {
    let failing = status.failing.iter().map(|target| &target.problem);
    let mut reasons = errors(status.problems.iter().chain(failing.take(5)));
    if status.phase == Phase::Applying {
        let doubt =
            if certain { "" } else { "; if no publisher reads its namespace, pass --source-namespace" };
        reasons.push(format!(
            "the publisher has yet to write {} of its replicas{doubt}",
            status.targets - status.ready
        ));
    }
    // Stale here means that we, not the publisher, cannot read something.
    let phase = Some(status.phase).filter(|phase| *phase != Phase::Stale);
    let settled = phase.is_none_or(|phase| phase == Phase::Ready);
    State { phase, ready: status.ready, total: status.targets, settled, created: None, reasons }
}
