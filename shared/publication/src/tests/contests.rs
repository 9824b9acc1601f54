//! Several sources for one replica, and what a broken or unreadable one holds back.

use laminate_model::Phase;

use super::*;

fn stable() -> Object {
    source("stable", &[("to", "a,b"), ("as", "x"), ("weight", "10")])
}

fn canary(settings: &[(&str, &str)]) -> Object {
    annotated(source("canary", &[("to", "a"), ("as", "x"), ("weight", "5")]), settings)
}

#[test]
fn the_lower_weight_wins_and_the_loser_is_still_ready() {
    let after = settle(&cluster([stable(), canary(&[])]));
    assert_eq!(replicas(&after), ["a/x<canary", "b/x<stable"]);
    let counts = |status: &PublicationStatus| (status.phase, status.ready, status.targets, status.overridden);
    let counts: Vec<_> = statuses_of(&after, &Config::default()).iter().map(counts).collect();
    assert_eq!(counts, [(Phase::Ready, 1, 1, 0), (Phase::Ready, 1, 1, 1)]);
}

#[test]
fn a_broken_source_never_hands_its_replica_to_a_weaker_one() {
    for fault in [("to", "“a”"), ("as", "?"), ("weight", "five"), ("keys", "absent")] {
        let mut snapshot = settle(&cluster([stable(), canary(&[])]));
        snapshot.insert(canary(&[fault]));
        assert_eq!(replicas(&settle(&snapshot)), ["a/x<canary", "b/x<stable"], "{fault:?}");
    }
}

#[test]
fn a_weaker_source_does_not_fill_the_place_of_a_broken_one() {
    let after = settle(&cluster([stable(), canary(&[("keys", "absent")])]));
    assert_eq!(replicas(&after), ["b/x<stable"]);
    let status = statuses_of(&after, &Config::default()).remove(1);
    assert_eq!((status.phase, status.failing[0].namespace.as_str()), (Phase::Waiting, "a"));
}

#[test]
fn a_broken_canary_does_not_freeze_a_replica_that_it_never_had() {
    let mut snapshot = settle(&cluster([stable()]));
    snapshot.insert(canary(&[("keys", "absent")]));
    snapshot.insert(stable().with_file("more", "1"));
    assert_eq!(plan_of(&snapshot, &Config::default()).steps.len(), 2);
}

#[test]
fn a_stronger_source_takes_over_from_a_broken_one() {
    let mut snapshot = settle(&cluster([stable()]));
    snapshot.insert(annotated(stable(), &[("keys", "absent")]));
    snapshot.insert(canary(&[]));
    assert_eq!(replicas(&settle(&snapshot)), ["a/x<canary", "b/x<stable"]);
}

#[test]
fn a_source_that_cannot_be_listed_keeps_its_replicas() {
    let mut elsewhere = canary(&[]);
    elsewhere.id.namespace = "team".to_owned();
    let mut snapshot = settle(&cluster([stable(), elsewhere.clone()]));
    snapshot.objects.remove(&elsewhere.id);
    assert_eq!(replicas(&settle(&snapshot)), ["a/x<stable", "b/x<stable"]);
    snapshot.gaps.push(gap(Kind::ConfigMap, "team"));
    assert_eq!(replicas(&settle(&snapshot)), ["a/x<canary", "b/x<stable"]);
}

#[test]
fn a_namesake_in_another_cluster_that_cannot_be_read_holds_only_its_own_targets() {
    let rule = |file, to| {
        format!("- {{source: {{kind: cm, namespace: p, name: x, kubeconfig: {file}}}, to: {to}}}\n")
    };
    let config = with_rules(&format!("version: 1\npublications:\n{}{}", rule("one", "a"), rule("two", "b")));
    let mut snapshot = published(&cluster([Object::new(ObjectId::new(Kind::ConfigMap, "p", "x"))]), &config);
    snapshot.objects.retain(|id, _| id.namespace != "p");
    assert_eq!(replicas(&snapshot), ["a/x<x", "b/x<x"]);

    let mut remotes: Remotes =
        config.rules.sources().map(|source| (source.clone(), Snapshot::default())).collect();
    remotes.values_mut().next().unwrap().gaps.push(gap(Kind::ConfigMap, "p"));
    let publications = Publications::default().reread(&snapshot, &remotes, &config);
    plan(&Inventory::of(&snapshot, "laminate"), &publications).apply(&mut snapshot);
    assert_eq!(replicas(&snapshot), ["a/x<x"]);
}
