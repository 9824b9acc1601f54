//! A merge in one call, and a check for the programs that a test needs.

use std::sync::Arc;

use laminate_merge::generate;
use laminate_merge::generation::Generation;
use laminate_merge::layer::Layer;
use laminate_model::{Kind, Object, ObjectId, annotation};
use laminate_tests::{skip, tool};

pub fn config_map(name: &str) -> Object {
    Object::new(ObjectId::new(Kind::ConfigMap, "shop", name))
}

/// The error has a line for each problem.
pub fn generation(objects: impl IntoIterator<Item = Object>) -> Result<Generation, String> {
    let read = |object| Layer::read(&Arc::new(object), &mut Vec::new()).expect("the annotations are valid");
    let layers: Vec<Layer> = objects.into_iter().map(read).collect();
    generate(&layers, Default::default(), &Default::default())
        .map_err(|problems| problems.iter().map(|problem| format!("{problem}\n")).collect())
}

/// Merges `contents`, weakest first, under these merge options.
pub fn merge(file: &str, options: &str, contents: &[impl AsRef<[u8]>]) -> Result<String, String> {
    let layers = contents.iter().zip(0..).map(|(content, index): (_, u8)| {
        config_map(&format!("layer-{index}"))
            .with_annotation(annotation::WEIGHT, &(100 - index).to_string())
            .with_annotation(annotation::MERGE, &format!("'*': {{{options}}}"))
            .with_file(file, content.as_ref().to_vec())
    });
    Ok(String::from_utf8(generation(layers)?.files[file].content.expose().to_vec()).unwrap())
}

/// Whether the command works. If not, the test is skipped, loudly.
pub fn has(program: &str, arguments: &[&str]) -> bool {
    let works = tool(program).args(arguments).output().is_ok_and(|output| output.status.success());
    if !works {
        skip(&format!("`{program} {}` does not work; tests/run installs what it needs", arguments.join(" ")));
    }
    works
}
