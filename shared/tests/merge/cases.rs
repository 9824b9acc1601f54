//! The worked cases in `cases.json`, which are model-labelled.

use laminate_model::Kind;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::support::{generate, lines, object, read, text};

#[derive(Deserialize)]
struct Case {
    name: String,
    file: String,
    layers: Vec<CaseLayer>,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Deserialize)]
struct CaseLayer {
    name: String,
    weight: i32,
    content: String,
}

#[derive(Deserialize)]
enum Outcome {
    #[serde(rename = "expect")]
    Meaning(Value),
    #[serde(rename = "expect_text")]
    Text(String),
    #[serde(rename = "expect_conflict")]
    Conflict(Vec<String>),
    #[serde(rename = "expect_error")]
    Error { reason: String, mentions: String },
}

#[test]
fn every_worked_case_comes_out_as_stated() {
    let cases: Vec<Case> = serde_json::from_str(include_str!("cases.json")).unwrap();
    for Case { name, file, layers, outcome } in cases {
        let layer = |layer: CaseLayer| {
            read(object(Kind::ConfigMap, &layer.name, layer.weight).with_file(&file, layer.content))
        };
        let layers: Vec<_> = layers.into_iter().map(layer).collect();
        match (generate(&layers).map(|generation| text(&generation.files[&file].content)), outcome) {
            (Ok(output), Outcome::Meaning(expected)) => {
                assert_eq!(meaning(&file, &output), expected, "{name}")
            }
            (Ok(output), Outcome::Text(expected)) => assert_eq!(output, expected, "{name}"),
            (Err(problems), Outcome::Conflict(expected)) => {
                let is_conflict =
                    problems.iter().all(|one| one.reason.code() == "conflict" && one.places.len() == 2);
                let mut settings: Vec<_> =
                    problems.into_iter().filter_map(|problem| problem.setting).collect();
                settings.sort();
                assert_eq!((is_conflict, settings), (true, expected), "{name}");
            }
            (Err(problems), Outcome::Error { reason, mentions }) => {
                let message = lines(&problems);
                assert!(
                    problems.len() == 1 && message.starts_with(&reason) && message.contains(&mentions),
                    "{name}: {message}"
                );
            }
            (result, _) => panic!("{name}: {result:?}"),
        }
    }
}

/// Reads the output with none of the merge's own code.
fn meaning(file: &str, output: &str) -> Value {
    match file.rsplit('.').next() {
        Some("json") => serde_json::from_str(output).unwrap(),
        Some("toml") => toml(toml_edit::Document::parse(output).unwrap().as_item()),
        Some("ini" | "properties") => {
            let (mut root, mut section) = (Map::new(), None);
            for line in output.lines().filter(|line| !line.is_empty() && !line.starts_with(';')) {
                match line.split_once('=') {
                    None => section = Some(line.trim_matches(['[', ']'])),
                    Some((key, value)) => {
                        let map = match section {
                            Some(name) => {
                                root.entry(name).or_insert(Map::new().into()).as_object_mut().unwrap()
                            }
                            None => &mut root,
                        };
                        map.insert(key.trim().to_owned(), value.trim().into());
                    }
                }
            }
            root.into()
        }
        _ => serde_saphyr::from_str(output).unwrap(),
    }
}

fn toml(item: &toml_edit::Item) -> Value {
    let table = |table: &toml_edit::Table| table.iter().map(|(key, item)| (key, toml(item))).collect();
    match item {
        toml_edit::Item::Table(one) => table(one),
        toml_edit::Item::ArrayOfTables(tables) => tables.iter().map(table).collect::<Vec<Value>>().into(),
        _ => item.as_bool().map_or_else(|| item.as_str().unwrap().into(), Value::from),
    }
}
