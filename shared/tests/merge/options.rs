//! The `merge` annotation.

use laminate_model::{Kind, annotation};

use crate::support::{Stack, generate, object, read, text, yaml};

const BY_ID: &str = "lists: {l: {by: id}}";
const APPEND: &str = "lists: {l: append}";

#[test]
fn keyed_items_merge_as_maps_do() {
    let base = yaml().layer(100, "l: [{id: a, x: {y: 1}, z: 1}, {id: b}]\n").options(BY_ID);
    base.clone()
        .layer(10, "l: [{id: c}, {id: a, x.y: 2, z: null}]\n")
        .gives("l: [{id: a, x: {y: 2}}, {id: b}, {id: c}]\n");
    base.clone().layer(10, "l: null\n").layer(0, "l: [{id: c}]\n").gives("l: [{id: c}]\n");
    assert_eq!(
        base.layer(10, "l: [{id: a, z: 2}]").layer(10, "l: [{id: a, z: 3}, {id: d}]").problems(),
        ["error conflict l[a].z"]
    );
}

#[test]
fn a_key_can_be_nested_and_a_list_can_be_within_an_item_or_be_the_file() {
    let options = "lists: {$: {by: meta.name}, '$[*].l': append}";
    let stack = yaml().layer(100, "[{meta: {name: a}, l: [1]}]").options(options);
    stack.layer(10, "[{meta.name: a, l: [2]}]").gives("[{meta: {name: a}, l: [1, 2]}]\n");
}

#[test]
fn an_item_without_its_key_or_with_anothers_is_invalid() {
    for items in ["{x: 1}", "text", "{id: [a]}", "{id: null}", "{id: b}, {id: b}"] {
        let stack = yaml().layer(100, "l: [{id: a}]").options(BY_ID).layer(10, format!("l: [{items}]"));
        assert_eq!(stack.problems(), ["error bad-list-item l"], "{items}");
    }
}

#[test]
fn an_item_named_only_by_secrets_goes_by_its_index() {
    let stack = yaml()
        .secret(10, "l: [{id: a}, {id: hunter2, x: 1}]")
        .options(BY_ID)
        .secret(10, "l: [{id: hunter2, x: 2}]");
    assert_eq!(stack.problems(), ["error conflict l[1].x"]);
    assert_eq!(stack.layer(100, "l: [{id: hunter2}]").problems(), ["error conflict l[hunter2].x"]);
}

#[test]
fn appending_drops_what_the_list_has_already() {
    let base = yaml().layer(100, "l: [-v, -v, 80, {a: 1, b: 2}]\n").options(APPEND);
    let expected = "l: [-v, -v, 80, {a: 1, b: 2}, '80', x, y]\n";
    base.clone()
        .layer(10, "l: ['-v', '80', {b: 2, a: 1}, x, x]")
        .layer(10, "l: [y, x]")
        .layer(0, "l: []")
        .gives(expected);
    assert_eq!(base.layer(10, "l: [x]").layer(10, "l: null").problems(), ["error conflict l"]);
}

#[test]
fn a_replaced_map_keeps_its_place_and_can_still_be_overridden() {
    let base = yaml().layer(100, "r: {a: {x: 1, y: 1}, b: {x: 1}}\n").options("replace: ['r.*']");
    base.clone().layer(10, "r: {a: {z: 2}}").gives("r: {a: {z: 2}, b: {x: 1}}\n");
    base.clone().layer(10, "r: {a: {}}").gives("r: {a: {}, b: {x: 1}}\n");
    base.clone().layer(10, "r.a: {z: 2}").layer(0, "r.a.z: 3").gives("r: {a: {z: 3}, b: {x: 1}}\n");
    base.clone().layer(10, "r: {a: {x: 2}}").layer(10, "r.a: {x: 2}").gives("r: {a: {x: 2}, b: {x: 1}}\n");
    assert_eq!(
        base.layer(10, "r: {a: {z: 2}}").layer(10, "r: {a: {z: 2, w: 1}}").problems(),
        ["error conflict r.a.w"]
    );
}

#[test]
fn literal_dots_keep_two_spellings_apart() {
    yaml()
        .layer(100, "a.b: 1\na: {b: 2}\n")
        .options("dots: literal")
        .layer(0, "a.b: 3")
        .gives("a.b: 3\na: {b: 2}\n");
}

#[test]
fn a_weaker_layers_option_never_softens_a_policy() {
    for options in [APPEND, BY_ID] {
        for weight in [100, 0, -5] {
            let tenant = yaml().layer(weight, "l: [{id: a}]\n").options(options);
            assert_eq!(tenant.clone().layer(-10, "l: [{id: b}]\n").text(), "l: [{id: b}]\n");
            tenant.layer(-10, "l: [{id: b}]\n").options(options).gives("l: [{id: a}, {id: b}]\n");
        }
    }
    let literal = yaml().layer(0, "a.b: 1\na: {b: 2}\n").options("dots: literal");
    literal.clone().layer(-1, "a.b: 3").gives("a.b: 3\na: {b: 3}\n");
    literal.clone().layer(-1, "a.b: null").gives("a: {}\n");
    literal.layer(-1, "a.b: 3").options("dots: literal").gives("a.b: 3\na: {b: 2}\n");
}

#[test]
fn a_weaker_layer_cannot_have_one_policy_push_out_another() {
    let stack = |options| {
        yaml().layer(0, "r: {own: 1}\n").options(options).layer(-5, "r: {a: 1}\n").layer(-10, "r: {b: 1}\n")
    };
    stack("replace: [r]").gives("r: {a: 1, b: 1}\n");
    assert_eq!(stack("format: raw").text(), "r: {own: 1, a: 1, b: 1}\n");
    assert_eq!(stack("format: raw").problems(), ["warning option-ignored"]);
}

#[test]
fn a_weaker_layer_cannot_join_its_own_text_to_a_policys_file() {
    let stack = Stack::of("allow.conf").layer(0, "all\n").options("format: concat").layer(-1, "none\n");
    assert_eq!(stack.problems(), ["warning option-ignored", "error cannot-merge"]);
    stack.options("format: concat").gives("all\nnone\n");
    Stack::of("t.json").base("{{ a }}").options("format: raw").layer(-1, "{{ b }}").gives("{{ b }}");
}

#[test]
fn the_strongest_declaration_decides_and_equal_weights_must_agree() {
    let base = || yaml().layer(100, "l: [a]\n").options(APPEND);
    base().layer(10, "l: [b]\n").options("lists: {'*': replace}").gives("l: [b]\n");
    base().layer(10, "l: [b]\n").options("lists: {'*': replace, l: append}").gives("l: [a, b]\n");
    assert_eq!(base().layer(100, "l: [a]").options("lists: {l: replace}").problems(), ["error conflict l"]);
    assert_eq!(
        yaml().layer(1, "").options("format: raw").layer(1, "").options("format: json").problems(),
        ["error conflict"]
    );
}

#[test]
fn options_go_by_final_path_from_any_layer_and_an_exact_path_beats_a_glob() {
    let part = |name, weight, content| {
        let object = object(Kind::ConfigMap, name, weight).with_annotation(annotation::DIR, "d");
        read(object.with_file("a.rules", content).with_file("b.rules", content))
    };
    let options = "{'*.rules': {format: concat}, d/b.rules: {format: raw}, a.rules: {format: raw}}";
    let declarer = read(object(Kind::ConfigMap, "options", 5).with_annotation(annotation::MERGE, options));
    let files = generate(&[part("one", 2, "x"), part("two", 1, "\u{feff}y\n"), declarer]).unwrap().files;
    assert_eq!(
        [text(&files["d/a.rules"].content), text(&files["d/b.rules"].content)],
        ["x\ny\n", "\u{feff}y\n"]
    );
}

const PROFILES: &str = "port: 1\n---\nprofile: a\nport: 2\ndebug: true\n---\nprofile: b\n";

#[test]
fn a_stronger_layer_reaches_a_later_document_only_where_that_has_the_setting() {
    let base = yaml().layer(100, PROFILES).options("documents: all");
    let expected = "port: 3\ntls: {on: true}\n---\nprofile: a\nport: 3\n---\nprofile: b\n";
    base.clone().layer(-1, "port: 3\ndebug: null\ntls: {on: true}\n").gives(expected);
    base.layer(100, "other: 1\n").gives(&PROFILES.replacen("---", "other: 1\n---", 1));
}

#[test]
fn a_later_document_that_has_a_merged_list_gets_all_its_new_items() {
    let base = yaml()
        .layer(100, "a: 1\n---\nl: [{id: a}]\n---\nb: 1\n")
        .options(&format!("documents: all, {BY_ID}"));
    base.layer(10, "l: [{id: b, x: 1}]")
        .gives("a: 1\nl: [{id: b, x: 1}]\n---\nl: [{id: a}, {id: b, x: 1}]\n---\nb: 1\n");
}

#[test]
fn one_layer_of_any_weight_may_have_several_documents() {
    let stack = yaml()
        .layer(100, "a: 1\nport: 0\n")
        .options("documents: all")
        .layer(10, PROFILES)
        .layer(0, "port: 3");
    stack.gives("a: 1\nport: 3\n---\nprofile: a\nport: 3\ndebug: true\n---\nprofile: b\n");
    let other = |weight| {
        yaml().layer(100, PROFILES).options("documents: all").layer(weight, "port: 1\n---\nprofile: c\n")
    };
    assert_eq!(other(100).problems(), ["error conflict $"]);
    assert_eq!(other(10).problems(), ["error several-documents"]);
    yaml().layer(100, "a: 1\n").layer(10, "---\n# none\n---\na: 2\n---\n").gives("a: 2\n");
}

#[test]
fn a_list_can_be_keyed_by_a_word_that_yaml_would_type() {
    for key in ["n", "on", "1"] {
        let base = yaml().layer(100, format!("l: [{{{key}: a, x: 1}}]\n"));
        base.options(&format!("lists: {{l: {{by: {key}}}}}"))
            .layer(0, format!("l: [{{{key}: a, z: 2}}]\n"))
            .gives(&format!("l: [{{{key}: a, x: 1, z: 2}}]\n"));
    }
}

#[test]
fn equal_weights_that_replace_one_map_conflict_wherever_any_lacks_a_setting() {
    let stack = |maps: [&str; 3]| {
        let base = yaml().layer(100, "r: {old: 1}\n").options("replace: [r]");
        maps.iter().fold(base, |stack, map| stack.layer(10, format!("r: {map}\n")))
    };
    let (both, one) = ("{a: 1, b: 2}", "{a: 1}");
    stack([both; 3]).gives("r: {a: 1, b: 2}\n");
    for maps in [[one, both, both], [both, one, both], [both, both, one], [one, one, both]] {
        assert_eq!(stack(maps).problems(), ["error conflict r.b"]);
    }
}

#[test]
fn concat_keeps_repeats_and_prepend_puts_the_strongest_first() {
    yaml()
        .base("l: [-q, a]\n")
        .options("lists: {l: concat}")
        .layer(10, "l: [-q, b]\n")
        .gives("l: [-q, a, -q, b]\n");
    let base = yaml().base("l: [a, b]\n").options("lists: {l: prepend}");
    base.layer(20, "l: [c, d]\n").layer(10, "l: [e, b]\n").gives("l: [e, b, c, d, a]\n");
    let team = yaml().base("l: [a]\n").layer(10, "l: [b, p]\n").options("lists: {l: append}");
    team.layer(-10, "l: [p]\n").options("lists: {l: prepend}").gives("l: [p, b, a]\n");
}

#[test]
fn items_can_be_keyed_by_several_keys() {
    let base = || {
        yaml().base("l:\n  - {n: 53, on: tcp}\n  - {n: 53, on: udp}\n").options("lists: {l: {by: [n, on]}}")
    };
    base()
        .layer(10, "l: [{n: 53, on: udp, x: 1}]\n")
        .gives("l:\n  - {n: 53, on: tcp}\n  - {n: 53, on: udp, x: 1}\n");
    assert_eq!(base().layer(10, "l: [{n: 53}]\n").problems(), ["error bad-list-item l"]);
}
