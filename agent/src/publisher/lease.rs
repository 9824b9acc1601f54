//! Runs the election on a Lease.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use laminate_publication::lease::{Election, Record};
use laminate_publication::machine::LeaseState;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::io::api::{Api, ApiError, Target};

#[derive(Debug)]
pub(super) struct Elector {
    api: Api,
    leases: Target,
    name: String,
    duration: Duration,
    election: Election,
}

impl Elector {
    pub fn new(api: &Api, namespace: &str, instance: &str, duration: Duration) -> Self {
        // The suffix tells a restarted container from its former self, whose writes may still be on their way.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "laminate".to_owned());
        let identity = format!("{host}_{:012x}", fastrand::u64(..1 << 48));
        let duration = Duration::from_secs(duration.as_secs());
        Self {
            api: api.with_deadline(duration / 3),
            leases: Target::new("coordination.k8s.io/v1", "leases").within(namespace),
            name: format!("{instance}-publisher"),
            duration,
            election: Election::new(identity, duration),
        }
    }

    pub async fn campaign(&mut self, state: &watch::Sender<LeaseState>) -> Infallible {
        loop {
            // A failed round leaves the term as it is: it runs out by itself.
            let (term, contact) = match self.round().await {
                Ok(term) => (term, Ok(())),
                Err(error) if error.code() == Some(409) => (state.borrow().term, Ok(())),
                Err(error) => (state.borrow().term, Err(error)),
            };
            let leading = term.is_some_and(|term| Instant::now() < term);
            let pause = self.election.pause(leading, contact.is_err(), Instant::now());
            let asked = contact.as_ref().err().and_then(ApiError::retry_after).unwrap_or_default();
            let next = LeaseState { term, contact: Some(contact.map_err(|error| error.problem())) };
            state.send_if_modified(|state| std::mem::replace(state, next.clone()) != next);
            tokio::time::sleep(pause.max(asked)).await;
        }
    }

    /// Reads the Lease and, if it may, claims or renews it. Gives the term that this won.
    async fn round(&mut self) -> Result<Option<Instant>, ApiError> {
        let found = self.read(&self.api).await?;
        let sent = Instant::now();
        if !self.election.may_claim(found.as_ref().map(record).as_ref(), sent) {
            return Ok(None);
        }
        let (identity, now) = (self.election.identity(), format!("{:.6}", jiff::Timestamp::now()));
        let old = found.as_ref().map_or(&Value::Null, |lease| &lease["spec"]);
        let ours = old["holderIdentity"] == identity;
        let transitions = old["leaseTransitions"].as_u64().map_or(0, |count| count + u64::from(!ours));
        let spec = json!({
            "holderIdentity": identity,
            "leaseDurationSeconds": self.duration.as_secs(),
            "acquireTime": if ours { old["acquireTime"].clone() } else { json!(now) },
            "renewTime": now,
            "leaseTransitions": transitions,
        });
        let lease: Value = match found {
            Some(lease) => {
                self.api.update(&self.target(), &json!({"metadata": lease["metadata"], "spec": spec})).await?
            }
            None => {
                self.api.create(&self.leases, &json!({"metadata": {"name": self.name}, "spec": spec})).await?
            }
        };
        Ok(Some(self.election.claimed(record(&lease), sent)))
    }

    /// Gives the Lease up, if it is ours, so that a standby need not wait it out.
    pub async fn release(&self) {
        let api = self.api.with_deadline(Duration::from_secs(2));
        let release = async || -> Result<(), ApiError> {
            let ours = |lease: &Value| record(lease).holder == self.election.identity();
            if let Some(lease) = self.read(&api).await?.filter(ours) {
                let spec = json!({"leaseTransitions": lease["spec"]["leaseTransitions"]});
                api.update::<Value>(&self.target(), &json!({"metadata": lease["metadata"], "spec": spec}))
                    .await?;
                tracing::info!("released the Lease");
            }
            Ok(())
        };
        let released = match release().await {
            // A renewal that was cut short has landed in between.
            Err(error) if error.code() == Some(409) => release().await,
            other => other,
        };
        if let Err(error) = released {
            tracing::warn!("{error}; if this copy held it, a standby takes over when it runs out");
        }
    }

    async fn read(&self, api: &Api) -> Result<Option<Value>, ApiError> {
        match api.get(&self.target()).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            found => found.map(Some),
        }
    }

    fn target(&self) -> Target {
        self.leases.clone().named(&self.name)
    }
}

fn record(lease: &Value) -> Record {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    Record {
        version: text(&lease["metadata"]["resourceVersion"]),
        holder: text(&lease["spec"]["holderIdentity"]),
        duration: Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or_default()),
    }
}
