//! Replicas that other tools find by their labels and annotations.

use laminate_tests::*;

use crate::site::*;

#[test]
fn what_is_copied_follows_the_source_and_is_repaired_and_what_others_add_is_left() {
    let site = Site::new(cluster!());
    let (target, publisher) = (site.target("a"), site.start(&[]));
    let source = |folder: &str| {
        let source = site
            .secret("x", "hunter2")
            .setting("copy-labels", "argocd.argoproj.io/*")
            .setting("copy-annotations", "*");
        let source = source
            .label("argocd.argoproj.io/secret-type", "cluster")
            .label("argocd.argoproj.io/instance", "app");
        source
            .annotation("folder", folder)
            .annotation("kubectl.kubernetes.io/last-applied-configuration", "hunter2")
    };
    let metadata = || target.get("Secret", "x").unwrap_or_default()["metadata"].clone();
    for folder in ["one", "two"] {
        site.source.put(source(folder));
        eventually_eq("the annotation", json!(folder), || metadata()["annotations"]["folder"].clone());
    }
    assert_eq!(
        metadata()["labels"],
        json!({"argocd.argoproj.io/secret-type": "cluster", "laminate.dev/publisher": site.instance})
    );
    assert!(!metadata().to_string().contains("hunter2"));
    target.patch("Secret", "x", json!({"metadata": {"annotations": {"folder": null}}}));
    eventually_eq("the repair", json!("two"), || metadata()["annotations"]["folder"].clone());
    target.patch("Secret", "x", json!({"metadata": {"annotations": {"theirs": "1"}}}));
    publisher.ready("x", 1);
    throughout(A_WHILE, "another tool's annotation", || metadata()["annotations"]["theirs"] == "1");
}
