//! Layers as plans that repeat small pieces of a format.

use std::fmt;

use laminate_merge::memory;
use laminate_model::{Kind, Object, ObjectId, annotation, label};
use serde::{Deserialize, Serialize};

use super::pieces::{FORMATS, SCHEMA_NESTING};

/// One of the pieces, repeated up to that share of the size that a layer may have.
#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub piece: [String; 3],
    pub share: f64,
    pub name: usize,
    pub depth: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub runs: Vec<Run>,
    pub options: Run,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bounds: Option<Bounds>,
    /// `None` for the base.
    pub weight: Option<i32>,
    /// How many files it is cut into, and how many folders deep they are.
    pub files: usize,
    pub folders: usize,
}

/// A scope makes its layer a team's, with no options. A schema makes its layer a policy.
#[derive(Clone, Serialize, Deserialize)]
pub enum Bounds {
    Scope(Run),
    Schema(Run),
}

/// One costly layer, with a small one below or above it. It is shown as JSON, and can be read from that.
#[derive(Clone, Serialize, Deserialize)]
pub struct Case {
    pub format: String,
    /// The most bytes of one layer.
    pub size: usize,
    pub layers: [Plan; 2],
    #[serde(default)]
    pub pod: Pod,
    #[serde(default)]
    pub crowd: Crowd,
}

/// What multiplies the small layer, and every mention of a layer.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Crowd {
    /// How many more there are of the small layer, as far as an agent would hold them.
    pub copies: usize,
    /// Whether each of those has a weight of its own.
    pub ranked: bool,
    /// Whether the names of the layers and of their namespace are as long as they may be.
    pub long_names: bool,
    /// Whether the files have names that a program reads together: profiles, in a folder of drop-ins.
    #[serde(default)]
    pub siblings: bool,
}

/// What the agent is asked for, beyond the layers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pod {
    /// How many settings of the first file take a Secret's value, and their name, where `#` is the number.
    pub values: usize,
    pub setting: String,
    pub isolate: bool,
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
    pub fn flags(&self) -> Vec<String> {
        let (folders, file) = (self.folder(), self.file(0));
        let value = |index: usize| {
            let setting = self.pod.setting.replace('#', &index.to_string());
            format!("--values={folders}{file}:{setting}: secret/key")
        };
        (0..self.pod.values)
            .map(value)
            .chain(self.pod.isolate.then(|| "--isolate".to_owned()))
            .chain(
                self.crowd.long_names.then(|| format!("--namespace={}", self.id(Kind::Secret, "").namespace)),
            )
            .collect()
    }

    fn folder(&self) -> String {
        "d/".repeat(self.layers[0].folders) + if self.crowd.siblings { "a.d/" } else { "" }
    }

    fn file(&self, number: usize) -> String {
        match (self.crowd.siblings, &*self.format) {
            (true, "spring") => format!("application-{number}.yml"),
            (true, "spring-properties") => format!("application-{number}.properties"),
            (true, "dotnet") if number == 0 => "appsettings.json".to_owned(),
            (true, "dotnet") => format!("appsettings.{number}.json"),
            (true, "env") if number == 0 => ".env".to_owned(),
            (true, "env") => format!(".env.{number}"),
            (_, format) => format!("{number}.{format}"),
        }
    }

    fn id(&self, kind: Kind, name: &str) -> ObjectId {
        ObjectId::new(kind, &"n".repeat(if self.crowd.long_names { 63 } else { 0 }), name)
    }

    pub fn secrets(&self, version: usize) -> Vec<Object> {
        let secret = Object::new(self.id(Kind::Secret, "secret"));
        vec![secret.with_file("key", version.to_string())]
    }

    pub fn objects(&self, version: usize) -> Vec<Object> {
        let nesting = FORMATS.iter().find(|own| own.name == self.format).map_or([""; 2], |own| own.nesting);
        let object = |index: usize| {
            let plan = &self.layers[index.min(1)];
            let size = self.size / if index == 0 { 1 } else { self.crowd.copies.max(16) };
            let shares: f64 = plan.runs.iter().map(|run| run.share).sum();
            let each = (size as f64 / shares.max(1.0)) as usize / plan.files;
            let body: String = plan.runs.iter().map(|run| run.text(nesting, each, version)).collect();
            let text = match &*self.format {
                "json" | "dotnet" => format!("{{{body}\"z\":1}}"),
                "yaml" | "spring" => format!(
                    "m: &m {{a: 1, b: 1}}\nd: &d {{{}: 1}}\ns: &s x\n{body}",
                    ".".repeat(plan.options.name.min(900))
                ),
                "mysql" => format!("[mysqld]\n{body}"),
                _ => body,
            };
            let padding = "n".repeat(if self.crowd.long_names { 240 } else { 0 });
            let mut object = Object::new(self.id(Kind::ConfigMap, &format!("layer{padding}-{index}")))
                .with_label(label::STACK, "s")
                .with_annotation(annotation::DIR, &self.folder());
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
                let rank = if self.crowd.ranked { index.saturating_sub(1) as i32 } else { 0 };
                let weight = if weight < 0 { weight - rank } else { weight + rank };
                object = object.with_annotation(annotation::WEIGHT, &weight.to_string());
            }
            let files = plan.files.min(size / (text.len() + 16)).max(1);
            (0..files).fold(object, |object, file| object.with_file(&self.file(file), &*text))
        };
        // Reading takes no steps, so the copies have little text in all: what is sought is what multiplies it.
        let (mut memory, mut text) = (0, 0);
        let fits = |object: &Object| {
            memory += memory::of_layer(object);
            text += object.data.values().map(|content| content.len()).sum::<usize>();
            memory <= 24 * self.size as u64 && text <= 3 * self.size
        };
        let copies = (2..2 + self.crowd.copies).map(object).take_while(fits);
        (0..2).map(object).chain(copies).collect()
    }
}
