//! A vector that only grows, with typed four-byte ids, so that an id is never stale.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

/// Ids are in the order that their rows were added. The default is the first.
pub(super) struct Id<T>(NonZeroU32, PhantomData<fn() -> T>);

impl<T> Id<T> {
    pub(super) const FIRST: Self = Self(NonZeroU32::MIN, PhantomData);

    /// The size limits keep every table far below what an id can count.
    fn at(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(u32::try_from(index).unwrap_or(u32::MAX)), PhantomData)
    }

    fn index(self) -> usize {
        self.0.get() as usize - 1
    }

    /// The ids from this one up to, but not with, `end`.
    pub(super) fn until(self, end: Self) -> impl DoubleEndedIterator<Item = Self> {
        (self.index()..end.index()).map(Self::at)
    }
}

// Deriving these would ask the same of `T`.
impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> Default for Id<T> {
    fn default() -> Self {
        Self::FIRST
    }
}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Id<T> {}

impl<T> PartialOrd for Id<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Ord for Id<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl<T> Hash for Id<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

pub(super) struct Table<T>(Vec<T>);

impl<T> Table<T> {
    pub(super) fn starting_with(first: T) -> Self {
        Self(vec![first])
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn next_id(&self) -> Id<T> {
        Id::at(self.0.len())
    }

    pub(super) fn push(&mut self, row: T) -> Id<T> {
        let id = self.next_id();
        self.0.push(row);
        id
    }

    pub(super) fn ids(&self) -> impl DoubleEndedIterator<Item = Id<T>> + use<T> {
        Id::FIRST.until(self.next_id())
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Index<Id<T>> for Table<T> {
    type Output = T;

    fn index(&self, id: Id<T>) -> &T {
        &self.0[id.index()]
    }
}

impl<T> IndexMut<Id<T>> for Table<T> {
    fn index_mut(&mut self, id: Id<T>) -> &mut T {
        &mut self.0[id.index()]
    }
}
