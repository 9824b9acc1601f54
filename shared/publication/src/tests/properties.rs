//! What holds for every plan, on random histories of a small cluster.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const NAMESPACES: [&str; 5] = ["a", "ab", "b", "platform", "team"];

/// Each `to`, with the namespaces that it means: the test's reading, apart from the code's.
const TO: [(&str, &[&str]); 6] = [
    ("*", &NAMESPACES),
    ("a", &["a"]),
    ("a*", &["a", "ab"]),
    ("b, platform", &["b", "platform"]),
    ("", &[]),
    ("“a”", &[]),
];

#[derive(Debug, Clone)]
enum Change {
    Put(Box<Object>),
    Remove(ObjectId),
    Tamper(ObjectId, u8),
    Namespace(&'static str, Namespace),
}

fn id(namespaces: &'static [&'static str]) -> impl Strategy<Value = ObjectId> {
    (select(&[Kind::ConfigMap, Kind::Secret]), select(namespaces), select(&["x", "y"]))
        .prop_map(|(kind, namespace, name)| ObjectId::new(kind, namespace, name))
}

fn any_source() -> impl Strategy<Value = Object> {
    let settings = [
        ("as", "x"),
        ("weight", "1"),
        ("weight", "2"),
        ("weight", "-1"),
        ("weight", "heavy"),
        ("keep", "true"),
        ("keys", "k=renamed"),
        ("keys", "absent"),
        ("on-request", "true"),
        ("to-selector", "env=dev"),
    ];
    let settings = proptest::collection::vec(select(settings.to_vec()), 0..3);
    (id(&["platform", "team", "b"]), select(&TO), settings, "[12]").prop_map(
        |(id, (to, _), settings, text)| {
            let object = Object::new(id).with_label(label::PUBLISH, "true").with_file("k", text);
            annotated(annotated(object, &[("to", to)]), &settings)
        },
    )
}

fn change() -> impl Strategy<Value = Change> {
    let foreign = (id(&NAMESPACES), 0..4).prop_map(|(id, look)| match look {
        0 => Object::new(id),
        1 => Object::new(id).with_label(label::PUBLISHER, "laminate"),
        2 => annotated(Object::new(id), &[("source", "platform/x")]),
        _ => annotated(Object::new(id), &[("source", "platform/x")]).with_label(label::PUBLISHER, "other"),
    });
    let namespace =
        (any::<[bool; 2]>(), proptest::bool::weighted(0.2)).prop_map(|([dev, asks], terminating)| {
            let labels = dev.then(|| ("env".to_owned(), "dev".to_owned())).into_iter().collect();
            Namespace { labels, request: asks.then(|| "x".to_owned()), terminating }
        });
    // The test knows what is not a replica by its UID, which a planned replica lacks.
    let put = |object| Change::Put(Box::new(Object { uid: "theirs".to_owned(), ..object }));
    prop_oneof![
        4 => any_source().prop_map(put),
        1 => foreign.prop_map(put),
        2 => id(&NAMESPACES).prop_map(Change::Remove),
        2 => (id(&NAMESPACES), 0..3_u8).prop_map(|(id, how)| Change::Tamper(id, how)),
        2 => (select(&NAMESPACES), namespace).prop_map(|(name, namespace)| Change::Namespace(name, namespace)),
    ]
}

fn apply(snapshot: &mut Snapshot, change: Change) {
    match change {
        Change::Put(object) => snapshot.insert(*object),
        Change::Remove(id) => drop(snapshot.objects.remove(&id)),
        Change::Namespace(name, namespace) => drop(snapshot.namespaces.insert(name.to_owned(), namespace)),
        Change::Tamper(id, how) => {
            let Some(object) = snapshot.objects.get_mut(&id).map(Arc::make_mut) else { return };
            match how {
                0 => object.immutable = true,
                1 => drop(object.data.insert("k".to_owned(), "edited".into())),
                _ => drop(object.labels.insert("extra".to_owned(), "1".to_owned())),
            }
        }
    }
}

/// Whether the source `origin` may have a replica in `slot`, given the bounds below.
fn is_target(snapshot: &Snapshot, origin: &ObjectId, slot: &ObjectId) -> bool {
    let (source, namespace) = (&snapshot.objects[origin], &snapshot.namespaces[&slot.namespace]);
    let setting = |name: &str| source.annotation(&format!("laminate.dev/{name}"));
    let within_bounds = match origin.namespace.as_str() {
        "team" => slot.namespace.starts_with('a') && setting("weight") != Some("-1"),
        other => other == "platform",
    };
    within_bounds
        && TO.iter().any(|(to, means)| setting("to") == Some(to) && means.contains(&slot.namespace.as_str()))
        && slot.name == setting("as").unwrap_or(&origin.name)
        && (setting("to-selector").is_none() || !namespace.labels.is_empty())
        && (setting("on-request").is_none() || namespace.request.as_ref() == Some(&slot.name))
        && !namespace.terminating
}

/// Whether `replica` has to go on any reading: no source of its kind is left that could want or hold it.
fn is_orphan(snapshot: &Snapshot, replica: &Object) -> bool {
    let is_source =
        |object: &Arc<Object>| object.id.kind == replica.id.kind && object.label(label::PUBLISH).is_some();
    !snapshot.objects.values().any(is_source)
        && replica.annotation("laminate.dev/keep").is_none()
        && !snapshot.namespaces[&replica.id.namespace].terminating
}

fn has_broken_source(snapshot: &Snapshot, replica: &Object) -> bool {
    let origin = replica.annotation("laminate.dev/source").and_then(|source| source.split_once('/'));
    let source =
        origin.and_then(|(at, name)| snapshot.objects.get(&ObjectId::new(replica.id.kind, at, name)));
    let faults =
        [("laminate.dev/to", "“a”"), ("laminate.dev/weight", "heavy"), ("laminate.dev/keys", "absent")];
    source.is_some_and(|source| faults.iter().any(|(key, value)| source.annotation(key) == Some(value)))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_plan_converges_at_once_and_touches_only_our_objects_in_target_namespaces(
        history in proptest::collection::vec((change(), proptest::option::weighted(0.15, id(&NAMESPACES))), 1..30),
    ) {
        let config = Config {
            source_namespaces: Some(["platform".to_owned(), "team".to_owned()].into()),
            ..with_rules("version: 1\nsources: [{namespace: team, to: a*, min-weight: 0}]")
        };
        let mut snapshot = cluster([]);
        for (change, unreadable) in history {
            apply(&mut snapshot, change);
            snapshot.gaps = unreadable.iter().map(|id| gap(id.kind, &id.namespace)).collect();
            let plan = plan_of(&snapshot, &config);
            for Step { slot, write } in &plan.steps {
                let before = snapshot.objects.get(slot);
                prop_assert!(before.is_none_or(|object| object.uid.is_empty()), "{slot} is not ours");
                prop_assert_eq!(before.is_none(), matches!(write, Write::Create(_)));
                prop_assert!(!snapshot.gaps.iter().any(|gap| gap.covers(slot)), "{slot} is unreadable");
                if let Some(payload) = write.payload() {
                    prop_assert!(is_target(&snapshot, payload.source(), slot), "{slot} is no target");
                } else {
                    let unlisted = |name| snapshot.gaps.iter().any(|gap| gap.touches(slot.kind, name));
                    prop_assert!(!unlisted("platform") && !unlisted("team"), "{slot} went on a partial list");
                    prop_assert!(before.is_some_and(|object| object.annotation("laminate.dev/keep").is_none()));
                    prop_assert!(!before.is_some_and(|replica| has_broken_source(&snapshot, replica)), "{slot} is held");
                }
            }
            plan.apply(&mut snapshot);
            prop_assert!(plan_of(&snapshot, &config).steps.is_empty());
            for replica in snapshot.objects.values().filter(|object| object.uid.is_empty() && snapshot.gaps.is_empty()) {
                prop_assert!(!is_orphan(&snapshot, replica), "{} was not pruned", replica.id);
            }
            for status in statuses_of(&snapshot, &config).iter().filter(|status| !status.problems.iter().any(Problem::is_error)) {
                prop_assert_eq!(status.ready + status.failed, status.targets, "{:?}", status);
            }
        }
    }
}
