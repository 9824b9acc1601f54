//! The README's way onto a cluster, run as it is written. The `cli` tests run its commands that need none.

use std::fs;

use laminate_tests::*;

/// Removes what the README's commands leave.
struct Leftovers(&'static Cluster);

impl Drop for Leftovers {
    fn drop(&mut self) {
        self.0.helm().args(["uninstall", "laminate", "--namespace", "platform"]).run();
        self.0.kubectl().args(["delete", "namespace", "platform", "shop", "--wait=false"]).run();
    }
}

#[test]
fn the_quick_start_ends_with_the_app_reading_the_merge() {
    let cluster = node!();
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    let mut blocks = readme.split("```sh\n").filter_map(|rest| rest.split("```").next());
    let commands = blocks.find(|block| block.contains("helm install")).unwrap();

    // The node can pull no image, so the example and the chart get local ones.
    let checkout = temp_dir();
    tool("cp").arg("-r").arg(repository().join("deploy")).arg(checkout.path()).run().success();
    let web = checkout.path().join("deploy/examples/quickstart/4-web.yaml");
    // Its user is the image's, so the agent cannot take it.
    let app_image = cluster.image_with_user("busybox", 1000);
    fs::write(&web, fs::read_to_string(&web).unwrap().replace("busybox:1.37", &app_image)).unwrap();
    let image = cluster.laminate_image();
    let (image, tag) = image.rsplit_once(':').unwrap();
    // Other tests may share the cluster, so the webhook is kept to these namespaces.
    let ours =
        json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["platform", "shop"]});
    let values = json!({"image": {"tag": tag}, "namespaceSelector": {"matchExpressions": [ours]}});
    fs::write(checkout.path().join("local.yaml"), values.to_string()).unwrap();
    let commands = commands.replace("REGISTRY/laminate", &format!("{image} --values local.yaml"));

    eventually("an earlier run to be gone", || {
        ["platform", "shop"].iter().all(|name| cluster.get("Namespace", name).is_none())
    });
    let _leftovers = Leftovers(cluster);
    let run = |commands: &str| {
        let mut shell = tool("sh");
        shell.args(["-ec", &format!("laminate() {{ \"$0\" \"$@\"; }}\n{commands}")]).arg(binary());
        shell.env("KUBECONFIG", cluster.kubeconfig()).current_dir(checkout.path()).run().success().stdout
    };
    let printed = run(&commands);

    let merged = "server:\n  port: 8080\n  workers: 8\nlog:\n  level: warn\ntls:\n  min_version: \"1.3\"\n";
    assert!(printed.ends_with(merged), "{printed}");

    // The app is neither root nor the agent's user, and an ordinary node would let it open the file too.
    let shop = cluster.adopt_namespace("shop");
    let app = shop.ready_pods("app=web", 1).remove(0);
    let users = app.exec("web", &["sh", "-c", "id -u; stat -c %u /etc/laminate/app.yaml"]).success().stdout;
    assert_eq!(users, "1000\n65532\n");

    let team = checkout.path().join("deploy/examples/quickstart/2-team.yaml");
    fs::write(&team, fs::read_to_string(&team).unwrap().replace("workers: 8", "workers: 9")).unwrap();
    let printed = run(&commands[commands.find("kubectl apply -f deploy/examples/quickstart\n").unwrap()..]);
    assert!(printed.ends_with(&merged.replace("workers: 8", "workers: 9")), "{printed}");
}
