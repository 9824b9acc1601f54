//! `verdicts.json`: what an agent remembers of accepted and refused files across a restart. Of a Secret it holds only
//! keyed digests.

use std::collections::BTreeMap;
use std::sync::Arc;

use laminate_merge::layer::{Fault, Layer, Request};
use laminate_merge::memory;
use laminate_model::{Content, Labels, Object, ObjectId, Problem, Weight};
use serde::{Deserialize, Serialize};

use crate::admission::{Accepted, Refusal, Rejection, Table};
use crate::digest::{Digest, DigestKey};
use crate::status::LayerStatus;

/// Of the stored form. A release reads every version up to its own.
const VERSION: u32 = 1;

/// What the stored texts may take in all. The state is on a memory-backed volume.
const KEPT_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    key: DigestKey,
    /// The number on the volume of the last accepted generation; 0 if there is none.
    pub generation: u64,
    /// The files that the checker last accepted.
    pub(crate) checked: Option<Digest>,
    /// The files that the checker's container ended on.
    pub(crate) fatal: Vec<Digest>,
    /// The sets of layers that the app has rejected since it last accepted one, each with its answer.
    pub(crate) rejected: Vec<(Digest, u16)>,

    // A running agent has the rest in its table.
    /// The layers of the last accepted generation.
    accepted: Vec<(LayerStatus, Digest)>,
    /// The layers that stay aside until they change.
    refused: Vec<Refused>,
    kept: Vec<Kept>,
}

/// The accepted version of a ConfigMap that may be set aside. After an edit, the API server no longer has that text.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Kept {
    id: ObjectId,
    version: String,
    labels: Labels,
    annotations: BTreeMap<String, String>,
    data: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Refused {
    layer: ObjectId,
    digest: Digest,
    cause: Problem,
    is_unproven: bool,
    change: Option<(Digest, usize)>,
}

impl Record {
    /// `key` is random.
    pub(crate) fn new(key: [u8; 16]) -> Self {
        Self { version: VERSION, key: DigestKey(key), ..Self::default() }
    }

    /// `None` if it is damaged, or of a later release.
    pub fn decode(stored: &[u8]) -> Option<Self> {
        serde_json::from_slice(stored).ok().filter(|record: &Self| record.version <= VERSION)
    }

    /// The stored form, with what `table` has of each layer.
    pub(crate) fn encode(&self, table: &Table, request: Request) -> Vec<u8> {
        let refused = |refusal: &Refusal| {
            let (Rejection { is_unproven, change }, Fault { id, cause, .. }) =
                (refusal.rejection?, &refusal.fault);
            Some(Refused {
                layer: id.clone(),
                digest: refusal.digest?,
                cause: cause.clone(),
                is_unproven,
                change,
            })
        };
        // A layer that is set aside already needs its earlier text for certain.
        let mut rows = Vec::from_iter(table.rows.values());
        rows.sort_by_key(|row| row.refusal.is_none());
        let layers = rows.into_iter().filter_map(|row| Some(&row.accepted.as_ref()?.version.as_ref()?.layer));
        let isolable = layers.filter(|layer| request.isolable(&layer.object).is_some());
        let mut room = KEPT_BYTES;
        let record = Self {
            accepted: table
                .accepted()
                .into_iter()
                .map(|layer| (layer.status.clone(), layer.digest))
                .collect(),
            refused: table.refusals().filter_map(refused).collect(),
            kept: isolable.filter_map(|layer| Kept::of(&layer.object, &mut room)).collect(),
            ..self.clone()
        };
        serde_json::to_vec(&record).unwrap_or_default()
    }

    /// Moves what is known of each layer into a table.
    pub(crate) fn take_table(&mut self, request: Request) -> Table {
        let mut table = Table { key: self.key, rows: BTreeMap::new() };
        let layers = self.kept.drain(..).filter_map(Kept::into_layer);
        let mut kept: BTreeMap<ObjectId, Layer> =
            layers.map(|layer| (layer.id().clone(), request.placed(layer))).collect();
        for (status, digest) in std::mem::take(&mut self.accepted) {
            let version = kept.remove(&status.id).map(|layer| table.version(layer));
            table.insert(Accepted { status, digest, version });
        }
        for Refused { layer, digest, cause, is_unproven, change } in std::mem::take(&mut self.refused) {
            // The weight and the version are filled in when the layer is listed.
            let fault = Fault { id: layer.clone(), weight: Weight::Base, version: String::new(), cause };
            let rejection = Some(Rejection { is_unproven, change });
            table.rows.entry(layer).or_default().refusal =
                Some(Refusal { rejection, ..Refusal::new(fault, Some(digest)) });
        }
        table
    }
}

impl Kept {
    /// `None` for a Secret, for binary data, and for more than the `room` that is left.
    fn of(object: &Object, room: &mut u64) -> Option<Self> {
        let left = room.checked_sub(memory::of_layer(object)).filter(|_| !object.id.kind.is_secret())?;
        let text = |(key, content): (&String, &Content)| {
            Some((key.clone(), str::from_utf8(content.expose()).ok()?.to_owned()))
        };
        let data = object.data.iter().map(text).collect::<Option<_>>()?;
        let Object { id, version, labels, annotations, .. } = object.clone();
        *room = left;
        Some(Self { id, version, labels, annotations, data })
    }

    fn into_layer(self) -> Option<Layer> {
        let Self { id, version, labels, annotations, data } = self;
        let data = data.into_iter().map(|(key, text)| (key, text.into())).collect();
        Layer::read(
            &Arc::new(Object { version, labels, annotations, data, ..Object::new(id) }),
            &mut Vec::new(),
        )
    }
}
