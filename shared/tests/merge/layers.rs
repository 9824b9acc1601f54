//! A layer's annotations, which layers a pod takes, and where their files go.

use std::sync::Arc;

use laminate_merge::layer::{Candidate, Layer, LayerQuery, Request, Secrets, Selection, Why};
use laminate_model::{Gap, Kind, Labels, Object, ObjectId, Snapshot, Weight, annotation, label};

use crate::support::{check, generate, lines, object, read};

fn select(
    snapshot: &Snapshot,
    namespace: &str,
    query: &LayerQuery,
    labels: Option<&laminate_model::Labels>,
) -> Selection {
    let request = Request { namespace, query, extra: &Default::default(), labels, isolate: false };
    request.select(&Candidate::all(snapshot, request), &snapshot.gaps)
}

fn plain(kind: Kind, name: &str) -> Object {
    Object::new(ObjectId::new(kind, "shop", name)).with_label(label::STACK, "web")
}

#[test]
fn an_annotation_that_cannot_be_read_makes_the_layer_invalid() {
    for (name, texts) in [
        (annotation::WEIGHT, &["", " -1", "+1", "01", "-0", "1.0", "1e3", "2147483648", "base", "−1"][..]),
        (annotation::DIR, &["../x", "/x", "a/../b", "a/..data", "a b", "a\\b"]),
        (annotation::MODE, &["", "64", "0888", "4755", "+644", "rw-", "0o0o644"]),
        (annotation::PODS, &["app in (", "=x"]),
        (annotation::REQUIRE, &["pod/x", "a b", "secret/"]),
        (
            annotation::MERGE,
            &[
                "a.yaml",
                "a.yaml: {fromat: raw}",
                "a.yaml: {format: xml}",
                "a.yaml: {dots: true}",
                "a.yaml: {lists: {l: shuffle}}",
                "a.yaml: {lists: {l: {by: a, and: b}}}",
                "a.yaml: {lists: {l: {by: [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q]}}}",
                "a.yaml: {}\na.yaml: {}",
                "/etc/a.yaml: {}",
            ],
        ),
    ] {
        for text in texts {
            let mut problems = Vec::new();
            let layer = Layer::read(
                &Arc::new(plain(Kind::ConfigMap, "a").with_annotation(name, text)),
                &mut problems,
            );
            let message = lines(&problems);
            assert!(
                layer.is_none() && message.starts_with("bad-annotation") && message.contains(name),
                "{name}: {text}"
            );
        }
    }
}

#[test]
fn a_secret_weighs_zero_and_a_config_map_loses_to_every_weight() {
    let weights = [Kind::Secret, Kind::ConfigMap].map(|kind| read(plain(kind, "a")).weight);
    assert_eq!(weights, [Weight::Ranked(0), Weight::Base]);
    assert!(
        Weight::Ranked(i32::MAX) < Weight::Base
            && !Weight::Ranked(0).is_policy()
            && Weight::Ranked(-1).is_policy()
    );
}

#[test]
fn a_misspelt_key_is_a_warning_that_suggests_the_right_one() {
    let object = plain(Kind::ConfigMap, "a")
        .with_annotation("laminate.dev/wieght", "1")
        .with_label(annotation::MODE, "0600");
    let mut problems = Vec::new();
    assert!(Layer::read(&Arc::new(object), &mut problems).is_some());
    let message = lines(&problems);
    assert!(
        message.contains("did you mean laminate.dev/weight?") && message.contains("make it an annotation"),
        "{message}"
    );
}

#[test]
fn a_file_gets_the_bits_that_all_explicit_modes_share() {
    let layer = |name, mode: Option<&str>| {
        let object =
            plain(Kind::Secret, name).with_annotation(annotation::DIR, " ./tls//a/ ").with_file("key", "x");
        read(mode.into_iter().fold(object, |object, mode| object.with_annotation(annotation::MODE, mode)))
    };
    let mode = |layers: &[Layer]| generate(layers).unwrap().files["tls/a/key"].mode;
    assert_eq!(mode(&[layer("a", None)]), 0o644);
    assert_eq!(mode(&[layer("a", None), layer("b", Some("0770")), layer("c", Some("755"))]), 0o750);
}

#[test]
fn a_key_that_could_leave_the_output_is_refused() {
    for key in ["../x", "/x", "a/../../x", "..data", "a/..b", "", ".", "a//b", "a/", "a\0b", &"x".repeat(256)]
    {
        let problems = check(&read(object(Kind::Folder, "/mnt", 0).with_file(key, "x")));
        assert!(lines(&problems).starts_with("bad-path"), "{key}");
    }
    assert_eq!(check(&read(object(Kind::Folder, "/mnt", 0).with_file("a b/.c..d", "x"))), []);
}

#[test]
fn a_file_and_a_folder_conflict_whatever_the_weights() {
    let file = object(Kind::ConfigMap, "file", 100).with_file("a", "x").with_file("a.b", "x");
    let folder =
        object(Kind::Secret, "folder", -1).with_annotation(annotation::DIR, "a/b").with_file("c", "x");
    let message = lines(&generate(&[file, folder].map(read)).unwrap_err());
    assert!(
        message.starts_with("conflict: a: ")
            && message.contains("shop/file")
            && message.contains("shop/folder"),
        "{message}"
    );
}

fn web() -> LayerQuery {
    LayerQuery {
        stacks: vec!["web".to_owned()],
        secrets: Secrets::All,
        require: Vec::new(),
        allow_empty: false,
    }
}

#[test]
fn a_pod_takes_the_layers_of_its_stack_that_select_it() {
    let snapshot = Snapshot::from_iter([
        plain(Kind::Secret, "a"),
        plain(Kind::ConfigMap, "b").with_annotation(annotation::PODS, "tier in (front)"),
        plain(Kind::ConfigMap, "c").with_annotation(annotation::PODS, "tier!=front"),
        plain(Kind::ConfigMap, "d").with_label(label::STACK, "db"),
    ]);
    let labels = Labels::from([("tier".to_owned(), "front".to_owned())]);
    let selection = select(&snapshot, "shop", &web(), Some(&labels));
    assert_eq!(selection.layers.iter().map(|layer| &layer.id().name).collect::<Vec<_>>(), ["b", "a"]);
    assert_eq!(
        selection.passed_over.iter().map(|other| other.why).collect::<Vec<_>>(),
        [Why::OtherPods, Why::OtherStack]
    );
    assert!(selection.is_usable());
    assert!(lines(&select(&snapshot, "shop", &web(), None).problems).starts_with("unknown-pod-labels"));
}

#[test]
fn a_layer_is_not_used_without_those_that_it_requires() {
    let mut snapshot = Snapshot::from_iter([
        plain(Kind::ConfigMap, "app").with_annotation(annotation::REQUIRE, "secret/policy"),
        plain(Kind::ConfigMap, "policy"),
    ]);
    let problems = |snapshot: &Snapshot| lines(&select(snapshot, "shop", &web(), None).problems);
    assert!(problems(&snapshot).contains("the required layer Secret/policy is not there"));
    snapshot.gaps.push(Gap { kind: Kind::Secret, namespace: None, name: None, cause: "403".to_owned() });
    assert!(problems(&snapshot).starts_with("unreadable") && !problems(&snapshot).contains("not there"));
    snapshot.gaps.clear();
    snapshot.insert(plain(Kind::Secret, "policy"));
    assert_eq!(problems(&snapshot), "");
    assert!(problems(&Snapshot::default()).contains("has no layer"));
}
