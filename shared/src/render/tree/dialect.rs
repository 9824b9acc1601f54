//! How trees combine, which is all that the merge knows of a format.

/// What a format tells the merge about its trees.
#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    /// Whether `a.b: 1` and `a: {b: 1}` are one setting.
    pub joins_dots: bool,
    /// How its lists combine, where that is not for the layers to choose.
    pub every_list: Option<&'static ListRule>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ListRule {
    Replace,
    /// Adds the items that the list does not have yet.
    Append,
    /// Adds every item. No annotation can ask for this.
    Concatenate,
    /// Items with the same value under this key merge as maps do.
    By(String),
}
