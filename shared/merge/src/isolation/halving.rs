//! Adds suspects to a set that passes, and halves each group that fails. This needs no error to name a layer.

use std::collections::BTreeMap;

use laminate_model::Reason;

use super::{Attempt, Choice, Isolable, Progress, Search, Standing};

impl Search {
    /// `suspects` in units, each where its first one stood. A layer that is no replica is a unit by itself.
    pub(super) fn by_team(&self, suspects: &[usize]) -> Vec<Vec<usize>> {
        let (mut units, mut places) = (Vec::<Vec<usize>>::new(), BTreeMap::new());
        for index in suspects {
            let Isolable { team, standing, .. } = &self.suspects[*index];
            let next = units.len();
            let place = team
                .as_ref()
                .map_or(next, |team| *places.entry((team, *standing == Standing::InForce)).or_insert(next));
            units.resize_with(next.max(place + 1), Vec::new);
            units[place].push(*index);
        }
        units
    }

    /// Adds to `good` the units that pass whole. Those of several layers that do not are left in `failed`.
    pub(super) fn add_teams(
        &self,
        good: &mut Progress,
        units: &[Vec<usize>],
        wanted: &[Choice],
        failed: &mut Vec<Vec<usize>>,
    ) -> Result<(), Attempt> {
        let all = units.concat();
        if all.len() == units.len() {
            return self.add(good, &all, wanted);
        }
        let mut choices = good.choices.clone();
        all.iter().for_each(|index| choices[*index] = wanted[*index]);
        match self.test(&choices, false)? {
            Some(Ok(())) => good.choices = choices,
            None => {}
            Some(Err(_)) if units.len() == 1 => failed.push(all),
            Some(Err(_)) => {
                let (first, second) = units.split_at(units.len() / 2);
                self.add_teams(good, first, wanted, failed)?;
                self.add_teams(good, second, wanted, failed)?;
            }
        }
        Ok(())
    }

    /// Adds as many of `group` to `good` as pass, each at its `wanted` version.
    pub(super) fn add(&self, good: &mut Progress, group: &[usize], wanted: &[Choice]) -> Result<(), Attempt> {
        let mut choices = good.choices.clone();
        group.iter().for_each(|index| choices[*index] = wanted[*index]);
        match (self.test(&choices, false)?, group) {
            (Some(Ok(())), _) => good.choices = choices,
            (None, _) | (_, []) => {}
            (Some(Err(problems)), &[index]) => {
                let suspect = &self.suspects[index];
                good.causes[index] = good.causes[index].take().or_else(|| suspect.cause(problems));
                choices[index] = suspect.fallback();
                if good.choices[index] == Choice::Out
                    && choices[index] == Choice::Previous
                    && self.test(&choices, false)? == Some(Ok(()))
                {
                    good.choices = choices;
                }
            }
            (Some(Err(_)), _) => {
                let (first, second) = group.split_at(group.len() / 2);
                self.add(good, first, wanted)?;
                self.add(good, second, wanted)?;
            }
        }
        Ok(())
    }

    /// Tries each of `suspects` once more that may have been tried without a layer that it needs.
    pub(super) fn add_again(
        &self,
        good: &mut Progress,
        suspects: impl IntoIterator<Item = usize>,
        wanted: &[Choice],
    ) -> Result<(), Attempt> {
        for index in suspects {
            let reason = good.causes[index].as_ref().map(|cause| cause.reason);
            if matches!(reason, Some(Reason::MissingLayer | Reason::Rejected | Reason::Schema)) {
                self.add(good, &[index], wanted)?;
            }
        }
        Ok(())
    }

    /// The first choice that passes among `wanted` without a half, a quarter or an eighth of it, the newest first.
    pub(super) fn without_a_part(&self, wanted: &[Choice]) -> Result<Option<Vec<Choice>>, Attempt> {
        let present: Vec<usize> = (0..wanted.len()).filter(|index| wanted[*index] != Choice::Out).collect();
        for part in
            [2, 4, 8].into_iter().flat_map(|parts| present.rchunks(present.len().div_ceil(parts).max(1)))
        {
            let mut choices = wanted.to_vec();
            part.iter().for_each(|index| choices[*index] = Choice::Out);
            if self.test(&choices, false)? == Some(Ok(())) {
                return Ok(Some(choices));
            }
        }
        Ok(None)
    }
}
