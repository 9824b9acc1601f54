//! Each remedy that shows an annotation, followed to the letter, does what it says.

use crate::support::{Stack, text, yaml};

#[test]
fn config_in_no_known_format_can_be_joined_replaced_or_kept_apart() {
    for weight in [10, -10] {
        let stack = Stack::of("it's [a].cfg").base("a\n").layer(weight, "b\n");
        let remedy = stack.refusal();
        stack.clone().following(1, &remedy, "concat").gives("a\nb\n");
        stack.clone().following(1, &remedy, "raw").gives("b\n");
        let files = stack.following(1, &remedy, "dir").generation().files;
        assert_eq!(Vec::from_iter(files.values().map(|file| text(&file.content))), ["b\n", "a\n"]);
    }
}

#[test]
fn a_likely_format_is_offered_first() {
    let certificate = |body| format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n");
    for (file, base, policy) in [
        ("app.yaml.dist", "a: 1\n", "b: 2\n"),
        ("db.conf", "# a\n[mysqld]\na=1\n", "[client]\nb=2\n"),
        ("app.conf", "[a]\na=1\n", "[b]\nb=2\n"),
        ("more.conf", "[INPUT]\n    Name a\n", "[OUTPUT]\n    Name b\n"),
        ("ca.crt", &certificate("AAAA"), &certificate("BBBB")),
    ] {
        let stack = Stack::of(file).base(base).layer(-10, policy);
        let remedy = stack.generate().map_or_else(|_| stack.refusal(), |_| stack.warnings());
        stack.following(1, &remedy, "format").gives(&format!("{base}{policy}"));
    }
    let chain = Stack::of("tls.crt").base(certificate("AAAA")).layer(10, certificate("BBBB"));
    chain.clone().following(1, &chain.warnings(), "format").gives(&certificate("BBBB"));
}

#[test]
fn two_teams_can_keep_their_lines_and_their_items() {
    for (file, [a, b], word, result) in [
        ("policy.csv", ["a\n", "b\n"], "concat", "a\nb\n"),
        ("app.yaml", ["m: {l: [a, b]}\n", "m: {l: [b]}\n"], "append", "m: {l: [a, b]}\n"),
        ("app.yaml", ["on: [a, b]\n", "on: [b]\n"], "concat", "on: [a, b, b]\n"),
        ("app.json", ["[1]", "[2]"], "append", "[1, 2]\n"),
        ("php.ini", ["[PHP]\nextension=a\n", "extension=b\n"], "append", "[PHP]\nextension=a\nextension=b\n"),
        ("redis.conf", ["save 1 1\n", "save 2 2\nsave 3 3\n"], "append", "save 1 1\nsave 2 2\nsave 3 3\n"),
    ] {
        let stack = Stack::of(file).layer(10, a).layer(10, b);
        let remedy = stack.refusal();
        assert!(!remedy.contains("should win"), "{remedy}");
        let merged = stack.following(1, &remedy, word).text();
        assert!(
            merged.split_whitespace().collect::<String>() == result.split_whitespace().collect::<String>(),
            "{merged}"
        );
    }
}

#[test]
fn a_policy_can_merge_or_replace_a_keyed_list() {
    let base =
        yaml().base("l: [{a: 1, b: 1, m: [{n: x}]}, {a: 2, b: 1}]\n").options("lists: {l: {by: [a, b]}}");
    let stack = base.layer(-10, "l: [{a: 1, b: 1, c: 1}]\n");
    let remedy = stack.refusal();
    stack.clone().following(1, &remedy, "by").gives("l: [{a: 1, b: 1, m: [{n: x}], c: 1}, {a: 2, b: 1}]\n");
    stack.following(1, &remedy, "replace").gives("l: [{a: 1, b: 1, c: 1}]\n");
}

#[test]
fn a_list_of_maps_can_be_merged_added_to_or_replaced() {
    let base = yaml().base("j: [{id: x, l: [{port: 1, name: a}]}]\n").options("lists: {j: {by: id}}");
    let stack = base.layer(10, "j: [{id: x, l: [{port: 2, name: a}]}]\n");
    for (word, list) in [
        ("by: name", "{port: 2, name: a}"),
        ("append", "{port: 1, name: a}, {port: 2, name: a}"),
        ("replace", "{port: 2, name: a}"),
    ] {
        stack.clone().following(1, &stack.warnings(), word).gives(&format!("j: [{{id: x, l: [{list}]}}]\n"));
    }
}

#[test]
fn raw_is_offered_only_for_a_file_that_no_other_layer_has() {
    for text in ["a: [\n", "{{ if .X }}\na: 1\n{{ end }}\n"] {
        let lone = yaml().layer(10, text);
        assert!(lone.refusal().contains("if no other layer is to have it"));
        lone.clone().following(0, &lone.refusal(), "raw").gives(text);
        assert!(!yaml().base("b: 1\n").layer(10, text).refusal().contains("raw"));
    }
}
