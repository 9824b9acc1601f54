//! Which policies a namespace is to wait for.

use std::sync::Arc;

use laminate_model::{Kind, Namespace, Object, ObjectId, Snapshot, annotation, label};
use laminate_sidecar::grant::{Ask, Grant};

use crate::grants::{Account, Layers, grant, policies};
use crate::role::Part;
use crate::stage::Stage;
use crate::{Config, Publications, RolloutState, RolloutStatus};

fn source(name: &str, weight: &str) -> Object {
    let source =
        Object::new(ObjectId::new(Kind::ConfigMap, "platform", name)).with_label(label::PUBLISH, "true");
    source
        .with_label(label::STACK, "web")
        .with_annotation(annotation::TO, "shop*")
        .with_annotation(annotation::WEIGHT, weight)
}

fn read(sources: &[Object]) -> Publications {
    Publications::read(&Snapshot::from_iter(sources.to_vec()), &Config::default())
}

fn granted(namespace: &str, publications: &Publications, before: Option<&Grant>) -> Grant {
    let policies = policies(namespace, &Namespace::default(), publications, before);
    grant(&[Ask::Stack("web".to_owned())], &Layers::new(), &policies)
}

fn listed(grant: &Grant) -> String {
    Vec::from_iter(grant.stacks["web"].policies.iter().map(|policy| &*policy.source)).join(" ")
}

#[test]
fn a_policy_is_listed_where_it_is_aimed_even_while_it_is_invalid() {
    for (sources, wanted) in [
        (vec![source("a", "-1"), source("b", "0")], "platform/a"),
        (vec![source("a", "-1").with_annotation(annotation::TO, "blog")], ""),
        (vec![source("a", "-1").with_label(label::STACK, "blog")], ""),
        (vec![source("a", "-1").with_file("a.yaml", "[")], "platform/a"),
        (vec![source("a", "1").with_file("a.yaml", "[")], ""),
        (vec![source("a", "minus one")], "platform/a"),
        (vec![source("a", "-1"), source("b", "-2").with_annotation(annotation::AS, "a")], "platform/b"),
    ] {
        assert_eq!(listed(&granted("shop", &read(&sources), None)), wanted, "{sources:?}");
    }
}

#[test]
fn a_policy_whose_targets_cannot_be_read_stays_listed_and_a_withdrawn_one_does_not() {
    let before = granted("shop", &read(&[source("a", "-1")]), None);
    let broken = read(&[source("a", "-1").with_annotation(annotation::TO, "two words")]);
    assert_eq!(listed(&granted("shop", &broken, Some(&before))), "platform/a");
    assert_eq!(listed(&granted("shop", &read(&[]), Some(&before))), "");
}

#[test]
fn in_a_rollout_each_namespace_waits_for_what_its_own_version_is() {
    for (stable, next, wanted) in [("1", "-1", ["platform/a", ""]), ("-1", "1", ["", "platform/a"])] {
        let stable = read(&[source("a", stable)]).get(0).unwrap().payload().map(Arc::clone);
        let status = RolloutStatus { state: RolloutState::Rolling, ..RolloutStatus::default() };
        let stage = Stage {
            stable,
            ahead: ["shop-1".to_owned()].into(),
            has_source: true,
            status,
            problems: Vec::new(),
        };
        let mut publications = read(&[source("a", next)]);
        publications.set_stage(0, Some(stage));
        assert_eq!(
            ["shop-1", "shop-2"].map(|namespace| listed(&granted(namespace, &publications, None))),
            wanted
        );
    }
}

#[test]
fn a_stored_role_opens_whole_and_a_secret_in_its_annotation_alone_is_not_believed() {
    let stored = r#"{"stacks":{"big":{"secrets":65,"policies":[]},"web":{"secrets":["p"],"policies":[{"kind":"Secret","name":"p","source":"platform/p"}]}},"secrets":["db"]}"#;
    let (account, grant) =
        (Account { namespace: "shop".into(), name: "web".into() }, serde_json::from_str(stored).unwrap());
    let mut role = Part::Role.manifest(&account, "uid", &grant, "laminate");
    assert_eq!(role["metadata"]["annotations"][annotation::GRANT], stored);
    let (_, read) = Part::Role.read(&role, "laminate").unwrap();
    assert!(read.is_intact && read.grant == grant);

    role["metadata"]["annotations"][annotation::GRANT] =
        stored.replace(r#"["db"]"#, r#"["db","other"]"#).into();
    let (_, read) = Part::Role.read(&role, "laminate").unwrap();
    assert!(!read.is_intact && read.grant == grant);
}
