//! Holds what a search finds, with no more data for any namespace than its share.
//!
//! What comes past the share is kept by name and size alone. Once the namespace is back within it, that one namespace is
//! listed again, so a flood neither fills the memory nor interrupts the watch that all namespaces depend on.

use std::sync::Arc;

use laminate_model::{Object, ObjectId};

use crate::search::{Found, Match, Search, Share};

/// Drops data while a list is still coming in. A list is sorted by namespace and name.
#[derive(Debug)]
pub struct ListFilter {
    search: Arc<Search>,
    last: Option<ObjectId>,
    used: Share,
}

impl ListFilter {
    pub fn new(search: Arc<Search>) -> Self {
        Self { search, last: None, used: Share::default() }
    }

    /// `None` if it is in a namespace that the search is not about.
    pub fn pass(&mut self, object: Object) -> Option<Match> {
        let id = Some(&object.id).filter(|id| self.search.namespaces.matches(&id.namespace))?;
        let goes_on = self
            .last
            .replace(id.clone())
            .is_some_and(|last| last.namespace == id.namespace && last.name < id.name);
        // Its other labels and annotations count for nothing, and could be large.
        let found = Match::whole(Arc::new(self.search.copying.trim(object)));
        self.used = if goes_on { self.used } else { Share::default() }.and(found.bytes);
        Some(if self.search.share.holds(self.used) { found } else { found.without_data() })
    }
}

impl Found {
    fn in_namespace<'a>(
        &'a self,
        search: &Search,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a Match> + use<'a> {
        let from = self.matches.range(ObjectId::new(search.kind, namespace, "")..);
        from.take_while(move |(id, _)| id.namespace == namespace).map(|(_, found)| found)
    }

    /// One more than the share allows is enough to tell.
    fn used(&self, search: &Search, namespace: &str) -> Share {
        Share::of(
            self.in_namespace(search, namespace)
                .take(search.share.layers.saturating_add(1))
                .map(|found| found.bytes),
        )
    }

    pub(super) fn put(&mut self, search: &Search, found: Match) {
        let id = found.object.id.clone();
        self.matches.remove(&id);
        let fits = search.share.holds(self.used(search, &id.namespace).and(found.bytes));
        self.matches.insert(id, if fits { found } else { found.without_data() });
    }

    /// Takes the data of `found`, if it is the version that the watch last told of.
    pub(super) fn refill(&mut self, search: &Search, found: Match) {
        if self
            .matches
            .get(&found.object.id)
            .is_some_and(|old| !old.is_whole && old.object.version == found.object.version)
        {
            self.put(search, found);
        }
    }

    /// The namespaces that are within their share, and lack some data.
    pub(super) fn to_refill(&self, search: &Search) -> Vec<String> {
        let mut lacking: Vec<&String> =
            self.matches.iter().filter(|(_, found)| !found.is_whole).map(|(id, _)| &id.namespace).collect();
        lacking.dedup();
        lacking
            .into_iter()
            .filter(|namespace| search.share.holds(self.used(search, namespace)))
            .cloned()
            .collect()
    }
}
