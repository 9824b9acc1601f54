//! `laminate status`, as far as it goes without running pods.

use insta::assert_snapshot;
use laminate_model::kubernetes::{Selector, manifest};
use laminate_preview::installation::{Deployed, RulesFile, SELECTOR};
use laminate_tests::*;

use crate::support::*;

#[test]
fn what_is_not_ready_has_its_reason_and_is_named_at_the_timeout() {
    let (source, ns) = (cluster!().namespace(), cluster!().namespace());
    source.create(secret_layer("policy", "web").weight(-10).publish(ns.name()).file("app.yaml", "a: 1"));
    source.create(secret_layer("torn", "web").publish(ns.name()).file("app.yaml", "a: 'hunter2"));
    ns.create(layer("base", "web").file("app.yaml", "a: 0"));
    ns.create(layer("heavy", "web").weight("ten"));
    let mut pod = template("web", &[("stack", "web")]);
    (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) = (json!("v1"), json!("Pod"), json!("web"));
    pod["spec"]["nodeSelector"] = json!({"never": "scheduled"});
    ns.create(
        laminate()
            .args(["inject", "-f", "-", "--image", "x"])
            .run_with_input(pod.to_string())
            .success()
            .json(),
    );

    let status = |flags: &str| live(&ns, &format!("status {flags} {}", publishing(&source))).run();
    let names = [(&source, "platform"), (&ns, "shop")];
    assert_snapshot!("trouble", steady(&status("").success().stdout, &names));
    assert_snapshot!("trouble_json", steady(&status("-o json").success().stdout, &names));
    assert_snapshot!("timeout", steady(&status("--wait --timeout 0").exits(1).stderr, &names));
}

/// The publisher is found by its Deployment, here one with no pods that describes a process of the test's.
#[test]
fn waiting_covers_the_rules_of_the_deployed_publisher_and_a_withdrawal() {
    let (source, ns, folder) = (cluster!().namespace(), cluster!().namespace(), temp_dir());
    let rule = json!({"source": {"kind": "Secret", "namespace": source.name(), "name": "ca"}, "to": ns.name(), "stack": "web"});
    let rules = json!({"version": 1, "publications": [rule]}).to_string();
    let args = format!("publisher {} --rules=/etc/rules/rules.yaml", publishing(&source));
    let mut deployed = deployment("publisher", &[]);
    deployed["metadata"]["labels"] =
        json!({"app.kubernetes.io/name": "laminate", "app.kubernetes.io/component": "publisher"});
    deployed["spec"]["template"] = json!({"metadata": {"labels": {"app": "publisher"}}, "spec": {
        "containers": [{
            "name": "publisher",
            "image": "x",
            "args": args.split(' ').collect::<Vec<&str>>(),
            "volumeMounts": [{"name": "rules", "mountPath": "/etc/rules"}],
        }],
        "volumes": [{"name": "rules", "configMap": {"name": "rules"}}],
    }});
    source.create(deployed);
    source.create(config_map("rules").file("rules.yaml", &rules));
    replace_file(folder.path().join("rules.yaml"), &rules);
    let catch_up = |why: &str| {
        let waiting = patient(ns.cluster().laminate(), "status --wait")
            .args(["-n", ns.name(), "--instance", source.name()])
            .start();
        waiting.wait_for_log(why);
        assert!(waiting.is_running());
        let words = format!("publisher {} --grace 0 --listen 127.0.0.1:0 --rules", publishing(&source));
        let publisher =
            ns.cluster().laminate().args(words.split(' ')).arg(folder.path().join("rules.yaml")).start();
        assert_eq!(waiting.wait(), Some(0));
        assert!(!waiting.logs().contains("partial"), "{}", waiting.logs());
        publisher.terminate();
    };

    source.create(secret("ca").file("ca.crt", "one"));
    source.create(layer("policy", "web").publish(ns.name()));
    catch_up("the publisher has yet to write 1 of its replicas");
    source.put(secret("ca").file("ca.crt", "two"));
    catch_up("/ca: the publisher has yet to write");
    assert_eq!(data(&ns.get("Secret", "ca").unwrap(), "ca.crt").unwrap(), "two");
    source.delete("ConfigMap", "policy");
    catch_up("nothing publishes it here any more");
    assert_eq!(ns.get("ConfigMap", "policy"), None);
}

#[test]
fn the_chart_s_publisher_is_one_that_the_commands_can_find_and_read() {
    let values = "image.repository=x,publisher.sourceNamespaces={a,b},publisher.rules.sources[0].namespace=a";
    let rendered = tool("helm")
        .args(["template", "blue", "deploy/chart", "--set", values])
        .current_dir(repository())
        .run();
    let documents = manifest::read("chart", rendered.success().stdout.as_bytes()).unwrap();
    let of_kind =
        |kind: &'static str| documents.iter().map(|own| &own.value).filter(move |own| own["kind"] == kind);
    let selector: Selector = SELECTOR.parse().unwrap();
    let selected =
        |own: &&Value| selector.matches(&serde_json::from_value(own["metadata"]["labels"].clone()).unwrap());

    let Deployed { config, rules, .. } =
        Deployed::read(of_kind("Deployment").find(selected).unwrap()).unwrap();
    assert_eq!(config.instance, "blue-laminate");
    assert_eq!(Vec::from_iter(config.source_namespaces.unwrap()), ["a", "b"]);
    let RulesFile::Mounted(id, key) = rules else { panic!("{rules:?}") };
    assert!(
        of_kind("ConfigMap").any(|own| own["metadata"]["name"] == id.name && own["data"][&key].is_string())
    );
}

#[test]
fn a_workload_selects_its_own_pods_and_its_own_stack() {
    let ns = cluster!().namespace();
    for name in ["web", "web-api"] {
        let mut workload = deployment(name, &[("stack", name)]);
        workload["spec"]["replicas"] = json!(2);
        workload["spec"]["template"]["spec"]["nodeSelector"] = json!({"never": "scheduled"});
        ns.create(
            laminate()
                .args(["inject", "-f", "-", "--image", "x"])
                .run_with_input(workload.to_string())
                .success()
                .json(),
        );
        ns.create(layer(name, name));
    }
    eventually("the pods", || ns.pods("app").len() == 4);
    for selection in ["--workload deployment/web", "--stack web", "-l app=web"] {
        let report = live(&ns, &format!("status -o json {selection}")).run().success().json();
        let names = |rows: &str| {
            report[rows].as_array().unwrap().iter().map(|row| row["name"].clone()).collect::<Vec<Value>>()
        };
        assert_eq!(names("pods"), ns.pods("app=web").iter().map(Pod::name).collect::<Vec<&str>>());
        assert_eq!(names("layers"), ["web"]);
    }
}

#[test]
fn a_wait_does_not_pass_for_lack_of_pods() {
    let ns = cluster!().namespace();
    assert!(refusal(&mut live(&ns, "status --wait"), 1).contains("nothing to wait for"));
    ns.create(layer("base", "web"));
    let output = live(&ns, "status --wait --timeout 0 -l app=typo").run().exits(1);
    assert!(
        output.stderr.ends_with("timed out waiting for 1 more of the selected pods to exist\n"),
        "{}",
        output.stderr
    );
}

#[test]
fn a_wait_does_not_pass_while_a_source_that_has_moved_on_is_out_of_sight() {
    let (source, ns) = (cluster!().namespace(), cluster!().namespace());
    let policy = |text: &str| layer("policy", "web").publish(ns.name()).file("app.yaml", text);
    source.create(policy("a: 1"));
    let publisher = start_publisher(&source);
    eventually("the replica", || ns.get("ConfigMap", "policy"));
    publisher.terminate();
    source.put(policy("a: 2"));

    let user = ns.account("user");
    user.grant(&[rule("get,list", "configmaps,secrets,pods")]);
    let wait =
        |flags: &str| patient(user.laminate(), &format!("status --wait -n {} {flags}", ns.name())).run();
    assert!(wait("").exits(1).stderr.starts_with("error: a change may still be on its way: "));
    assert!(wait("--allow-partial").success().stdout.contains("This answer is partial"));
}

#[test]
fn an_object_that_is_marked_for_publishing_outside_the_sources_is_told_of() {
    let (source, ns) = (cluster!().namespace(), cluster!().namespace());
    ns.create(config_map("ca").publish(source.name()));
    for command in ["status --wait", "check"] {
        let output = live(&ns, &format!("{command} {}", publishing(&source))).run().success();
        assert!(output.stdout.contains("not in a source namespace"), "{}", output.stdout);
    }
}
