//! Makes an account's Role and RoleBinding what they should be. It reads both first, so a needless job writes nothing.

use laminate_model::kubernetes::json::string;
use laminate_model::kubernetes::rbac;
use laminate_model::{Problem, Reason, label};
use laminate_publication::grants::Account;
use laminate_publication::role::{self, Part};
use laminate_sidecar::grant::Grant;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::feed::{field_manager, was_written_by};
use super::write::{Writer, explain, or_absent};
use crate::io::api::{ApiError, Target};

impl Writer {
    pub async fn grant(&self, account: &Account, grant: &Grant) -> Result<(), Box<Problem>> {
        let name = role::name(account);
        let fail = |reason: Reason, message: &str, remedy: &str| {
            Box::new(Problem::error(reason, format!("{account} cannot be granted: {message}"), remedy))
        };
        let failed = |error: ApiError| {
            let Problem { reason, message, remedy, .. } = explain(&error);
            fail(reason, &message, &remedy)
        };
        let find = async |target: Target| or_absent(self.api.get::<Value>(&target).await).map_err(failed);

        let accounts = Target::new("v1", "serviceaccounts").within(&account.namespace).metadata_only();
        let Some(owner) = find(accounts.named(&account.name)).await? else {
            return Err(fail(Reason::MissingOwner, "it does not exist", "create it, or replace its pods"));
        };
        let mut writes = Vec::new();
        for part in Part::BOTH {
            let all = Target::new(rbac::API_VERSION, part.resource()).within(&account.namespace);
            let mut wanted = part.manifest(account, string(&owner["metadata"]["uid"]), grant, &self.instance);
            match find(all.clone().named(&name)).await? {
                None => writes.push((all, wanted)),
                Some(found) if !self.has_made(&found) => {
                    let message =
                        format!("this publisher did not make the {part:?} {name}, so it is left alone");
                    return Err(fail(
                        Reason::Clash,
                        &message,
                        "delete it; if another publisher made it, let only one grant there",
                    ));
                }
                Some(found) if role::is_same(&found, &wanted) => {}
                Some(found) => {
                    wanted["metadata"]["resourceVersion"] = found["metadata"]["resourceVersion"].clone();
                    writes.push((all.named(&name), wanted));
                }
            }
        }
        for (target, manifest) in writes {
            let target = target.managed_by(&field_manager(&self.instance));
            let written: Result<IgnoredAny, ApiError> = match manifest["metadata"].get("resourceVersion") {
                Some(_) => self.api.update(&target, &manifest).await,
                None => self.api.create(&target, &manifest).await,
            };
            written.map_err(failed)?;
            tracing::debug!(kind = string(&manifest["kind"]), "granted {account}");
        }
        Ok(())
    }

    /// One that was stripped of its label is known by the API server's record of who wrote it.
    fn has_made(&self, found: &Value) -> bool {
        match found["metadata"]["labels"][label::PUBLISHER].as_str() {
            Some(instance) => instance == self.instance,
            None => was_written_by(&found.to_string(), &self.instance),
        }
    }
}
