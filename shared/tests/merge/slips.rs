//! Warnings for what merges and is probably a mistake, and keys that are secrets.

use std::sync::Arc;

use laminate_merge::generation::diff;
use laminate_merge::layer::Layer;
use laminate_model::{Kind, annotation};
use laminate_publication::Rules;

use crate::support::{Stack, check, generate, lines, object, read, text, yaml};

#[test]
fn an_option_that_matches_nothing_is_named_unless_the_layer_is_checked_alone() {
    let with = |options| yaml().base("l: [a]\nm: {k: 1}\n").annotated(annotation::MERGE, options);
    for (options, named) in [
        ("app.yml: {dots: literal}", "app.yml"),
        ("'*': {lists: {ll: append}}", "ll"),
        ("app.yaml: {replace: [m, n]}", "\"n\""),
    ] {
        let warnings = with(options).warnings();
        assert!(warnings.lines().count() == 1 && warnings.contains(named), "{warnings}");
        assert_eq!(check(&with(options).layers()[0]), []);
    }
    let two = object(Kind::ConfigMap, "two", 1).with_file("a.yaml", "l: []").with_file("b.yaml", "k: 1");
    assert_eq!(
        generate(&[read(two.with_annotation(annotation::MERGE, "'*': {lists: {l: append}}"))])
            .unwrap()
            .warnings,
        []
    );
}

#[test]
fn yml_beside_yaml_is_a_warning() {
    let layers = [("a", "app.yaml"), ("b", "app.yml")]
        .map(|(name, file)| read(object(Kind::ConfigMap, name, 1).with_file(file, "a: 1")));
    assert!(lines(&generate(&layers).unwrap().warnings).starts_with("similar-file: app.yml"));
}

#[test]
fn a_wrong_domain_and_kustomizes_hash_are_warnings() {
    let warnings = |object| {
        let mut problems = Vec::new();
        Layer::read(&Arc::new(object), &mut problems).unwrap();
        lines(&problems)
    };
    let named = |name| object(Kind::ConfigMap, name, 1);
    assert!(
        warnings(named("a").with_annotation("laminate.io/weight", "5"))
            .contains("did you mean laminate.dev/weight?")
    );
    assert!(warnings(named("web-7h2m5k9g4t")).contains("disableNameSuffixHash"));
    assert_eq!(warnings(named("web-production").with_annotation("example.com/weight", "5")), "");
}

#[test]
fn a_variable_that_is_used_before_it_is_set_is_named_unless_a_secret_uses_it() {
    let (base, team) = (|| Stack::of(".env").base("URL=x\n"), "DOMAIN=d\nURL=https://${DOMAIN}\n");
    assert!(base().layer(10, team).warnings().contains("uses DOMAIN"));
    assert!(base().secret(10, team).warnings().contains("uses a variable"));
    assert_eq!(base().layer(10, "DOMAIN=d\nURL='$DOMAIN'\nB=$DOMAIN$B\n").problems(), [""; 0]);
}

#[test]
fn a_layer_on_an_anchored_value_warns_of_the_aliases() {
    let base = || yaml().base("d: &d {verify: no}\njobs: [{<<: *d}]\nplain: 1\n");
    for weight in [10, -10] {
        assert_eq!(base().layer(weight, "d: {verify: yes}\n").problems(), ["warning stale-alias d.verify"]);
    }
    for policy in ["plain: 2\n", "d: {verify: no}\n", "d: {verify: yes}\njobs: []\n"] {
        assert_eq!(base().layer(-10, policy).problems(), [""; 0], "{policy}");
    }
}

#[test]
fn a_key_with_no_value_that_only_a_secret_has_is_shown_nowhere() {
    for file in ["a.properties", "a.env", "a.ini"] {
        let stack = |secret: &str| Stack::of(file).base("open=1\n").secret(0, secret);
        let (old, new) =
            (stack("open=\nMARKEDa\n").generation(), stack("open=\nMARKEDb\nMARKEDc==\n").generation());
        let explanation = new.files[file].explain(false);
        let paths: Vec<_> =
            explanation.settings.iter().map(|setting| (&*setting.path, setting.line)).collect();
        assert_eq!(
            paths,
            [("open", Some(1)), ("hidden-key-2", Some(2)), ("hidden-key-3", Some(3))],
            "{file}"
        );
        assert!(!text(&explanation.text.unwrap()).contains("MARKED"));
        assert_eq!(diff(&old, &new).iter().map(|change| &*change.setting).collect::<Vec<_>>(), ["$"]);
        assert_eq!(new.files[file].explain(true).settings[1].path, "MARKEDb");
    }
    assert!(!Stack::of("a.env").base("a=1\n").secret(0, "MARKED=\nMARKED=\n").refusal().contains("MARKED"));
}

#[test]
fn indentation_by_no_break_spaces_is_an_error_and_such_a_space_in_a_text_is_not() {
    for (file, text, line) in [
        ("a.yaml", "log:\n\u{a0}\u{a0}level: warn\n", 2),
        ("a.yaml", "log:\n  a: 1\n  \u{202f}level: warn\n", 3),
        ("a.yaml", "hosts:\n  \u{a0}- a\n", 1),
        ("a.yaml", "hosts:\n  - a\n   \u{a0}- b\n", 2),
        ("a.json", "{\n\u{a0}\"a\": 1}", 2),
        ("a.toml", "[t]\n\u{a0}a = 1\n", 2),
        ("a.ini", "[t]\n\u{a0}a = 1\n", 2),
        ("a.properties", "\u{a0}a=1\n", 1),
        ("a.env", "\u{a0}A=1\n", 1),
        ("fluent-bit.conf", "[SERVICE]\n\u{a0} Flush 1\n", 2),
    ] {
        let refusal = Stack::of(file).base("").layer(10, text).refusal();
        assert!(refusal.contains("no-break") && refusal.contains(&format!("line {line},")), "{refusal}");
    }
    let text = "a: 5\u{a0}km\nb: \"\u{a0}\"\nc: |\n  \u{a0}x\n";
    yaml().base(text).gives(text);
}

#[test]
fn a_markdown_fence_is_an_error_round_a_layer_or_its_options() {
    for file in ["a.yaml", "a.json", "a.toml", "a.ini", "a.properties", "a.env", "redis.conf"] {
        for text in ["\u{feff}\r\n```yaml\r\na: 1\r\n```\r\n", "a\n```\n\n"] {
            let refusal = Stack::of(file).base("").layer(10, text).refusal();
            assert!(refusal.contains("line 2, column 1: this line is a Markdown fence"), "{refusal}");
        }
    }
    yaml().base("a: |\n  ```\n  x\n  ```\n").gives("a: |\n  ```\n  x\n  ```\n");
    Stack::of("README.md").base("```\n").gives("```\n");
    let rules = "```yaml\nversion: 1\n```\n".parse::<Rules>().unwrap_err().to_string();
    assert!(rules.starts_with("line 1, column 1: remove this Markdown fence"), "{rules}");
}

#[test]
fn a_policy_for_a_file_that_no_base_has_names_the_bases_files() {
    let base = || Stack::of("a.yaml").base("a: 1\n").then("b.conf").base("b\n");
    let warning = base().then("c.yaml").layer(-10, "a: 2\n").warnings();
    assert!(
        warning.starts_with("unused-policy: c.yaml") && warning.contains("has a.yaml, b.conf;"),
        "{warning}"
    );
    base().then("c.yaml").base("").layer(-10, "a: 2\n").gives("a: 2\n");
    base().then("ca.crt").layer(-10, "x\ny\n").gives("x\ny\n");
    base().then("c.yaml").layer(10, "a: 2\n").gives("a: 2\n");
}

#[test]
fn ini_keys_that_differ_only_in_case_are_named_between_layers() {
    let over = |team| Stack::of("a.ini").base("[log]\nlevel = 1\nLevel = 2\n").layer(10, team);
    assert_eq!(over("[log]\nLEVEL = 3\n").problems(), ["warning similar-key log.LEVEL"]);
    assert_eq!(over("[Log]\nlevel = 3\n").problems(), ["warning similar-key Log"]);
    assert_eq!(over("[log]\nfile = 3\n").problems(), [""; 0]);
}
