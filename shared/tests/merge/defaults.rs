//! With no options, a merge is what its authors meant, or is refused with the line to add. `defaults.json` is model-labelled.

use std::collections::BTreeMap;

use laminate_model::{Kind, Object, ObjectId, annotation};
use serde::Deserialize;

use crate::support::{generate, lines, read, text};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    layers: Vec<CaseLayer>,
    /// Texts that the files have, and that they do not.
    has: Vec<String>,
    lacks: Vec<String>,
    /// The first text is in the files, and the second is not below it.
    last: Option<[String; 2]>,
    /// A word of the refusal, or of a warning.
    refused: Option<String>,
    warns: Option<String>,
    /// A refusal would do too, although none of these cases needs one.
    #[serde(rename = "may_refuse")]
    _may_refuse: bool,
}

#[derive(Deserialize)]
struct CaseLayer {
    weight: Option<i32>,
    files: BTreeMap<String, String>,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

impl CaseLayer {
    fn object(&self, index: usize) -> Object {
        let mut object = Object::new(ObjectId::new(Kind::ConfigMap, "shop", &format!("l{index}")));
        object
            .annotations
            .extend(self.weight.map(|weight| (annotation::WEIGHT.to_owned(), weight.to_string())));
        object.annotations.extend(
            self.annotations.iter().map(|(name, text)| (format!("laminate.dev/{name}"), text.clone())),
        );
        self.files.iter().fold(object, |object, (key, text)| object.with_file(key, text.as_str()))
    }
}

#[test]
fn every_case_comes_out_as_stated() {
    for case in serde_json::from_str::<Vec<Case>>(include_str!("defaults.json")).unwrap() {
        let name = &case.name;
        let layers =
            Vec::from_iter(case.layers.iter().enumerate().map(|(index, layer)| read(layer.object(index))));
        match (generate(&layers), &case.refused) {
            (Err(problems), Some(word)) => {
                assert!(lines(&problems).contains(word), "{name}: {}", lines(&problems))
            }
            (Ok(generation), None) => {
                let files: String = generation.files.values().map(|file| text(&file.content)).collect();
                assert!(case.has.iter().all(|part| files.contains(part)), "{name}: {files}");
                assert!(!case.lacks.iter().any(|part| files.contains(part)), "{name}: {files}");
                assert!(
                    case.last.iter().all(|[winner, loser]| files.rfind(winner) > files.rfind(loser)),
                    "{name}: {files}"
                );
                let warnings = lines(&generation.warnings);
                assert!(case.warns.iter().all(|word| warnings.contains(word)), "{name}: {warnings}");
            }
            (outcome, _) => panic!("{name}: {outcome:?}"),
        }
    }
}
