//! Finds the records of rollouts.

use std::collections::BTreeSet;

use laminate_model::{Kind, Object, label};
use laminate_preview::installation::{SELECTOR, records_of};

use super::{ClusterReader, permitted, spread};
use crate::io::api::{ApiError, Target, read_object};

impl ClusterReader {
    /// The namespace that was `named`, or those of the publishers' Deployments. Empty if none can be seen.
    pub(in crate::cli) async fn record_namespaces(
        &self,
        named: Option<&str>,
        instance: Option<&str>,
    ) -> Result<BTreeSet<String>, ApiError> {
        if let Some(name) = named {
            return Ok(BTreeSet::from([name.to_owned()]));
        }
        let target = Target::new("apps/v1", "deployments").labelled(SELECTOR);
        let all = permitted(
            self.api.list(&target, &|json| Some(records_of(&serde_json::from_str(json).ok()?))).await,
        )?;
        let meant = all
            .into_iter()
            .flatten()
            .flatten()
            .filter(|(found_instance, _)| instance.is_none_or(|instance| found_instance == instance));
        Ok(meant.map(|(_, namespace)| namespace).collect())
    }

    /// The ConfigMaps of the records in `namespaces`, or with none in the whole cluster. The inner error is a 403.
    pub(in crate::cli) async fn records(
        &self,
        namespaces: &BTreeSet<String>,
        instance: Option<&str>,
    ) -> Result<Result<Vec<Object>, ApiError>, ApiError> {
        let selector = instance.map_or(label::ROLLOUT_RECORD.to_owned(), |instance| {
            format!("{}={instance}", label::ROLLOUT_RECORD)
        });
        let (mut all, scope) = (Vec::new(), Some(namespaces.clone()).filter(|names| !names.is_empty()));
        for (_, target) in spread(&Target::of(Kind::ConfigMap).labelled(&selector), &scope) {
            match permitted(self.api.list(&target, &|json| read_object(Kind::ConfigMap, json)).await)? {
                Ok(objects) => all.extend(objects),
                refused => return Ok(refused),
            }
        }
        Ok(Ok(all))
    }
}
