//! Finds an anchored value that a stronger layer overrides while its aliases keep the old one.

use std::collections::HashMap;

use laminate_model::{Problem, Reason};

use super::writes::Role;
use super::{Merge, WriteId};
use crate::tree::Node;

/// An alias shares its anchor's text and members, so their address tells whether two nodes are one.
fn address(node: &Node<'_>) -> Option<usize> {
    match node.children() {
        [] => (!node.written.is_empty()).then(|| node.written.as_ptr().addr()),
        members => Some(members.as_ptr().addr()),
    }
}

impl<'a> Merge<'a> {
    pub(super) fn warn_of_stale_aliases(&mut self) {
        let budget = self.context.budget;
        if !self.context.has_aliases {
            return;
        }
        // For the first write of each value: the write that overrides it, if one does.
        let mut overridden: HashMap<usize, Option<(WriteId<'a>, WriteId<'a>)>> = HashMap::new();
        for id in self.writes.ids().take_while(|_| !budget.is_spent()) {
            let write = &self.writes[id];
            let Some(address) = address(write.node).filter(|_| write.role == Role::Value) else { continue };
            let differs = |last: &WriteId<'a>| {
                self.weight(*last) < self.weight(id)
                    && self.is_decisive(*last)
                    && !self.writes[self.author(*last)].node.same_value(write.node)
            };
            overridden.entry(address).or_insert_with(|| {
                budget.bytes(48);
                self.names[write.name].claims.filter(differs).map(|last| (id, last))
            });
        }
        let mut stale = Vec::new();
        for slot in self
            .slots
            .ids()
            .skip(1)
            .filter(|slot| self.slots[*slot].is_live && self.role_of(*slot) == Role::Value)
        {
            visit(self.writes[self.slots[slot].winner].node, &mut |node| {
                stale.extend(address(node).and_then(|address| overridden.get_mut(&address)?.take()));
            });
        }
        for (anchored, stronger) in stale {
            let message =
                "the first of these layers overrides an anchored value, and its aliases keep the old one";
            let remedy = "name the aliases' settings in that layer too, or write the value out";
            self.report(
                Problem::warning(Reason::StaleAlias, message, remedy),
                stronger,
                &[stronger, anchored],
            );
        }
    }
}

fn visit(node: &Node<'_>, found: &mut dyn FnMut(&Node<'_>)) {
    found(node);
    node.children().iter().for_each(|member| visit(member, found));
}
