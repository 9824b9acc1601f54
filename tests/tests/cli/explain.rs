//! `laminate explain`.

use insta::assert_snapshot;
use laminate_tests::*;

use crate::support::*;

fn explain(words: &str) -> std::process::Command {
    offline(&format!("explain -f shop.yaml -n shop --workload deployment/web {words}"))
}

#[test]
fn a_file_has_the_winning_layer_beside_each_setting() {
    assert_snapshot!("file", explain("app.yaml").run().success().stdout);
}

#[test]
fn a_setting_has_the_layers_that_it_beat_and_their_lines() {
    assert_snapshot!("map", explain("app.yaml:log").run().success().stdout);
    assert_snapshot!("setting_json", explain("app.yaml:db.password -o json").run().success().stdout);
}

#[test]
fn a_secret_s_values_and_comments_are_masked_unless_asked_for() {
    for query in ["app.yaml", "app.yaml:db.password", "token"] {
        for format in ["text", "json"] {
            let masked = explain(&format!("{query} -o {format}")).run().success().stdout;
            let shown = explain(&format!("{query} -o {format} --show-secrets")).run().success().stdout;
            assert!(!masked.contains("hunter") && shown.contains("hunter"), "{masked}{shown}");
        }
    }
}

#[test]
fn an_unknown_file_setting_or_workload_gets_the_nearest_name() {
    assert_eq!(
        refusal(&mut explain("app.yml"), 1),
        "error: Deployment shop/web has no file app.yml; did you mean app.yaml?"
    );
    assert!(refusal(&mut explain("nginx.conf"), 1).ends_with("it has app.yaml, motd, token"));
    assert_eq!(
        refusal(&mut explain("app.yaml:log.levle"), 1),
        "error: app.yaml has no setting log.levle; did you mean log.level?"
    );
    let of = |name: &str| {
        refusal(&mut offline(&format!("explain app.yaml -f shop.yaml -n shop --workload {name}")), 1)
    };
    assert_eq!(of("deploy/wbe"), "error: there is no Deployment wbe in namespace shop; did you mean web?");
    assert!(of("deploy/canary").ends_with("did you mean StatefulSet shop/canary?"));
}

#[test]
fn a_stack_with_selective_layers_needs_the_pod_s_labels() {
    let words = "explain app.yaml:log.level -f shop.yaml -n shop --stack web -o json";
    assert!(refusal(&mut offline(words), 1).contains("unknown-pod-labels"));
    let labelled = offline(words).args(["--pod-labels", "/dev/stdin"]).run_with_input("track=canary\r\n");
    assert_eq!(labelled.success().json()["settings"][0]["value"], json!({"text": "trace"}));
}

#[test]
fn a_layer_cannot_drive_the_terminal() {
    let input = layer("base", "web").file("motd", "\u{1b}[2Jhello\n").to_string();
    for query in ["motd", "motd:$"] {
        let text = offline(&format!("explain {query} -f -")).run_with_input(&input).success().stdout;
        assert!(text.contains("hello") && !text.contains('\u{1b}'), "{text:?}");
    }
}

#[test]
fn a_stack_needs_no_namespace_if_only_one_has_its_layers() {
    let says = |namespace: &str| layer("base", "web").namespace(namespace).file("motd", namespace);
    let explain = |input: String| offline("explain motd -f - --stack web").run_with_input(input);
    assert!(explain(stream(&[&says("shop")])).success().stdout.starts_with("motd of Stack shop/web"));
    assert!(explain(stream(&[&says("shop"), &says("bank")])).exits(1).stderr.contains("namespace default"));
}
