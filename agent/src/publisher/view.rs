//! What the publisher knows of the cluster, kept current by its feeds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, AbortHandle, BoxStream, SelectAll};
use laminate_shared::model::problem::Problem;
use laminate_shared::model::snapshot::{Kind, Namespace, ObjectId, Snapshot};
use laminate_shared::publication::{Config, Inventory, Occupant, Publications, Remotes};
use laminate_shared::sidecar::status::StreamStatus;

use super::feed::{Feed, Item, Sighting};
use super::flags::Settings;
use crate::io::api::{Api, ApiError};
use crate::io::watch::Update;

pub(super) struct View {
    pub inventory: Inventory,
    pub publications: Publications,
    sources: Snapshot,
    named: Remotes,
    /// Whether `publications` and the gaps have yet to catch up with the rest.
    behind: bool,
    api: Api,
    watch_timeout: Duration,
    feeds: BTreeMap<Feed, FeedState>,
    streams: SelectAll<BoxStream<'static, (Feed, Update<Item>)>>,
}

struct FeedState {
    stop: AbortHandle,
    health: Health,
    ever_listed: bool,
}

#[derive(PartialEq)]
enum Health {
    Listing,
    Live,
    Failed(ApiError),
}

/// What an update touched. Anything wider shows in [`View::catch_up`].
#[derive(Debug)]
pub(super) enum News {
    Namespace(String),
    /// With the version that brought the news.
    Slot(ObjectId, Option<u64>),
    Relisted,
}

impl View {
    pub fn new(api: &Api, settings: &Settings) -> Self {
        let named = settings.target_namespaces.iter().map(|name| (name.clone(), Namespace::default()));
        let mut view = Self {
            inventory: Inventory { namespaces: named.collect(), ..Inventory::default() },
            publications: Publications::default(),
            sources: Snapshot::default(),
            named: Remotes::new(),
            behind: true,
            api: api.clone(),
            watch_timeout: settings.watch_timeout,
            feeds: BTreeMap::new(),
            streams: SelectAll::new(),
        };
        let Config { source_namespaces, roles_only, .. } = &settings.config;
        let mut feeds = Vec::from_iter((!roles_only).then_some(Feed::Namespaces));
        for kind in [Kind::ConfigMap, Kind::Secret] {
            feeds.extend(source_namespaces.iter().flatten().map(|name| Feed::Sources(kind, name.clone())));
            feeds.extend(
                settings.target_namespaces.iter().map(|name| Feed::Replicas(kind, Some(name.clone()))),
            );
            feeds.extend((!roles_only).then_some(Feed::Replicas(kind, None)));
        }
        feeds.into_iter().for_each(|feed| view.open(feed, &settings.config));
        view.follow_rules(&settings.config);
        view
    }

    fn open(&mut self, feed: Feed, config: &Config) {
        let (updates, stop) = stream::abortable(feed.open(&self.api, &config.instance, self.watch_timeout));
        let before = self.feeds.remove(&feed).inspect(|before| before.stop.abort());
        let ever_listed = before.is_some_and(|before| before.ever_listed);
        self.feeds.insert(feed.clone(), FeedState { stop, health: Health::Listing, ever_listed });
        self.streams.push(updates.map(move |update| (feed.clone(), update)).boxed());
        self.behind = true;
    }

    /// Watches the sources that the rules name, and no longer those that they do not.
    pub fn follow_rules(&mut self, config: &Config) {
        let wanted: BTreeSet<_> = config.rules.sources().collect();
        for (source, _) in self.named.extract_if(.., |source, _| !wanted.contains(source)) {
            self.feeds.remove(&Feed::Named(source)).inspect(|state| state.stop.abort());
        }
        for source in wanted {
            if !self.named.contains_key(source) {
                self.named.insert(source.clone(), Snapshot::default());
                self.open(Feed::Named(source.clone()), config);
            }
        }
        self.behind = true;
    }

    /// Lists sources and namespaces afresh. A new leader whose watch had lagged would otherwise undo its
    /// predecessor's writes. Replicas need no such care, since each write names the version that it replaces.
    pub fn distrust(&mut self, config: &Config) {
        let feeds = self.feeds.keys().filter(|feed| !matches!(feed, Feed::Replicas(..)));
        for feed in feeds.cloned().collect::<Vec<_>>() {
            self.open(feed, config);
        }
    }

    /// Waits for one update, and takes it in. Safe to cancel.
    pub async fn next(&mut self) -> Option<News> {
        let Some((feed, update)) = self.streams.next().await else { return std::future::pending().await };
        match update {
            Update::Put(item) => self.put(&feed, item),
            Update::Gone(item) => self.remove(&feed, item),
            Update::Failed(error) => {
                self.set_health(
                    &feed,
                    if error.code() == Some(410) { Health::Listing } else { Health::Failed(error) },
                );
                None
            }
            Update::Listed(items) => {
                self.set_health(&feed, Health::Live);
                self.replace(&feed, items);
                matches!(feed, Feed::Replicas(..)).then_some(News::Relisted)
            }
        }
    }

    fn set_health(&mut self, feed: &Feed, health: Health) {
        if let Some(state) = self.feeds.get_mut(feed) {
            self.behind |= state.health != health || health == Health::Live;
            state.ever_listed |= health == Health::Live;
            state.health = health;
        }
    }

    fn replace(&mut self, feed: &Feed, items: Vec<Item>) {
        match feed {
            Feed::Namespaces => self.inventory.namespaces.clear(),
            Feed::Sources(kind, at) => {
                self.sources.objects.retain(|id, _| id.kind != *kind || id.namespace != *at)
            }
            Feed::Named(_) => self.snapshot_of(feed).objects.clear(),
            Feed::Replicas(kind, at) => {
                // A list is believed even if it goes back in time: etcd may have been restored.
                let listed = items.iter().filter_map(|item| match item {
                    Item::Replica(sighting) => Some((&sighting.slot, sighting.version)),
                    _ => None,
                });
                let listed: BTreeMap<_, _> = listed.collect();
                let start = ObjectId::new(*kind, at.as_deref().unwrap_or_default(), "");
                let covered = |slot: &ObjectId| {
                    slot.kind == *kind && at.as_ref().is_none_or(|at| *at == slot.namespace)
                };
                let known = self.inventory.occupants.range(start..).take_while(|(slot, _)| covered(slot));
                let replicas = known.filter(|(_, occupant)| occupant.replica().is_some());
                let outdated =
                    replicas.filter(|(slot, occupant)| listed.get(slot) != Some(&version(occupant)));
                for slot in outdated.map(|(slot, _)| slot.clone()).collect::<Vec<_>>() {
                    self.inventory.occupants.remove(&slot);
                }
            }
        }
        items.into_iter().for_each(|item| drop(self.put(feed, item)));
    }

    fn put(&mut self, feed: &Feed, item: Item) -> Option<News> {
        match item {
            Item::Namespace(name, namespace) => {
                let before = self.inventory.namespaces.insert(name.clone(), namespace.clone());
                (before != Some(namespace)).then_some(News::Namespace(name))
            }
            Item::Source(object) => {
                self.snapshot_of(feed).insert(*object);
                None
            }
            Item::Replica(Sighting { slot, version, occupant }) => {
                // The answer to a write is usually here before the watch tells of it.
                (version.is_none() || self.version_at(&slot) < version).then(|| {
                    self.inventory.occupants.insert(slot.clone(), occupant);
                    News::Slot(slot, version)
                })
            }
        }
    }

    fn remove(&mut self, feed: &Feed, item: Item) -> Option<News> {
        match item {
            Item::Namespace(name, _) => {
                self.inventory.namespaces.remove(&name).map(|_| News::Namespace(name))
            }
            Item::Source(object) => {
                self.snapshot_of(feed).objects.remove(&object.id);
                None
            }
            Item::Replica(Sighting { slot, version, .. }) => {
                (version.is_none() || self.version_at(&slot) <= version).then(|| {
                    self.inventory.occupants.remove(&slot);
                    News::Slot(slot, version)
                })
            }
        }
    }

    fn version_at(&self, slot: &ObjectId) -> Option<u64> {
        version(self.inventory.occupants.get(slot)?)
    }

    fn snapshot_of(&mut self, feed: &Feed) -> &mut Snapshot {
        self.behind = true;
        match feed {
            Feed::Named(source) => self.named.entry(source.clone()).or_default(),
            _ => &mut self.sources,
        }
    }

    /// Brings the publications and the gaps up to date. Says whether that may have changed any verdict.
    pub fn catch_up(&mut self, config: &Config) -> bool {
        if !std::mem::take(&mut self.behind) {
            return false;
        }
        self.inventory.gaps.clear();
        self.named.values_mut().chain([&mut self.sources]).for_each(|snapshot| snapshot.gaps.clear());
        for (feed, state) in &self.feeds {
            let gaps = match &state.health {
                Health::Live => continue,
                Health::Listing => feed.gaps("it is being listed"),
                Health::Failed(error) => feed.gaps(&error.to_string()),
            };
            match feed {
                Feed::Namespaces | Feed::Replicas(..) => self.inventory.gaps.extend(gaps),
                Feed::Sources(..) => self.sources.gaps.extend(gaps),
                Feed::Named(source) => self.named.entry(source.clone()).or_default().gaps = gaps,
            }
        }
        self.publications = self.publications.reread(&self.sources, &self.named, config);
        self.publications.recall_versions(&self.inventory);
        true
    }

    /// The feeds that have never listed.
    pub fn unsynced(&self) -> impl Iterator<Item = &Feed> {
        self.feeds.iter().filter(|(_, state)| !state.ever_listed).map(|(feed, _)| feed)
    }

    /// The feeds whose list has neither come nor failed.
    pub fn listing(&self) -> impl Iterator<Item = &Feed> {
        self.feeds.iter().filter(|(_, state)| state.health == Health::Listing).map(|(feed, _)| feed)
    }

    pub fn streams(&self) -> Vec<StreamStatus> {
        let status = |(feed, state): (&Feed, &FeedState)| StreamStatus {
            name: feed.to_string(),
            live: state.health == Health::Live,
        };
        self.feeds.iter().map(status).collect()
    }

    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        self.feeds.iter().filter_map(|(feed, state)| match (feed, &state.health) {
            // Its publications say so.
            (Feed::Named(_), _) => None,
            (_, Health::Failed(error)) => Some(error.problem()),
            _ => None,
        })
    }
}

fn version(occupant: &Occupant) -> Option<u64> {
    occupant.replica()?.version.parse().ok()
}
