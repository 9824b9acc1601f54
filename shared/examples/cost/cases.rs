//! Layers as plans that repeat small pieces of a format, and a search among them for the costliest.

use std::fmt;

use fastrand::Rng;
use laminate_shared::model::{Kind, Object, ObjectId, annotation, label};
use serde::{Deserialize, Serialize};

use super::pieces::{FORMATS, Format, OPTIONS, Piece, SCHEMA_NESTING, SCHEMAS, SCOPES};

/// One of the pieces, repeated up to that share of the size that a layer may have.
#[derive(Clone, Serialize, Deserialize)]
struct Run {
    piece: [String; 3],
    share: f64,
    name: usize,
    depth: usize,
}

#[derive(Clone, Serialize, Deserialize)]
struct Plan {
    runs: Vec<Run>,
    options: Run,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    bounds: Option<Bounds>,
    /// `None` for the base.
    weight: Option<i32>,
    /// How many files it is cut into, and how many folders deep they are.
    files: usize,
    folders: usize,
}

/// A scope makes its layer a team's, with no options. A schema makes its layer a policy.
#[derive(Clone, Serialize, Deserialize)]
enum Bounds {
    Scope(Run),
    Schema(Run),
}

/// One costly layer, with a small one below or above it. It is shown as JSON, and can be read from that.
#[derive(Clone, Serialize, Deserialize)]
pub struct Case {
    format: String,
    /// The most bytes of one layer.
    size: usize,
    layers: [Plan; 2],
}

impl Run {
    fn text(&self, nesting: [&str; 2], size: usize, version: usize) -> String {
        let fill = |text: &str, number: usize, out: &mut String| {
            for c in text.chars() {
                match c {
                    '$' => out.push('#'),
                    '#' => out.push_str(&format!("{number:x}")),
                    '+' => out.push_str(&format!("{:x}", number + 1)),
                    '~' => out.push_str(&version.to_string()),
                    '@' => out.push_str(&"a".repeat(self.name)),
                    '%' => out.push_str(&"a.".repeat(self.name.min(self.depth * 6))),
                    '^' => out.push_str(&spelling(number, version)),
                    '<' | '>' if !text.contains("<<") => {
                        out.push_str(&nesting[usize::from(c == '>')].repeat(self.depth))
                    }
                    _ => out.push(c),
                }
            }
        };
        let ([head, body, tail], mut out, mut number) = (&self.piece, String::new(), 0);
        fill(head, self.depth, &mut out);
        while !body.is_empty() && (out.len() as f64) < size as f64 * self.share {
            fill(body, number, &mut out);
            number += 1;
        }
        fill(tail, number, &mut out);
        out
    }
}

/// One setting of twenty segments, nested wherever `number` has a bit.
fn spelling(number: usize, version: usize) -> String {
    let steps: String = (0..20).map(|bit| if number >> bit & 1 == 1 { "\":{\"a" } else { ".a" }).collect();
    format!("\"a{steps}\":{version}{}", "}".repeat(number.count_ones() as usize))
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl Case {
    pub fn objects(&self, version: usize) -> Vec<Object> {
        let nesting = FORMATS.iter().find(|own| own.name == self.format).map_or([""; 2], |own| own.nesting);
        let object = |(index, plan): (usize, &Plan)| {
            let size = if index == 0 { self.size } else { self.size / 16 };
            let shares: f64 = plan.runs.iter().map(|run| run.share).sum();
            let each = (size as f64 / shares.max(1.0)) as usize / plan.files;
            let body: String = plan.runs.iter().map(|run| run.text(nesting, each, version)).collect();
            let text = match &*self.format {
                "json" | "dotnet" => format!("{{{body}\"z\":1}}"),
                "yaml" | "spring" => format!(
                    "m: &m {{a: 1, b: 1}}\nd: &d {{{}: 1}}\ns: &s x\n{body}",
                    ".".repeat(plan.options.name.min(900))
                ),
                _ => body,
            };
            let mut object = Object::new(ObjectId::new(Kind::ConfigMap, "", &format!("layer-{index}")))
                .with_label(label::STACK, "s")
                .with_annotation(annotation::DIR, &"d/".repeat(self.layers[0].folders));
            let options = plan.options.text(nesting, size / 4, 0);
            // No extension stands for these, so each layer declares them.
            let declared = format!("'*.{0}': {{format: {0}}}\n", self.format);
            let is_declared = FORMATS[6..].iter().any(|format| format.name == self.format);
            let options = if is_declared { declared + &options } else { options };
            let (name, value, weight) = match &plan.bounds {
                Some(Bounds::Scope(run)) => (annotation::SCOPE, run.text(nesting, size / 4, 0), Some(1)),
                Some(Bounds::Schema(run)) => {
                    let schema = format!("{{{}\"title\":\"\"}}", run.text(SCHEMA_NESTING, size / 4, 0));
                    object = object
                        .with_annotation(annotation::SCHEMA, "*=bounds.json")
                        .with_file("bounds.json", schema);
                    (annotation::MERGE, options, Some(-1))
                }
                None => (annotation::MERGE, options, plan.weight),
            };
            object = object.with_annotation(name, &value);
            if let Some(weight) = weight {
                object = object.with_annotation(annotation::WEIGHT, &weight.to_string());
            }
            let files = plan.files.min(size / (text.len() + 16)).max(1);
            (0..files)
                .fold(object, |object, file| object.with_file(&format!("{file}.{}", self.format), &*text))
        };
        self.layers.iter().enumerate().map(object).collect()
    }
}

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
        let size = laminate_shared::render::memory::allowance(limit).bytes / 116;
        Self { format, size, rng: Rng::with_seed(seed), best: Default::default() }
    }

    pub fn next(&mut self) -> Case {
        let parents = &self.best[self.rng.usize(..2)][self.rng.usize(..3)];
        let Some((_, mut case)) = self.rng.choice(parents).cloned().filter(|_| self.rng.bool()) else {
            let layers = [self.plan(), self.plan()];
            return Case { format: self.format.name.to_owned(), size: self.size, layers };
        };
        let (other, plan) = (self.plan(), &mut case.layers[usize::from(self.rng.u8(..3) == 0)]);
        let (at, run) = (self.rng.usize(..plan.runs.len()), other.runs[0].clone());
        match self.rng.u8(..9) {
            0 => plan.options = other.options,
            1 => plan.weight = other.weight,
            2 => (plan.files, plan.folders) = (other.files, other.folders),
            3 => plan.runs.insert(at, run),
            4 => plan.runs[at] = run,
            5 => plan.runs[at] = Run { piece: plan.runs[at].piece.clone(), ..run },
            6 => plan.bounds = other.bounds,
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
