//! Layers as plans that repeat small pieces of a format, and a search among them for the costliest.

use fastrand::Rng;
use laminate_shared::model::{Kind, Object, ObjectId, annotation, label};

/// A text to begin with, one to repeat, and one to end with. `#` is the repeat's number, `$` a comment's sign, `~` the value's version, `@` a
/// long name, `%` a name of many dots, `^` one of the many ways to nest a dotted name, and `<` and `>` deep nesting.
type Piece = [&'static str; 3];

pub struct Format {
    pub name: &'static str,
    nesting: [&'static str; 2],
    pieces: &'static [Piece],
}

const JSON: &[Piece] = &[
    ["", "\"k#\":~,", ""],
    ["", "\"a\":~,", ""],
    ["", "\"k#\":null,", ""],
    ["", "\"k#\":{},", ""],
    ["", "\"%k#\":~,", ""],
    ["", "\"k#%\":~,", ""],
    ["", "\"k#\":<~>,", ""],
    ["", "^,", ""],
    ["\"l\":[", "~,", "1],"],
    ["\"l\":[", "[],", "1],"],
    ["\"l\":[", "\"\\u0000#\",", "1],"],
    ["\"l\":[", "{\"name\":\"@#\",\"l\":[{\"name\":#,\"v\":~}]},", "{\"name\":0}],"],
    ["\"l\":[", "{\"name\":1},", "{}],"],
    ["\"@\":{", "\"k#\":[~],", "\"z\":1},"],
    ["\"@\":{", "\"k#\":{},", "\"z\":1},"],
    ["\"a\":<{", "\"k#\":~,", "\"z\":1}>,"],
    ["\"a\":<{", "\"k#\":null,", "\"z\":1}>,"],
    ["\"a\":null,", "\"a.k#\":~,", ""],
];

const YAML: &[Piece] = &[
    ["", "k#: ~0\n", ""],
    ["", "a:\n", ""],
    ["", "k#:\n", ""],
    ["", "k#: null\n", ""],
    ["", "%k#: ~0\n", ""],
    ["", "k#: <~0>\n", ""],
    ["", "k#: &a# ~0\n", ""],
    ["", "k#: !t@ ~0\n", ""],
    ["", "k#: *m\n", ""],
    ["", "L_[#].%a: ~0\n", ""],
    ["", "@[0][#]: *m\n", ""],
    ["", "k#: *d\n", ""],
    ["", "k#: *s\n", ""],
    ["", "k#: {<<: *m}\n", ""],
    ["", "? [*s, #]\n: ~0\n", ""],
    ["", "? <k#>\n: ~0\n", ""],
    ["", "---\nk1: ~0\n", ""],
    ["", "$\n", ""],
    ["m#: &m {", "k#: ~0, ", "}\n"],
    ["m#: &m {", "k#: *d, ", "}\n"],
    ["d#: &d {", "k#: *m, ", "}\n"],
    ["s#: &s \"", "\\0", "\"\n"],
    ["s#: &s [", "*m,", "]\n"],
    ["s#: &s |\n", " ~\n", ""],
    ["j#: {", "^, ", "}\n"],
    ["l: [", "~0,", "]\n"],
    ["l: [", "*s,", "]\n"],
    ["l: [", "{name: @#, l: [{name: #, v: ~0}]},", "]\n"],
    ["l:\n", "- ? a\n", ""],
    ["@:\n", " k#: {}\n", ""],
    ["@:\n", " k#: [~0]\n", ""],
    ["a: <[", "~0,", "\"\n \"]>\n"],
    ["a: <{", "k#: ~0,", "}>\n"],
    ["a: <{", "k#: null,", "}>\n"],
];

const TOML: &[Piece] = &[
    ["", "k#=~\n", ""],
    ["", "k#.%a=~\n", ""],
    ["", "%k#=~\n", ""],
    ["", "k#=<~>\n", ""],
    ["", "k#={}\n", ""],
    ["", "k#=[]\n", ""],
    ["", "k#={a.b.c=~}\n", ""],
    ["", "k#=[~]\n", ""],
    ["", "\n", ""],
    ["", "$\n", ""],
    ["", "[k#]\n", ""],
    ["", "[k#.%a]\n", ""],
    ["", "[[l]]\nname=#\n", ""],
    ["", "[[l]]\n[l.%a]\n", ""],
    ["", "[[l]]\n", ""],
    ["l=[", "~,", "]\n"],
    ["l=[", "[],", "]\n"],
    ["l=[", "{name='@#',v=~},", "]\n"],
    ["[@]\n", "k#=~\n", ""],
    ["[@.@.@]\n", "k#={}\n", ""],
    ["", "a.", "a=1\n"],
    ["", "=", ""],
    ["l=", "[", ""],
];

const LINES: &[Piece] = &[
    ["", "k#=~\n", ""],
    ["", "a=~\n", ""],
    ["", "a\n", ""],
    ["", "k#\n", ""],
    ["", "\n", ""],
    ["", "\r", ""],
    ["", "$---\nk1=~\n", ""],
    ["", "$\nk#=~\n", ""],
    ["", "%k#=~\n", ""],
    ["", "@#=~\n", ""],
    ["", "l[#]=~\n", ""],
    ["", "l[#].name=@#\n", ""],
    ["", "k#<=~\n", ""],
    ["", "a<[#]=~\n", ""],
    ["", "[k#]\n", ""],
    ["", "[k#]\na=~\n", ""],
    ["", "export k#\n", ""],
    ["", "k#=\\\n", ""],
    ["", "\u{feff}k#=~\n", ""],
    ["[@]\n", "k#=~\n", ""],
    ["a=", "\\\n", "\n"],
    ["a=\n", " b=~\n", ""],
    ["a=", "\\u0000", "\n"],
    ["a='", "~\n", "'\n"],
    ["", "[mysqld-1#]\na=~\n", ""],
    ["[server]\n", "k#=~\n", ""],
    ["[%@] ;\n", "k#=~\n", ""],
    ["", "[%#]\n", ""],
    ["[@@@@@@@@@@@@@@@@@@@@]\n", "a=~\n", ""],
    ["[@@@@@@@@@@@@@@@@@@@@]\na=\n", " [a]\n", ""],
    ["", "[a]\nk#=~\n", ""],
    ["", "Match #\na ~\n", ""],
    ["a=\n", " \"@#\"='~'\n", ""],
];

const CERTIFICATES: &[Piece] = &[
    ["", "-----BEGIN CERTIFICATE-----\nAAA~\n-----END CERTIFICATE-----\n", ""],
    ["", "-----BEGIN CERTIFICATE-----\n####\n-----END CERTIFICATE-----\n", ""],
    ["-----BEGIN CERTIFICATE-----\n", "AAA~\n", "-----END CERTIFICATE-----\n"],
    ["", "\r", ""],
];

pub const FORMATS: [Format; 12] = [
    Format { name: "yaml", nesting: ["{a: ", "}"], pieces: YAML },
    Format { name: "json", nesting: ["{\"a\":", "}"], pieces: JSON },
    Format { name: "toml", nesting: ["{a=", "}"], pieces: TOML },
    Format { name: "properties", nesting: ["[0]", ""], pieces: LINES },
    Format { name: "env", nesting: ["", ""], pieces: LINES },
    Format { name: "ini", nesting: ["", ""], pieces: LINES },
    Format { name: "pem", nesting: ["", ""], pieces: CERTIFICATES },
    Format { name: "spring", nesting: ["{a: ", "}"], pieces: YAML },
    Format { name: "dotnet", nesting: ["{\"a\":", "}"], pieces: JSON },
    Format { name: "php", nesting: ["(", ")"], pieces: LINES },
    Format { name: "mysql", nesting: ["skip-", ""], pieces: LINES },
    Format { name: "sshd", nesting: ["", ""], pieces: LINES },
];

const OPTIONS: &[Piece] = &[
    ["", "", ""],
    ["'*': {replace: [", "'*@#z',", "]}"],
    ["'*': {replace: [", "k#,", "'*']}"],
    ["'*': {replace: ['*'], documents: all}", "", ""],
    ["'*': {lists: {", "'*@#z': append,", "'*': append}}"],
    ["'*': {lists: {", "'*#': append,", "'*': {by: name}}}"],
    ["'*': {lists: {'*': {by: @}}}", "", ""],
    ["'*': {lists: {'*': append}, documents: all}", "", ""],
    ["'*': {lists: {'*': prepend}}", "", ""],
    ["'*': {lists: {'*': {by: [", "name,", "name]}}}"],
    ["'*': {dots: literal, documents: all}", "", ""],
    ["'*': {format: concat}", "", ""],
    ["", "'*@#z': {}\n", ""],
    ["", "'*?*#*': {replace: [a]}\n", ""],
    ["x: &o {replace: [@,@,@,a,a,a,a,a,a,a,a,a,a,a,a]}\n", "'*#*': *o\n", ""],
];

/// One of the pieces, repeated up to that share of the size that a layer may have.
#[derive(Debug, Clone)]
struct Run {
    piece: Piece,
    share: f64,
    name: usize,
    depth: usize,
}

#[derive(Debug, Clone)]
struct Plan {
    runs: Vec<Run>,
    options: Run,
    /// `None` for the base.
    weight: Option<i32>,
    /// How many files it is cut into, and how many folders deep they are.
    files: usize,
    folders: usize,
}

/// One costly layer, with a small one below or above it.
#[derive(Debug, Clone)]
pub struct Case {
    format: &'static str,
    nesting: [&'static str; 2],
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
        let ([head, body, tail], mut out) = (self.piece, String::new());
        fill(head, self.depth, &mut out);
        for number in 0.. {
            if body.is_empty() || out.len() as f64 >= size as f64 * self.share {
                break;
            }
            fill(body, number, &mut out);
        }
        fill(tail, 0, &mut out);
        out
    }
}

/// One setting of twenty segments, nested wherever `number` has a bit.
fn spelling(number: usize, version: usize) -> String {
    let steps: String = (0..20).map(|bit| if number >> bit & 1 == 1 { "\":{\"a" } else { ".a" }).collect();
    format!("\"a{steps}\":{version}{}", "}".repeat(number.count_ones() as usize))
}

impl Case {
    pub fn objects(&self, version: usize) -> Vec<Object> {
        let object = |(index, plan): (usize, &Plan)| {
            let size = if index == 0 { self.size } else { self.size / 16 };
            let shares: f64 = plan.runs.iter().map(|run| run.share).sum();
            let each = (size as f64 / shares.max(1.0)) as usize / plan.files;
            let body: String = plan.runs.iter().map(|run| run.text(self.nesting, each, version)).collect();
            let text = match self.format {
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
            let options = plan.options.text(self.nesting, size / 4, 0);
            // No extension stands for these, so each layer declares them.
            let declared = format!("'*.{0}': {{format: {0}}}\n", self.format);
            let is_declared = FORMATS[6..].iter().any(|format| format.name == self.format);
            object = object.with_annotation(
                annotation::MERGE,
                &(if is_declared { declared + &options } else { options }),
            );
            if let Some(weight) = plan.weight {
                object = object.with_annotation(annotation::WEIGHT, &weight.to_string());
            }
            let files = plan.files.min(size / (text.len() + 16)).max(1);
            (0..files)
                .fold(object, |object, file| object.with_file(&format!("{file}.{}", self.format), &*text))
        };
        self.layers.iter().enumerate().map(object).collect()
    }
}

/// Keeps the costliest cases by each measure, and breeds from them.
pub struct Search {
    format: &'static Format,
    size: usize,
    rng: Rng,
    best: [Vec<(f64, Case)>; 3],
}

impl Search {
    /// Under the default limit, a layer has the 1 MiB that an API server accepts. Under another, its share of that.
    pub fn new(format: &'static Format, limit: u64, seed: u64) -> Self {
        let size = laminate_shared::render::memory::allowance(limit).bytes / 116;
        Self { format, size, rng: Rng::with_seed(seed), best: Default::default() }
    }

    pub fn next(&mut self) -> Case {
        let parents = &self.best[self.rng.usize(..3)];
        let Some((_, mut case)) = self.rng.choice(parents).cloned().filter(|_| self.rng.bool()) else {
            let layers = [self.plan(), self.plan()];
            return Case { format: self.format.name, nesting: self.format.nesting, size: self.size, layers };
        };
        let (other, plan) = (self.plan(), &mut case.layers[usize::from(self.rng.u8(..3) == 0)]);
        let (at, run) = (self.rng.usize(..plan.runs.len()), other.runs[0].clone());
        match self.rng.u8(..8) {
            0 => plan.options = other.options,
            1 => plan.weight = other.weight,
            2 => (plan.files, plan.folders) = (other.files, other.folders),
            3 => plan.runs.insert(at, run),
            4 => plan.runs[at] = run,
            5 => plan.runs[at] = Run { piece: plan.runs[at].piece, ..run },
            // Just under the budget is where most is done.
            _ => plan.runs[at].share = (plan.runs[at].share * (0.6 + self.rng.f64() * 0.9)).min(1.0),
        }
        case
    }

    pub fn judge(&mut self, case: Case, shares: [f64; 3]) {
        for (best, share) in self.best.iter_mut().zip(shares) {
            best.push((share, case.clone()));
            best.sort_by(|a, b| b.0.total_cmp(&a.0));
            best.truncate(6);
        }
    }

    fn plan(&mut self) -> Plan {
        let runs = (0..self.rng.usize(1..4)).map(|_| self.run(self.format.pieces)).collect();
        let options = if self.rng.bool() { self.run(OPTIONS) } else { self.run(&OPTIONS[..1]) };
        let files = [1, 1, 1, 1, 8, 300, 9_000, 100_000][self.rng.usize(..8)];
        Plan {
            runs,
            options,
            weight: Some(self.rng.i32(-1..=2)).filter(|weight| *weight < 2),
            files,
            folders: [0, 0, 0, 400][self.rng.usize(..4)],
        }
    }

    fn run(&mut self, pieces: &[Piece]) -> Run {
        let (name, depth) =
            ([1, 30, 500, 1_000, 20_000][self.rng.usize(..5)], [1, 5, 12, 70, 95][self.rng.usize(..5)]);
        let share = [1.0, 0.5, 0.1, 0.01, 0.001][self.rng.usize(..5)];
        Run { piece: pieces[self.rng.usize(..pieces.len())], share, name, depth }
    }
}
