//! Rules whose source is a search.

use laminate_model::annotation;

use super::*;

const RULE: &str = "version: 1\npublications:\n- source: {kind: ConfigMap, namespaces: [team-*], selector: for=app}\n  to: a\n  stack: s\n  weight: 10\n";

fn rule(more: &str) -> Config {
    with_rules(&format!("{RULE}  {more}\n"))
}

fn offer(namespace: &str, name: &str, text: &str) -> Object {
    Object::new(ObjectId::new(Kind::ConfigMap, namespace, name))
        .with_label("for", "app")
        .with_file("f.yaml", text)
}

fn reasons(snapshot: &Snapshot, config: &Config) -> Vec<String> {
    let brief = |status: PublicationStatus| {
        Some(format!("{} {}", status.source.object.name, status.problems.first()?.reason))
    };
    statuses_of(snapshot, config).into_iter().filter_map(brief).collect()
}

#[test]
fn a_search_that_could_take_too_much_or_name_ambiguously_is_refused() {
    for (text, wanted) in [
        (RULE.replace(", selector: for=app", ""), "source.selector"),
        (RULE.replace("for=app", "'for=app,'"), "source.selector"),
        (RULE.replace("namespaces: [team-*], ", ""), "source.namespaces"),
        (RULE.replace("kind:", "name: x, kind:"), "no `namespace`, `name`"),
        (format!("{RULE}  as: '{{name}}'"), "both {namespace} and {name}"),
        (format!("{RULE}  as: '{{namespace}}_{{name}}'"), "publications[0].as"),
        (format!("{RULE}  dir: '{{team}}'"), "publications[0].dir"),
        (format!("{RULE}  per-namespace: {{layers: -1}}"), "per-namespace.layers"),
        (format!("{RULE}  per-namespace: {{bytes: lots}}"), "per-namespace.bytes"),
    ] {
        let error = text.parse::<Rules>().unwrap_err().to_string();
        assert!(error.contains(wanted), "{text}\ngave {error}");
    }
}

#[test]
fn each_match_gets_its_own_name_folder_and_scope() {
    let snapshot = cluster([
        offer("team-x", "n", "a: 1").with_annotation(annotation::SCOPE, "*"),
        offer("other", "n", "a: 1"),
    ]);
    let after = published(&snapshot, &rule("dir: '{namespace}/{name}'\n  scope: '{namespace}/*'"));
    assert_eq!(replicas(&after), ["a/team-x.n<n"]);
    let replica = after.list(Kind::ConfigMap, "a").next().unwrap();
    assert_eq!(
        [annotation::DIR, annotation::SCOPE].map(|name| replica.annotation(name)),
        [Some("team-x/n"), Some("team-x/*")]
    );
}

#[test]
fn a_name_that_is_too_long_or_taken_is_reported_and_takes_nothing_from_its_holder() {
    let config = rule("as: '{namespace}-{name}'");
    let mut snapshot = published(&cluster([offer("team-x-y", "z", "a: 1")]), &config);
    [
        offer("team-x", "y-z", "a: 2"),
        offer("team-x", &"n".repeat(250), "a: 2"),
        offer("team-x-y", "z", "a: 3"),
    ]
    .into_iter()
    .for_each(|object| snapshot.insert(object));
    assert_eq!(
        reasons(&snapshot, &config),
        [format!("{} limit", "n".repeat(250)), "y-z conflict".to_owned()]
    );
    let after = published(&snapshot, &config);
    assert_eq!(replicas(&after), ["a/team-x-y-z<z"]);
    assert_eq!(after.list(Kind::ConfigMap, "a").next().unwrap().data["f.yaml"], "a: 3".into());
}

#[test]
fn replicas_of_broken_and_deleted_sources_count_against_the_share() {
    let (config, large) = (rule("per-namespace: {bytes: 1000}"), format!("a: {}", "x".repeat(600)));
    let mut snapshot = published(&cluster([offer("team-x", "one", &large)]), &config);
    snapshot.insert(offer("team-x", "two", &large));
    snapshot.insert(offer("team-x", "one", "["));
    assert_eq!(replicas(&published(&snapshot, &config)), ["a/team-x.one<one"]);

    snapshot.objects.remove(&ObjectId::new(Kind::ConfigMap, "team-x", "one"));
    assert_eq!(reasons(&snapshot, &config), ["two limit"]);
    let pruned = published(&snapshot, &config);
    assert_eq!(replicas(&published(&pruned, &config)), ["a/team-x.two<two"]);
}

#[test]
fn a_replica_with_an_enforced_schema_keeps_its_options_and_is_marked_for_older_agents() {
    let options = "f.yaml: {format: yaml, dots: literal, documents: all, replace: ['1.10'], lists: {l: {by: [a, b]}, m: concat}}";
    let policy = |action: &str| {
        let settings = [
            ("to", "a"),
            ("weight", "-1"),
            ("schema", "f.yaml=s"),
            ("schema-action", action),
            ("merge", options),
        ];
        let after = settle(&cluster([source("x", &settings)
            .with_label(label::STACK, "s")
            .with_file("s", "required: [k]")]));
        after.list(Kind::ConfigMap, "a").next().unwrap().annotation(annotation::MERGE).unwrap().to_owned()
    };
    assert_eq!(policy("warn"), options);
    assert!(policy("enforce").ends_with(r#""*":{"schema":true}}"#));
    assert_eq!(policy("enforce").parse::<laminate_merge::options::Options>(), options.parse());
}
