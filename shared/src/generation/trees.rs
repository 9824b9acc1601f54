//! Parsed parts that outlive their merge, so that an edit to one layer of a file parses that layer alone.
//!
//! Parsing is three quarters of a merge, but a tree takes several times the memory of its text. So only the
//! first [`KEPT_BYTES`] of a generation's text are kept parsed, which is all of a usual pod's.

use std::fmt;
use std::sync::Arc;

use bumpalo::Bump;
use self_cell::{MutBorrow, self_cell};

use crate::format::{Format, Parsed};
use crate::merge::Part;
use crate::snapshot::Content;

pub(super) const KEPT_BYTES: usize = 64 << 10;

self_cell!(
    struct Tree {
        owner: MutBorrow<(Content, Bump)>,
        #[covariant]
        dependent: Parsed,
    }
);

/// The trees of one file's parts, in their order: all of them, or none.
#[derive(Clone, Default)]
pub(super) struct Trees {
    trees: Vec<Arc<Tree>>,
    bytes: usize,
}

impl Trees {
    /// Parses `parts`, unless they have more than `room` bytes or one is invalid.
    ///
    /// `before` are the file's last parts and their trees, in the same format. Each node has its part's index,
    /// so a tree serves again only in the same place.
    pub(super) fn of(parts: &[Part], format: Format, before: Option<(&[Part], &Self)>, room: usize) -> Self {
        let bytes = parts.iter().map(|part| part.content.len()).sum();
        if bytes > room || !format.has_settings() {
            return Self::default();
        }
        let tree = |(part, index): (&Part, u16)| {
            let known = before.and_then(|(parts, old)| {
                parts.get(usize::from(index)).zip(old.trees.get(usize::from(index)))
            });
            if let Some((_, tree)) = known.filter(|(old, _)| old.content == part.content) {
                return Some(Arc::clone(tree));
            }
            let parsed = Tree::try_new(MutBorrow::new((part.content.clone(), Bump::new())), |owner| {
                let (content, arena) = owner.borrow_mut();
                format.parse(content.expose(), index, arena)
            });
            parsed.ok().map(Arc::new)
        };
        let trees: Option<Vec<Arc<Tree>>> = parts.iter().zip(0..=u16::MAX).map(tree).collect();
        trees.map_or_else(Self::default, |trees| Self { trees, bytes })
    }

    pub(super) fn get(&self, index: u16) -> Option<&Parsed<'_>> {
        self.trees.get(usize::from(index)).map(|tree| tree.borrow_dependent())
    }

    /// How much text they were made from.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl fmt::Debug for Trees {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generation::{Generation, regenerate};
    use crate::layer::Layer;
    use crate::snapshot::{Kind, Object, ObjectId};

    fn after(old: &Generation, files: &[(&str, &str)]) -> Generation {
        let layer = |(index, (file, text)): (usize, &(&str, &str))| {
            let object = Object::new(ObjectId::new(Kind::ConfigMap, "shop", &format!("l{index}")));
            Layer::read(&Arc::new(object.with_file(file, *text)), &mut Vec::new()).unwrap()
        };
        regenerate(&Vec::from_iter(files.iter().enumerate().map(layer)), old).unwrap()
    }

    #[test]
    fn an_edit_parses_only_the_layer_that_it_is_in() {
        let old = after(&Generation::default(), &[("app.yaml", "a: 1"), ("app.yaml", "b: 1")]);
        let new = after(&old, &[("app.yaml", "a: 1"), ("app.yaml", "b: 2")]);
        let [old, new] = [&old, &new].map(|all| &all.files["app.yaml"].recipe.as_ref().unwrap().trees.trees);
        assert_eq!([0, 1].map(|index| Arc::ptr_eq(&old[index], &new[index])), [true, false]);
    }

    #[test]
    fn no_order_of_edits_keeps_more_than_the_bound_and_room_that_is_freed_is_used_again() {
        let [one, two] = ["1", "2"].map(|digit| format!("key: {}", digit.repeat(KEPT_BYTES * 2 / 3)));
        let mut generation = Generation::default();
        for (files, expected) in [
            (&[("a.bin", &*one), ("c.yaml", &one)][..], &["c.yaml"][..]),
            (&[("b.yaml", &one), ("c.yaml", &one)], &["c.yaml"]),
            (&[("b.yaml", &two), ("c.yaml", &two)], &["c.yaml"]),
            (&[("b.yaml", &two), ("c.yaml", "small: 1")], &["c.yaml"]),
            (&[("b.yaml", &one), ("c.yaml", "small: 1")], &["b.yaml", "c.yaml"]),
        ] {
            generation = after(&generation, files);
            let kept = generation.files.iter().filter(|(_, file)| file.kept_bytes() > 0);
            assert_eq!(Vec::from_iter(kept.map(|(path, _)| path)), expected);
        }
    }
}
