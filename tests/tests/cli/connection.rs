//! The commands connect wherever kubectl does, and by the same way.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use laminate_tests::*;

/// A namespace with one layer, an account that may look at it, and a way to the API server that sees each request.
struct Site {
    account: Account,
    api: Proxy,
    folder: TempDir,
    ns: Namespace,
}

impl Site {
    fn new(cluster: &Cluster) -> Self {
        let ns = cluster.namespace();
        let account = ns.account("person");
        account.grant(&[rule("get,list,watch", "configmaps,secrets,pods")]);
        ns.create(layer("base", "web").file("motd", "hello"));
        Self { account, api: Proxy::start(cluster), folder: temp_dir(), ns }
    }

    fn file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, text).unwrap();
        path
    }

    /// A working kubeconfig, with these fields in place of its own.
    fn kubeconfig(&self, cluster: Value, user: Option<Value>) -> PathBuf {
        let mut fields = json!({"server": self.api.url(), "certificate-authority": self.api.ca_file()});
        fields.as_object_mut().unwrap().extend(cluster.as_object().unwrap().clone());
        let config = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": self.ns.name()}}],
            "clusters": [{"name": "c", "cluster": fields}],
            "users": [{"name": "u", "user": user.unwrap_or_else(|| json!({"token": self.account.token()}))}],
        });
        self.file(&unique_name("kubeconfig"), &config.to_string())
    }

    /// kubectl and `laminate`, each about to read the layer.
    fn both(&self, kubeconfig: impl Into<PathBuf>) -> [Command; 2] {
        let (mut kubectl, mut ours, kubeconfig) = (tool("kubectl"), laminate(), kubeconfig.into());
        kubectl.args(["get", "--raw", &self.ns.path("ConfigMap", "base")]).env("KUBECONFIG", &kubeconfig);
        ours.args(["explain", "motd", "--stack=web", "--request-timeout=60s"]).env("KUBECONFIG", &kubeconfig);
        [kubectl, ours]
    }

    #[track_caller]
    fn both_connect(&self, kubeconfig: impl Into<PathBuf>) {
        for mut command in self.both(kubeconfig) {
            assert!(command.run().success().stdout.contains("base"));
        }
    }

    /// Runs a shell script in the folder.
    fn shell(&self, script: &str) {
        tool("sh").args(["-ec", script]).current_dir(&self.folder).run().success();
    }
}

#[test]
fn a_proxy_is_used_exactly_where_kubectl_uses_it() {
    let site = Site::new(cluster!());
    let forward = ForwardProxy::to(site.api.address());
    let (at, port) = (forward.address(), site.api.address().port());
    // Connecting to the unspecified address leads to this machine, but it is not loopback to a proxy's rules.
    let (name, ip) = ("api.cluster.localhost", "0.0.0.0");
    let http = format!("http://{at}");
    let (with_port, other_port) = (format!("{ip}:{port}"), format!("{ip}:1"));
    let by_variables =
        |host, no_proxy| (host, String::new(), vec![("HTTPS_PROXY", &*http), ("NO_PROXY", no_proxy)]);
    let bare = at.to_string();
    let mut proxied = 0;
    for (host, proxy_url, variables) in [
        (name, http.clone(), vec![]),
        (name, format!("http://me:p%40ss@{at}"), vec![]),
        (name, format!("socks5://{at}"), vec![]),
        ("127.0.0.1", http.clone(), vec![("NO_PROXY", "*")]),
        (name, String::new(), vec![("https_proxy", &*bare)]),
        (ip, String::new(), vec![("HTTP_PROXY", &*http), ("ALL_PROXY", &*http)]),
        by_variables("127.0.0.1", ""),
        by_variables("localhost", ""),
        ("127.0.0.1", String::new(), vec![("HTTPS_PROXY", "http://no url")]),
        by_variables(ip, "*"),
        by_variables(ip, "example.com, 0.0.0.0/8,"),
        by_variables(ip, &with_port),
        by_variables(ip, &other_port),
        by_variables(name, "example.com,"),
        by_variables(name, "Cluster.localhost"),
        by_variables(name, "*.cluster.localhost"),
        by_variables(name, ".api.cluster.localhost"),
        by_variables(name, "luster.localhost"),
    ] {
        let cluster = json!({"server": format!("https://{host}:{port}"), "tls-server-name": "localhost", "proxy-url": proxy_url});
        let [kubectls, ours] = site.both(site.kubeconfig(cluster, None)).map(|mut command| {
            let succeeded = command.envs(variables.clone()).run().code == Some(0);
            let asked = forward.take().pop();
            // Whether that name resolves without a proxy is up to the machine.
            assert!(succeeded || host == name && asked.is_none(), "{command:?}");
            asked
        });
        assert_eq!(ours, kubectls, "{host} {proxy_url} {variables:?}");
        proxied += usize::from(ours.is_some());
    }
    assert_eq!(proxied, 9);
}

#[test]
fn an_agent_in_a_pod_goes_through_a_proxy_only_if_its_kubeconfig_names_one() {
    let site = Site::new(cluster!());
    let forward = ForwardProxy::to(site.api.address());
    let (server, proxy) =
        (format!("https://0.0.0.0:{}", site.api.address().port()), format!("http://{}", forward.address()));
    for (proxy_url, pod, proxied) in
        [("", None, true), ("", Some("10.0.0.1"), false), (&proxy, Some("10.0.0.1"), true)]
    {
        let cluster = json!({"server": server, "tls-server-name": "localhost", "proxy-url": proxy_url});
        let mut agent = laminate();
        agent.args(["agent", "--once", "--stack=web", "--out"]).arg(site.folder.path().join("out"));
        agent.env("KUBECONFIG", site.kubeconfig(cluster, None)).env("HTTPS_PROXY", &proxy);
        agent.envs(pod.map(|host| ("KUBERNETES_SERVICE_HOST", host))).run().success();
        assert_eq!(!forward.take().is_empty(), proxied, "{proxy_url} {pod:?}");
    }
}

#[test]
fn kubeconfigs_are_read_as_kubectl_reads_them() {
    let site = Site::new(cluster!());
    let token = site.account.token();
    let (plain, padded) = (site.file("plain", &token), site.file("padded", &format!("{token}\r\n")));
    let empty = [
        "username",
        "password",
        "tokenFile",
        "client-certificate-data",
        "client-key-data",
        "client-key",
        "as",
    ];
    let mut blanks = Value::from_iter(empty.map(|field| (field, "")));
    blanks["token"] = token.as_str().into();
    for user in [
        json!({"tokenFile": padded}),
        json!({"token": "", "tokenFile": plain}),
        json!({"token": "expired", "tokenFile": plain}),
        json!({"token": token, "tokenFile": "absent"}),
        blanks,
    ] {
        site.both_connect(
            site.kubeconfig(json!({"certificate-authority-data": "", "tls-server-name": ""}), Some(user)),
        );
    }
    let (first, working) = (site.file("first", "current-context: \"\"\n"), site.kubeconfig(json!({}), None));
    site.both_connect(format!("/nonexistent/a:{}::{}", first.display(), working.display()));
}

#[test]
fn what_kubectl_cannot_use_either_is_an_error_with_a_remedy() {
    let site = Site::new(cluster!());
    let server = |server: String| site.kubeconfig(json!({"server": server}), None);
    for (kubeconfig, remedy) in [
        (server(site.ns.cluster().address().to_string()), "begin the kubeconfig's server with https://"),
        (server("/api".to_owned()), "the kubeconfig"),
        (server("ftp://127.0.0.1".to_owned()), "write https://HOST:PORT"),
        (site.kubeconfig(json!({"proxy-url": "ftp://me:hunter2@127.0.0.1"}), None), "write http://"),
        (site.kubeconfig(json!({}), Some(json!({"token": "a\nhunter2"}))), "put it on one line"),
        ("/nonexistent/a".into(), "/nonexistent/a"),
    ] {
        // With no kubeconfig, kubectl would try a port that is not the test's.
        let exists = kubeconfig.exists();
        let [mut kubectl, mut ours] = site.both(kubeconfig);
        assert!(!exists || kubectl.run().code == Some(1));
        let error = ours.run().exits(1).stderr;
        assert!(error.contains(remedy) && !error.contains("hunter2"), "{error}");
    }

    // Plain HTTP is the guess for a server with no scheme, so the token stays at home.
    let app = App::start();
    for mut command in site.both(server(app.address().to_string())) {
        let before = app.requests().len();
        command.run();
        assert!(app.requests().len() > before);
    }
    assert!(app.requests().iter().all(|request| request.header("authorization").is_none()));
}

#[test]
fn a_login_that_takes_longer_than_a_request_may_runs_once() {
    let site = Site::new(cluster!());
    let version = "client.authentication.k8s.io/v1";
    let credential =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": site.account.token()}});
    let login = site.file("login", &format!("echo >>\"$1\"; sleep 12; echo '{credential}'\n"));
    let kubeconfig = |runs: &str| {
        let args = [login.clone(), site.folder.path().join(runs)];
        let exec = json!({"apiVersion": version, "command": "sh", "args": args, "interactiveMode": "Never"});
        site.kubeconfig(json!({}), Some(json!({"exec": exec})))
    };
    let [mut kubectl, _] = site.both(kubeconfig("kubectl"));
    let kubectl = kubectl.start();
    let mut ours = laminate();
    ours.args(["status", "-n", site.ns.name(), "--request-timeout=11s"])
        .env("KUBECONFIG", kubeconfig("ours"));
    ours.run().success();
    assert_eq!(kubectl.wait(), Some(0));
    let runs = ["kubectl", "ours"].map(|name| fs::read_to_string(site.folder.path().join(name)).unwrap());
    assert_eq!(runs, ["\n", "\n"]);
}

#[test]
fn the_renewal_of_a_login_does_not_count_against_the_request() {
    let site = Site::new(cluster!());
    let version = "client.authentication.k8s.io/v1";
    let credential = |expiry| {
        let status = json!({"token": site.account.token(), "expirationTimestamp": expiry});
        json!({"apiVersion": version, "kind": "ExecCredential", "status": status})
    };
    let (spent, fresh) = (credential("2020-01-01T00:00:00Z"), credential("2999-01-01T00:00:00Z"));
    let login = site.file(
        "login",
        &format!("if mkdir \"$0.ran\"; then echo '{spent}'; else sleep 12; echo '{fresh}'; fi\n"),
    );
    let exec = json!({"apiVersion": version, "command": "sh", "args": [login], "interactiveMode": "Never"});
    let mut ours = laminate();
    ours.args(["explain", "motd", "--stack=web", "--request-timeout=11s"]);
    ours.env("KUBECONFIG", site.kubeconfig(json!({}), Some(json!({"exec": exec}))));
    assert!(ours.run().success().stdout.contains("base"));
}

#[test]
fn a_server_that_asks_for_a_pause_is_asked_again() {
    let site = Site::new(cluster!());
    for mut command in site.both(site.kubeconfig(json!({}), None)) {
        site.api.inject_times(2, Fault::Status(429), |request| request.path().contains("/configmaps"));
        assert!(command.run().success().stdout.contains("base"));
    }
}

#[test]
fn a_certificate_that_only_kubectl_accepts_is_named_with_its_remedy() {
    let site = Site::new(cluster!());
    site.shell(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=api -addext subjectAltName=IP:127.0.0.1 \
           -addext basicConstraints=critical,CA:TRUE -keyout own.key -out own.crt",
    );
    let read = |name: &str| fs::read_to_string(site.folder.path().join(name)).unwrap();
    let fixture = |name: &str| repository().join("tests/tests/cli/fixtures").join(name);
    // It is a fixture because newer OpenSSL makes no such certificate. It is refused before its key is looked at.
    let user =
        json!({"client-certificate": fixture("version-1.crt"), "client-key": "own.key", "token": "unused"});
    let [_, mut ours] = site.both(site.kubeconfig(json!({}), Some(user)));
    let error = ours.run().exits(1).stderr;
    assert!(
        error.contains("the client certificate is X.509 version 1") && error.contains("issue it again"),
        "{error}"
    );

    site.api.serve_as(&Identity { ca: read("own.crt"), certificate: read("own.crt"), key: read("own.key") });
    let [mut kubectl, mut ours] = site.both(site.kubeconfig(json!({}), None));
    kubectl.run().success();
    let error = ours.run().exits(1).stderr;
    assert!(error.contains("self-signed and marked as a CA") && error.contains("a separate CA"), "{error}");
}
