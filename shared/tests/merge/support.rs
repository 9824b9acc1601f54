//! Layers in a line, and what a merge of them gives.

use std::collections::BTreeMap;
use std::sync::Arc;

use laminate_merge::generation::Generation;
use laminate_merge::layer::Layer;
use laminate_model::{Content, Kind, Object, ObjectId, Problem, annotation};

pub fn object(kind: Kind, name: &str, weight: i32) -> Object {
    Object::new(ObjectId::new(kind, "shop", name)).with_annotation(annotation::WEIGHT, &weight.to_string())
}

pub fn read(object: Object) -> Layer {
    let mut problems = Vec::new();
    Layer::read(&Arc::new(object), &mut problems).unwrap_or_else(|| panic!("{problems:?}"))
}

/// The layers of one file. They are named `l0`, `l1` and so on, in the order that they are added.
#[derive(Clone)]
pub struct Stack {
    file: String,
    objects: Vec<Object>,
}

impl Stack {
    pub fn of(file: &str) -> Self {
        Self { file: file.to_owned(), objects: Vec::new() }
    }

    pub fn layer(self, weight: i32, content: impl AsRef<[u8]>) -> Self {
        self.with(Kind::ConfigMap, weight, content)
    }

    pub fn base(self, content: impl AsRef<[u8]>) -> Self {
        let mut stack = self.layer(0, content);
        stack.objects.last_mut().unwrap().annotations.clear();
        stack
    }

    pub fn secret(self, weight: i32, content: impl AsRef<[u8]>) -> Self {
        self.with(Kind::Secret, weight, content)
    }

    fn with(mut self, kind: Kind, weight: i32, content: impl AsRef<[u8]>) -> Self {
        let name = format!("l{}", self.objects.len());
        self.objects.push(
            object(kind, &name, weight).with_file(&self.file, Content::from(content.as_ref().to_vec())),
        );
        self
    }

    /// Gives the last layer these merge options for the file.
    pub fn options(mut self, options: &str) -> Self {
        let last = self.objects.pop().unwrap();
        self.objects.push(last.with_annotation(annotation::MERGE, &format!("{}: {{{options}}}", self.file)));
        self
    }

    /// Declares this format on every layer so far.
    pub fn format(mut self, format: &str) -> Self {
        let options = format!("{}: {{format: {format}}}", self.file);
        self.objects =
            self.objects.into_iter().map(|own| own.with_annotation(annotation::MERGE, &options)).collect();
        self
    }

    /// The layers that are added from here on have this file.
    pub fn then(self, file: &str) -> Self {
        Self { file: file.to_owned(), ..self }
    }

    /// Gives the layer of this index the annotation that `remedy` quotes and that has `word` in it.
    #[track_caller]
    pub fn following(mut self, layer: usize, remedy: &str, word: &str) -> Self {
        let mut quoted = remedy.split('`').skip(1).step_by(2);
        let line = quoted.find(|line| line.starts_with("laminate.dev/") && line.contains(word));
        let line = line.unwrap_or_else(|| panic!("no annotation with {word:?} in: {remedy}"));
        self.objects[layer]
            .annotations
            .extend(serde_saphyr::from_str::<BTreeMap<String, String>>(line).unwrap());
        self
    }

    pub fn annotated(mut self, name: &str, value: &str) -> Self {
        let last = self.objects.pop().unwrap();
        self.objects.push(last.with_annotation(name, value));
        self
    }

    pub fn layers(&self) -> Vec<Layer> {
        self.objects.iter().cloned().map(read).collect()
    }

    pub fn generate(&self) -> Result<Generation, Vec<Problem>> {
        generate(&self.layers())
    }

    #[track_caller]
    pub fn generation(&self) -> Generation {
        self.generate().unwrap_or_else(|problems| panic!("{}", lines(&problems)))
    }

    #[track_caller]
    pub fn text(&self) -> String {
        text(&self.generation().files[&self.file].content)
    }

    /// Each problem as `SEVERITY REASON SETTING`.
    pub fn problems(&self) -> Vec<String> {
        let brief = |problem: Problem| {
            let severity = if problem.is_error() { "error" } else { "warning" };
            format!("{severity} {} {}", problem.reason, problem.setting.unwrap_or_default())
                .trim_end()
                .to_owned()
        };
        self.generate()
            .map_or_else(|problems| problems, |generation| generation.warnings)
            .into_iter()
            .map(brief)
            .collect()
    }

    /// The messages of a merge that fails.
    #[track_caller]
    pub fn refusal(&self) -> String {
        lines(&self.generate().expect_err("the merge should fail"))
    }

    /// The messages of a merge that succeeds.
    #[track_caller]
    pub fn warnings(&self) -> String {
        lines(&self.generation().warnings)
    }

    /// Checks that the layer of this index is refused, since it could undo a policy.
    #[track_caller]
    pub fn refuses(&self, layer: usize) {
        let problems = self.generate().map(|_| self.text()).expect_err("the merge should fail");
        let blames = |problem: &Problem| {
            problem.reason.code() == "policy-bypass" && problem.places[0].object.name == format!("l{layer}")
        };
        assert!(problems.iter().filter(|problem| problem.is_error()).all(blames), "{}", lines(&problems));
    }

    /// Checks the exact output, and that there is no warning.
    #[track_caller]
    pub fn gives(&self, expected: &str) {
        assert_eq!(self.text(), expected);
        assert_eq!(self.problems(), [""; 0]);
    }
}

pub fn yaml() -> Stack {
    Stack::of("app.yaml")
}

pub fn text(content: &Content) -> String {
    String::from_utf8_lossy(content.expose()).into_owned()
}

pub fn lines(problems: &[Problem]) -> String {
    problems.iter().map(|problem| format!("{problem}\n")).collect()
}

pub fn generate(layers: &[Layer]) -> Result<Generation, Vec<Problem>> {
    regenerate(layers, &Generation::default())
}

pub fn regenerate(layers: &[Layer], previous: &Generation) -> Result<Generation, Vec<Problem>> {
    laminate_merge::generate(layers, Default::default(), previous)
}

/// What the webhook and the publisher find in one layer.
pub fn check(layer: &Layer) -> Vec<Problem> {
    laminate_merge::check(std::slice::from_ref(layer), laminate_merge::Extent::Part, 128 << 20)
}
