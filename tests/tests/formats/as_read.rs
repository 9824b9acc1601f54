//! Runs `as-read.json`: layers, and what real readers must get from their merge. The cases are model-labelled.

use std::collections::BTreeMap;

use laminate_model::Problem;
use laminate_tests::Value;
use serde::Deserialize;

use crate::programs::Program;
use crate::readers::Reader;
use crate::stack::{Layer, Merged, Stack, lines};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    file: String,
    layers: Vec<Layer>,
    /// Each of these gets `expect` at the path `ask`.
    #[serde(default)]
    readers: Vec<String>,
    #[serde(default)]
    ask: Vec<Value>,
    expect: Option<Value>,
    /// These pieces of text appear in this order.
    #[serde(default)]
    expect_order: Vec<String>,
    expect_lacks: Option<String>,
    expect_mode: Option<String>,
    /// A word of some warning.
    expect_warning: Option<String>,
    or: Option<Alternative>,
}

/// Another outcome that is right too.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Alternative {
    /// With an error that names the weaker layer.
    Refused,
    /// With a warning or an error that names the weaker layer.
    Warned,
}

#[test]
fn every_case_reads_as_it_is_labelled() {
    let cases: Vec<Case> = serde_json::from_str(include_str!("as-read.json")).unwrap();
    let mut failures = Vec::new();
    let mut by_reader = BTreeMap::<&str, Vec<(&Case, String)>>::new();
    for case in &cases {
        match case.stack().merge() {
            Err(problems) if case.or.is_some() && case.blames_weaker_layer(&problems, true) => {}
            Err(problems) => failures.push(case.failure(&format!("refused: {}", lines(&problems)))),
            Ok(merged)
                if case.or == Some(Alternative::Warned)
                    && case.blames_weaker_layer(&merged.warnings, false) => {}
            Ok(merged) => {
                failures.extend(case.check(&merged).err().map(|fault| case.misread(&merged.text, &fault)));
                for reader in &case.readers {
                    by_reader.entry(reader).or_default().push((case, merged.text.clone()));
                }
            }
        }
    }
    for (reader, merges) in by_reader {
        for (got, (case, text)) in ask(reader, &merges).into_iter().flatten().zip(&merges) {
            if got != Ok(case.expect.clone()) {
                failures.push(case.misread(text, &format!("{reader} gets {got:?}, not {:?}", case.expect)));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

/// What a reader has at a case's path, or why it rejects the file.
type Answer = Result<Option<Value>, String>;

/// `None` if the reader is not installed.
fn ask(name: &str, merges: &[(&Case, String)]) -> Option<Vec<Answer>> {
    let program = match name {
        "php" => Program::Php,
        "mariadb" => Program::MariaDb,
        "postgres" => Program::PostgreSql,
        "redis" => Program::Redis,
        "sshd" => Program::Sshd,
        _ => {
            let meanings = Reader(name).read(merges.iter().map(|(_, text)| text))?;
            let answers = meanings.into_iter().zip(merges).map(|(meaning, (case, _))| {
                Ok(Reader(name).find(&meaning.ok_or("it rejects the file")?, &case.pointer()).cloned())
            });
            return Some(answers.collect());
        }
    };
    let answer = |(case, text): &(&Case, String)| {
        Ok(program.setting(text, case.ask[0].as_str().unwrap())?.map(Value::from))
    };
    program.is_installed().then(|| merges.iter().map(answer).collect())
}

impl Case {
    fn stack(&self) -> Stack {
        Stack::new(&self.file, self.layers.clone())
    }

    fn pointer(&self) -> String {
        self.ask.iter().map(|key| format!("/{}", key.to_string().trim_matches('"'))).collect()
    }

    fn blames_weaker_layer(&self, problems: &[Problem], as_error: bool) -> bool {
        let weaker = self.layers.iter().position(|layer| layer.weight.is_some_and(|weight| weight >= 0));
        let name = Stack::name(weaker.unwrap());
        let relevant = problems.iter().filter(|problem| problem.is_error() == as_error);
        relevant.flat_map(|problem| &problem.places).any(|place| place.object.name == name)
    }

    /// Checks the expectations that need no reader.
    fn check(&self, Merged { text, file, warnings, .. }: &Merged) -> Result<(), String> {
        self.expect_order.iter().try_fold(text.as_str(), |rest, piece| {
            rest.split_once(piece)
                .map(|(_, after)| after)
                .ok_or(format!("{piece:?} is missing or out of order"))
        })?;
        if let Some(piece) = self.expect_lacks.as_ref().filter(|piece| text.contains(*piece)) {
            return Err(format!("it has {piece:?}"));
        }
        if self.expect_mode.as_ref().is_some_and(|mode| *mode != format!("{:04o}", file.mode)) {
            return Err(format!("its mode is {:04o}", file.mode));
        }
        match &self.expect_warning {
            Some(word) if !lines(warnings).contains(word) => {
                Err(format!("no warning has {word:?}: {}", lines(warnings)))
            }
            _ => Ok(()),
        }
    }

    fn misread(&self, text: &str, fault: &str) -> String {
        self.failure(&format!("merged: {text:?}\n  {fault}"))
    }

    fn failure(&self, fault: &str) -> String {
        format!("{}: {}  {fault}", self.name, self.stack())
    }
}
