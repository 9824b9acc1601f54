//! What a file's name decides: its format or, where it has none, whether one layer may replace another's.

use laminate_model::annotation;

use crate::support::Stack;

#[test]
fn a_well_known_name_chooses_its_format_in_any_case() {
    for (files, [base, policy]) in [
        ("redis.conf Valkey.conf sentinel.conf sshd_config", ["a 1\n", "b 2\n"]),
        (
            "postgresql.conf postgresql.auto.conf rabbitmq.conf telegraf.conf zoo.cfg .npmrc",
            ["a = 1\n", "b = 2\n"],
        ),
        (".env.production .env.local", ["A=1\n", "B=2\n"]),
        ("my.cnf 50-server.cnf airflow.cfg", ["[mysqld]\na = 1\n", "[client]\nb = 2\n"]),
        ("mongod.conf", ["a: 1\n", "b: 2\n"]),
    ] {
        for file in files.split(' ') {
            Stack::of(file).base(base).layer(-10, policy).gives(&format!("{base}{policy}"));
        }
    }
    for file in [".dockerconfigjson", "a.jsonc", ".env.json"] {
        Stack::of(file).base(r#"{"a": 1}"#).secret(0, r#"{"b": 2}"#).gives("{\n  \"a\": 1,\n  \"b\": 2\n}\n");
    }
    let drop_in = Stack::of("a.conf").base("a 1\n").annotated(annotation::DIR, "ssh/sshd_config.d");
    let drop_in = drop_in.layer(10, "b 2\n").annotated(annotation::DIR, "ssh/sshd_config.d");
    assert_eq!(drop_in.generation().files["ssh/sshd_config.d/a.conf"].content.expose(), b"a 1\nb 2\n");
}

#[test]
fn a_lone_file_that_only_its_name_gives_a_format_is_copied_if_it_does_not_parse() {
    let template = "{{ if .Values.x }}\n}\n";
    for file in ["redis.conf", "telegraf.conf", ".env.tmpl", "fluent-bit.conf"] {
        for stack in [Stack::of(file).base(template), Stack::of(file).base(template).layer(-10, template)] {
            assert_eq!(
                (stack.text().as_str(), stack.problems()[0].as_str()),
                (template, "warning syntax"),
                "{file}"
            );
        }
        assert_eq!(Stack::of(file).base(template).layer(10, "# a\n").problems(), ["error syntax"], "{file}");
    }
    assert_eq!(Stack::of("redis.conf").base(template).options("format: redis").problems(), ["error syntax"]);
    let scoped =
        Stack::of("redis.conf").layer(10, "requirepass x\n").annotated(annotation::SCOPE, "redis.conf:hz");
    assert_eq!(scoped.problems(), ["error out-of-scope requirepass"]);
}

#[test]
fn the_bases_format_holds_for_every_layer_and_a_teams_does_not_reach_a_policy() {
    let base = |format: &str| Stack::of("db.conf").base("a 1\n").options(&format!("format: {format}"));
    base("redis").layer(10, "b 1\n").layer(-5, "c 1\n").layer(-10, "A 2\n").gives("b 1\na 2\nc 1\n");
    base("concat").layer(-5, "b\n").layer(-10, "c\n").gives("a 1\nb\nc\n");
    base("raw").layer(-5, "b\n").layer(-10, "c\n").gives("c\n");
    let team = base("redis").layer(10, "a 3\n").options("format: concat").layer(-10, "a 2\n");
    assert_eq!((team.text().as_str(), team.problems()), ("a 2\n", vec!["warning option-ignored".to_owned()]));
}

#[test]
fn config_in_no_known_format_is_never_replaced() {
    let utf16 = [b"\xff\xfea\0\n\0b\0".as_slice(), b"\xff\xfec\0\n\0d\0"];
    for (files, texts) in [
        ("haproxy.cfg Corefile notes.txt run.sh config.js", [b"a\nb\n".as_slice(), b"c\nd\n"]),
        ("a.conf a.CFG a.cnf a.xml a.hcl a.csv a.list a.rules Caddyfile authorized_keys", [b"a\n", b"b"]),
        ("a.conf motd", [b"a\nb\n", b""]),
        ("a.conf motd", [b"a\nb\n", b"\0"]),
        ("motd", [b"a\nb\n", b"c"]),
        ("motd", [b"caf\xe9\nb\n", b"c\nd\n"]),
        ("a.conf", utf16),
    ] {
        for file in files.split(' ') {
            assert_eq!(
                Stack::of(file).base(texts[0]).layer(10, texts[1]).problems(),
                ["error cannot-merge"],
                "{file}"
            );
        }
    }
}

#[test]
fn what_has_no_parts_is_replaced_whole_with_a_warning() {
    for (files, texts) in [
        ("logo.png a.conf", [b"\x89PNG\r\n\x1a\n\0".as_slice(), b"\0\x01"]),
        ("tls.key id_ed25519 ca-bundle", [b"-----BEGIN X-----\na\n", b"\r\n-----BEGIN X-----\nb\n"]),
        ("index.html app.js site.CSS app.js.map ca.crt", [b"a\nb\n", b"c\nd\n"]),
        ("password admin.enabled token.txt", [b"a\r\n", b"b"]),
    ] {
        for file in files.split(' ') {
            let stack = Stack::of(file).base(texts[0]).layer(10, texts[1]);
            assert_eq!(stack.generation().files[file].content.expose(), texts[1]);
            assert_eq!(stack.problems(), ["warning replaced-whole"], "{file}");
        }
    }
}

#[test]
fn nothing_is_lost_with_a_blank_layer_or_the_same_text_saved_otherwise() {
    for base in ["", " \n\n", "\u{feff}a \r\nb\r\n\r\n"] {
        Stack::of("a.conf").base(base).layer(-10, "a\nb\n").gives("a\nb\n");
    }
}

#[test]
fn a_name_that_misleads_loses_nothing() {
    assert!(
        Stack::of("mongodb.conf")
            .base("dbpath=/data\nauth=true\n")
            .layer(-10, "port=1\n")
            .refusal()
            .contains("`format`")
    );
    assert!(
        Stack::of("redis-proxy.conf")
            .base("http {\n}\n")
            .layer(10, "a {\n}\n")
            .refusal()
            .contains("`format`")
    );
    Stack::of("applications.yaml").base("jo-ann: 1\n").layer(10, "joann: 2\n").gives("jo-ann: 1\njoann: 2\n");
    let peer = |key: &str| format!("[Peer]\nPublicKey={key}\n");
    assert!(!Stack::of("wg0.conf").base(peer("a")).layer(10, peer("b")).refusal().contains("format: ini"));
}

#[test]
fn an_option_of_sentinel_is_one_setting_with_or_without_a_master() {
    let base = Stack::of("sentinel.conf").base("sentinel announce-ip a\nsentinel parallel-syncs m 1\n");
    base.layer(-10, "sentinel announce-ip b\nsentinel parallel-syncs n 2\n")
        .gives("sentinel announce-ip b\nsentinel parallel-syncs m 1\nsentinel parallel-syncs n 2\n");
}
