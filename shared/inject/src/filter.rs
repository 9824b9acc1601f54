//! Injection over a stream of manifests, which comes out as it went in but for the workloads that change.

use std::sync::Arc;

use laminate_merge::layer::Layer;
use laminate_model::kubernetes::Template;
use laminate_model::kubernetes::json::{containers, name};
use laminate_model::kubernetes::manifest::{Document, Finding, Item, Manifests, Syntax};
use laminate_model::kubernetes::yaml::to_yaml;
use laminate_model::{Problem, Reason, annotation, label};
use serde_json::Value;

use super::sidecar::run_as;
use super::{Options, inject};

/// Text to print, unless one of the findings is an error.
#[derive(Default)]
#[expect(missing_debug_implementations, reason = "the text may hold Secrets")]
pub struct Output {
    pub text: String,
    pub findings: Vec<Finding>,
}

impl Output {
    pub(crate) fn report(&mut self, item: &Item, problems: Vec<Problem>) {
        self.findings.extend(problems.into_iter().map(|problem| Finding::new(problem, item.locate(&[]))));
    }
}

/// Injects every labelled workload in `documents`.
pub fn filter(documents: &[Arc<Document>], options: &Options) -> Output {
    let all_json = documents.iter().all(|document| document.syntax == Syntax::Json);
    let private = private_layers(documents);
    let mut output = Output::default();
    for document in documents {
        let mut changed: Option<Value> = None;
        for item in Item::all(document) {
            let given = item.to_object();
            match inject(&given, options) {
                Err(problems) => output.report(&item, problems),
                Ok(injection) => {
                    output.report(&item, injection.warnings);
                    output.report(&item, shut_out(injection.changed.as_ref().unwrap_or(&given), &private));
                    let Some(object) = injection.changed else { continue };
                    let whole = changed.get_or_insert_with(|| document.value.clone());
                    if let Some(place) = whole.pointer_mut(&item.pointer()) {
                        *place = object;
                    }
                }
            }
        }
        let text = changed.map_or_else(|| document.text.clone(), |value| rewrite(document, &value));
        let out = &mut output.text;
        if !out.is_empty() && !out.ends_with('\n') {
            out.push('\n');
        }
        // kubectl takes a stream that opens with a brace to be JSON throughout.
        if !all_json && !text.starts_with("---") && (!out.is_empty() || document.syntax == Syntax::Json) {
            out.push_str("---\n");
        }
        out.push_str(&text);
    }
    output
}

/// In the document's syntax, and under its opening comments, where Helm names the template.
fn rewrite(document: &Document, value: &Value) -> String {
    if document.syntax == Syntax::Json {
        return format!("{value:#}\n");
    }
    let is_opening =
        |line: &&str| line.trim_start_matches("---").trim().chars().next().is_none_or(|c| c == '#');
    document
        .text
        .lines()
        .take_while(is_opening)
        .map(|line| format!("{line}\n"))
        .chain([to_yaml(value)])
        .collect()
}

/// The layers whose files not everyone may read.
fn private_layers(documents: &[Arc<Document>]) -> Vec<Layer> {
    let objects = Manifests::collect(documents, "").snapshot.objects;
    let layers = objects.values().filter_map(|object| Layer::read(object, &mut Vec::new()));
    layers.filter(|layer| layer.mode.is_some_and(|mode| mode & 0o004 == 0)).collect()
}

/// Warns of such layers where the agent could not take the app's user.
fn shut_out(object: &Value, private: &[Layer]) -> Vec<Problem> {
    let Some(template) = Template::of(object).filter(|_| !private.is_empty()) else { return Vec::new() };
    let (spec, mut warnings) = (template.spec(), Vec::new());
    let shares_group = !spec["securityContext"]["fsGroup"].is_null();
    for agent in crate::agents(&template, &Default::default()).unwrap_or_default() {
        let container = containers(spec).find(|container| name(container) == agent.container);
        if container.is_some_and(|container| run_as(spec, container, "runAsUser").is_some()) {
            continue;
        }
        let stacks = &agent.spec.wants.stacks;
        let reaches = |layer: &&Layer| {
            let near = layer.id().namespace == template.namespace().unwrap_or_default();
            (near || layer.object.is_source())
                && layer
                    .object
                    .label(label::STACK)
                    .is_some_and(|stack| stacks.iter().any(|taken| taken == stack))
                && !(shares_group && layer.mode.is_some_and(|mode| mode & 0o040 != 0))
        };
        warnings.extend(private.iter().filter(reaches).map(|layer| {
            let message = format!(
                "the {} of {} lets only the agent's user read its files",
                annotation::MODE,
                layer.id()
            );
            template
                .problem(Reason::ShutOut, message, "set the app's runAsUser, which the agent then takes")
                .into_warning()
        }));
    }
    warnings
}
