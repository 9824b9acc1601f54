//! The rules file, followed live.

use laminate_model::{Phase, Reason};
use laminate_tests::*;

use crate::site::*;

#[test]
fn invalid_rules_are_refused_at_start() {
    let folder = temp_dir();
    let path = folder.path().join("rules.yaml");
    let start = || laminate().args(["publisher", "--rules"]).arg(&path).run().exits(1).stderr;
    assert!(start().contains("rules.yaml"));
    replace_file(&path, "version: 1\nsources:\n  - namespce: a\n");
    assert!(start().contains("rules.yaml: line 3"));
}

#[test]
fn bounds_follow_the_file_and_a_broken_file_leaves_the_last_good_ones_in_force() {
    let site = Site::new(cluster!());
    let (a, b) = (site.target("a"), site.target("b"));
    let bound = |to: &str| {
        site.rules(json!({"version": 1, "sources": [{"namespace": site.source.name(), "to": [to], "min-weight": 0}]}))
    };
    let publisher = site.start(&[&bound(a.name())]);
    site.source.create(site.config_map("x", "1"));
    site.source.create(site.config_map("policy", "1").weight(-1));
    assert_eq!(publisher.phase("policy", Phase::Invalid).problems[0].reason, Reason::OutOfBounds);

    site.rules("version: 1\nsources: [");
    publisher.problem(Reason::BadRules, "rules.yaml");
    assert!(publisher.get("/metrics").text().contains("laminate_publisher_rules_valid 0"));
    site.source.put(site.config_map("x", "2"));
    arrives(&a, "ConfigMap", "x", "2");
    assert_eq!(site.writes(&site.account.audit().namespace(b.name())), []);

    bound(b.name());
    arrives(&b, "ConfigMap", "x", "2");
    goes(&a, "ConfigMap", "x");
    assert_eq!((a.get("ConfigMap", "policy"), b.get("ConfigMap", "policy")), (None, None));
    eventually("the problem to clear", || {
        publisher.status().problems.iter().all(|own| own.reason != Reason::BadRules)
    });
}

#[test]
fn a_rule_publishes_someone_elses_object_with_permission_for_that_one_name() {
    let site = Site::without_cluster_role(cluster!());
    let (theirs, target) = (site.target("theirs"), site.target("a"));
    let mut one_name = rule("list,watch", "secrets");
    one_name["resourceNames"] = json!(["ca"]);
    site.account.grant_in(theirs.name(), &[one_name]);
    site.account.grant_in(target.name(), &[rule(WRITE_VERBS, "configmaps,secrets")]);
    site.account.grant(&[rule("list,watch", "configmaps,secrets")]);
    let publisher = site.start(&[&site.rules("version: 1"), "--target-namespace", target.name()]);

    let source = json!({"kind": "Secret", "namespace": theirs.name(), "name": "ca"});
    site.rules(json!({"version": 1, "publications": [{"source": source, "to": target.name(), "stack": "web", "weight": 3}]}));
    assert_eq!(publisher.phase("ca", Phase::Waiting).problems[0].reason, Reason::MissingSource);
    let original = theirs.create(secret("ca").file("k", "1").weight(-100));
    let replica = arrives(&target, "Secret", "ca", "1");
    assert_eq!(replica["metadata"]["labels"]["laminate.dev/stack"], "web");
    assert_eq!(replica["metadata"]["annotations"]["laminate.dev/weight"], "3");

    site.rules("version: 1");
    goes(&target, "Secret", "ca");
    assert_eq!(theirs.get("Secret", "ca"), Some(original));
}

#[test]
fn an_owner_that_is_missing_or_recreated_causes_no_loop() {
    let site = Site::new(cluster!());
    let target = site.target("a");
    site.source.create(config_map("x").file("k", "1"));
    site.account.grant_in(target.name(), &[rule("get", "poddisruptionbudgets.policy")]);
    let publisher = site.start(&[&site.rules(json!({"version": 1, "publications": [{
        "source": {"kind": "ConfigMap", "namespace": site.source.name(), "name": "x"},
        "to": target.name(),
        "owner": {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "name": "owner"},
    }]}))]);
    assert_eq!(publisher.phase("x", Phase::Waiting).failing[0].problem.reason, Reason::MissingOwner);

    for round in 0..2 {
        let owner =
            json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "owner"}});
        let uid = target.create(owner)["metadata"]["uid"].take();
        let owned = |replica: &Value| replica["metadata"]["ownerReferences"][0]["uid"] == uid;
        stays(
            &target,
            &eventually("a replica with this owner", || target.get("ConfigMap", "x").filter(owned)),
        );
        assert_eq!(site.writes(&site.account.audit()).len(), round + 1);
        target.delete("PodDisruptionBudget", "owner");
    }
    goes(&target, "ConfigMap", "x");
    publisher.phase("x", Phase::Waiting);
    throughout(A_WHILE, "nothing more is written", || site.writes(&site.account.audit()).len() == 2);
}
