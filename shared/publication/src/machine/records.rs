//! The rollouts' records, as the watches and the answers to writes show them.

use std::collections::{BTreeMap, BTreeSet};

use laminate_model::{Kind, Object, ObjectId};

use crate::Config;
use crate::rollout::record::{Record, RecordName};

#[derive(Debug, Default)]
pub(super) struct Records {
    pub all: BTreeMap<RecordName, Record>,
    /// Those that have changed since the rollouts last looked.
    pub changed: BTreeSet<RecordName>,
}

impl Records {
    /// Takes `object` in, unless a later version of it is known. The answer to a write is often here before the watch.
    pub fn put(&mut self, object: &Object, config: &Config) {
        if !self.has_later(object, config) {
            self.set(&object.id, Some(object), config);
        }
    }

    pub fn remove(&mut self, object: &Object, config: &Config) {
        if !self.has_later(object, config) {
            self.set(&object.id, None, config);
        }
    }

    pub fn replace(&mut self, kind: Kind, listed: &[&Object], config: &Config) {
        let ids: BTreeSet<&ObjectId> = listed.iter().map(|object| &object.id).collect();
        let known = self.all.values().flat_map(|record| record.objects.keys());
        for id in known.filter(|id| id.kind == kind && !ids.contains(id)).cloned().collect::<Vec<ObjectId>>()
        {
            self.set(&id, None, config);
        }
        listed.iter().for_each(|object| self.put(object, config));
    }

    /// What is there, whatever was known before.
    pub fn set(&mut self, id: &ObjectId, object: Option<&Object>, config: &Config) {
        let Some(name) = RecordName::around(id, &config.instance) else { return };
        let record = self.all.entry(name.clone()).or_default();
        match object {
            Some(object) if record.objects.get(id).is_some_and(|stored| stored.version == object.version) => {
                return;
            }
            Some(object) => record.put(&name, object, config),
            None => record.remove(&name, id),
        }
        if record.objects.is_empty() {
            self.all.remove(&name);
        }
        self.changed.insert(name);
    }

    fn has_later(&self, object: &Object, config: &Config) -> bool {
        let record = RecordName::around(&object.id, &config.instance).and_then(|name| self.all.get(&name));
        let known = record.and_then(|record| record.objects.get(&object.id)?.version.parse::<u64>().ok());
        known.zip(object.version.parse().ok()).is_some_and(|(known, seen)| known > seen)
    }
}
