//! The labels and annotations that a replica takes.

use super::*;

fn tracked(object: Object) -> Object {
    let labels = [
        ("argocd.argoproj.io/secret-type", "cluster"),
        ("argocd.argoproj.io/instance", "x"),
        ("app.kubernetes.io/managed-by", "Helm"),
    ];
    let mut object = labels.into_iter().fold(object, |object, (key, value)| object.with_label(key, value));
    object.other_annotations = [("folder", "Teams"), ("meta.helm.sh/release-name", "x")]
        .map(|(key, value)| (key.into(), value.into()))
        .into();
    object
}

fn foreign_keys(source: Object, config: &Config) -> Vec<String> {
    let replica =
        Arc::clone(&published(&cluster([source]), config).objects[&ObjectId::new(Kind::ConfigMap, "a", "x")]);
    assert!(!replica.is_source() && replica.annotation("laminate.dev/to").is_none());
    replica
        .labels
        .keys()
        .chain(replica.annotations.keys())
        .filter(|key| !key.starts_with("laminate.dev/"))
        .cloned()
        .collect()
}

#[test]
fn a_glob_takes_no_tracking_key_and_a_name_does() {
    let with = |settings: &[(&str, &str)]| {
        foreign_keys(annotated(tracked(source("x", &[("to", "a")])), settings), &Config::default())
    };
    assert!(with(&[]).is_empty());
    assert_eq!(
        with(&[("copy-labels", "*"), ("copy-annotations", "*")]),
        ["argocd.argoproj.io/secret-type", "folder"]
    );
    assert_eq!(
        with(&[("copy-labels", " app.kubernetes.io/managed-by,\n")]),
        ["app.kubernetes.io/managed-by"]
    );
}

#[test]
fn a_rule_decides_alone_what_is_copied_and_can_set_labels() {
    let rule = |fields: &str| {
        format!(
            "version: 1\npublications:\n- {{source: {{kind: ConfigMap, namespaces: platform, selector: k}}, as: '{{namespace}}.{{name}}', to: a, {fields}}}"
        )
    };
    let theirs = tracked(Object::new(ObjectId::new(Kind::ConfigMap, "platform", "x")))
        .with_label("k", "")
        .with_annotation("laminate.dev/copy-labels", "*");
    let all =
        published(&cluster([theirs]), &with_rules(&rule("labels: {board: 1}, copy-annotations: [folder]")));
    let replica = &all.objects[&ObjectId::new(Kind::ConfigMap, "a", "platform.x")];
    assert_eq!(
        (replica.labels.len(), replica.label("board"), replica.annotation("folder")),
        (2, Some("1"), Some("Teams"))
    );
    for fields in [
        "labels: {laminate.dev/publish: 'true'}",
        "labels: {a: 'b c'}",
        "copy-labels: laminate.dev/stack",
        "copy-annotations: kubectl.kubernetes.io/last-applied-configuration",
    ] {
        assert!(rule(fields).parse::<Rules>().is_err(), "{fields}");
    }
}

#[test]
fn copied_labels_are_no_way_round_a_namespaces_bounds_or_the_publishers_memory() {
    let copying = tracked(source("x", &[("to", "a"), ("copy-labels", "*"), ("copy-annotations", "*")]));
    let bounded = with_rules("version: 1\nsources: [{namespace: platform, scope: a.yaml}]");
    assert!(replicas(&published(&cluster([copying.clone()]), &bounded)).is_empty());
    let mut large = copying;
    large.other_annotations.insert("note".into(), "x".repeat(9_000));
    assert!(replicas(&settle(&cluster([large]))).is_empty());
}
