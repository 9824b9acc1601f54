//! Warnings for what merges and is probably a mistake, and keys that are secrets.

use std::sync::Arc;

use laminate_shared::model::{Kind, annotation};
use laminate_shared::render::generation::diff;
use laminate_shared::render::layer::Layer;
use laminate_shared::render::pipeline::{check, generate};

use crate::support::{Stack, lines, object, read, text, yaml};

#[test]
fn a_file_that_is_replaced_whole_names_its_likely_format() {
    let certificate = "-----BEGIN CERTIFICATE-----\n";
    for (file, content, format) in [
        ("my.cnf", "", "mysql"),
        (".env.production", "", "env"),
        ("zoo.cfg", "", "properties"),
        ("telegraf.conf", "", "toml"),
        ("ca.crt", certificate, "pem"),
        ("tls.crt", certificate, "raw"),
    ] {
        let stack = Stack::of(file).base(format!("{content}a")).layer(10, "b");
        let warning = stack.warnings();
        assert_eq!(warning.split("`format: ").nth(1).unwrap().split('`').next(), Some(format), "{warning}");
        stack.options("format: raw").gives("b");
    }
    Stack::of("motd").base("a").layer(10, "a").gives("a");
}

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
fn a_policy_on_an_anchored_value_warns_of_the_aliases() {
    let base = || yaml().base("d: &d {verify: no}\njobs: [{<<: *d}]\nplain: 1\n");
    assert_eq!(base().layer(-10, "d: {verify: yes}\n").problems(), ["warning stale-alias d.verify"]);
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
