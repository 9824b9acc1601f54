//! `check` and `status` say when a policy is not in force.

use laminate_tests::*;

use crate::support::*;

fn policy(content: &str) -> Object {
    secret_layer("policy", "web")
        .namespace("platform")
        .weight(-10)
        .publish("default")
        .file("app.yaml", content)
}

/// The reason and the setting of each problem, and the exit code.
fn checked(objects: &[&dyn std::fmt::Display]) -> (String, Option<i32>) {
    let output = offline("check -f - -o json").run_with_input(stream(objects));
    assert!(!output.stdout.contains("hunter"), "{}", output.stdout);
    let brief = |problem: &Value| format!("{} {}", problem["reason"], problem["setting"]).replace('"', "");
    (Vec::from_iter(output.json()["problems"].as_array().unwrap().iter().map(brief)).join(", "), output.code)
}

#[test]
fn a_local_layer_that_changes_a_published_policys_setting_is_an_error_however_it_does_that() {
    let base = layer("base", "web").file("app.yaml", "tls: {min: old}\ndebug: true\n");
    let (web, policy) =
        (deployment("web", &[("stack", "web")]), policy("tls: {min: hunter2}\ndebug: null\n"));
    for (weight, content, lost) in [
        (-11, "tls: {min: old}", Some("tls.min")),
        (-11, "tls: null", Some("tls.min")),
        (-11, "tls: off", Some("tls.min")),
        (-11, "debug: true", Some("debug")),
        (-11, "tls: {max: new}", None),
        (-11, "debug: null", None),
        (-9, "tls: {min: old}", None),
    ] {
        let local = layer("local", "web").weight(weight).file("app.yaml", content);
        // With a workload, and with the layers alone.
        for count in [4, 3] {
            let objects: [&dyn std::fmt::Display; 4] = [&base, &policy, &local, &web];
            let (problems, code) = checked(&objects[..count]);
            let wanted = format!("policy-not-in-force {}", lost.unwrap_or_default());
            assert_eq!(
                (problems.contains(&wanted), code),
                (lost.is_some(), Some(lost.is_some().into())),
                "{content}: {problems}"
            );
        }
    }
}

#[test]
fn a_stronger_policy_that_is_published_too_is_no_fault() {
    let canary =
        layer("canary", "web").namespace("platform").weight(-11).publish("default").file("app.yaml", "a: 2");
    let base = layer("base", "web").file("app.yaml", "a: 0");
    assert_eq!(
        checked(&[&base, &policy("a: 1"), &canary, &deployment("web", &[("stack", "web")])]),
        (String::new(), Some(0))
    );
}

#[test]
fn a_policy_that_secrets_shuts_out_or_whose_place_is_taken_is_an_error_where_it_is_meant_for_the_pod() {
    let base = layer("base", "web").file("app.yaml", "a: 0");
    let web = |secrets| deployment("web", &[("stack", "web"), ("secrets", secrets)]);
    let (sound, policy) = ((String::new(), Some(0)), policy("a: hunter2"));
    assert_eq!(checked(&[&base, &policy, &web("none")]), ("policy-not-in-force null".to_owned(), Some(1)));
    assert_eq!(checked(&[&base, &policy, &web("policy")]), sound);
    assert_eq!(checked(&[&base, &policy.clone().setting("pods", "app=other"), &web("none")]), sound);
    let (problems, _) = checked(&[&base, &policy, &secret("policy"), &web("all")]);
    assert!(problems.contains("policy-not-in-force") && problems.contains("clash"), "{problems}");
}

#[test]
fn two_workloads_of_one_account_that_take_different_secrets_are_a_warning() {
    let (keys, blog) =
        (secret_layer("keys", "web").file("key", "hunter2"), layer("base", "blog").file("a", "1"));
    let web = deployment("web", &[("stack", "web")]);
    let mut other = deployment("blog", &[("stack", "blog")]);
    assert_eq!(checked(&[&keys, &blog, &web, &other]), ("exposed-secrets null".to_owned(), Some(0)));
    other["spec"]["template"]["spec"]["serviceAccountName"] = "blog".into();
    assert_eq!(checked(&[&keys, &blog, &web, &other]).0, "");
    assert_eq!(checked(&[&keys, &web, &deployment("twin", &[("stack", "web")])]).0, "");
}

#[test]
fn secrets_that_cannot_be_granted_by_name_are_a_warning_until_the_template_chooses() {
    let keys =
        Vec::from_iter((0..65).map(|n| secret_layer(&format!("s{n}"), "web").file(&format!("key{n}"), "1")));
    let with = |count: usize, settings: &[(&str, &str)]| {
        let web = deployment("web", &[&[("stack", "web")], settings].concat());
        let keys = keys[..count].iter().map(|key| key as &dyn std::fmt::Display);
        checked(&Vec::from_iter(keys.chain([&web as &dyn std::fmt::Display]))).0
    };
    assert_eq!([with(65, &[]), with(1, &[("selector", "team")])], ["not-granted null"; 2]);
    assert_eq!([with(64, &[]), with(65, &[("selector", "team"), ("secrets", "all")])], [""; 2]);
}

#[test]
fn status_does_not_wait_for_a_policy_that_is_not_in_force() {
    let cluster = cluster!();
    let (source, ns) = (cluster.namespace(), cluster.namespace());
    source.create(policy("a: hunter2").namespace(source.name()).publish(ns.name()));
    ns.create(secret("policy"));
    ns.create(layer("local", "web").weight(-11).file("app.yaml", "a: 2"));
    let start = |name: &str, secrets: &str| {
        let mut pod = template(name, &[("stack", "web"), ("secrets", secrets)]);
        (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) = ("v1".into(), "Pod".into(), name.into());
        pod["spec"]["schedulerName"] = "none".into();
        ns.create(offline("inject -f - --image i").run_with_input(pod.to_string()).success().json());
    };
    let refusal = |pod: &str, cause: &str| {
        let words = format!("status --wait --timeout 10m --pod {pod} {}", publishing(&source));
        let said = live(&ns, &words).run().exits(1).stderr;
        assert!(
            said.contains("policy-not-in-force") && said.contains(cause) && !said.contains("hunter"),
            "{said}"
        );
    };
    start("web", "all");
    start("closed", "none");
    refusal("web", "did not make");
    ns.delete("Secret", "policy");
    let _publisher = start_publisher(&source);
    let replica = eventually("the replica", || ns.get("Secret", "policy"));
    refusal("web", "outweighs");
    ns.delete("ConfigMap", "local");
    let mut copy = Value::from(secret("copy").file("app.yaml", "a: 2"));
    ["labels", "annotations"]
        .iter()
        .for_each(|marks| copy["metadata"][marks] = replica["metadata"][marks].clone());
    copy["metadata"]["annotations"]["laminate.dev/weight"] = "-11".into();
    ns.create(copy);
    refusal("web", "/copy");
    refusal("closed", "shuts it out");
}
