//! The rules file: how it is read, and what its bounds and publications do.

use laminate_model::Reason;

use super::*;

const SOURCE: &str = "version: 1\npublications:\n- source: {kind: ConfigMap, namespace: platform, name: x}\n";

fn bounded(bounds: &str) -> Config {
    with_rules(&format!("version: 1\nsources:\n- namespace: platform\n  {bounds}\n"))
}

#[test]
fn a_fault_in_the_rules_is_named_with_its_place() {
    let rule = |fields: &str| format!("{SOURCE}  {fields}\n");
    for (text, wanted) in [
        (String::new(), "version: 1"),
        ("version: 2\nnovelty: 1".to_owned(), "version: 1"),
        ("version: 1\nsource: []".to_owned(), "line 2"),
        ("version: 1\nsources: [{namespace: a}, {namespace: a}]".to_owned(), "sources[1].namespace"),
        ("version: 1\nsources: [{namespace: a-*}]".to_owned(), "sources[0].namespace"),
        ("version: 1\nsources:\n- namespace: a\n  min-weight:\n".to_owned(), "sources[0].min-weight"),
        ("version: 1\nsources: [{namespace: a, minWeight: 1}]".to_owned(), "min-weight"),
        ("version: 1\npublications: [{to: a}]".to_owned(), "publications[0].source"),
        (rule("as: y"), "publications[0].to"),
        (rule("to: [A]"), "publications[0].to"),
        (rule("to: a\n  keys:"), "publications[0].keys"),
        (rule("to: a\n  to-selector:"), "publications[0].to-selector"),
        (rule("to: a\n  dir: certs"), "`stack`"),
        (rule("to: a\n  stack: s\n  mode: 999"), "publications[0].mode"),
        (rule("to: a\n  stack: s\n  merge: {a.yaml: {formt: raw}}"), "publications[0].merge"),
        (rule("to: a\n  stack: s\n  scope: a"), "publications[0].weight"),
        (rule("to: a\n  stack: s\n  weight: 1\n  scope:"), "publications[0].scope"),
        (rule("to: a\n  stack: s\n  weight: 1\n  scope: '{team}'"), "publications[0].scope"),
        (rule("to: a\n  stack: s\n  weight: 1\n  scope: a\n  mode: 0600"), "publications[0].mode"),
        ("version: 1\nsources: [{namespace: a, scope: []}]".to_owned(), "sources[0].scope"),
        (rule("to: a\n  owner: {apiVersion: ../v1, kind: Pod, name: p}"), "owner.apiVersion"),
    ] {
        let error = text.parse::<Rules>().unwrap_err().to_string();
        assert!(error.contains(wanted), "{text}\ngave {error}");
    }
}

#[test]
fn rules_mean_the_same_however_they_are_saved_or_spelt() {
    let plain =
        format!("{SOURCE}  to: a, b\n  keep: \"true\"\n  stack: s\n  weight: \"-5\"\n  mode: \"0640\"\n");
    let typed = format!(
        "\u{feff}---\n{SOURCE}\n  to: [a, b] \n  keep: true\n  stack: s\n  weight: -5\n  mode: 0640\nsources:"
    );
    assert_eq!(typed.replace('\n', "\r\n").parse::<Rules>(), Ok(plain.parse().unwrap()));
}

#[test]
fn a_rule_alone_decides_what_its_replica_is() {
    let theirs = source("x", &[("weight", "-100"), ("dir", "etc")]).with_label(label::STACK, "theirs");
    let snapshot = cluster([theirs.with_label(label::PUBLISH, "false")]);
    let after = published(&snapshot, &with_rules(&format!("{SOURCE}  to: a\n  stack: ours\n  weight: 7\n")));
    let replica = after.list(Kind::ConfigMap, "a").next().unwrap();
    let settings = (replica.annotation("laminate.dev/weight"), replica.annotation("laminate.dev/dir"));
    assert_eq!((replica.label(label::STACK), settings), (Some("ours"), (Some("7"), None)));
}

#[test]
fn bounds_narrow_the_targets_and_an_empty_one_allows_nothing() {
    let snapshot = settle(&cluster([source("x", &[("to", "a, b")])]));
    assert_eq!(replicas(&published(&snapshot, &bounded("to: [a]"))), ["a/x<x"]);
    assert!(
        statuses_of(&snapshot, &bounded("to: [a]"))[0].problems[0].message.contains("may not publish to b")
    );
    for nothing in ["to: []", "to:", "to: ''"] {
        assert!(replicas(&published(&snapshot, &bounded(nothing))).is_empty(), "{nothing}");
    }
}

#[test]
fn a_source_past_its_weight_or_names_is_refused_and_blocks_nobody() {
    let mut platform = source("x", &[("to", "a"), ("weight", "5")]);
    platform.id.namespace = "other".to_owned();
    let greedy = source("greedy", &[("to", "a, b"), ("as", "x"), ("weight", "-1")]);
    let snapshot = cluster([platform, greedy]);
    for config in [bounded("min-weight: 10"), bounded("names: team-*")] {
        assert_eq!(replicas(&published(&snapshot, &config)), ["a/x<x"]);
        assert_eq!(statuses_of(&snapshot, &config)[1].problems[0].reason, Reason::OutOfBounds);
    }
}

#[test]
fn bounds_on_a_namespace_that_is_not_read_are_warned_of() {
    let config = Config { source_namespaces: Some(["platfrom".to_owned()].into()), ..bounded("to: a") };
    assert!(Publications::read(&Snapshot::default(), &config).warnings[0].message.contains("platform"));
}

fn annotation_of_replica(snapshot: &Snapshot, name: &str) -> Option<String> {
    let replica = snapshot.objects.get(&ObjectId::new(Kind::ConfigMap, "a", "x"))?;
    replica.annotation(&format!("laminate.dev/{name}")).map(str::to_owned)
}

#[test]
fn the_rules_decide_a_replicas_scope_and_mark_it_for_older_agents() {
    let greedy = |weight: &str| {
        let object = source("x", &[("to", "a"), ("scope", "*")]).with_label(label::STACK, "s");
        cluster([if weight.is_empty() { object } else { annotated(object, &[("weight", weight)]) }])
    };
    let scope = "scope: ['a.yaml:l[{namespace}/*]', '{name}.*']";
    for config in
        [bounded(scope), with_rules(&format!("{SOURCE}  to: a\n  stack: s\n  weight: 1\n  {scope}\n"))]
    {
        let after = published(&greedy("5"), &config);
        assert_eq!(annotation_of_replica(&after, "scope").unwrap(), "a.yaml:l[platform/*],x.*");
        assert_eq!(annotation_of_replica(&after, "merge").unwrap(), r#"{"*": {"scoped": true}}"#);
    }
    assert_eq!(annotation_of_replica(&settle(&greedy("5")), "scope").unwrap(), "*");
    for weight in ["", "0", "-1"] {
        assert_eq!(replicas(&published(&greedy(weight), &bounded(scope))), [""; 0], "{weight}");
    }
}

#[test]
fn a_rule_with_a_weight_and_no_stack_is_warned_of() {
    let reasons = |fields: &str| {
        let statuses =
            statuses_of(&cluster([source("x", &[])]), &with_rules(&format!("{SOURCE}  to: a\n{fields}")));
        Vec::from_iter(statuses.iter().flat_map(|status| &status.problems).map(|problem| problem.reason))
    };
    assert!(reasons("  weight: -10\n").contains(&Reason::UnusedStack));
    assert!(!reasons("  weight: -10\n  stack: web\n").contains(&Reason::UnusedStack));
}
