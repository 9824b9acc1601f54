//! The layers of one file, in a form that a test can build, merge and print.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;

use laminate_merge::generation::File;
use laminate_merge::layer;
use laminate_model::{Problem, annotation};
use serde::Deserialize;

use crate::support::config_map;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layer {
    /// `None` is the base.
    pub weight: Option<i32>,
    pub content: String,
    /// The path of its file, where that is not the stack's.
    pub sibling: Option<String>,
    pub merge: Option<String>,
    pub mode: Option<String>,
    pub scope: Option<String>,
}

impl Layer {
    pub fn base(content: &str) -> Self {
        Self { content: content.to_owned(), ..Self::default() }
    }

    pub fn weighted(weight: i32, content: &str) -> Self {
        Self { weight: Some(weight), ..Self::base(content) }
    }

    pub fn policy(content: &str) -> Self {
        Self::weighted(-10, content)
    }

    pub fn in_sibling(self, path: &str) -> Self {
        Self { sibling: Some(path.to_owned()), ..self }
    }

    /// Declares these merge options, if there are any, for all its files.
    pub fn with_options(self, options: &str) -> Self {
        Self { merge: (!options.is_empty()).then(|| format!("'*': {{{options}}}")), ..self }
    }
}

#[derive(Debug, Clone)]
pub struct Stack {
    pub file: String,
    pub layers: Vec<Layer>,
}

#[derive(Debug)]
pub struct Merged {
    pub text: String,
    pub file: Arc<File>,
    /// The text of the other files, by path.
    pub siblings: BTreeMap<String, String>,
    pub warnings: Vec<Problem>,
}

impl Stack {
    pub fn new(file: &str, layers: impl IntoIterator<Item = Layer>) -> Self {
        Self { file: file.to_owned(), layers: layers.into_iter().collect() }
    }

    /// The name of the ConfigMap of the layer at this index.
    pub fn name(index: usize) -> String {
        format!("layer-{index}")
    }

    pub fn merge(&self) -> Result<Merged, Vec<Problem>> {
        let (mut layers, mut problems) = (Vec::new(), Vec::new());
        for (index, Layer { weight, content, sibling, merge, mode, scope }) in self.layers.iter().enumerate()
        {
            let path = sibling.as_ref().unwrap_or(&self.file);
            let (dir, key) =
                path.rsplit_once('/').map_or((None, &**path), |(dir, key)| (Some(dir.to_owned()), key));
            let mut object = config_map(&Self::name(index)).with_file(key, content.as_str());
            let weight = weight.map(|weight| weight.to_string());
            for (key, value) in [
                (annotation::WEIGHT, &weight),
                (annotation::DIR, &dir),
                (annotation::MERGE, merge),
                (annotation::MODE, mode),
                (annotation::SCOPE, scope),
            ] {
                object.annotations.extend(value.clone().map(|value| (key.to_owned(), value)));
            }
            layers.extend(layer::Layer::read(&Arc::new(object), &mut problems));
        }
        if problems.iter().any(Problem::is_error) {
            return Err(problems);
        }
        let generation = laminate_merge::generate(&layers, Default::default(), &Default::default())?;
        let file = Arc::clone(&generation.files[&self.file]);
        problems.extend(generation.warnings);
        let text = |file: &File| String::from_utf8(file.content.expose().to_vec()).unwrap();
        let others = generation.files.iter().filter(|(path, _)| **path != self.file);
        let siblings = others.map(|(path, file)| (path.clone(), text(file))).collect();
        Ok(Merged { text: text(&file), file, siblings, warnings: problems })
    }

    #[track_caller]
    pub fn must_merge(&self) -> Merged {
        self.merge().unwrap_or_else(|problems| panic!("{self}is refused:\n{}", lines(&problems)))
    }
}

impl Display for Stack {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}", self.file)?;
        for Layer { weight, content, sibling, merge, mode, scope } in &self.layers {
            let weight = weight.map_or("base".to_owned(), |weight| weight.to_string());
            let annotations: String = sibling
                .iter()
                .chain(merge)
                .chain(mode)
                .chain(scope)
                .map(|value| format!(" with {value}"))
                .collect();
            writeln!(out, "  {weight:>6}: {content:?}{annotations}")?;
        }
        Ok(())
    }
}

pub fn lines(problems: &[Problem]) -> String {
    problems.iter().map(|problem| format!("{problem}\n")).collect()
}
