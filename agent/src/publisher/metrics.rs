//! The publisher's metrics. None has a label for the target namespace, so their number follows the publications.

use laminate_model::{Phase, Reason};
use laminate_publication::{PublisherStatus, RolloutState};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

type ByPublication = Family<[(&'static str, String); 4], Gauge>;

#[derive(Debug, Default)]
pub(super) struct Metrics {
    leader: Gauge,
    rules_valid: Gauge,
    stale_streams: Gauge,
    phase: ByPublication,
    targets: ByPublication,
    rollout_state: ByPublication,
    rollout_progress: ByPublication,
    writes: Family<[(&'static str, &'static str); 2], Counter>,
}

impl Metrics {
    pub fn registry(&self) -> Registry {
        let mut registry = crate::io::telemetry::registry();
        let prefixed = registry.sub_registry_with_prefix("publisher");
        prefixed.register("leader", "Whether this copy holds the Lease", self.leader.clone());
        prefixed.register(
            "rules_valid",
            "Whether the rules file as it stands is in force",
            self.rules_valid.clone(),
        );
        prefixed.register("stale_streams", "Watches that are not current", self.stale_streams.clone());
        prefixed.register(
            "publication_phase",
            "1 for the phase that a publication is in",
            self.phase.clone(),
        );
        prefixed.register("targets", "A publication's target namespaces, by state", self.targets.clone());
        prefixed.register(
            "rollout_state",
            "1 for the state that a publication's rollout is in",
            self.rollout_state.clone(),
        );
        prefixed.register(
            "rollout_progress",
            "A rollout's versions, waves and failures",
            self.rollout_progress.clone(),
        );
        prefixed.register("writes", "Writes to replicas", self.writes.clone());
        // A series that begins at 1 shows no increase.
        for verb in ["create", "update", "replace", "delete"] {
            ["ok", "conflict", "error"].into_iter().for_each(|result| drop(self.writes(verb, result)));
        }
        registry
    }

    pub fn writes(&self, verb: &'static str, result: &'static str) -> Counter {
        self.writes.get_or_create(&[("verb", verb), ("result", result)]).clone()
    }

    pub fn show(&self, status: &PublisherStatus) {
        let number = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        self.leader.set(status.leader.into());
        self.rules_valid.set(
            (!status.problems.iter().any(|problem| problem.reason == Reason::BadRules && problem.is_error()))
                .into(),
        );
        self.stale_streams.set(number(status.streams.iter().filter(|stream| !stream.live).count()));
        self.phase.clear();
        self.targets.clear();
        self.rollout_state.clear();
        self.rollout_progress.clear();
        // A standby knows nothing of failed writes, and would double every sum.
        for publication in status.publications.iter().filter(|_| status.leader) {
            let id = &publication.source.object;
            let labels = |key, value: String| {
                let replica = publication.name.clone().unwrap_or_default();
                let source = format!("{}/{}", id.namespace, id.name);
                [("kind", id.kind.to_string()), ("source", source), ("replica", replica), (key, value)]
            };
            // Added up, since two rules may publish sources of one name from different clusters.
            for phase in Phase::ALL {
                self.phase
                    .get_or_create(&labels("phase", phase.to_string()))
                    .inc_by((phase == publication.phase).into());
            }
            let pending = publication.targets - publication.ready - publication.failed;
            let counts = [publication.ready, pending, publication.failed, publication.overridden];
            for (state, count) in ["ready", "pending", "failed", "overridden"].into_iter().zip(counts) {
                self.targets.get_or_create(&labels("state", state.to_owned())).inc_by(number(count));
            }
            let Some(rollout) = &publication.rollout else { continue };
            for state in RolloutState::ALL {
                self.rollout_state
                    .get_or_create(&labels("state", format!("{state:?}")))
                    .inc_by((state == rollout.state).into());
            }
            let versions = [rollout.version, rollout.stable.unwrap_or(0)]
                .map(|version| i64::try_from(version).unwrap_or(i64::MAX));
            let figures =
                versions.into_iter().chain([rollout.wave, rollout.waves, rollout.failed].map(number));
            for (name, figure) in ["version", "stable", "wave", "waves", "failed"].into_iter().zip(figures) {
                self.rollout_progress.get_or_create(&labels("figure", name.to_owned())).set(figure);
            }
        }
    }
}
