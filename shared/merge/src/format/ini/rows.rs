//! The lines of a merged file, in the order that their layers have them.

use crate::tree::{Node, Notes, Rank};

/// One line of the file, with the comments above it.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    /// The header that it is under, if any: its section's, or one that opens the section again.
    pub header: Option<&'a Node<'a>>,
    /// The key and its value, which is one item if the key has several. `None` for a header's own row.
    pub setting: Option<(&'a Node<'a>, &'a Node<'a>)>,
    /// Those that hold its comments.
    pub notes: &'a Notes<'a>,
    pub(super) place: Place,
}

/// The place of the header, and of the line below that. `None` is first.
type Place = (Option<Rank>, Option<Rank>);

impl<'a> Row<'a> {
    /// The key as this line spells it, and what follows that.
    pub(crate) fn spelling(&self) -> (&'a str, &'a str) {
        match self.setting {
            Some((entry, value)) => match value.notes.line.filter(|_| !std::ptr::eq(self.notes, entry.notes))
            {
                Some(line) => (line.key, value.notes.separator),
                None => (entry.key.written, entry.notes.separator),
            },
            None => ("", ""),
        }
    }
}

pub(crate) fn rows<'a>(root: &'a Node<'a>) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    add_rows(None, root.children().iter().filter(|entry| !entry.is_map()), &mut rows);
    for section in root.children().iter().filter(|entry| entry.is_map()) {
        let place = (Some(section.rank().unwrap_or_default()), None);
        rows.push(Row { header: Some(section), setting: None, notes: section.notes, place });
        add_rows(Some(section), section.children().iter(), &mut rows);
    }
    rows.sort_by_key(|row| row.place);
    // A header that opens its section again has one row for each line below it.
    rows.dedup_by(|a, b| {
        a.setting.is_none()
            && b.setting.is_none()
            && a.place == b.place
            && a.header.map(std::ptr::from_ref) == b.header.map(std::ptr::from_ref)
    });
    rows
}

fn add_rows<'a>(
    section: Option<&'a Node<'a>>,
    entries: impl Iterator<Item = &'a Node<'a>> + Clone,
    rows: &mut Vec<Row<'a>>,
) {
    let lines_of = |entry: &'a Node<'a>| {
        if entry.is_collection() { entry.children() } else { std::slice::from_ref(entry) }
    };
    let layer_of = |node: &Node<'_>| node.rank().map(|rank| rank.layer);
    let reopened = |node: &Node<'a>| node.notes.line.and_then(|line| line.reopened);
    // What a stronger layer adds goes under the last of the section's own headers.
    let section_layer = section.and_then(layer_of);
    let headers = entries
        .clone()
        .flat_map(lines_of)
        .filter_map(reopened)
        .filter(|header| layer_of(header) == section_layer);
    let last = headers.max_by_key(|header| header.rank()).or(section);
    let header_of =
        |node: &Node<'a>| reopened(node).or(if layer_of(node) == section_layer { section } else { last });
    for entry in entries {
        let (mut header, mut rank) = (header_of(entry), entry.rank());
        for (index, value) in lines_of(entry).iter().enumerate() {
            // Another layer's lines stand where the key does, unless they have a header of their own.
            if index > 0
                && (reopened(value).is_some() || value.rank().is_some() && layer_of(value) == layer_of(entry))
            {
                (header, rank) = (header_of(value), value.rank());
            }
            let above = header.map(|header| header.rank().unwrap_or_default());
            if let Some(again) =
                header.filter(|header| section.is_none_or(|section| !std::ptr::eq(*header, section)))
            {
                rows.push(Row { header, setting: None, notes: again.notes, place: (above, None) });
            }
            let notes = if index == 0 { entry.notes } else { value.notes };
            rows.push(Row {
                header,
                setting: Some((entry, value)),
                notes,
                place: (above, Some(rank.unwrap_or_default())),
            });
        }
    }
}
