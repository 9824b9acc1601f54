//! Carries out one write. Each names the version that it expects, so none can hit what was not decided on.
//!
//! Server-side apply is of no use here: it would merge into a foreign object of the same name.

use std::time::Duration;

use laminate_model::kubernetes::{Metadata, Wire};
use laminate_model::{ObjectId, Owner, Place, Problem, Reason};
use laminate_publication::machine::{ObservedReplica, Outcome};
use laminate_publication::{Occupant, OwnerName, Payload, Replica, Write};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::feed::{field_manager, read_replica};
use crate::io::api::{Api, ApiError, Cause, Target};

#[derive(Debug, Clone)]
pub(super) struct Writer {
    pub api: Api,
    pub instance: String,
}

enum Failure {
    Api(ApiError),
    Other(Box<Problem>),
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

fn fail<T>(reason: Reason, message: impl Into<String>, remedy: &str) -> Result<T, Failure> {
    Err(Failure::Other(Box::new(Problem::error(reason, message, remedy))))
}

impl Writer {
    /// With no write, it only reads what is in the slot.
    pub async fn perform(&self, slot: &ObjectId, write: Option<&Write>) -> Outcome {
        let written = match write {
            Some(write) if write.payload().is_some_and(|payload| payload.keeps_data()) => {
                self.write_over_data(slot, write).await
            }
            Some(write) => self.write(slot, write).await,
            None => self.look(slot).await,
        };
        let outcome = match written {
            Err(Failure::Api(error)) if error.code() == Some(409) => self.look(slot).await,
            // A create's 404 is for its namespace, which is a failure.
            Err(Failure::Api(error))
                if error.code() == Some(404) && !matches!(write, Some(Write::Create(_))) =>
            {
                Ok(Outcome::Found(None))
            }
            other => other,
        };
        outcome.unwrap_or_else(|failure| match failure {
            Failure::Api(error) => {
                let pause =
                    error.retry_after().or((error.code() == Some(429)).then_some(Duration::from_secs(1)));
                Outcome::Failed(Box::new(explain(&error).at(Place::of(slot))), pause)
            }
            Failure::Other(problem) => Outcome::Failed(Box::new(problem.at(Place::of(slot))), None),
        })
    }

    /// The publisher holds no replica's data. If the replica has changed since the decision, the write fails.
    async fn write_over_data(&self, slot: &ObjectId, write: &Write) -> Result<Outcome, Failure> {
        let old: Wire = self.api.get(&Target::object(slot)).await?;
        let (old, mut write) = (old.into_object(slot.kind).map_err(Failure::Other)?, write.clone());
        if let Write::Update(payload, _) | Write::Replace(payload, _) = &mut write {
            *payload = payload.with_data_of(&old).into();
        }
        self.write(slot, &write).await
    }

    async fn write(&self, slot: &ObjectId, write: &Write) -> Result<Outcome, Failure> {
        let owner = match write.payload().and_then(|payload| payload.owner()) {
            Some(name) => Some(self.find_owner(&slot.namespace, name).await?),
            None => None,
        };
        match write {
            Write::Create(payload) => self.put(slot, payload, None, owner).await,
            Write::Update(payload, replica) => self.put(slot, payload, Some(&replica.version), owner).await,
            Write::Replace(payload, replica) => {
                self.delete(slot, replica).await?;
                match self.put(slot, payload, None, owner).await {
                    Err(Failure::Api(error)) if error.code() == Some(409) && replica.terminating => {
                        let message = "it has to be replaced, and a finalizer keeps it from going";
                        fail(Reason::WriteFailed, message, "remove the finalizer")
                    }
                    other => other,
                }
            }
            Write::Delete(replica) => Ok(self.delete(slot, replica).await.map(|()| Outcome::Done(None))?),
        }
    }

    async fn put(
        &self,
        slot: &ObjectId,
        payload: &Payload,
        replaces: Option<&str>,
        owner: Option<Owner>,
    ) -> Result<Outcome, Failure> {
        let manifest = payload.manifest(slot, replaces, owner);
        let target = Target::of(slot.kind).within(&slot.namespace).managed_by(&field_manager(&self.instance));
        let answer: Wire = match replaces {
            Some(_) => self.api.update(&target.named(&slot.name), &manifest).await?,
            None => self.api.create(&target, &manifest).await?,
        };
        let object = answer.into_object(slot.kind).map_err(Failure::Other)?;
        match Occupant::written(&object, &self.instance, payload) {
            Some(occupant) => Ok(Outcome::Done(Some(ObservedReplica::of(object, occupant)))),
            None => fail(
                Reason::WriteFailed,
                "it was changed on its way in",
                "exempt replicas from mutating admission",
            ),
        }
    }

    async fn delete(&self, slot: &ObjectId, replica: &Replica) -> Result<(), ApiError> {
        let options = json!({"preconditions": {"uid": replica.uid, "resourceVersion": replica.version}});
        self.api.delete(&Target::object(slot), &options).await
    }

    /// Asks for the metadata first, so that a foreign object's data is never fetched.
    async fn look(&self, slot: &ObjectId) -> Result<Outcome, Failure> {
        let read = async |target: Target| match self.api.get::<Box<RawValue>>(&target).await {
            Ok(json) => read_replica(slot.kind, json.get(), &self.instance)
                .map(Some)
                .ok_or_else(|| ApiError::new("get", &target, Cause::Undecodable)),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        };
        Ok(Outcome::Found(match read(Target::object(slot).metadata_only()).await? {
            Some(ObservedReplica { occupant: Occupant::Ours(_), .. }) => read(Target::object(slot)).await?,
            other => other,
        }))
    }

    /// The owner is read anew for every write. A replica that named a dead UID would be collected at once,
    /// created again, and so on for ever.
    async fn find_owner(&self, namespace: &str, owner: OwnerName) -> Result<Owner, Failure> {
        let OwnerName { api_version, kind, name } = owner;
        let served = or_absent(self.api.get::<Discovery>(&Target::new(&api_version, "")).await)?;
        let mut resources = served.into_iter().flat_map(|page| page.resources);
        let Some(resource) = resources
            .find(|resource| resource.kind == kind && resource.namespaced && !resource.name.contains('/'))
        else {
            let message = format!("its owner's kind, {kind}, is not a namespaced kind of {api_version}");
            return fail(Reason::MissingOwner, message, "install that API, or correct the rule");
        };
        let target = Target::new(&api_version, &resource.name).within(namespace).named(&name).metadata_only();
        match or_absent(self.api.get::<AnyObject>(&target).await)? {
            Some(AnyObject { metadata }) if metadata.deletion_timestamp.is_none() => {
                Ok(Owner { api_version, kind, name, uid: metadata.uid })
            }
            _ => fail(
                Reason::MissingOwner,
                format!("its owner, {kind} {name}, is not there"),
                "it is written once that is",
            ),
        }
    }
}

pub(super) fn or_absent<T>(answer: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    answer.map(Some).or_else(|error| if error.code() == Some(404) { Ok(None) } else { Err(error) })
}

#[derive(Deserialize)]
struct Discovery {
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    name: String,
    kind: String,
    namespaced: bool,
}

#[derive(Deserialize)]
struct AnyObject {
    metadata: Metadata,
}

/// A 403 on a write is as often a quota or a policy as a missing Role.
pub(super) fn explain(error: &ApiError) -> Problem {
    let remedy = match error.refusal() {
        Some(refusal) if refusal.message.contains("quota") => "raise the namespace's quota",
        Some(refusal) if refusal.code == 403 => "check the publisher's Role and the admission policies there",
        Some(refusal) if refusal.code == 404 => "create the namespace",
        Some(refusal) if [400, 413, 422].contains(&refusal.code) => {
            "check its size and the admission policies there"
        }
        _ => return error.problem(),
    };
    Problem::error(Reason::WriteFailed, error.to_string(), format!("{remedy}; this is retried"))
}
