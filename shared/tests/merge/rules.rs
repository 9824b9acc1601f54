//! Weights, spellings, deletes and conflicts, and where they meet.

use crate::support::{Stack, yaml};

#[test]
fn a_delete_follows_every_spelling_that_a_layer_used_but_no_prefix() {
    let flat = || yaml().layer(100, "a.b: 1\na.c: 2\n");
    flat().layer(0, "a: null\n").gives("a.b: 1\na.c: 2\n");
    flat().layer(50, "a: {b: 3}\n").layer(0, "a: null\n").gives("a.c: 2\n");
    yaml().layer(100, "a: {b: {c: 1}, d: 2}\n").layer(0, "a.b: ~\n").gives("a: {d: 2}\n");
    yaml()
        .layer(100, "a.b: {c: 1}\nd: 1\n")
        .layer(50, "a: {b: {c: 2}}\n")
        .layer(0, "a: NULL\n")
        .gives("d: 1\n");
}

#[test]
fn a_setting_that_was_deleted_comes_back_as_the_base_spelt_it() {
    let base = || yaml().base("a:\n  b: 1\n  c: 2\nz: 1\n");
    base().layer(50, "a.b: null\n").layer(-10, "a.b: 3\n").gives("a:\n  b: 3\n  c: 2\nz: 1\n");
    base().layer(50, "a: null\n").layer(-10, "a.b: 3\n").gives("a:\n  b: 3\nz: 1\n");
    base().layer(50, "a: null\n").layer(10, "a.b: 3\n").layer(0, "a: null\n").gives("z: 1\n");
    let replaced = base().layer(50, "a: {d: 4}\n").options("replace: [a]");
    replaced.layer(-10, "a.b: 3\n").gives("a:\n  b: 3\n  d: 4\nz: 1\n");
    yaml().base("a.b: 1\n").layer(50, "a.b: ~\n").layer(-10, "a: {b: 3}\n").gives("a.b: 3\n");
    // Here the key is taken.
    base().layer(50, "a: null\n").layer(10, "a: 5\n").layer(0, "a.b: 3\n").gives("z: 1\na: 5\na.b: 3\n");
}

#[test]
fn a_file_of_one_null_deletes_everything_with_a_warning() {
    let stack = yaml().layer(100, "a: 1\n").layer(0, "null\n");
    assert_eq!(stack.text(), "{}\n");
    assert_eq!(stack.problems(), ["warning shape-changed $"]);
}

#[test]
fn an_unquoted_template_is_plain_text() {
    let base = "a: {{ .Values.x }} # note\n{{ key }}: 1\nb:\n  - {{ y | default \"z\" }}\n";
    yaml().layer(100, base).layer(0, "c: {{x}}\n").gives(&format!("{base}c: {{{{x}}}}\n"));
    yaml().layer(100, "a: {{ x }}\n").layer(0, "a: {{ y }}\n").gives("a: {{ y }}\n");
    yaml().layer(100, "a: {{ x }}\n").layer(0, "a: 5\n").gives("a: 5\n");
}

#[test]
fn a_layer_can_delete_a_map_and_set_a_part_of_it_anew() {
    for policy in ["a: null\na.b: 3\n", "a.b: 3\na: null\n"] {
        yaml().layer(100, "a: {b: 1, c: 2}\n").layer(0, policy).gives("a.b: 3\n");
    }
}

#[test]
fn null_is_data_in_the_weakest_layer_that_holds_anything_and_in_lists() {
    yaml()
        .layer(200, "# empty\n")
        .layer(100, "a: null\n")
        .layer(0, "b: [~, {c: null}]\n")
        .gives("a: null\nb: [~, {c: null}]\n");
    yaml().layer(100, "a: 1\n").layer(0, "a: 'null'\n").gives("a: 'null'\n");
}

#[test]
fn a_placeholder_is_filled_without_a_warning() {
    for placeholder in ["", "null", "[]", "{}"] {
        yaml().layer(100, format!("a: {placeholder}\n")).layer(0, "a: {b: 1}\n").gives("a: {b: 1}\n");
        yaml().layer(100, format!("a: {placeholder}\n")).layer(0, "a: 1\n").gives("a: 1\n");
    }
}

#[test]
fn a_bare_key_disagrees_with_no_value() {
    for value in ["1", "{b: 1}"] {
        let expected = format!("a: {value}\n");
        yaml().layer(10, "a:\n").layer(10, &expected).gives(&expected);
        yaml().layer(10, &expected).layer(10, "a:\n").gives(&expected);
    }
}

#[test]
fn a_setting_spelt_twice_alike_is_overridden_in_both_places() {
    yaml().layer(100, "a.b: 1\na: {b: 1}\n").layer(0, "a.b: 2\n").gives("a.b: 2\na: {b: 2}\n");
}

#[test]
fn a_value_that_takes_a_maps_key_leaves_the_same_weights_settings_standing() {
    let base = || yaml().layer(100, "tls: {cert: a, key: b}\n");
    for stack in [
        base().layer(0, "tls.cert: c\ntls: false\n"),
        base().layer(0, "tls: false\ntls.cert: c\n"),
        base().layer(0, "tls.cert: c\n").layer(0, "tls: false\n"),
        base().layer(0, "tls: false\n").layer(0, "tls.cert: c\n"),
    ] {
        assert_eq!(stack.text(), "tls: false\ntls.cert: c\n");
        assert_eq!(stack.problems(), ["warning shape-changed tls"]);
    }
}

#[test]
fn a_missing_space_after_a_colon_cannot_wipe_out_a_file() {
    assert_eq!(yaml().layer(100, "a: 1").layer(0, "a:2").problems(), ["error ambiguous $"]);
    assert_eq!(yaml().layer(100, "a=1\nb=1").layer(0, "a: 2").problems(), ["error ambiguous $"]);
    assert_eq!(yaml().layer(100, "a: 1").layer(0, "'a:2'").problems(), ["warning shape-changed $"]);
}

#[test]
fn a_dotted_key_beside_its_map_is_warned_of() {
    assert_eq!(yaml().layer(100, "a: {b: 1}\n").layer(0, "a.c: 2\n").problems(), ["warning dotted-key a.c"]);
    yaml().layer(100, "a: {b: 1}\na.c: 2\n").layer(0, "d.e: 3\n").gives("a: {b: 1}\na.c: 2\nd.e: 3\n");
}

/// The problems with `one` and `other` at one weight, which must not depend on their names.
fn tie(base: &str, one: &str, other: &str, stronger: &str) -> Vec<String> {
    let [forwards, backwards] = [[one, other], [other, one]].map(|[first, second]| {
        let problems =
            yaml().layer(100, base).layer(10, first).layer(10, second).layer(0, stronger).problems();
        problems.into_iter().filter(|problem| problem.contains("conflict")).collect::<Vec<_>>()
    });
    assert_eq!(forwards, backwards);
    forwards
}

#[test]
fn a_delete_conflicts_with_each_value_that_it_would_remove() {
    assert_eq!(tie("z: 0", "a: null", "a: 1", ""), ["error conflict a"]);
    assert_eq!(tie("z: 0", "a: null", "a: {b: 1}", ""), ["error conflict a.b"]);
    assert_eq!(tie("a: {b: 0}", "a: null", "a.b: 1", ""), ["error conflict a.b"]);
    assert_eq!(tie("z: 0", "a: null", "a.b: 1", ""), [""; 0]);
    assert_eq!(tie("a: {b: 0}", "a: null", "a: {b: ~}", ""), [""; 0]);
}

#[test]
fn a_value_conflicts_with_a_map_at_the_same_key() {
    for base in ["z: 0", "a: 0", "a: {c: 0}", "a:"] {
        assert_eq!(tie(base, "a: 1", "a: {b: 1}", ""), ["error conflict a"], "{base}");
    }
}

#[test]
fn a_tie_is_only_a_warning_where_a_stronger_layer_leaves_nothing_of_it() {
    for stronger in ["a: {b: 3}", "a.b: null", "a: null", "a: 3"] {
        assert_eq!(tie("z: 0", "a: {b: 1}", "a: {b: 2}", stronger), ["warning conflict a.b"], "{stronger}");
        assert_eq!(tie("z: 0", "a: null", "a: {b: 2}", stronger), ["warning conflict a.b"], "{stronger}");
    }
    for stronger in ["a: {b: }", "a: {}", "a: {c: 3}"] {
        assert_eq!(tie("z: 0", "a: {b: 1}", "a: {b: 2}", stronger), ["error conflict a.b"], "{stronger}");
    }
    assert_eq!(tie("z: 0", "a: 1", "a: {b: 2}", "a: 3"), ["warning conflict a"]);
    assert_eq!(tie("z: 0", "a: 1", "a: {b: 2}", "a: {b: 3}"), ["warning conflict a"]);
    assert_eq!(tie("z: 0", "a: 1", "a: {b: 2}", "a: {c: 3}"), ["error conflict a"]);
}

#[test]
fn layout_and_needless_quotes_are_no_disagreement() {
    assert_eq!(
        tie(
            "z: 0",
            "a: warn\nb: [{x: 1, y: 2}]\nc: \"t\\n\"",
            "a: 'warn'\nb:\n- y: 2\n  x: 1\nc: |\n  t\n",
            ""
        ),
        [""; 0]
    );
    assert_eq!(tie("z: 0", "a: !Ref b", "a: b", ""), ["error conflict a"]);
}

#[test]
fn a_conflict_names_both_layers_with_their_places() {
    assert_eq!(
        yaml().layer(10, "log:\n  level: info\n").secret(10, "log.level: debug\n").refusal(),
        "conflict: app.yaml:log.level: ConfigMap shop/l0 (weight 10), key app.yaml, line 2, column 3 and \
         Secret shop/l1 (weight 10), key app.yaml, line 1, column 1: these layers have one weight, and give \
         different values; make them agree, or give the one that should win a lower weight\n"
    );
}

#[test]
fn a_run_reports_every_problem() {
    let stack = yaml()
        .layer(100, "a: [\n")
        .layer(50, "b: 1\nb: 2\nc: [{d: 1, d: 1}]\n")
        .layer(10, "e: 1\n")
        .layer(10, "e: 2\n");
    assert_eq!(
        stack.problems(),
        ["error syntax", "error duplicate b", "error duplicate c[0].d", "error conflict e"]
    );
}

#[test]
fn a_lone_file_is_copied_whatever_would_stop_a_merge() {
    for (content, warning) in [
        ("a: 1\na: 2", "warning duplicate a"),
        ("a.b: 1\na: {b: 2}", "warning duplicate a.b"),
        ("a: 1\n---\na: 2", "warning several-documents"),
        ("a: &x [*x]", "warning ambiguous"),
    ] {
        let lone = yaml().layer(100, content).layer(0, "# nothing\n");
        assert_eq!((lone.text(), lone.problems()), (content.to_owned(), vec![warning.to_owned()]));
        assert_eq!(lone.layer(10, "z: 1").problems(), [warning.replace("warning", "error")]);
    }
    assert_eq!(yaml().layer(100, "a: [").problems(), ["error syntax"]);
}

#[test]
fn a_tagged_node_is_one_value_unless_the_tag_is_map_or_seq() {
    yaml().layer(100, "a: !If {b: 1}\n").layer(0, "a: !If {c: null}\n").gives("a: !If {c: null}\n");
    yaml().layer(100, "a: !!map {b: 1}\n").layer(0, "a: !!map {c: !!seq [2]}\n").gives("a: {b: 1, c: [2]}\n");
}

#[test]
fn an_unparsed_file_goes_whole_to_the_strongest_layer_even_if_empty() {
    let bytes: Vec<u8> = (0..=255).collect();
    let generation = Stack::of("blob").layer(10, "a").layer(0, &bytes).generation();
    assert_eq!(generation.files["blob"].content.expose(), bytes);
    Stack::of("motd").layer(10, "a").layer(0, "").options("format: raw").gives("");
    Stack::of("motd").layer(10, "a").layer(10, "a").gives("a");
    assert_eq!(
        Stack::of("motd").layer(10, "a").layer(10, "b").layer(0, "c").problems(),
        ["warning replaced-whole", "warning conflict $"]
    );
}
