//! The difference between the files on disk and what the app is known to have loaded.
//!
//! It is kept by setting, so each action is acknowledged on its own and a change that is reverted
//! evicts no pod. It holds keyed digests and no values, since it is stored.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use ring::hmac;
use serde::{Deserialize, Serialize};

use super::{Action, Level, OnChange, Owed};
use crate::model::ObjectId;
use crate::render::generation::{Change, Value};

/// Of the stored form. A release reads every version up to its own.
const VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingChanges {
    version: u32,
    key: [u8; 16],
    /// The generation that the entries lead up to; 0 before the first.
    pub generation: u64,
    /// By file, then setting.
    entries: BTreeMap<String, BTreeMap<String, Entry>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Entry {
    level: Level,
    layer: Option<ObjectId>,
    told: Mark,
    written: Mark,
    /// Whether its action has started since it was written.
    #[serde(skip)]
    sent: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mark {
    Absent,
    Digest(String),
    /// Differs from everything.
    Unknown,
}

/// What one run of an action tells. As JSON, it is the body of an `http` action.
#[derive(Debug, Clone, Serialize)]
pub struct Notice {
    generation: u64,
    changes: Vec<Item>,
}

#[derive(Debug, Clone, Serialize)]
struct Item {
    file: String,
    setting: String,
    level: Level,
    layer: Option<ObjectId>,
}

impl PendingChanges {
    /// Owes nothing as of `generation`. `key` is random.
    pub fn new(key: [u8; 16], generation: u64) -> Self {
        Self { version: VERSION, key, generation, entries: BTreeMap::new() }
    }

    pub fn decode(stored: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_slice(stored) {
            Ok(Versioned { version }) if version > VERSION => {
                Err(format!("version {version} is of a later release"))
            }
            _ => serde_json::from_slice(stored).map_err(|_| "it is damaged".to_owned()),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// Records a change that has been written, unless its level has no action.
    pub fn record(&mut self, change: &Change, level: Level, rules: &OnChange) {
        let Some(action) = rules.action(level) else { return };
        let key = hmac::Key::new(hmac::HMAC_SHA256, &self.key);
        let mark = |value: &Option<Value>| {
            let digest = |value: &Value| BASE64_STANDARD_NO_PAD.encode(hmac::sign(&key, value.text.expose()));
            value.as_ref().map_or(Mark::Absent, |value| Mark::Digest(digest(value)))
        };
        let settings = self.entries.entry(change.file.clone()).or_default();
        let told = match settings.remove(&change.setting) {
            // An app that is starting, or reloading for another reason, reads the new value unasked.
            // So a reload stays owed even if the change is taken back.
            _ if *action != Action::Evict => Mark::Unknown,
            Some(earlier) => earlier.told,
            // The merge saw a difference that the texts do not show.
            None if mark(&change.old) == mark(&change.new) => Mark::Unknown,
            None => mark(&change.old),
        };
        let entry =
            Entry { level, layer: change.layer.clone(), told, written: mark(&change.new), sent: false };
        settings.insert(change.setting.clone(), entry);
    }

    /// Records a file whose loaded version is unknown. That is no reason to replace a pod,
    /// so it takes the highest level whose action is not `evict`.
    pub fn doubt(&mut self, file: &str, rules: &OnChange) {
        if let Some(level) = rules.highest_without_eviction() {
            let entry = Entry { level, layer: None, told: Mark::Unknown, written: Mark::Absent, sent: false };
            self.entries.entry(file.to_owned()).or_default().entry("$".to_owned()).or_insert(entry);
        }
    }

    /// Drops the changes that were reverted, and those whose level has no action.
    pub fn prune(&mut self, rules: &OnChange) {
        self.entries.retain(|_, settings| {
            settings.retain(|_, entry| entry.told != entry.written && rules.action(entry.level).is_some());
            !settings.is_empty()
        });
    }

    /// Each action once, the highest level's first.
    pub fn owed<'a>(&self, rules: &'a OnChange) -> Vec<Owed<'a>> {
        rules.owed(self.entries.values().flat_map(BTreeMap::values).map(|entry| entry.level))
    }

    /// Starts a run of `action`.
    pub fn begin(&mut self, action: &Action, rules: &OnChange) -> Notice {
        let mut changes = Vec::new();
        for (file, settings) in &mut self.entries {
            for (setting, entry) in
                settings.iter_mut().filter(|(_, entry)| rules.action(entry.level) == Some(action))
            {
                entry.sent = true;
                let (file, setting, layer) = (file.clone(), setting.clone(), entry.layer.clone());
                changes.push(Item { file, setting, level: entry.level, layer });
            }
        }
        Notice { generation: self.generation, changes }
    }

    /// Records that the last run of `action` succeeded. What was written during it stays owed.
    pub fn acknowledge(&mut self, action: &Action, rules: &OnChange) {
        for settings in self.entries.values_mut() {
            settings.retain(|_, entry| !(entry.sent && rules.action(entry.level) == Some(action)));
        }
        self.prune(rules);
    }
}

#[cfg(test)]
mod tests;
