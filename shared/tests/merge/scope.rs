//! What a layer with a scope may write.

use std::sync::Arc;

use laminate_merge::layer::Layer;
use laminate_model::{Kind, annotation};

use crate::support::*;

const BASE: &str = "global: {interval: 1m}\nrules: [base.yml]\nhosts: [x]\njobs:\n- {name: b/web, url: b}\n";
const OWN_JOBS: &str = "app.yaml:jobs[a/*]";

fn shared(scope: &str, text: &str) -> Stack {
    let base = yaml().base(BASE).options("lists: {jobs: {by: name}, rules: append}");
    base.layer(10, text).annotated(annotation::SCOPE, scope)
}

#[track_caller]
fn assert_refused(stack: &Stack, setting: &str) {
    assert_eq!(stack.problems(), [format!("error out-of-scope {setting}").trim_end()], "{}", stack.refusal());
    let problem = stack.generate().unwrap_err().remove(0);
    assert_eq!(
        Vec::from_iter(problem.places.iter().map(|place| &place.object)),
        [stack.layers().pop().unwrap().id()]
    );
}

#[test]
fn what_is_inside_merges_as_it_would_with_no_scope() {
    for (scope, text) in [
        (OWN_JOBS, "jobs:\n- {name: a/web.v2, url: a, labels: {x: 1}}\n"),
        (OWN_JOBS, "jobs: []\n"),
        (OWN_JOBS, "jobs:\n"),
        (OWN_JOBS, "# Nothing yet.\n"),
        ("app.yaml:jobs[b/web].url", "jobs:\n- {name: b/web, url: a}\n"),
        ("app.yaml:rules[a.*]", "rules: [a.alerts.yml]\n"),
        ("app.yaml:global", "global.interval: 5s\n"),
        ("app.yaml:global.interval", "global: {interval: 5s}\n"),
        ("app.yaml:teams.*.a", "teams: {x: {a: {deep: 1}}}\n"),
        ("*.yaml", "global: {interval: 5s}\nown: null\n"),
        ("\u{feff} other.yaml \r\n\r\n./app.yaml : $ ,\r\n", "anything: 1\n"),
        ("app.yaml:l[53,tcp], app.yaml:x", "x: 1\n"),
    ] {
        let free = yaml().base(BASE).options("lists: {jobs: {by: name}, rules: append}").layer(10, text);
        assert_eq!(shared(scope, text).text(), free.text(), "{scope}");
    }
}

#[test]
fn a_setting_outside_is_named_under_any_spelling() {
    for (scope, text, setting) in [
        (OWN_JOBS, "global: {interval: 5s}\n", "global"),
        (OWN_JOBS, "jobs:\n- {name: b/web, url: a}\n", "jobs[b/web]"),
        (OWN_JOBS, "jobs:\n- {name: A/web}\n", "jobs[A/web]"),
        (OWN_JOBS, "jobs[a/web]: 1\n", "jobs[a/web]"),
        (OWN_JOBS, "jobs.a/web: 1\n", "jobs.a/web"),
        (OWN_JOBS, "<<: {extra: 1}\n", "extra"),
        (OWN_JOBS, "jobs:\n- {name: !!binary a/xx}\n", "jobs[a/xx].name"),
        (OWN_JOBS, "jobs: []\n---\njobs: []\n", ""),
        ("app.yaml:jobs[*-a]", "jobs:\n- {name: b/web, x: [{name: y-a}]}\n", "jobs[b/web]"),
        ("app.yaml:jobs[b/web].url", "jobs:\n- {name: b/web, token: x}\n", "jobs[b/web].token"),
        ("app.yaml:rules[a.*]", "rules: [b.yml]\n", "rules[\"b.yml\"]"),
        ("app.yaml:new.a", "new: 1\n", "new"),
        ("app.yaml:new.a", "new: !x {a: 1}\n", "new"),
        ("app.yaml:new.a", "new.ab: 1\n", "new.ab"),
        ("app.yaml:*.a", "x: {y: {a: 1}}\n", "x.y"),
        ("app.yaml:global.labels.a", "global.labels: {}\n", "global.labels"),
        ("app.yaml:new[a]", "new: {}\n", "new"),
        (OWN_JOBS, "jobs:\n- {name: a/web, NAME: b/web}\n", "jobs[a/web].NAME"),
        ("app.yaml:rules[a*]", "rules: [!!binary abcd]\n", "rules[!!binary \"abcd\"]"),
        ("other.yaml", "# Nothing.\n", ""),
    ] {
        let stack = shared(scope, text);
        let found = stack.problems();
        assert!(
            found.contains(&format!("error out-of-scope {setting}").trim_end().to_owned()),
            "{text}: {found:?}"
        );
    }
    assert_refused(&shared(OWN_JOBS, "global: {interval: 5s}\n"), "global");
}

#[test]
fn nothing_of_another_layers_is_taken_away_even_inside() {
    for (text, setting) in [
        ("global: null\n", "global"),
        ("global.interval: null\n", "global.interval"),
        ("global: 5\n", "global"),
        ("global: {interval: {x: 1}}\n", "global.interval"),
        ("jobs:\n- {name: b/web, url: null}\n", "jobs[b/web].url"),
        ("hosts: [y]\n", "hosts"),
        ("hosts: y\n", "hosts"),
        ("jobs: !x []\n", "jobs"),
        ("null\n", "$"),
    ] {
        let found = shared("app.yaml", text).problems();
        assert!(found.contains(&format!("error out-of-scope {setting}")), "{text}: {found:?}");
    }
    let replacing = yaml().base("m: {b: 1}\n").options("replace: [m]").layer(10, "m: {a: 1}\n");
    assert_refused(&replacing.annotated(annotation::SCOPE, "app.yaml:m.a"), "m");
    let scalar = yaml().base("l: x\n").options("lists: {l: append}").layer(10, "l: [a]\n");
    assert_refused(&scalar.annotated(annotation::SCOPE, "app.yaml:l[a]"), "l");
    yaml()
        .base("m:\n")
        .layer(10, "m:\n  a: 1\n")
        .annotated(annotation::SCOPE, "app.yaml:m.a")
        .gives("m:\n  a: 1\n");
}

#[test]
fn a_files_only_layer_is_held_to_its_scope_too() {
    let alone = |file: &str, text: &str| Stack::of(file).layer(10, text).annotated(annotation::SCOPE, "*:a");
    assert_eq!(alone("app.yaml", "a: 1\n").text(), "a: 1\n");
    assert_refused(&alone("app.yaml", "a: 1\nb: 1\n"), "b");
    assert_refused(&alone("motd", "a: 1\n"), "$");
    assert!(alone("app.yaml", "a: 1\na: 2\n").refusal().starts_with("duplicate"));
    for file in ["app.yaml", "app.json", "app.toml", "app.properties", "app.env", "app.ini", "php.ini"] {
        assert!(["", "{}"].contains(&alone(file, "").text().trim()), "{file}");
    }
}

#[test]
fn a_line_says_no_more_than_its_key() {
    let team = |file: &str, scope: &str, text: &str| {
        Stack::of(file).layer(10, text).annotated(annotation::SCOPE, &format!("{file}:{scope}"))
    };
    for (file, scope, text) in [
        ("app.env", "A", "A=\"x\nB=1\n\"\n"),
        ("app.env", "A", "# x\u{2028}B=1\nA=1\n"),
        ("app.ini", "s.*_a", "[s]\nb:_a = 1\n"),
        ("app.ini", "s", "[s]\na = 1\n  [t]\n"),
        ("app.ini", "auth", "[auth.anonymous]\nenabled = true\n"),
        ("app.toml", "t.a", "[t]\n\"a.b\" = 1\n"),
        ("php.ini", "Session", "[Session]\nmemory_limit = 1G\n"),
    ] {
        assert!(team(file, scope, text).refusal().contains("out-of-scope"), "{text}");
    }
    for (file, scope, text) in [
        ("php.ini", "session.*", "[Session]\nsession.name = a\n"),
        ("app.ini", "program:a", "[program:a]\ncommand = a\n"),
        ("app.properties", "a.*", "a.b.c=1\n"),
    ] {
        assert_eq!(team(file, scope, text).text(), text);
    }
}

#[test]
fn a_scope_is_read_whole_or_the_layer_is_invalid() {
    let problems = |annotations: &[(&str, &str)]| {
        let object = annotations
            .iter()
            .fold(object(Kind::ConfigMap, "a", 1), |own, (key, value)| own.with_annotation(key, value));
        let mut problems = Vec::new();
        assert!(Layer::read(&Arc::new(object), &mut problems).is_none(), "{annotations:?}");
        lines(&problems)
    };
    for scope in ["", " ,\n", "a:", ":b", "/a", "a:b[", "a:b[]", "a:b..c", "a:b[c]d", &"a,".repeat(65)] {
        assert!(problems(&[(annotation::SCOPE, scope)]).starts_with("bad-annotation"), "{scope}");
    }
    for declared in [(annotation::MODE, "0600"), (annotation::MERGE, "a: {format: raw}")] {
        assert!(problems(&[(annotation::SCOPE, "a"), declared]).starts_with("out-of-scope"));
    }
    // As it is to the first release, the mark of a replica's scope is no option.
    assert!(problems(&[(annotation::MERGE, r#"{"*": {"scoped": true}}"#)]).contains("scoped"));
}

#[test]
fn a_narrower_scope_applies_to_unchanged_files() {
    let text = "jobs:\n- {name: a/web}\n";
    let before = shared(OWN_JOBS, text).generation();
    assert!(regenerate(&shared("app.yaml:jobs[c/*]", text).layers(), &before).is_err());
    // Alone, the list has no rule, so its items cannot be judged.
    assert_eq!(check(&shared(OWN_JOBS, text).layers()[1]), []);
}
