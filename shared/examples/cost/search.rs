//! Breeds cases from the costliest so far.

use fastrand::Rng;
use laminate_merge::memory;

use super::cases::{Bounds, Case, Crowd, Plan, Pod, Run};
use super::pieces::{Format, OPTIONS, Piece, SCHEMAS, SCOPES};

/// Keeps the costliest cases by each measure, and breeds from them. Those that merge are kept apart, since they
/// alone go on to a diff, and refusals would crowd them out.
pub struct Search {
    format: &'static Format,
    size: usize,
    rng: Rng,
    best: [[Vec<(f64, Case)>; 3]; 2],
}

impl Search {
    /// Under the default limit, a layer has the 1 MiB that an API server accepts. Under another, its share of that.
    pub fn new(format: &'static Format, limit: u64, seed: u64) -> Self {
        let size = memory::allowance(limit).bytes / 116;
        Self { format, size, rng: Rng::with_seed(seed), best: Default::default() }
    }

    pub fn next(&mut self) -> Case {
        let parents = &self.best[self.rng.usize(..2)][self.rng.usize(..3)];
        let Some((_, mut case)) = self.rng.choice(parents).cloned().filter(|_| self.rng.bool()) else {
            let layers = [self.plan(), self.plan()];
            return Case {
                format: self.format.name.to_owned(),
                size: self.size,
                layers,
                pod: self.pod(),
                crowd: self.crowd(),
            };
        };
        let (other, plan) = (self.plan(), &mut case.layers[usize::from(self.rng.u8(..3) == 0)]);
        let (at, run) = (self.rng.usize(..plan.runs.len()), other.runs[0].clone());
        match self.rng.u8(..11) {
            0 => plan.options = other.options,
            1 => plan.weight = other.weight,
            2 => (plan.files, plan.folders) = (other.files, other.folders),
            3 => plan.runs.insert(at, run),
            4 => plan.runs[at] = run,
            5 => plan.runs[at] = Run { piece: plan.runs[at].piece.clone(), ..run },
            6 => plan.bounds = other.bounds,
            7 => case.pod = self.pod(),
            8 => case.crowd = self.crowd(),
            // Just under the budget is where most is done.
            _ => plan.runs[at].share = (plan.runs[at].share * (0.6 + self.rng.f64() * 0.9)).min(1.0),
        }
        case
    }

    pub fn judge(&mut self, case: Case, shares: [f64; 3], merged: bool) {
        for (best, share) in self.best[usize::from(merged)].iter_mut().zip(shares) {
            best.push((share, case.clone()));
            best.sort_by(|a, b| b.0.total_cmp(&a.0));
            best.truncate(6);
        }
    }

    fn pod(&mut self) -> Pod {
        Pod {
            values: [1, 256].get(self.rng.usize(..12)).copied().unwrap_or(0),
            setting: ["v#", "a.v#", "l[#]", "l[name=#].v"][self.rng.usize(..4)].to_owned(),
            isolate: self.rng.u8(..8) == 0,
        }
    }

    fn crowd(&mut self) -> Crowd {
        let copies = [30, 300, 1_990].get(self.rng.usize(..12)).copied().unwrap_or(0);
        Crowd {
            copies: copies.min(self.size / 500),
            ranked: self.rng.bool(),
            long_names: self.rng.bool(),
            siblings: self.rng.u8(..3) == 0,
        }
    }

    fn plan(&mut self) -> Plan {
        let runs = (0..self.rng.usize(1..4)).map(|_| self.run(self.format.pieces)).collect();
        let options = if self.rng.bool() { self.run(OPTIONS) } else { self.run(&OPTIONS[..1]) };
        let files = [1, 1, 1, 1, 8, 300, 9_000, 100_000][self.rng.usize(..8)];
        let bounds = match self.rng.u8(..8) {
            0 => Some(Bounds::Scope(self.run(SCOPES))),
            1 | 2 => Some(Bounds::Schema(self.run(SCHEMAS))),
            _ => None,
        };
        Plan {
            runs,
            options,
            bounds,
            weight: Some(self.rng.i32(-1..=2)).filter(|weight| *weight < 2),
            files,
            folders: [0, 0, 0, 400][self.rng.usize(..4)],
        }
    }

    fn run(&mut self, pieces: &[Piece]) -> Run {
        let (name, depth) =
            ([1, 30, 500, 1_000, 20_000][self.rng.usize(..5)], [1, 5, 12, 70, 95][self.rng.usize(..5)]);
        let share = [1.0, 0.5, 0.1, 0.01, 0.001][self.rng.usize(..5)];
        Run { piece: pieces[self.rng.usize(..pieces.len())].map(str::to_owned), share, name, depth }
    }
}
