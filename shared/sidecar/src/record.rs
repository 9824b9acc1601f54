//! What an agent remembers of accepted and refused files across a restart. Of a Secret it holds only keyed digests.

use std::collections::BTreeMap;
use std::sync::Arc;

use laminate_merge::generation::Generation;
use laminate_merge::layer::Layer;
use laminate_merge::memory;
use laminate_model::{Content, Labels, Object, ObjectId, Problem};
use ring::hmac;
use serde::{Deserialize, Serialize};

use super::status::LayerStatus;

/// Of the stored form. A release reads every version up to its own.
const VERSION: u32 = 1;

/// What the kept layers may take in all. The state is on a memory-backed volume.
const KEPT_BYTES: usize = 1 << 20;

pub(crate) type Digest = u128;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    key: [u8; 16],
    /// The number on the volume of the last accepted generation; 0 if there is none.
    pub generation: u64,
    /// Its layers.
    pub(crate) accepted: Vec<(LayerStatus, Digest)>,
    /// The files that the checker last accepted.
    pub(crate) checked: Option<Digest>,
    /// The files that the checker's container ended on.
    pub(crate) fatal: Vec<Digest>,
    /// The sets of layers that the app has rejected since it last accepted one, each with its answer.
    pub(crate) rejected: Vec<(Digest, u16)>,
    /// The layers that stay aside until they change.
    pub(crate) refused: Vec<Refusal>,
    kept: Vec<Kept>,
}

/// The last good version of a ConfigMap that is set aside, which the API server no longer has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Kept {
    id: ObjectId,
    version: String,
    labels: Labels,
    annotations: BTreeMap<String, String>,
    data: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Refusal {
    pub layer: ObjectId,
    pub digest: Digest,
    pub cause: Problem,
    /// The app has yet to accept the files without it.
    pub is_unproven: bool,
    /// The change that the app refused, and the number of layers that were set aside for it.
    pub change: Option<(Digest, usize)>,
}

impl Record {
    /// `key` is random.
    pub(crate) fn new(key: [u8; 16]) -> Self {
        let (accepted, fatal, rejected, refused, kept) = Default::default();
        Self { version: VERSION, key, generation: 0, accepted, checked: None, fatal, rejected, refused, kept }
    }

    /// `None` if it is damaged, or of a later release.
    pub fn decode(stored: &[u8]) -> Option<Self> {
        serde_json::from_slice(stored).ok().filter(|record: &Self| record.version <= VERSION)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// Stores those of `layers` that are text, are no Secrets, and fit.
    pub(crate) fn keep<'a>(&mut self, layers: impl Iterator<Item = &'a Layer>) {
        let mut room = KEPT_BYTES;
        let kept = |Layer { object, .. }: &Layer| {
            let left = room.checked_sub(usize::try_from(memory::of_layer(object)).ok()?)?;
            let text = |(key, content): (&String, &Content)| {
                Some((key.clone(), str::from_utf8(content.expose()).ok()?.to_owned()))
            };
            let data = object.data.iter().map(text).collect::<Option<_>>()?;
            let Object { id, version, labels, annotations, .. } = Object::clone(object);
            room = left;
            Some(Kept { id, version, labels, annotations, data })
        };
        self.kept = layers.filter(|layer| !layer.id().kind.is_secret()).filter_map(kept).collect();
    }

    pub(crate) fn kept(&self) -> impl Iterator<Item = Layer> {
        self.kept.iter().cloned().filter_map(|Kept { id, version, labels, annotations, data }| {
            let data = data.into_iter().map(|(key, text)| (key, text.into())).collect();
            let object = Object { version, labels, annotations, data, ..Object::new(id) };
            Layer::read(&Arc::new(object), &mut Vec::new())
        })
    }

    /// Forgets the suspects of each change of which another suspect has changed since. Says whether there were any.
    pub(crate) fn release_suspects(&mut self) -> bool {
        let mut left: BTreeMap<Digest, usize> = BTreeMap::new();
        for (change, _) in self.refused.iter().filter_map(|own| own.change) {
            *left.entry(change).or_default() += 1;
        }
        let is_released =
            |own: &mut Refusal| own.change.is_some_and(|(change, all)| left.get(&change) < Some(&all));
        self.refused.extract_if(.., is_released).count() > 0
    }

    pub(crate) fn of_layer(&self, layer: &Layer) -> Digest {
        let (object, mut digest) = (&layer.object, self.digester());
        digest.add(format!("{} {}", object.id, object.annotations.len()).as_bytes());
        object
            .annotations
            .iter()
            .flat_map(|(key, value)| [key, value])
            .for_each(|text| digest.add(text.as_bytes()));
        object
            .data
            .iter()
            .flat_map(|(key, content)| [key.as_bytes(), content.expose()])
            .for_each(|bytes| digest.add(bytes));
        layer.values.iter().for_each(|value| digest.add(value.content.expose()));
        digest.finish()
    }

    pub(crate) fn of_files(&self, generation: &Generation) -> Digest {
        let mut digest = self.digester();
        for (path, file) in &generation.files {
            [path.as_bytes(), &file.mode.to_be_bytes(), file.content.expose()]
                .into_iter()
                .for_each(|bytes| digest.add(bytes));
        }
        digest.finish()
    }

    fn digester(&self) -> Digester {
        Digester(hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, &self.key)))
    }
}

/// Of a set of layers, from theirs.
pub(crate) fn of_set(layers: &[(Layer, Digest)]) -> Digest {
    layers.iter().fold(0, |all, (_, digest)| all ^ digest)
}

struct Digester(hmac::Context);

impl Digester {
    fn add(&mut self, bytes: &[u8]) {
        self.0.update(&(bytes.len() as u64).to_be_bytes());
        self.0.update(bytes);
    }

    fn finish(self) -> Digest {
        self.0.sign().as_ref().first_chunk().copied().map_or(0, Digest::from_be_bytes)
    }
}
