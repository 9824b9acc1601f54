//! What the commands say is what the agent, the publisher and the API server do.

use laminate_tests::*;

use crate::support::*;

fn check(objects: &[&dyn std::fmt::Display]) -> Output {
    offline("check -f - -n shop").run_with_input(stream(objects))
}

/// A pod with a pasted agent that has these arguments and further fields.
fn pod_with(args: &[&str], fields: Value) -> Value {
    let args = [&["agent", "--stack=web", "--out=/out"], args].concat();
    let mut agent = json!({"name": "laminate", "image": "laminate", "args": args});
    agent.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop"},
        "spec": {"serviceAccountName": "web", "initContainers": [agent], "containers": [{"name": "app"}]}})
}

fn publisher_deployment(args: &[&str]) -> Value {
    let mut deployed = deployment("publisher", &[]);
    deployed["metadata"]["labels"] =
        json!({"app.kubernetes.io/name": "laminate", "app.kubernetes.io/component": "publisher"});
    let env =
        json!([{"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}]);
    let container = json!({"name": "publisher", "image": "x", "args": args, "env": env});
    deployed["spec"]["template"] =
        json!({"metadata": {"labels": {"app": "publisher"}}, "spec": {"containers": [container]}});
    deployed
}

#[test]
fn layers_that_the_agents_memory_limit_refuses_fail_check_and_render() {
    let text = |name: &str| costly::lines(850 << 10, |key| format!("{name}{key}: 1\n"));
    let [a, b, c] = ["a", "b", "c"].map(|name| layer(name, "web").file("app.yaml", text(name)));
    let (usual, roomy) = (("stack", "web"), ("resources", "{limits: {memory: 512Mi}}"));
    let out = temp_dir();
    for (settings, code) in [(&[usual][..], 1), (&[usual, roomy], 0)] {
        let input = stream(&[&a, &b, &c, &deployment("web", settings)]);
        let checked = offline("check -f -").run_with_input(&input).exits(code);
        let rendered = offline("render -f - --out").arg(out.path()).run_with_input(&input).exits(code);
        assert_eq!([checked.stdout, rendered.stderr].map(|text| text.contains("128 MiB")), [code == 1; 2]);
    }
}

#[test]
fn layers_with_no_workload_are_held_to_the_default_agents_limit_or_to_the_one_given() {
    let (out, base) = (
        temp_dir(),
        layer("base", "web").file("app.yaml", costly::lines(60_000, |key| format!("{key}: 1\n"))),
    );
    let run = |words: &str| offline(&format!("{words} -f -")).run_with_input(base.to_string());
    assert!(run("check --memory-limit 16Mi").success().stdout.contains("not checked"));
    assert!(run("explain app.yaml --memory-limit 16Mi").exits(1).stderr.contains("--memory-limit"));
    run(&format!("render --out {}", out.path().display())).success();
    assert!(check(&[&costly::Costly::all(1_000)[3].layer()]).success().stdout.contains("128 MiB"));
}

#[test]
fn rbac_grants_eviction_and_events_in_the_pods_own_namespace() {
    let args = [
        "--namespace=layers",
        "--secrets=all",
        "--pod-name=web",
        "--pod-uid=1",
        "--pod-labels=/l",
        "--on-change={medium: {evict: true}}",
    ];
    let roles =
        offline("rbac -f - --events").run_with_input(pod_with(&args, json!({})).to_string()).success().stdout;
    let documents = laminate_shared::read_manifests("roles", roles.as_bytes()).unwrap();
    let resources = |namespace: &str| -> Vec<String> {
        let roles = documents
            .iter()
            .map(|own| &own.value)
            .filter(|own| own["kind"] == "Role" && own["metadata"]["namespace"] == namespace);
        let rules = roles.flat_map(|role| role["rules"].as_array().unwrap());
        rules
            .flat_map(|rule| rule["resources"].as_array().unwrap())
            .map(|name| name.as_str().unwrap().to_owned())
            .collect()
    };
    assert_eq!(resources("shop"), ["poddisruptionbudgets", "pods/eviction", "events"]);
    assert_eq!(resources("layers"), ["configmaps", "secrets"]);
}

#[test]
fn rbac_warns_that_it_cannot_see_what_env_from_sets() {
    let pod = pod_with(&["--secrets=none"], json!({"envFrom": [{"configMapRef": {"name": "settings"}}]}));
    assert!(offline("rbac -f -").run_with_input(pod.to_string()).success().stderr.contains("envFrom"));
}

#[test]
fn a_publishers_source_namespace_may_be_a_variable() {
    let (source, ns) = (cluster!().namespace(), cluster!().namespace());
    let args = ["publisher", "--source-namespace=$(POD_NAMESPACE)", "--instance", source.name()];
    source.create(publisher_deployment(&args));
    source.create(layer("policy", "web").publish(ns.name()));
    let _publisher = start_publisher(&source);
    eventually("the replica", || ns.get("ConfigMap", "policy"));
    let mut status = patient(ns.cluster().laminate(), "status --wait --timeout 0 -o json");
    let report = status.args(["-n", ns.name(), "--instance", source.name()]).run().success().json();
    assert_eq!(report["publications"][0]["phase"], "Ready");
}

#[test]
fn a_publisher_whose_source_namespaces_cannot_be_seen_is_still_known_by_its_name() {
    let mut deployed = publisher_deployment(&["publisher", "--instance=blue"]);
    deployed["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "settings"}}]);
    let config = laminate_preview::installation::Deployed::read(&deployed).unwrap().config;
    assert_eq!((&*config.instance, config.source_namespaces), ("blue", None));
}

#[test]
fn a_layer_that_is_labelled_not_to_be_published_is_a_layer() {
    let (out, base) =
        (temp_dir(), layer("base", "web").label("laminate.dev/publish", "false").file("motd", "hello"));
    offline("render -f - --stack web --out").arg(out.path()).run_with_input(base.to_string()).success();
    assert_eq!(std::fs::read_to_string(out.path().join("motd")).unwrap(), "hello");
}

#[test]
fn sources_are_checked_with_the_options_of_their_targets_base() {
    let (source, ns) = (cluster!().namespace(), cluster!().namespace());
    for name in ["a", "b"] {
        source.create(
            layer(name, "web").weight(10).publish(ns.name()).file("app.yaml", format!("list: [{name}]")),
        );
    }
    let _publisher = start_publisher(&source);
    eventually("the replicas", || ns.get("ConfigMap", "a").and(ns.get("ConfigMap", "b")));
    let check = || live(&source, &format!("check {}", publishing(&source))).run();
    ns.create(layer("base", "web").file("app.yaml", "list: []"));
    assert!(check().exits(1).stdout.contains("conflict"));
    ns.put(
        layer("base", "web")
            .file("app.yaml", "list: []")
            .setting("merge", "app.yaml: {lists: {list: append}}"),
    );
    check().success();
}

#[test]
fn waiting_for_one_stack_ignores_a_rules_publication_of_another() {
    let (source, ns, folder) = (cluster!().namespace(), cluster!().namespace(), temp_dir());
    ns.create(layer("base", "web"));
    source.create(secret("ca").file("ca.crt", "one"));
    let rule = json!({"source": {"kind": "Secret", "namespace": source.name(), "name": "ca"}, "to": ns.name(), "stack": "blog"});
    replace_file(folder.path().join("rules.yaml"), json!({"version": 1, "publications": [rule]}).to_string());
    for (stack, code) in [("web", 0), ("blog", 1)] {
        let words = format!("status --wait --timeout 0 --stack {stack} {}", publishing(&source));
        live(&ns, &words).arg("--rules").arg(folder.path().join("rules.yaml")).run().exits(code);
    }
}

#[test]
fn a_file_with_no_object_does_not_pass() {
    let folder = temp_dir();
    for text in ["", "\u{feff}\r\n", "# nothing\n---\n"] {
        replace_file(folder.path().join("out.yaml"), text);
        let refused =
            offline("check -f shop.yaml -n shop -f").arg(folder.path().join("out.yaml")).run().exits(1);
        assert!(refused.stderr.contains("out.yaml"), "{}", refused.stderr);
    }
}

#[test]
fn a_typed_secret_needs_the_keys_that_the_api_server_demands() {
    let ns = cluster!().namespace();
    for (kind, keys) in [
        ("kubernetes.io/tls", &["tls.crt"][..]),
        ("kubernetes.io/tls", &["tls.crt", "tls.key"]),
        ("kubernetes.io/basic-auth", &["other"]),
        ("kubernetes.io/basic-auth", &["password"]),
        ("kubernetes.io/ssh-auth", &["ssh-privatekey"]),
        ("kubernetes.io/dockerconfigjson", &["other"]),
        ("kubernetes.io/dockerconfigjson", &[".dockerconfigjson"]),
    ] {
        for value in ["{}", ""] {
            let secret = keys.iter().fold(secret_layer("typed", "web").field("type", kind), |secret, key| {
                secret.file(key, value)
            });
            let stored = ns
                .kubectl()
                .args(["create", "--dry-run=server", "-f", "-"])
                .run_with_input(secret.to_string());
            assert_eq!(check(&[&secret]).code, stored.code, "{kind} {keys:?} {value:?}");
        }
    }
}

#[test]
fn diff_refuses_the_edits_that_the_api_server_does() {
    let ns = cluster!().namespace();
    let plain = || secret_layer("base", "web").file("password", "one");
    let typed = || plain().field("type", "kubernetes.io/basic-auth");
    let stored = || typed().field("immutable", true);
    ns.kubectl().args(["apply", "-f", "-"]).run_with_input(stored().to_string()).success();
    for (edit, code) in [
        (stored().weight(1), 0),
        (stored().file("password", "two"), 1),
        (stored().field("immutable", false), 1),
        (typed(), 1),
        (stored().field("type", "Opaque"), 1),
    ] {
        ns.kubectl()
            .args(["apply", "--dry-run=server", "-f", "-"])
            .run_with_input(edit.to_string())
            .exits(code);
        live(&ns, "diff -f - --stack web").run_with_input(edit.to_string()).exits(code);
    }
}

#[test]
fn diff_knows_that_helm_3_keeps_a_dropped_key_of_string_data() {
    let ns = cluster!().namespace();
    let manifest = |keys: Value| {
        let metadata = json!({"name": "base", "labels": {"laminate.dev/stack": "web"}});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": keys}).to_string()
    };
    // Helm 3 creates with no record but the server's own.
    ns.kubectl()
        .args(["create", "--field-manager=helm", "-f", "-"])
        .run_with_input(manifest(json!({"a": "1", "b": "1"})))
        .success();
    let report = live(&ns, "diff -f - --stack web -o json")
        .run_with_input(manifest(json!({"a": "2"})))
        .success()
        .json();
    let changes = report["workloads"][0]["changes"].as_array().unwrap();
    assert_eq!(Vec::from_iter(changes.iter().map(|change| &change["file"])), ["a"]);
}

#[test]
fn check_reads_the_rules_inside_a_rendered_chart() {
    let values = json!({"image": {"repository": "x"}, "publisher": {"rules": {"publications": [
        {"source": {"kind": "ConfigMap", "namespace": "platform", "name": "ca"}, "to": ["shop"], "stack": "web"},
    ]}}});
    let mut helm = tool("helm");
    helm.args(["template", "deploy/chart", "-n", "platform", "-f", "-"]).current_dir(repository());
    let chart = helm.run_with_input(values.to_string()).success().stdout;
    let (source, web) =
        (config_map("ca").namespace("platform").file("ca.crt", "x"), deployment("web", &[("stack", "web")]));
    let other = tool("helm")
        .args(["template", "blue", "deploy/chart", "--set", "image.repository=x"])
        .current_dir(repository())
        .run();
    check(&[&other.success().stdout, &chart, &source, &web]).success();
    let missing = check(&[&source, &web]).exits(1).stdout;
    assert!(missing.contains("laminate.dev/allow-empty") && !missing.contains("--allow-empty"), "{missing}");
}

#[test]
fn a_selector_that_kubernetes_refuses_fails_check_and_does_not_stop_an_agent() {
    let (ns, folder) = (cluster!().namespace(), temp_dir());
    replace_file(folder.path().join("labels"), "a=\"1\"\n");
    for (selector, code) in [("a,", 1), ("a>-1", 1), ("a>0", 0)] {
        assert_eq!(ns.kubectl().args(["get", "pods", "-l", selector]).run().code, Some(code));
        let base = layer("base", "web").setting("pods", selector).file("motd", "hello");
        check(&[&base]).exits(code);
        ns.put(base);
        let mut agent = ns.cluster().laminate();
        agent.args(["agent", "--once", "--stack=web", "-n", ns.name(), "--out=out", "--pod-labels=labels"]);
        assert_eq!(agent.current_dir(&folder).run().success().stderr.contains("bad-selector"), code == 1);
    }
}

#[test]
fn check_warns_of_a_manifest_with_the_files_in_the_volumes_root() {
    let released = include_str!("../injection/fixtures/injected-v1.yaml");
    assert!(
        check(&[&released, &layer("base", "web").file("app.yaml", "a: 1")])
            .success()
            .stdout
            .contains("shut-out")
    );
}
