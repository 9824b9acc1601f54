//! Who set each value, and what changed between two generations.

use std::sync::Arc;

use laminate_merge::generation::{Claim, Generation, Setting, Value, diff};
use laminate_model::Kind;

use crate::support::{Stack, generate, object, read, regenerate, text, yaml};

/// A secret value has a `!` after it, and no value is `-`.
fn shown(value: &Option<Value>) -> String {
    value.as_ref().map_or("-".to_owned(), |value| {
        format!("{}{}", text(&value.text), if value.secret { "!" } else { "" })
    })
}

/// `LINE PATH=VALUE`, then each claim as `LAYER:LINE=VALUE`.
fn story(setting: &Setting) -> String {
    let claim = |claim: &Claim| {
        format!(" {}:{}={}", claim.layer.name, claim.position.map_or(0, |at| at.line), shown(&claim.value))
    };
    let claims: String = [&setting.winner].into_iter().chain(&setting.losers).map(claim).collect();
    format!("{} {}={}{claims}", setting.line.unwrap_or(0), setting.path, shown(&setting.value))
}

fn stories(stack: &Stack) -> Vec<String> {
    stack
        .generation()
        .files
        .values()
        .flat_map(|file| file.settings())
        .map(|setting| story(&setting))
        .collect()
}

#[test]
fn a_setting_has_its_winner_its_losers_and_their_lines() {
    let stack = yaml()
        .layer(100, "# c\na:\n  b: 1\n  c: 1\nd:\n  e: 1\n")
        .layer(50, "a.b: null\nd: null\n")
        .secret(0, "\n\na: {b: 3}\n");
    assert_eq!(stack.text(), "# c\na:\n  b: 3\n  c: 1\n");
    assert_eq!(
        stories(&stack),
        ["3 a.b=3! l2:3=3! l1:1=- l0:3=1", "4 a.c=1 l0:4=1", "0 d.e=- l1:2=- l0:6=1"]
    );
}

#[test]
fn lists_documents_and_whole_files_have_settings_too() {
    let stack = yaml()
        .layer(100, "k:\n- id: a\nl: [1]\n---\nl: [3]\n")
        .options("documents: all, lists: {k: {by: id}, l: append}");
    assert_eq!(
        stories(&stack.secret(0, "k: [{id: b}]\nl: [2]\n")),
        [
            "2 k[a].id=a l0:2=a",
            "3 k[1].id=b! l1:1=b!",
            "4 l=[1, 2]! l1:2=[2]! l0:3=[1]",
            "6 l[document 2]=[3, 2]! l1:2=[2]! l0:5=[3]"
        ]
    );
    assert_eq!(stories(&Stack::of("motd").secret(10, "a").layer(0, "b")), ["0 $=b l1:0=b l0:0=a!"]);
}

#[test]
fn a_setting_is_found_by_its_joined_name_or_that_of_its_map() {
    let settings = yaml().layer(1, "a.b: {c: 1}").generation().files["app.yaml"].settings();
    assert_eq!(
        ["a.b.c", "a.b", "a", "$", "a.b.cd", "a."].map(|path| settings[0].is_within(path)),
        [true, true, true, true, false, false]
    );
}

#[test]
fn an_explanation_hides_a_secrets_values_and_comments_unless_asked() {
    for (file, base, secret, expected) in [
        (
            "a.yaml",
            "a: 1 # c\n",
            "a: |\n  hunter2\n  x\n# hunter2\nb: [hunter2]\n",
            "a: \"<hidden>\" # c\nb: \"<hidden>\"\n",
        ),
        ("a.json", "", "{\"a\": {\"b\": \"hunter2\"}}", "{\n  \"a\": {\n    \"b\": \"<hidden>\"\n  }\n}\n"),
        ("a.toml", "a = 1\n", "# hunter2\n[[b]]\nc = 'hunter2'\n", "a = 1\nb = \"<hidden>\"\n"),
        ("a.env", "", "A=hunter2\n# hunter2\n", "A=\"<hidden>\"\n"),
    ] {
        let generation = Stack::of(file).layer(100, base).secret(0, secret).generation();
        let explanation = generation.files[file].explain(false);
        assert_eq!(text(&explanation.text.unwrap()), expected);
        assert!(explanation.settings.iter().all(|setting| setting.line.is_some()));
        assert_eq!(generation.files[file].explain(true).text.as_ref(), Some(&generation.files[file].content));
    }
    assert_eq!(Stack::of("key").secret(0, "hunter2").generation().files["key"].explain(false).text, None);
}

/// Each change as `SETTING OLD NEW LAYER`.
fn changes(old: &Generation, new: &Generation) -> Vec<String> {
    let brief = |change: laminate_merge::generation::Change| {
        let layer = change.layer.map_or("-".to_owned(), |layer| layer.name);
        format!("{} {} {} {layer}", change.setting, shown(&change.old), shown(&change.new))
    };
    diff(old, new).into_iter().map(brief).collect()
}

fn edit(old: &str, new: &str) -> Vec<String> {
    changes(&yaml().layer(1, old).generation(), &yaml().layer(1, new).generation())
}

#[test]
fn a_change_names_its_setting_and_the_layer_that_decides_it() {
    let old = yaml().layer(100, "a: 1\nb: {c: 1}\nd: 1\n");
    let new = old.clone().layer(10, "b.c: null\ne: [x]\n").secret(0, "a: 2\nd: 1\n");
    assert_eq!(changes(&old.generation(), &new.generation()), ["a 1 2! l2", "e - [\"x\"] l1", "b.c 1 - l1"]);
    assert_eq!(changes(&new.generation(), &old.generation()), ["a 2! 1 l0", "b.c - 1 l0", "e [\"x\"] - l1"]);
}

#[test]
fn only_what_could_change_the_meaning_is_a_change() {
    assert_eq!(edit("a: warn\nb: [{x: 1, z: 2}]", "# c\na: 'warn'\nb:\n- z: 2\n  x: 1\n"), [""; 0]);
    assert_eq!(edit("a: 80", "a: '80'"), ["a 80 \"80\" l0"]);
    assert_eq!(edit("a: [1]", "a: '[1]'"), ["a [1] \"[1]\" l0"]);
    assert_eq!(edit("a.b: 1", "a: {b: 1}"), ["$ a.b: 1 a: {b: 1} l0"]);
    assert_eq!(edit("{a: 1, b: 1}", "{b: 1, a: 1}"), ["$ {a: 1, b: 1} {b: 1, a: 1} l0"]);
    assert_eq!(edit("a.b: 1", "a.b: 1\na: {}"), ["a - {} l0"]);
    assert_eq!(edit("{a: 1, a: 1}", "{a: 1, a: 2}").len(), 1);
}

#[test]
fn a_file_that_comes_or_goes_changes_each_of_its_settings() {
    let (none, some) = (Generation::default(), yaml().layer(1, "a: 1\nb: 2\n").generation());
    assert_eq!(changes(&none, &some), ["a - 1 l0", "b - 2 l0"]);
    assert_eq!(changes(&some, &none), ["a 1 - l0", "b 2 - l0"]);
    assert_eq!(changes(&none, &yaml().layer(1, "").generation()), ["$ -  l0"]);
}

fn found(generation: &Generation) -> Generation {
    Generation::found(
        generation.files.iter().map(|(path, file)| (path.clone(), file.content.clone(), file.mode)),
    )
}

#[test]
fn a_file_found_on_disk_is_read_with_the_other_sides_options() {
    let stack = |x: u8| {
        let content = format!("[[l]]\nid = 'a'\nx = {x}\n[[l]]\nid = 'b'\n");
        Stack::of("t.conf").layer(1, content).options("format: toml, lists: {l: {by: id}}").generation()
    };
    assert_eq!(changes(&found(&stack(1)), &stack(2)), ["l[a].x 1! 2 l0"]);
    assert_eq!(changes(&stack(1), &found(&stack(2))), ["l[a].x 1 2! l0"]);

    let under_policy = |x: u8| {
        yaml()
            .layer(1, format!("l: []\nx: {x}"))
            .options("lists: {l: {by: id}}")
            .layer(-1, "l: [{id: a}]")
            .generation()
    };
    assert_eq!(changes(&found(&under_policy(1)), &under_policy(2)), ["x 1! 2 l0"]);
}

#[test]
fn an_item_that_only_moves_up_is_no_change_and_its_secret_name_is_never_shown() {
    let stack =
        |items: &str| yaml().secret(1, format!("l: [{items}]")).options("lists: {l: {by: id}}").generation();
    assert_eq!(changes(&stack("{id: a}, {id: b}"), &stack("{id: b}")), ["l[0].id a! - l0"]);
}

#[test]
fn only_a_file_whose_inputs_changed_is_made_again() {
    use laminate_model::contract::annotation::{MERGE, MODE, WEIGHT};
    let base = || {
        object(Kind::ConfigMap, "base", 100).with_file("a.yaml", "l: [1]").with_file("b.yaml", "x: 1\nx: 1")
    };
    let team = || object(Kind::ConfigMap, "team", 10).with_file("a.yaml", "l: [2]");
    let old = generate(&[base(), team()].map(read)).unwrap();
    for (team, is_kept) in [
        (team().with_label("unrelated", "edit"), true),
        (team().with_file("a.yaml", "l: [3]"), false),
        (team().with_annotation(WEIGHT, "200"), false),
        (team().with_annotation(MODE, "0600"), false),
        (team().with_annotation(MERGE, "a.yaml: {lists: {l: append}}"), false),
    ] {
        let layers = [base(), team].map(read);
        let (new, fresh) = (regenerate(&layers, &old).unwrap(), generate(&layers).unwrap());
        assert!(new.same_files(&fresh) && new.warnings == fresh.warnings && new.warnings.len() == 1);
        assert_eq!(
            ["a.yaml", "b.yaml"].map(|path| Arc::ptr_eq(&old.files[path], &new.files[path])),
            [is_kept, true]
        );
    }
}
