//! Pods and the images that they run.

use laminate_tests::*;

#[test]
fn a_pod_can_be_entered_and_called_and_has_a_route_to_the_api_server() {
    let ns = node!().namespace();
    let script = "echo hello >/tmp/index.html; httpd -p 8080 -h /tmp; \
        nc $KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT </dev/null && echo reached; sleep 600";
    let pod = ns.run_pod(busybox_pod("web", script));
    eventually("the log", || pod.logs("app").contains("reached"));
    assert_eq!(pod.get(8080, "/").unwrap().text(), "hello\n");
    assert_eq!(pod.read("app", "/tmp/index.html").unwrap(), "hello\n");
    assert_eq!(pod.read("app", "/absent"), None);
}

/// Runs an image's entry point to its end, and returns the log.
fn log_of(ns: &Namespace, image: &str, argument: &str, non_root: bool) -> String {
    let mut pod = busybox_pod("once", "");
    pod["spec"]["restartPolicy"] = json!("Never");
    pod["spec"]["securityContext"] = json!({"runAsNonRoot": non_root});
    pod["spec"]["containers"][0] = json!({"name": "app", "image": image, "args": [argument]});
    ns.create(pod);
    ns.pod("once").wait_until("success", |pod| pod["status"]["phase"] == "Succeeded");
    ns.pod("once").logs("app")
}

#[test]
fn the_laminate_image_runs_the_binary_under_test_and_not_as_root() {
    let ns = node!().namespace();
    let version = laminate().arg("--version").run().success().stdout;
    assert_eq!(log_of(&ns, &ns.cluster().laminate_image(), "--version", true), version);
}

#[test]
fn a_program_of_this_machine_runs_in_an_image_with_its_libraries() {
    let ns = node!().namespace();
    assert!(log_of(&ns, &ns.cluster().image_of("nginx"), "-v", false).contains("nginx version"));
}
