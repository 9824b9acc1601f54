//! What the tests of several commands need.

use std::fmt::Display;
use std::process::Command;

use laminate_tests::*;

/// `laminate` with these words as its arguments, among the fixtures and with no cluster.
pub fn offline(words: &str) -> Command {
    let mut command = laminate();
    command.current_dir(repository().join("tests/tests/cli/fixtures")).args(words.split_whitespace());
    command
}

/// `command` with these words, and with time for an API server that other tests keep busy.
pub fn patient(mut command: Command, words: &str) -> Command {
    command.args(words.split_whitespace()).args(["--request-timeout", "90s"]);
    command
}

/// `laminate` as the administrator, in `ns`. It takes its own namespace for the only one that publishes,
/// since other tests share the cluster.
pub fn live(ns: &Namespace, words: &str) -> Command {
    let mut command = patient(ns.cluster().laminate(), words);
    command.args(["-n", ns.name()]);
    if !words.contains("--source-namespace") {
        command.args(["--source-namespace", ns.name()]);
    }
    command
}

/// Several manifests as one YAML stream.
pub fn stream(objects: &[&dyn Display]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}

/// A pod template that asks for an agent, with these `laminate.dev/` annotations.
pub fn template(name: &str, settings: &[(&str, &str)]) -> Value {
    let mut template = json!({
        "metadata": {"labels": {"app": name, "laminate.dev/inject": "true"}},
        "spec": busybox_pod(name, "sleep 600")["spec"],
    });
    template["spec"]["automountServiceAccountToken"] = json!(false);
    for (key, value) in settings {
        template["metadata"]["annotations"][format!("laminate.dev/{key}")] = json!(value);
    }
    template
}

/// A Deployment with no pods, which is all that a preview needs.
pub fn deployment(name: &str, settings: &[(&str, &str)]) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template(name, settings)},
    })
}

/// The flags that tell a command, or a publisher, to publish from `source` and under its name.
pub fn publishing(source: &Namespace) -> String {
    format!("--source-namespace {0} --instance {0}", source.name())
}

pub fn start_publisher(source: &Namespace) -> Process {
    let words = format!(
        "publisher {} --grace 0 --listen 127.0.0.1:0 --lease-namespace {}",
        publishing(source),
        source.name()
    );
    source.cluster().laminate().args(words.split_whitespace()).start()
}

/// `text` with what differs from run to run replaced: namespaces' names, times, ages, and so columns' widths.
pub fn steady(text: &str, names: &[(&Namespace, &str)]) -> String {
    let text = names.iter().fold(text.to_owned(), |text, (ns, name)| text.replace(ns.name(), name));
    let is_age =
        |cell: &str| cell.strip_suffix(['s', 'm']).is_some_and(|number| number.parse::<u32>().is_ok());
    let line = |line: &str| {
        if let Some((indent, _)) = line.split_once("\"created\": \"") {
            return format!("{indent}\"created\": \"TIME\",\n");
        } else if line.starts_with(' ') {
            return format!("{line}\n");
        }
        let cells = line.split("   ").map(str::trim).filter(|cell| !cell.is_empty());
        cells.map(|cell| if is_age(cell) { "AGE" } else { cell }).collect::<Vec<&str>>().join(" | ") + "\n"
    };
    text.lines().map(line).collect()
}

/// The one line on standard error of a command that exits with `code` and prints nothing else.
#[track_caller]
pub fn refusal(command: &mut Command, code: i32) -> String {
    let output = command.run().exits(code);
    assert!(
        output.stdout.is_empty() && output.stderr.lines().count() == 1,
        "{}{}",
        output.stdout,
        output.stderr
    );
    output.stderr.trim_end().to_owned()
}
