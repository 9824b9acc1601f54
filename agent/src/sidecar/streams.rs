//! The layers that come from the API server: one watch for ConfigMaps, and those that `--secrets` calls for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures_util::stream::{BoxStream, SelectAll};
use futures_util::{FutureExt, StreamExt};
use laminate_shared::model::contract::label;
use laminate_shared::model::problem::Problem;
use laminate_shared::model::snapshot::{Kind, Object, Snapshot};
use laminate_shared::render::footprint;
use laminate_shared::render::layer::Secrets;
use laminate_shared::sidecar::spec::AgentSpec;
use laminate_shared::sidecar::status::StreamStatus;

use crate::io::api::{Api, ApiError, Target, read_object};
use crate::io::watch::{Update, watch};

pub struct Streams<'a> {
    spec: &'a AgentSpec,
    api: &'a Api,
    streams: Vec<Stream>,
    updates: SelectAll<BoxStream<'static, (usize, Update<Held>)>>,
    meter: Arc<Meter>,
}

struct Stream {
    name: String,
    kind: Kind,
    target: Target,
    objects: BTreeMap<String, Held>,
    /// `Err(None)` until there is something to report.
    live: Result<(), Option<ApiError>>,
}

/// Counts the bytes held, so that a flood of large layers is dropped as it arrives and not after.
struct Meter {
    budget: u64,
    used: AtomicU64,
}

struct Held {
    object: Arc<Object>,
    bytes: u64,
    /// `None` if there was no room, and the object's data was dropped.
    claim: Option<Claim>,
}

struct Claim(Arc<Meter>, u64);

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.used.fetch_sub(self.1, Relaxed);
    }
}

impl Meter {
    fn hold(self: &Arc<Self>, mut object: Object) -> Held {
        let bytes: u64 = object.data.values().map(|content| content.len() as u64).sum();
        let claim = Claim(Arc::clone(self), bytes);
        let claim = (self.used.fetch_add(bytes, Relaxed) + bytes <= self.budget).then_some(claim);
        if claim.is_none() {
            object.data.clear();
        }
        Held { object: Arc::new(object), bytes, claim }
    }
}

impl<'a> Streams<'a> {
    pub fn new(spec: &'a AgentSpec, api: &'a Api) -> Self {
        let stream = |name: String, kind: Kind, secret: Option<&str>| {
            let target = Target::of(kind).within(spec.namespace.as_deref().unwrap_or_default());
            // A named Secret is watched in any stack, so that a wrong label can be told from a missing Secret.
            let target = match secret {
                Some(name) => target.named(name).labelled(label::STACK),
                None => target.labelled(&spec.wants.selector()),
            };
            Stream { name, kind, target, objects: BTreeMap::new(), live: Err(None) }
        };
        let mut streams: Vec<Stream> = Vec::new();
        if !spec.wants.stacks.is_empty() {
            streams.push(stream("configmaps".to_owned(), Kind::ConfigMap, None));
            if spec.wants.secrets == Secrets::All {
                streams.push(stream("secrets".to_owned(), Kind::Secret, None));
            }
            let named = spec.wants.secrets.names().iter();
            streams.extend(named.map(|name| stream(format!("secrets/{name}"), Kind::Secret, Some(name))));
        }
        let meter =
            Arc::new(Meter { budget: footprint::layer_budget(spec.memory_limit), used: AtomicU64::new(0) });
        let mut this = Self { spec, api, streams, updates: SelectAll::new(), meter };
        this.start();
        this
    }

    fn start(&mut self) {
        self.updates.clear();
        for (index, stream) in self.streams.iter_mut().enumerate() {
            stream.lose(None);
            let (kind, meter) = (stream.kind, Arc::clone(&self.meter));
            let read = move |json: &str| read_object(kind, json).map(|object| meter.hold(object));
            let updates = watch(self.api, stream.target.clone(), self.spec.watch_timeout, read);
            self.updates.push(updates.map(move |update| (index, update)).boxed());
        }
    }

    /// Waits for news, and takes in all that has arrived. Safe to cancel.
    pub async fn changed(&mut self) {
        let Some(first) = self.updates.next().await else { return std::future::pending().await };
        let mut next = Some(first);
        while let Some((index, update)) = next {
            if let Some(stream) = self.streams.get_mut(index) {
                stream.apply(update);
            }
            next = self.updates.next().now_or_never().flatten();
        }
        // What was dropped for lack of room has to be fetched again once there is some.
        if self.is_listed() && self.is_incomplete() && self.bytes() <= self.meter.budget {
            self.start();
        }
    }

    /// Adds every layer to `snapshot`, and says whether that is all of them as they are now.
    pub fn add_to(&self, snapshot: &mut Snapshot) -> bool {
        self.held().for_each(|held| snapshot.insert(Arc::clone(&held.object)));
        self.is_listed() && !self.is_incomplete()
    }

    pub fn is_listed(&self) -> bool {
        self.streams.iter().all(|stream| stream.live.is_ok())
    }

    pub fn bytes(&self) -> u64 {
        self.held().map(|held| held.bytes).sum()
    }

    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        let failures = self.streams.iter().filter_map(|stream| stream.live.as_ref().err()?.as_ref());
        let too_large = self.is_listed() && self.is_incomplete();
        let too_large = too_large.then(|| footprint::over_budget(self.bytes(), self.meter.budget));
        failures.map(ApiError::problem).chain(too_large)
    }

    pub fn status(&self) -> Vec<StreamStatus> {
        self.streams
            .iter()
            .map(|stream| StreamStatus { name: stream.name.clone(), live: stream.live.is_ok() })
            .collect()
    }

    fn is_incomplete(&self) -> bool {
        self.held().any(|held| held.claim.is_none())
    }

    fn held(&self) -> impl Iterator<Item = &Held> {
        self.streams.iter().flat_map(|stream| stream.objects.values())
    }
}

impl Stream {
    fn apply(&mut self, update: Update<Held>) {
        match update {
            Update::Listed(listed) => {
                let before = std::mem::take(&mut self.objects);
                for mut held in listed {
                    // The generation shares the old copy's bytes, so keeping the new one would hold them twice.
                    if let Some(old) =
                        before.get(&held.object.id.name).filter(|old| old.object == held.object)
                    {
                        held.object = Arc::clone(&old.object);
                    }
                    self.objects.insert(held.object.id.name.clone(), held);
                }
                self.live = Ok(());
            }
            Update::Put(held) => drop(self.objects.insert(held.object.id.name.clone(), held)),
            Update::Gone(held) => drop(self.objects.remove(&held.object.id.name)),
            Update::Failed(error) => self.lose(Some(error).filter(|error| error.code() != Some(410))),
        }
    }

    /// Gives up the objects' room to the list that will replace them.
    fn lose(&mut self, error: Option<ApiError>) {
        self.objects.values_mut().for_each(|held| held.claim = None);
        self.live = Err(error);
    }
}
