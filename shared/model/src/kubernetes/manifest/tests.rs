//! Manifests as people write them, well and badly.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::{Kind, ObjectId, Place, Position};

const LAYER: &str = "\
apiVersion: v1
kind: Secret
metadata:
  name: policy
  labels:
    laminate.dev/stack: web
stringData:
  app.yaml: |

    user: café
    password: hunter2
";

fn value(text: &str) -> Value {
    read("m.yaml", text.as_bytes()).unwrap()[0].value.clone()
}

fn collect(bytes: &[u8]) -> Manifests {
    Manifests::collect(&read("m.yaml", bytes).unwrap(), "shop")
}

fn findings(text: &str) -> Vec<Finding> {
    read("m.yaml", text.as_bytes())
        .map_or_else(|errors| errors, |all| Manifests::collect(&all, "shop").findings)
}

#[test]
fn scalars_have_the_types_that_kubectl_gives_them() {
    let text = "[0644, 0x1F, 0b11, 1_000, -0o7, 0, 09, 1.0, 1.5, 1e3, no, On, ~, '10', !!str 1, 1:30, 2024-01-02, +, -inf]";
    let expected = json!([
        420,
        31,
        3,
        1000,
        -7,
        0,
        9,
        1,
        1.5,
        1000,
        false,
        true,
        null,
        "10",
        "1",
        "1:30",
        "2024-01-02",
        "+",
        "-inf"
    ]);
    assert_eq!(value(text), expected);
    assert_eq!(value("{80: a, y: b, c: }"), json!({"80": "a", "true": "b", "c": null}));
}

#[test]
fn anchors_and_merge_keys_are_resolved() {
    let text = "a: &a {p: 1, q: 1}\nb: &b {p: 2, r: 2}\nc: {r: 0, <<: [*a, *b], q: 3}";
    assert_eq!(value(text)["c"], json!({"p": 1, "q": 3, "r": 2}));
    assert_eq!(value("'<<': 1"), json!({"<<": 1}));
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let windows = format!("\u{feff}{}", LAYER.replace('\n', "\r\n"));
    let json = value(LAYER);
    let variants = [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        LAYER.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        LAYER.trim_end().into(),
        LAYER.replace('\n', "\r").into_bytes(),
        format!("# note\n--- # first\n{LAYER}...\n---\n{windows}---\n").into_bytes(),
        format!("{json:#}\n{json}{json}").into_bytes(),
        json!({"kind": "List", "items": [{"kind": "List", "items": [json]}]}).to_string().into_bytes(),
    ];
    for (index, bytes) in variants.iter().enumerate() {
        let manifests = collect(bytes);
        assert_eq!(manifests.findings, [], "{index}");
        assert_eq!(manifests.snapshot.objects, collect(LAYER.as_bytes()).snapshot.objects, "{index}");
    }
}

#[test]
fn the_texts_of_the_documents_add_up_to_the_file() {
    let text = format!("{{\"a\": 1}}\n{{\"b\": 2}}\n---\n# nothing\n--- \r\n{LAYER}");
    let documents = read("m.yaml", text.as_bytes()).unwrap();
    assert_eq!(documents.iter().map(|document| document.text.as_str()).collect::<String>(), text);
    let syntaxes: Vec<Syntax> = documents.iter().map(|document| document.syntax).collect();
    assert_eq!(syntaxes, [Syntax::Json, Syntax::Json, Syntax::Yaml, Syntax::Yaml]);
}

#[test]
fn a_position_inside_a_file_is_traced_to_its_line_in_the_manifest() {
    let place = Place::of(&ObjectId::new(Kind::Secret, "shop", "policy")).key("app.yaml");
    let manifests = collect(format!("kind: Service\n---\n{LAYER}").as_bytes());
    let locate = |place: Place| manifests.locate(&place).unwrap().to_string();
    assert_eq!(locate(place.clone()), "m.yaml:10:3");
    assert_eq!(locate(place.position(Position::new(3, 11))), "m.yaml:13:15");
}

#[test]
fn what_an_api_server_would_refuse_is_an_error_that_quotes_no_value() {
    for (from, to, expected) in [
        ("stringData:", "  annotations:\n    laminate.dev/weight: 10\nstringData:", "8:5: bad-manifest"),
        ("stringData:", "  annotations:\n    laminate.dev/weight: 10\nstringData:", "put it in quotes"),
        ("app.yaml: |", "app.yaml:", "write | after the colon"),
        ("app.yaml: |", "conf/app.yaml: |", "not a valid file name"),
        ("stringData", "data", "not base64"),
        ("stringData", "stringdata", "did you mean stringData?"),
        ("kind: Secret", "kind: ConfigMap", "no such field"),
        ("kind: Secret", "kind: secret", "write Secret"),
        ("kind: Secret", "", "no kind"),
        ("kind: Secret", "kind: Secrte", "correct its kind"),
        ("apiVersion: v1", "apiVersion: apps/v1", "correct its kind"),
        ("kind: Secret", "kind: Secret\nimmutable: hunter2", "wrong type"),
        ("apiVersion: v1", "", "apiVersion is v1"),
        ("name: policy", "name: Policy", "no valid name"),
        ("name: policy", "name: {{ .Name }}", "render it first"),
        ("apiVersion: v1", "{{- if .Values.on }}", "render it first"),
        ("apiVersion: v1", "apiVersion:\u{a0}v1", "no-break space"),
        ("apiVersion: v1", "```yaml\napiVersion: v1", "Markdown fence"),
        ("stack: web", "stack: a,b", "not a valid label"),
        ("    password: hunter2", "hunter2: x", "no such field"),
        ("    password: hunter2", "  b: @hunter2", "11:6: syntax"),
        ("    password: hunter2", "  b: *hunter2", "unknown anchor"),
        ("    password: hunter2", "\0", "11:1: syntax"),
        ("café", &"x".repeat(1 << 20), "1 MiB"),
        ("hunter2\n", &format!("other\n---\n{LAYER}"), "defined twice"),
    ] {
        let found = findings(&LAYER.replace(from, to));
        let text = found[0].to_string();
        assert!(found[0].problem.is_error() && text.contains(expected), "{expected}: {text}");
        assert!(!format!("{found:?}").contains("hunter2"), "{text}");
    }
}

#[test]
fn a_near_miss_and_a_stranger_s_fault_are_warnings() {
    for (from, to, expected) in [
        ("labels:", "annotations:", "make it a label"),
        (
            LAYER,
            "kind: SealedSecret\nspec: {template: {metadata: {labels: {laminate.dev/stack: a}}}}",
            "may make a layer",
        ),
        ("laminate.dev", "laminate.io", "did you mean laminate.dev/stack?"),
        ("labels:\n    laminate.dev/stack: web", "annotations: {laminate.dev/weight: '1'}", "no effect"),
        ("stringData:", "stringData:\n  app.yaml: a", "written twice"),
        ("laminate.dev/stack: web", "version: 1", "put it in quotes"),
    ] {
        let found = findings(&LAYER.replace(from, to));
        assert!(!found[0].problem.is_error() && found[0].to_string().contains(expected), "{found:?}");
    }
}

#[test]
fn a_workload_counts_once_and_two_of_one_name_must_agree() {
    let pod = |name: &str, stack: &str| {
        let metadata = json!({"name": name, "annotations": {"laminate.dev/stack": stack}});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": []}})
    };
    let both = |second: Value| collect(format!("{}\n{second}", pod("web", "a")).as_bytes());
    for (second, count) in [(pod("web", "a"), 1), (pod("api", "b"), 2)] {
        let manifests = both(second);
        assert_eq!((manifests.others.len(), manifests.findings), (count, Vec::new()));
    }
    let found = both(pod("web", "b")).findings;
    assert!(found[0].problem.is_error() && found[0].to_string().contains("Pod shop/web is defined twice"));
}

#[test]
fn depth_and_alias_expansion_are_bounded() {
    let chain =
        |link: fn(usize) -> String| (1..200).fold("a0: &a0 [x]\n".to_owned(), |text, n| text + &link(n));
    for text in [
        "[".repeat(200) + &"]".repeat(200),
        chain(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)),
        chain(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)),
    ] {
        assert!(findings(&text)[0].to_string().contains("past the limit"));
    }
    assert!(findings("a: &a [*a]")[0].problem.is_error());
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_damage_to_a_manifest_shows_its_secret(at in 0..LAYER.len() - 8, junk in "[-\\[\\]{}&*!|>:#'\" \n\t%@<?]{1,4}") {
        let mut bytes = LAYER.as_bytes().to_vec();
        bytes.splice(at..at, junk.bytes());
        let found = findings(&String::from_utf8_lossy(&bytes));
        prop_assert!(found.iter().all(|finding| !finding.to_string().contains("hunter2")));
    }
}
