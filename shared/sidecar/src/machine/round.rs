//! One search for files that may be written, and the checker's verdicts, which outlast it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use laminate_merge::generation::{Generation, Limits};
use laminate_merge::isolation::{Attempt, BOUND, Search, SetAside};
use laminate_merge::layer::Layer;
use laminate_merge::pipeline;
use laminate_model::Problem;

use crate::check::Verdict;
use crate::record::{Digest, Record};

/// It keeps to the layers that it began with, so that a stream of changes cannot keep it from ending.
#[derive(Debug)]
pub(super) struct Round {
    pub search: Search,
    /// Every layer that is selected.
    pub layers: Vec<(Layer, Digest)>,
    /// It only gives refused layers another chance, and so yields to any change.
    pub is_retry: bool,
    /// Whether it leaves out layers that were refused before, so that the others need not wait for them.
    pub skips: bool,
    /// The files that it has had a verdict on.
    pub seen: BTreeSet<Digest>,
    pub has_killed: bool,
    /// The last attempt that merged.
    last: Option<(Attempt, Arc<Generation>)>,
}

#[derive(Debug)]
pub(super) enum Step {
    Check(Digest, Arc<Generation>),
    Done(Result<(Arc<Generation>, Vec<Layer>), Vec<Problem>>, Vec<SetAside>),
}

/// What a round needs of the agent.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub limits: Limits,
    pub on_disk: &'a Generation,
    pub record: &'a Record,
    pub verdicts: &'a BTreeMap<Digest, Verdict>,
    /// Where the checker's output is.
    pub output: &'a str,
}

impl Round {
    pub fn new(search: Search, layers: Vec<(Layer, Digest)>, is_retry: bool, skips: bool) -> Self {
        Self { search, layers, is_retry, skips, seen: BTreeSet::new(), has_killed: false, last: None }
    }

    /// Merges until there is a decision, or files that the checker has yet to see.
    pub fn advance(&mut self, context: Context<'_>) -> Step {
        loop {
            let attempt = match self.search.decide() {
                Ok(decision) => {
                    self.search.forget_tries();
                    let files =
                        |attempt: Attempt| Ok((self.merge(&attempt, context)?, self.search.layers(&attempt)));
                    return Step::Done(decision.outcome.and_then(files), decision.set_aside);
                }
                Err(attempt) => attempt,
            };
            let files = match self.merge(&attempt, context) {
                Ok(files) if attempt.needs_check => files,
                outcome => {
                    self.search.record(attempt, outcome.map(drop), 1);
                    continue;
                }
            };
            let digest = context.record.of_files(&files);
            let verdict = match context.verdicts.get(&digest) {
                _ if context.record.fatal.contains(&digest) => &Verdict::KilledContainer,
                None if context.record.checked == Some(digest) => &Verdict::Accepted,
                None => return Step::Check(digest, files),
                Some(verdict) => verdict,
            };
            self.seen.insert(digest);
            self.has_killed |= *verdict == Verdict::KilledContainer;
            // A dead container makes the pod unready, so nothing more is tried.
            let cost = if *verdict == Verdict::KilledContainer { BOUND } else { 2 };
            self.search.record(
                attempt,
                verdict.problem(context.output).map_or(Ok(()), |problem| Err(vec![problem])),
                cost,
            );
        }
    }

    fn merge(&mut self, attempt: &Attempt, context: Context<'_>) -> Result<Arc<Generation>, Vec<Problem>> {
        if let Some((_, files)) = self.last.take().filter(|(last, _)| last == attempt) {
            return Ok(Arc::clone(&self.last.insert((attempt.clone(), files)).1));
        }
        let limits = self.search.within(attempt, context.limits);
        let files = Arc::new(pipeline::merge(&self.search.layers(attempt), limits, context.on_disk)?);
        Ok(Arc::clone(&self.last.insert((attempt.clone(), files)).1))
    }
}
