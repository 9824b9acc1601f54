//! Cases for a parser: a mutated file, with another as a Secret over it.

use fastrand::Rng;
use laminate_model::Kind;

use crate::checks::{self, Case, Check, Input};

pub const CHECKS: &[Check] = &[
    checks::a_lone_file_is_copied,
    checks::the_output_parses_to_what_was_merged,
    checks::a_layer_merged_with_itself_means_the_same,
    checks::a_difference_in_meaning_is_a_change,
    checks::no_message_quotes_a_layer,
];

pub const SEEDS: [(&str, &[u8]); 19] = [
    ("yaml", include_bytes!("seeds/seed.yaml")),
    ("json", include_bytes!("seeds/seed.json")),
    ("toml", include_bytes!("seeds/seed.toml")),
    ("properties", include_bytes!("seeds/seed.properties")),
    ("env", include_bytes!("seeds/seed.env")),
    ("ini", include_bytes!("seeds/seed.ini")),
    ("pem", include_bytes!("seeds/seed.pem")),
    ("spring", b"a:\n  max-size: 1\n  l[0]: x # c\n  l[1].id: y\n  \"[k.b]\": [${X}]\n"),
    ("dotnet", b"// c\n{\n  \"A\": {\"b\": [1, 2,], /* d */\n  \"c:d\": null}, // e\n  \"f\": 1\n}\n"),
    ("configparser", b"[s]\nKey: 1\nlong = a\n  b = c\n; c\n[t]\nkey = 2\n"),
    ("php", b"[PHP]\na = \"x\ny\" ; c\nextension=p\n[Date]\nextension=q\nb = E_ALL & ~C\n[PATH=/w]\nb = 1\n"),
    ("mysql", b"[mysqld]\na-b = 1 # c\nskip-c\n!include /x\n[client]\nd = '#'\n[mysqld]\nloose-a_b\n"),
    ("postgresql", b"a = 'x#' # c\nB 2\ninclude 'x'\nb = 3\n"),
    ("redis", b"save 1 1\n# c\nsave 2 2\nrename-command A \"\"\nport 1\n"),
    ("sshd", b"Port 1\nPort 2\nUsePAM=yes # c\nSubsystem sftp x\nMatch User a\n  Banner none\n"),
    ("spring-properties", b"a.max-size=1\n# c\nl[0]=x\nl[1].id : y\n"),
    ("grafana", b"a = 1\n[s]\n; c\nb = \"\"\"x#y\"\"\"\n[s.t]\nc = 2\n"),
    ("rabbitmq", b"a.b = 1 # c\n# d\nc = 'x#'\ninclude x\na.b = 2\n"),
    ("fluent-bit", b"@SET a=1\n[SERVICE]\n    Flush 1\n# c\n[INPUT]\n    Name a\n@INCLUDE x\n[INPUT]\n    Add a\n    Add b\n"),
];

/// Pieces that mean something in one format or another, between section signs.
const TOKENS: &str = "\n§\n  §\r\n§\r§\t§ §  §\u{c}§\\§\\\n§\\u00§\"§'§\"\"\"§#§ #§;§!§=§:§: §- §? §,§.§[§]§[0]§[[§{§}§\
                      &a §*a§<<: §|§>+§~§null§---\n§export §é§\u{feff}§\u{2028}§\u{85}§\0§MARKED";

pub struct Mutator {
    extension: &'static str,
    pub seeds: Vec<Vec<u8>>,
    /// Mutants that merged. Mutating these again reaches further than starting over.
    survivors: Vec<Vec<u8>>,
    tokens: Vec<&'static str>,
}

impl Mutator {
    pub fn for_extension(wanted: &str) -> Option<Self> {
        let (extension, seed) = SEEDS.into_iter().find(|(extension, _)| *extension == wanted)?;
        Some(Self {
            extension,
            seeds: vec![seed.to_vec()],
            survivors: Vec::new(),
            tokens: TOKENS.split('§').collect(),
        })
    }

    pub fn case(&self, rng: &mut Rng) -> Case {
        let options = match self.extension {
            "pem" => "format: pem",
            "spring" => "format: spring, documents: all",
            "dotnet" => "format: dotnet",
            "configparser" => "format: configparser",
            "php" => "format: php",
            "mysql" => "format: mysql",
            "postgresql" => "format: postgresql",
            "redis" => "format: redis",
            "sshd" => "format: sshd",
            "grafana" => "format: grafana",
            "rabbitmq" => "format: rabbitmq",
            "fluent-bit" => "format: fluent-bit",
            "spring-properties" => "format: spring-properties, documents: all",
            _ => "documents: all",
        };
        let mut base = Input { kind: Kind::ConfigMap, weight: 100, options, content: self.mutant(rng) };
        if rng.u8(..8) == 0 {
            let separator = if self.extension == "yaml" { "...\n" } else { "#---\n" };
            base.content.extend(separator.bytes().chain(self.mutant(rng)));
        }
        let over = Input { kind: Kind::ConfigMap, weight: 10, options: "", content: self.mutant(rng) };
        Case {
            file: format!("app.{}", self.extension),
            layers: vec![base, Input { kind: Kind::Secret, ..over }],
        }
    }

    pub fn remember(&mut self, case: &Case, rng: &mut Rng) {
        for input in case.layers.iter().filter(|input| (8..2_000).contains(&input.content.len())) {
            self.survivors.push(input.content.clone());
        }
        while self.survivors.len() > 2_000 {
            self.survivors.swap_remove(rng.usize(..self.survivors.len()));
        }
    }

    fn pick(&self, rng: &mut Rng) -> &[u8] {
        let pool = if self.survivors.is_empty() || rng.bool() { &self.seeds } else { &self.survivors };
        &pool[if rng.u8(..4) == 0 { 0 } else { rng.usize(..pool.len()) }]
    }

    fn mutant(&self, rng: &mut Rng) -> Vec<u8> {
        let mut bytes = self.pick(rng).to_vec();
        for _ in 0..rng.usize(..4) {
            let range = span(&bytes, rng);
            let with = match rng.u8(..8) {
                0..3 => self.tokens[rng.usize(..self.tokens.len())].as_bytes().to_vec(),
                3 => vec![rng.u8(..)],
                4 | 5 => {
                    Some(self.pick(rng)).map(|other| other[span(other, rng)].to_vec()).unwrap_or_default()
                }
                _ => Vec::new(),
            };
            let end = if with.is_empty() || rng.bool() { range.end } else { range.start };
            bytes.splice(range.start..end, with);
        }
        bytes
    }
}

/// A few bytes, or a few whole lines.
fn span(bytes: &[u8], rng: &mut Rng) -> std::ops::Range<usize> {
    let start = rng.usize(..=bytes.len());
    if rng.bool() {
        return start..bytes.len().min(start + rng.usize(1..6));
    }
    let line_start = |from: usize| {
        bytes[..from.min(bytes.len())].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1)
    };
    line_start(start)..line_start(start + rng.usize(..200))
}
