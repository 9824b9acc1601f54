//! Parsed parts that outlive their merge, so that an edit to one layer of a file parses that layer alone.
//!
//! Parsing is most of a merge, but a tree takes several times the memory of its text. So a generation
//! keeps only [`KEPT_BYTES`] of trees, which is all of a usual pod's.

use std::fmt;
use std::sync::Arc;

use bumpalo::Bump;
use laminate_model::Content;
use self_cell::{MutBorrow, self_cell};

use crate::budget::{Account, Budget};
use crate::format::{Flaw, Format, Parsed};
use crate::rules::Part;

pub(super) const KEPT_BYTES: usize = 512 << 10;

self_cell!(
    struct Cell {
        owner: MutBorrow<(Content, Bump)>,
        #[covariant]
        dependent: Parsed,
    }
);

struct Tree {
    cell: Cell,
    /// The memory that it takes, which with YAML's `<<` has no proportion to its text.
    bytes: usize,
}

impl Tree {
    fn parse(part: &Part, index: u16, format: Format, budget: &Budget) -> Result<Self, Flaw> {
        let mut bytes = 0;
        let cell = Cell::try_new(MutBorrow::new((part.content.clone(), Bump::new())), |owner| {
            let (content, arena) = owner.borrow_mut();
            let parsed = format.parse(content.expose(), index, arena, budget);
            parsed.inspect(|parsed| bytes = arena.allocated_bytes() + size_of_val(&*parsed.flaws))
        })?;
        Ok(Self { cell, bytes })
    }
}

/// The trees of a file's first parts, in their order.
#[derive(Clone, Default)]
pub(super) struct Trees(Vec<Arc<Tree>>);

impl Trees {
    /// Parses `parts` until one is invalid or `room` is used up. The last tree may not fit: it is there for the
    /// merge at hand, and [`Trees::trim`] drops it.
    ///
    /// `before` are the file's last parts and their trees, in the same format. Each node has its part's index,
    /// so a tree serves again only in the same place.
    pub(super) fn of(
        parts: &[Part],
        format: Format,
        before: Option<(&[Part], &Self)>,
        mut room: usize,
        budget: &Budget,
    ) -> Self {
        let mut known = before.into_iter().flat_map(|(parts, old)| parts.iter().zip(&old.0));
        let tree = |(part, index): (&Part, u16)| {
            if room == 0 || part.content.len() > room || !format.has_settings() || part.setting.is_some() {
                return None;
            }
            budget.charge_to(Account::Part(index.into()));
            let tree = match known.next().filter(|(old, _)| old.content == part.content) {
                Some((_, tree)) => {
                    tree.cell.borrow_dependent().charge_again(budget);
                    Arc::clone(tree)
                }
                None => Arc::new(Tree::parse(part, index, format, budget).ok()?),
            };
            room = room.saturating_sub(tree.bytes);
            Some(tree)
        };
        Self(parts.iter().zip(0..=u16::MAX).map_while(tree).collect())
    }

    pub(super) fn trim(&mut self, room: usize) {
        if self.bytes() > room {
            self.0.pop();
        }
    }

    pub(super) fn get(&self, index: u16) -> Option<&Parsed<'_>> {
        self.0.get(usize::from(index)).map(|tree| tree.cell.borrow_dependent())
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.iter().map(|tree| tree.bytes).sum()
    }
}

impl fmt::Debug for Trees {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

#[cfg(test)]
mod tests {
    use laminate_model::{Kind, Object, ObjectId};

    use super::*;
    use crate::generate;
    use crate::generation::Generation;
    use crate::layer::Layer;
    use crate::tree::Node;

    fn after(old: &Generation, files: &[(&str, &str)]) -> Generation {
        let layer = |(index, (file, text)): (usize, &(&str, &str))| {
            let object = Object::new(ObjectId::new(Kind::ConfigMap, "shop", &format!("l{index}")));
            Layer::read(&Arc::new(object.with_file(file, *text)), &mut Vec::new()).unwrap()
        };
        generate(&Vec::from_iter(files.iter().enumerate().map(layer)), Default::default(), old).unwrap()
    }

    #[test]
    fn an_edit_parses_only_the_layer_that_it_is_in() {
        let old = after(&Generation::default(), &[("app.yaml", "a: 1"), ("app.yaml", "b: 1")]);
        let new = after(&old, &[("app.yaml", "a: 1"), ("app.yaml", "b: 2")]);
        let [old, new] = [&old, &new].map(|all| &all.files["app.yaml"].inputs.as_ref().unwrap().trees.0);
        assert_eq!([0, 1].map(|index| Arc::ptr_eq(&old[index], &new[index])), [true, false]);
    }

    fn kept(generation: &Generation) -> Vec<&str> {
        let kept = generation.files.iter().filter(|(_, file)| file.kept_bytes() > 0);
        kept.map(|(path, _)| path.as_str()).collect()
    }

    #[test]
    fn no_order_of_edits_keeps_more_than_the_bound_and_room_that_is_freed_is_used_again() {
        let items = KEPT_BYTES * 2 / 3 / size_of::<Node<'_>>();
        let [one, two] = ["- 1\n", "- 2\n"].map(|item| item.repeat(items));
        let mut generation = Generation::default();
        for (files, expected) in [
            (&[("a.bin", &*one), ("c.yaml", &one)][..], &["c.yaml"][..]),
            (&[("b.yaml", &one), ("c.yaml", &one)], &["c.yaml"]),
            (&[("b.yaml", &two), ("c.yaml", &two)], &["c.yaml"]),
            (&[("b.yaml", &two), ("c.yaml", "small: 1")], &["c.yaml"]),
            (&[("b.yaml", &one), ("c.yaml", "small: 1")], &["b.yaml", "c.yaml"]),
        ] {
            generation = after(&generation, files);
            assert_eq!(kept(&generation), expected);
        }
    }

    #[test]
    fn a_file_whose_trees_do_not_all_fit_keeps_those_that_do() {
        let text = "- 1\n".repeat(KEPT_BYTES * 2 / 5 / size_of::<Node<'_>>());
        let generation = after(&Generation::default(), &[("app.yaml", text.as_str()); 4]);
        assert_eq!(generation.files["app.yaml"].inputs.as_ref().unwrap().trees.0.len(), 2);
    }

    #[test]
    fn a_small_text_with_a_large_tree_is_not_kept() {
        let defaults: String = (0..100).map(|key| format!("k{key}: 1, ")).collect();
        let users: String = (0..100).map(|user| format!("s{user}: {{<<: *all}}\n")).collect();
        let text = format!("all: &all {{{defaults}}}\n{users}");
        assert_eq!(
            kept(&after(&Generation::default(), &[("a.yaml", "a: 1"), ("b.yaml", &text)])),
            ["a.yaml"]
        );
    }
}
