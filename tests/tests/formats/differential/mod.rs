//! With the base and the policy fixed, no other layer changes what a real reader gets for the policy's setting.
//! Nor does a layer change a setting that its scope leaves out.
//!
//! `LAMINATE_ROUNDS` is the number of stacks for each base and policy.

mod grammar;
mod includes;
mod trial;

use laminate_tests::json;

use self::trial::Trial;
use crate::readers::Reader;
use crate::stack::{Layer, Stack};

const NESTED_YAML: &str = "tls:\n  verify: policy\n";
const YAML_BASE: &str = "tls:\n  verify: base\n  ca: base\nlast: 1\n";

const YAML: Trial = Trial {
    file: "app.yaml",
    options: "",
    grammar: &grammar::YAML,
    fixed: &[
        (None, NESTED_YAML),
        (Some(YAML_BASE), NESTED_YAML),
        (Some(YAML_BASE), "tls.verify: policy\n"),
        (Some("other: 1\n"), "tls:\n  verify: [policy]\n"),
        (Some(YAML_BASE), "tls:\n  verify: null\n"),
    ],
    rare: &[&["tls: null\n", "tls: {verify: team}\n"], &["name: shop\n---\ntls: {verify: {x: team}}\n"]],
    readers: &["pyyaml", "go-yaml"],
    pointer: "/tls/verify",
    sibling: None,
};

const NESTED_JSON: &str = r#"{"tls": {"verify": "policy"}}"#;
const JSON_BASE: &str = r#"{"tls": {"verify": "base", "ca": "base"}, "last": 1}"#;

const JSON: Trial = Trial {
    file: "app.json",
    grammar: &grammar::JSON,
    fixed: &[
        (None, NESTED_JSON),
        (Some(JSON_BASE), NESTED_JSON),
        (Some(JSON_BASE), r#"{"tls.verify": "policy"}"#),
        (Some(r#"{"other": 1}"#), r#"{"tls": {"verify": ["policy"]}}"#),
    ],
    rare: &[&[r#"{"tls": null}"#, r#"{"tls": {"verify": "team"}}"#]],
    readers: &["go-json", "go-json-struct", "python-json"],
    ..YAML
};

const INI_POLICY: &str = "[tls]\nverify = policy\n";

const INI: Trial = Trial {
    file: "app.ini",
    grammar: &grammar::INI,
    fixed: &[
        (None, INI_POLICY),
        (Some("[tls]\nverify = base\n"), INI_POLICY),
        (Some("[log]\nlevel = 1\n[tls]\nkey = base\n[last]\ntext = `a` \"\"\"b\"\"\"\n"), INI_POLICY),
    ],
    rare: &[
        &["[tls]\na = 1\n[ tls ]\nb = 1\n"],
        &["[log] ; note\ntls = x\n"],
        &["[log]\na = \"\"\"\n[tls.verify]\n\"\"\"\n"],
    ],
    readers: &["configparser", "go-ini", "npm-ini"],
    ..YAML
};

#[test]
fn no_weaker_yaml_layer_changes_a_policys_setting() {
    YAML.run();
}

#[test]
fn no_later_yaml_document_changes_a_policys_setting() {
    Trial { options: "documents: all", ..YAML }.run();
}

#[test]
fn no_weaker_spring_layer_changes_a_policys_setting() {
    let sibling = Some("application-prod.yaml");
    Trial { file: "application.yml", options: "documents: all", readers: &["go-yaml"], sibling, ..YAML }
        .run();
}

#[test]
fn no_weaker_json_layer_changes_a_policys_setting() {
    JSON.run();
}

#[test]
fn no_weaker_jsonc_layer_changes_a_policys_setting() {
    Trial { options: "format: jsonc", grammar: &grammar::JSON_WITH_COMMENTS, readers: &["jsonc"], ..JSON }
        .run();
}

#[test]
fn no_weaker_appsettings_layer_changes_a_policys_setting() {
    Trial {
        file: "appsettings.json",
        grammar: &grammar::JSON_WITH_COMMENTS,
        fixed: &[
            (None, NESTED_JSON),
            (None, r#"{"Tls:Verify": "policy"}"#),
            (Some(JSON_BASE), r#"{"TLS": {"Verify": "policy"}}"#),
            (Some(JSON_BASE), r#"{"tls.verify": "policy"}"#),
            (Some(r#"{"other": 1}"#), r#"{"tls": {"verify": ["policy"]}}"#),
        ],
        rare: &[
            &[r#"{"tls:verify": {}}"#],
            &[r#"{"tls.verify": {}}"#],
            &[r#"{"tls:verify:x": "team"}"#],
            &[r#"{"tl\u017f": {"verify": "team"}}"#],
        ],
        readers: &["dotnet"],
        pointer: "/tls:verify",
        sibling: Some("appsettings.Production.json"),
        ..JSON
    }
    .run();
}

#[test]
fn no_weaker_env_layer_changes_a_policys_setting() {
    Trial {
        file: ".env",
        sibling: Some(".env.local"),
        options: "",
        grammar: &grammar::ENV,
        fixed: &[
            (None, "VERIFY=policy\n"),
            (Some("VERIFY=base\n"), "VERIFY=policy\n"),
            (Some("A=1\nVERIFY=base\nLAST='x'\n"), "VERIFY=\"policy\"\n"),
            (Some("OTHER=1\n"), "VERIFY=policy\nX=\"x\"\nY='y'\nZ=`z`\n"),
            (Some("VERIFY=base\n"), "VERIFY=\n"),
        ],
        rare: &[],
        readers: &["python-dotenv", "node-dotenv"],
        pointer: "/VERIFY",
    }
    .run();
}

#[test]
fn no_weaker_ini_layer_changes_a_policys_setting() {
    INI.run();
}

#[test]
fn no_weaker_grafana_layer_changes_a_policys_setting() {
    Trial { file: "grafana.ini", readers: &["go-ini"], ..INI }.run();
}

#[test]
fn no_weaker_configparser_layer_changes_a_policys_setting() {
    Trial { file: "app.cfg", options: "format: configparser", readers: &["configparser"], ..INI }.run();
}

#[test]
fn no_weaker_php_layer_changes_a_policys_setting() {
    Trial {
        file: "php.ini",
        options: "",
        grammar: &grammar::PHP,
        fixed: &[
            (None, "verify = policy\n"),
            (Some("[PHP]\na = 1\nverify = base\n[last]\ntext = \"x\" ; it's\n"), "verify = policy\n"),
            (Some("[PHP]\nother = 1\n"), "[tls]\nverify = \"policy\"\n"),
        ],
        rare: &[],
        readers: &["php"],
        pointer: "/verify",
        sibling: Some("conf.d/team.ini"),
    }
    .run();
}

#[test]
fn no_weaker_properties_layer_changes_a_policys_setting() {
    const POLICY: &str = "tls.verify=policy\n";
    let trial = Trial {
        file: "app.properties",
        options: "",
        grammar: &grammar::PROPERTIES,
        fixed: &[(None, POLICY), (Some("a=1\ntls.verify=base\n"), POLICY), (Some("other=1\n"), POLICY)],
        rare: &[],
        readers: &["jdk"],
        pointer: "/tls.verify",
        sibling: None,
    };
    trial.run();
    Trial { options: "documents: all", ..trial }.run();
    Trial { file: "application.properties", sibling: Some("config/application.properties"), ..trial }.run();
}

#[test]
fn honest_continued_lines_merge_under_a_policy() {
    let (env, properties) = ("VERIFY=policy\n", "tls.verify=policy\n");
    let cases = [
        ("app.ini", INI_POLICY, "[tls]\nhosts =\n  a\n  b\n", "configparser", "/tls/hosts", "\na\nb"),
        ("app.ini", INI_POLICY, "[tls]\nenv =\n  A=1\n  B=2\n", "configparser", "/tls/env", "\nA=1\nB=2"),
        (
            "app.ini",
            INI_POLICY,
            "[tls]\nurls = x\n  https://a\n",
            "configparser",
            "/tls/urls",
            "x\nhttps://a",
        ),
        ("app.ini", INI_POLICY, "[log]\nset =\n  verify = 1\n", "configparser", "/log/set", "\nverify = 1"),
        ("app.ini", INI_POLICY, "[tls]\nca = \"\"\"a\nb\"\"\"\n", "go-ini", "/tls/ca", "a\nb"),
        ("app.ini", INI_POLICY, "[tls]\nca = a\\\n  b\n", "go-ini", "/tls/ca", "ab"),
        ("app.env", env, "KEY=\"a\nYg==\n\"\n", "python-dotenv", "/KEY", "a\nYg==\n"),
        ("app.env", env, "JSON='{\n  \"a\": 1\n}'\n", "node-dotenv", "/JSON", "{\n  \"a\": 1\n}"),
        ("app.env", env, "NOTE=\"it's \\\"so\\\"\"\n", "python-dotenv", "/NOTE", "it's \"so\""),
        ("app.properties", properties, "hosts=a,\\\n  b\n", "jdk", "/hosts", "a,b"),
        ("php.ini", "verify = policy\n", "text = \"<b\nid='x'>\"\n", "php", "/text", "<b\nid='x'>"),
    ];
    for (file, policy, team, reader, pointer, value) in cases {
        let stack = Stack::new(file, [Layer::weighted(10, team), Layer::policy(policy)]);
        let text = stack.must_merge().text;
        let Some(meanings) = Reader(reader).read([&text]) else { continue };
        let meaning = meanings[0].as_ref().unwrap_or_else(|| panic!("{reader} rejects {text:?}"));
        assert_eq!(meaning.pointer(pointer), Some(&json!(value)), "{stack}  merged: {text:?}");
        assert!(meaning.to_string().contains(r#""policy""#), "{reader} misses the policy in {text:?}");
    }
}
