//! The chart, the examples and the webhook, set up so that they touch only one test's namespaces.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use laminate_model::kubernetes::manifest;
use laminate_tests::{
    Api, BUSYBOX, Namespace, Process, Run, Value, busybox_pod, eventually, json, laminate, repository, tool,
    unique_name,
};

pub const MUTATING: &str = "MutatingWebhookConfiguration";
pub const VALIDATING: &str = "ValidatingWebhookConfiguration";

pub fn objects(manifests: &str) -> Vec<Value> {
    let documents = manifest::read("manifests", manifests.as_bytes()).unwrap();
    documents.iter().map(|document| document.value.clone()).filter(Value::is_object).collect()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn deployed(path: &str) -> String {
    fs::read_to_string(repository().join("deploy").join(path)).unwrap()
}

/// An example's files, but for its namespaces, with the test's own namespaces and images put in.
pub fn example(name: &str, replacements: &[(&str, &str)]) -> String {
    let folder = fs::read_dir(repository().join("deploy/examples").join(name)).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.retain(|path| !path.ends_with("0-namespaces.yaml"));
    let files: Vec<String> = paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    replacements.iter().fold(files.join("---\n"), |text, (from, to)| {
        assert!(text.contains(&format!(": {from}\n")), "the example no longer has {from}");
        text.replace(&format!(": {from}\n"), &format!(": {to}\n"))
    })
}

pub fn quickstart(platform: &Namespace, shop: &Namespace) -> String {
    example("quickstart", &[("platform", platform.name()), ("shop", shop.name()), ("busybox:1.37", BUSYBOX)])
}

pub fn apply(namespace: &Namespace, manifests: &str) {
    namespace.cluster().kubectl().args(["apply", "-f", "-"]).run_with_input(manifests).success();
}

pub fn inject(manifests: &str, image: &str) -> String {
    laminate().args(["inject", "-f", "-", "--image", image]).run_with_input(manifests).success().stdout
}

pub fn inject_granted(manifests: &str, image: &str) -> String {
    laminate()
        .args(["inject", "-f", "-", "--granted", "--image", image])
        .run_with_input(manifests)
        .success()
        .stdout
}

pub fn rbac(manifests: &str, flags: &[&str]) -> String {
    laminate().args(["rbac", "-f", "-"]).args(flags).run_with_input(manifests).success().stdout
}

/// A pod that asks for the stack `web`.
pub fn labelled_pod(name: &str, script: &str) -> Value {
    let mut pod = busybox_pod(name, script);
    pod["metadata"]["labels"] = json!({"laminate.dev/inject": "true"});
    pod["metadata"]["annotations"] = json!({"laminate.dev/stack": "web"});
    pod
}

/// The same, for a test that grants its Role itself.
pub fn pod_with_secrets(name: &str, secrets: &str, script: &str) -> Value {
    let mut pod = labelled_pod(name, script);
    pod["metadata"]["annotations"]["laminate.dev/secrets"] = secrets.into();
    pod
}

/// What the API server would store, or why it would not.
pub fn dry_run(api: &Api, object: impl Into<Value>) -> Result<Value, String> {
    let object = object.into();
    let response =
        api.request("POST", &format!("{}?dryRun=All", api.path(text(&object["kind"]), "")), Some(&object));
    if response.is_success() {
        Ok(response.json())
    } else {
        Err(text(&response.json()["message"]).to_owned())
    }
}

pub fn has_agent(pod: &Value) -> bool {
    pod["spec"]["initContainers"][0]["name"] == "laminate"
}

pub fn restrict(namespace: &Namespace) {
    namespace.label("pod-security.kubernetes.io/enforce", "restricted");
}

pub fn only(namespaces: &[&Namespace]) -> Value {
    let names: Vec<&str> = namespaces.iter().map(|namespace| namespace.name()).collect();
    json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}]})
}

pub fn helm_template(release: &str, namespace: &str) -> Command {
    let mut helm = tool("helm");
    helm.args(["template", release, "deploy/chart", "--namespace", namespace, "--values", "-"]);
    helm.args(["--kube-version", "1.30.0", "--set", "image.repository=registry.invalid/laminate"]);
    helm.current_dir(repository());
    helm
}

/// The chart's objects for these values.
pub fn rendered(release: &str, namespace: &str, values: &Value) -> Vec<Value> {
    objects(&helm_template(release, namespace).run_with_input(values.to_string()).success().stdout)
}

/// The same for the publisher alone, with grants in these namespaces only, since other tests have publishers too.
pub fn rendered_publisher(
    release: &str,
    home: &Namespace,
    granted: &[&Namespace],
    publisher: Value,
) -> Vec<Value> {
    let (off, selector) = (json!({"enabled": false}), only(&[granted, &[home]].concat()));
    rendered(
        release,
        home.name(),
        &json!({"publisher": publisher, "webhook": off, "guard": off, "namespaceSelector": selector}),
    )
}

/// The command line of the one Deployment among `objects`.
pub fn deployment_args(objects: &[Value]) -> Vec<String> {
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
    serde_json::from_value(deployment["spec"]["template"]["spec"]["containers"][0]["args"].clone()).unwrap()
}

/// Objects that no namespace takes with it, deleted on drop.
pub struct Created(Api, Vec<String>);

impl Created {
    pub fn new(api: &Api, objects: impl IntoIterator<Item = Value>) -> Self {
        let mut created = Self(api.clone(), Vec::new());
        for object in objects {
            let home = object["metadata"]["namespace"].as_str().map_or(api.clone(), |name| api.within(name));
            created.1.push(home.path(text(&object["kind"]), text(&object["metadata"]["name"])));
            home.create(object);
        }
        created
    }
}

impl Drop for Created {
    fn drop(&mut self) {
        self.1.iter().for_each(|path| drop(self.0.try_request("DELETE", path, None)));
    }
}

/// The chart, installed by Helm under Pod Security `restricted`. Uninstalled on drop.
pub struct Release<'a> {
    pub name: String,
    home: &'a Namespace,
    values: Value,
}

impl<'a> Release<'a> {
    /// Its webhook, guard and grants act in `home` and `tenants` alone.
    pub fn install(home: &'a Namespace, tenants: &[&Namespace], mut values: Value) -> Self {
        restrict(home);
        let image = home.cluster().laminate_image();
        let (repository, tag) = image.rsplit_once(':').unwrap();
        values["image"] = json!({"repository": repository, "tag": tag});
        values["namespaceSelector"] = only(&[tenants, &[home]].concat());
        let release = Self { name: unique_name("laminate"), home, values };
        release.helm("install", &[]);
        release
    }

    /// `set` lasts until the next upgrade.
    pub fn upgrade(&self, set: &str) {
        self.helm("upgrade", &["--set", set]);
    }

    fn helm(&self, verb: &str, args: &[&str]) {
        let mut helm = self.home.helm();
        helm.args([verb, &self.name, "deploy/chart", "--values", "-", "--wait"]).args(args);
        helm.run_with_input(self.values.to_string()).success();
    }
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        let output = self.home.helm().args(["uninstall", &self.name]).run();
        if !std::thread::panicking() {
            output.success();
        }
    }
}

/// The chart's webhook, to be run as a process that the API server calls by URL.
pub struct LocalWebhook {
    pub objects: Vec<Value>,
}

impl LocalWebhook {
    pub fn new(namespace: &Namespace, mut webhook: Value) -> Self {
        webhook["enabled"] = true.into();
        let values = json!({"publisher": {"enabled": false}, "webhook": webhook, "guard": {"enabled": false}, "namespaceSelector": only(&[namespace])});
        let release = unique_name("laminate");
        Self { objects: rendered(&release, namespace.name(), &values) }
    }

    /// Starts it with `laminate`, which decides whom it acts as, and registers it.
    pub fn start(&self, cluster: &Api, mut laminate: Command, image: &str) -> (Process, Created) {
        let args = deployment_args(&self.objects).into_iter().filter(|arg| !arg.starts_with("--cert-host"));
        let of_kind =
            |kind: &'static str| self.objects.iter().filter(move |object| object["kind"] == kind).cloned();
        of_kind("Secret").for_each(|secret| drop(cluster.create(secret)));
        let process =
            laminate.args(args).args(["--cert-host=127.0.0.1", "--image", image]).args(LOOPBACK).start();
        let address = tls_address(&process);
        let by_url = |mut configuration: Value| {
            for webhook in configuration["webhooks"].as_array_mut().unwrap() {
                let path = text(&webhook["clientConfig"]["service"]["path"]);
                webhook["clientConfig"] = json!({"url": format!("https://{address}{path}")});
            }
            configuration
        };
        (process, Created::new(cluster, of_kind(MUTATING).chain(of_kind(VALIDATING)).map(by_url)))
    }
}

pub const LOOPBACK: [&str; 2] = ["--listen=127.0.0.1:0", "--listen-tls=127.0.0.1:0"];

/// The second address that a webhook logs.
pub fn tls_address(webhook: &Process) -> SocketAddr {
    eventually("the webhook to listen", || {
        webhook.logs().split("address=").nth(2)?.split_once('\n')?.0.parse().ok()
    })
}

/// As PEM. Empty until the webhook has set it.
pub fn ca_bundle(cluster: &Api, kind: &str, name: &str) -> String {
    let configuration = cluster.get(kind, name).unwrap();
    let bundle = BASE64_STANDARD.decode(text(&configuration["webhooks"][0]["clientConfig"]["caBundle"]));
    String::from_utf8(bundle.unwrap()).unwrap()
}

/// The API server learns of a webhook a moment after it is stored.
pub fn wait_for_injection(namespace: &Namespace) {
    eventually("pods to be injected", || {
        dry_run(namespace, labelled_pod("probe", "true"))
            .and_then(|pod| has_agent(&pod).then_some(()).ok_or("no agent".into()))
    });
}

/// What `kubectl auth can-i` says of a service account and a Secret. With no `name`, it is about the list of all.
pub fn may_read(namespace: &Namespace, account: &str, name: &str) -> bool {
    let user = format!("--as=system:serviceaccount:{}:{account}", namespace.name());
    let what = if name.is_empty() { "secrets".to_owned() } else { format!("secrets/{name}") };
    match namespace.kubectl().args(["auth", "can-i", "list", &what, &user]).run().stdout.trim() {
        "yes" => true,
        "no" => false,
        other => panic!("kubectl says {other:?}"),
    }
}
