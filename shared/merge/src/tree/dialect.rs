//! How trees combine, which is all that the merge knows of a format.

use std::borrow::Cow;

use super::Node;

/// Stands, in a key as the app compares it, wherever the app reads one level of nesting.
pub(crate) const NESTS: char = '\0';

/// What a format tells the merge about its trees.
#[derive(Clone, Copy, Default)]
pub(crate) struct Dialect {
    /// Whether `a.b: 1` and `a: {b: 1}` are one setting.
    pub joins_dots: bool,
    pub flat_keys: FlatKeys,
    /// How its lists combine, where that is not for the layers to choose.
    pub every_list: Option<&'static ListRule>,
    /// An entry's key as the app compares it, where that is not its name.
    pub fold: Option<for<'a> fn(&Node<'a>) -> Cow<'a, str>>,
    /// Takes the place of `fold` once layers meet. Within the weakest layer, keys that it takes for one may be distinct
    /// keys of a map.
    pub loose_fold: Option<for<'a> fn(&Node<'a>) -> Cow<'a, str>>,
    /// Whether each setting is a line, with a sign of the author's choice.
    pub is_line_based: bool,
    /// Whether a key's spelling is part of its value, as in MySQL's `skip-x`.
    pub winner_spells: bool,
    /// Whether the app reads a document only under some condition, such as a profile. It is told whether the layer has several.
    pub is_conditional: Option<fn(&Node<'_>, bool) -> bool>,
}

/// Spells a setting that no layer has: from its name within a map, whether that is the root, and its value.
pub(crate) type NewEntry = dyn for<'a> Fn(&'a str, bool, Node<'a>, &'a bumpalo::Bump) -> Option<Node<'a>>;

/// Whether the app itself takes a key for a path.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum FlatKeys {
    #[default]
    Unknown,
    WithDots,
    WithColons,
}

impl Dialect {
    pub(crate) fn loosened(self) -> Self {
        Self { fold: self.loose_fold.or(self.fold), ..self }
    }

    #[inline]
    pub(crate) fn key<'a>(&self, entry: &Node<'a>) -> Cow<'a, str> {
        self.fold.map_or(entry.key.name.into(), |fold| fold(entry))
    }

    /// The characters at which a key is split into the segments of a setting's name.
    #[inline]
    pub(crate) fn separators(&self, joins_dots: bool) -> &'static [char] {
        match (joins_dots, self.flat_keys) {
            (true, FlatKeys::Unknown) => &['.'],
            (true, _) => &['.', NESTS],
            (false, FlatKeys::Unknown) => &[],
            (false, _) => &[NESTS],
        }
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ListRule {
    Replace,
    /// Adds the items that the list does not have yet.
    Append,
    /// Puts the items first, and takes them out further down.
    Prepend,
    /// Adds every item.
    Concatenate,
    /// Items with the same values under these keys merge as maps do.
    By(Vec<String>),
}

impl ListRule {
    /// The steps that comparing it takes.
    pub fn size(&self) -> usize {
        if let Self::By(keys) = self { keys.iter().map(|key| 2 + key.len() / 8).sum() } else { 0 }
    }
}
