//! Where layers of one weight disagree, and whether a stronger layer overrides them both.

use laminate_model::{Problem, Reason, annotation};

use super::writes::Role;
use super::{Merge, SlotId, WriteId};
use crate::format::is_indivisible;
use crate::options::annotation_for;
use crate::tree::{ListRule, Node, Style, Value};

pub(super) struct Conflict<'a> {
    /// The first claim, then those that disagree with it.
    claims: Vec<WriteId<'a>>,
    /// Where a value and a map want one key: the map's slot.
    map: Option<SlotId<'a>>,
    /// The writes from here on can settle it.
    stronger_from: Option<WriteId<'a>>,
    is_settled: bool,
}

impl<'a> Conflict<'a> {
    fn over_value(claims: Vec<WriteId<'a>>) -> Self {
        Self { claims, map: None, stronger_from: None, is_settled: false }
    }

    pub(super) fn over_key(value: WriteId<'a>, map: WriteId<'a>, slot: SlotId<'a>) -> Self {
        Self { map: Some(slot), ..Self::over_value(vec![value, map]) }
    }
}

impl<'a> Merge<'a> {
    /// Compares the claims that this round made on each name.
    pub(super) fn find_conflicts(&mut self) {
        let (start, end) = (self.round.start, self.writes.next_id());
        let budget = self.context.budget;
        for id in start.until(end).take_while(|_| !budget.is_spent()) {
            let write = &self.writes[id];
            if write.earlier.is_some_and(|earlier| earlier >= start)
                && self.names[write.name].claims == Some(id)
            {
                let mut claims: Vec<_> = self.chain(Some(id)).take_while(|claim| *claim >= start).collect();
                claims.sort_unstable_by_key(|claim| (self.layer(*claim), !self.is_decisive(*claim), *claim));
                self.compare(&claims);
            }
        }
        for conflict in
            self.conflicts.iter_mut().rev().take_while(|conflict| conflict.stronger_from.is_none())
        {
            conflict.stronger_from = Some(end);
        }
    }

    /// `claims` are on one name, by layer.
    fn compare(&mut self, claims: &[WriteId<'a>]) {
        let by_layer: Vec<_> = claims.chunk_by(|a, b| self.layer(*a) == self.layer(*b)).collect();
        for of_layer in &by_layer {
            let is_second_value =
                |claim: &&WriteId<'a>| self.is_decisive(**claim) && !self.agree(of_layer[0], **claim, true);
            if let Some(second) = of_layer.iter().skip(1).find(is_second_value) {
                let message = "this layer gives the setting twice, in two spellings with different values";
                let remedy = match self.context.dialect.fold {
                    None => {
                        "keep one or, if the app tells them apart, give the file the merge option `dots: literal`"
                    }
                    Some(_) => {
                        "keep one or, if the app tells them apart, give the file the `format` of its extension"
                    }
                };
                self.report(
                    Problem::error(Reason::Duplicate, message, remedy),
                    of_layer[0],
                    &[of_layer[0], *second],
                );
            }
        }
        let words = || by_layer.iter().map(|of_layer| of_layer[0]);
        let removal = || words().find(|claim| self.writes[*claim].role.is_removal());
        let Some(first) = removal().or_else(|| words().find(|claim| self.is_decisive(*claim))) else {
            return;
        };
        let mut claims: Vec<_> =
            words().filter(|other| *other != first && !self.agree(first, *other, false)).collect();
        if !claims.is_empty() {
            claims.insert(0, first);
            // Two are named in their layers' order. Of more, the one that disagrees with all stays first.
            if let [_, _] = claims[..] {
                claims.sort_by_key(|claim| self.layer(*claim));
            }
            self.conflicts.push(Conflict::over_value(claims));
        }
    }

    /// A bare key and an empty map ask only that the key be there.
    pub(super) fn is_decisive(&self, claim: WriteId<'a>) -> bool {
        !matches!(self.writes[claim].role, Role::Bare | Role::Map)
    }

    fn agree(&self, a: WriteId<'a>, b: WriteId<'a>, is_one_layer: bool) -> bool {
        let (a, b) = (&self.writes[a], &self.writes[b]);
        match (a.role, b.role) {
            (x, y) if x.is_removal() || y.is_removal() => x.is_removal() == y.is_removal(),
            (Role::Bare | Role::Map, _) | (_, Role::Bare | Role::Map) => true,
            (x, y) => x == y && (x.is_list() && !is_one_layer || a.node.same_value(b.node)),
        }
    }

    /// Marks the conflicts that a stronger layer has overridden. Only later layers can still override the rest.
    pub(super) fn mark_overridden_conflicts(&mut self) {
        let mut conflicts = std::mem::take(&mut self.conflicts);
        for conflict in conflicts.iter_mut().take_while(|_| !self.is_spent()) {
            conflict.is_settled = conflict.is_settled || self.is_overridden(conflict);
            conflict.stronger_from = Some(self.writes.next_id());
        }
        self.conflicts = conflicts;
    }

    fn is_overridden(&self, conflict: &Conflict<'a>) -> bool {
        let is_stronger = |id: &WriteId<'a>| conflict.stronger_from.is_some_and(|from| *id >= from);
        let name = &self.names[self.writes[conflict.claims[0]].name];
        let mut stronger = self.chain(name.claims).take_while(is_stronger);
        match conflict.map {
            None => stronger.any(|claim| self.is_decisive(claim) && !self.writes[claim].role.is_list()),
            Some(map) if self.slots[map].is_live => {
                name.map_writes.as_ref().is_some_and(is_stronger) && self.all_values(map, &is_stronger)
            }
            Some(_) => true,
        }
    }

    fn all_values(&self, slot: SlotId<'a>, test: &dyn Fn(&WriteId<'a>) -> bool) -> bool {
        match self.children(slot).as_slice() {
            [] => test(&self.slots[slot].winner),
            children => children.iter().all(|child| self.all_values(*child, test)),
        }
    }

    /// A lower weight drops the other layer's value. So where both values could be kept, that comes first.
    fn remedy_for(&self, claims: &[WriteId<'a>]) -> String {
        let are_all = |test: fn(&Node<'_>) -> bool| {
            claims
                .iter()
                .all(|claim| self.writes[*claim].role == Role::Value && test(self.writes[*claim].node))
        };
        let list = |rule: ListRule| self.annotation(claims[0], &rule);
        if matches!(self.writes[claims[0]].node.value, Value::Bytes(text) if !is_indivisible(self.context.file, text))
        {
            let concat = annotation_for(self.context.file, "format: concat");
            format!(
                "annotate the base or one of them with {concat} to join their text, or one of them with `{}: conf.d` to \
                 make it a file of its own; `format: raw` and a lower weight would drop the other's text",
                annotation::DIR
            )
        } else if are_all(|node| matches!(node.value, Value::List(_))) {
            format!(
                "to keep the items of both, annotate the base or one of them with {}, or with {} to keep repeats too",
                list(ListRule::Append),
                list(ListRule::Concatenate),
            )
        } else if are_all(|node| matches!(node.value, Value::List(_)) || node.style == Style::Repeatable) {
            format!(
                "if the app takes several such lines, annotate one with {}; otherwise make them agree",
                list(ListRule::Append)
            )
        } else {
            "make them agree, or give the one that should win a lower weight".to_owned()
        }
    }

    pub(super) fn report_conflicts(&mut self) {
        for Conflict { claims, map, is_settled, .. } in std::mem::take(&mut self.conflicts) {
            if self.is_spent() {
                return;
            }
            let message = if map.is_some() {
                "these have one weight, and want a value and a map at the same key"
            } else if claims.iter().any(|claim| self.writes[*claim].role.is_removal()) {
                "these layers have one weight, and one removes the setting that another gives"
            } else {
                "these layers have one weight, and give different values"
            };
            let remedy = self.remedy_for(&claims);
            let problem = match is_settled {
                true => Problem::warning(
                    Reason::Conflict,
                    format!("{message}, though a stronger layer decides it"),
                    remedy,
                ),
                false => Problem::error(Reason::Conflict, message, remedy),
            };
            self.report(problem, claims[0], &claims);
        }
    }
}
