//! A Secret's value, whatever is in it, is either what the real reader gets or refused.

use laminate_merge::generation::Generation;
use laminate_merge::layer::Request;
use laminate_model::{Kind, Object, ObjectId, Snapshot};
use laminate_sidecar::spec::AgentSpec;

use crate::programs::Program;
use crate::readers::Reader;

const VALUES: [&str; 25] = [
    "plain",
    "007",
    "no",
    "",
    " a b ",
    "a#b",
    "a ;b",
    "it's",
    "say \"x\"",
    "'both\"",
    "\"q\"",
    "back\\slash",
    "end\\",
    "a\\\\n",
    "$HOME",
    "${HOME}",
    "`id`",
    "100%",
    "%(a)s",
    "a: b=c",
    "=abc",
    "é😀",
    "two\nother=1",
    "tab\t",
    "\u{2028}\u{7f}",
];

/// `base` with `value` in its `setting`, or `None` if that is refused.
fn filled(format: &str, base: &str, setting: &str, value: &str) -> Option<String> {
    let object =
        |kind, key: &str, text: &str| Object::new(ObjectId::new(kind, "shop", "x")).with_file(key, text);
    let args = [
        "--out=/o".into(),
        "--adopt=cm/x".into(),
        format!("--merge=f: {{format: {format}}}"),
        format!("--values=f:{setting}: x/k"),
    ];
    let spec = AgentSpec::from_args(&args, &Default::default()).unwrap();
    let request =
        Request { namespace: "shop", query: &spec.wants, extra: &spec.extra, labels: None, isolate: false };
    let snapshot =
        Snapshot::from_iter([object(Kind::ConfigMap, "f", base), object(Kind::Secret, "k", value)]);
    let generation = laminate_shared::build(&snapshot, request, None, &Generation::default()).generation?;
    Some(String::from_utf8(generation.files["f"].content.expose().to_vec()).unwrap())
}

fn all_filled(format: &str, base: &str, setting: &str, at_least: usize) -> Vec<(&'static str, String)> {
    let all = Vec::from_iter(
        VALUES.into_iter().filter_map(|value| Some((value, filled(format, base, setting, value)?))),
    );
    assert!(all.len() >= at_least, "{format} holds only {} values", all.len());
    all
}

#[test]
fn libraries_read_the_value_that_the_secret_has() {
    for (format, base, setting, pointer, readers, at_least) in [
        ("yaml", "s: [{k: old}]", "s[0].k", "/s/0/k", "pyyaml go-yaml", 24),
        ("json", "{}", "s.k", "/s/k", "python-json go-json", 24),
        ("toml", "a = 1", "s.k", "/s/k", "tomllib", 24),
        ("properties", "s.k old", "s.k", "/s.k", "jdk", 24),
        ("env", "K=old\nZ=1", "K", "/K", "python-dotenv node-dotenv", 18),
        ("ini", "[s]\nk: old", "s.k", "/s/k", "configparser go-ini", 12),
        ("grafana", "[s]\nk = old ; why", "s.k", "/s/k", "go-ini", 17),
        ("spring-properties", "s.k old", "s.k", "/s.k", "jdk", 24),
        ("configparser", "[t]\na = 1", "s.k", "/s/k", "configparser", 17),
    ] {
        let all = all_filled(format, base, setting, at_least);
        for reader in readers.split(' ').map(Reader) {
            let Some(meanings) = reader.read(all.iter().map(|(_, text)| text)) else { continue };
            for ((value, text), meaning) in all.iter().zip(meanings) {
                let read = meaning.as_ref().and_then(|meaning| reader.find(meaning, pointer)?.as_str());
                assert_eq!(read, Some(*value), "{reader:?} on\n{text}");
            }
        }
    }
}

#[test]
fn programs_read_the_value_that_the_secret_has() {
    for (program, format, base, setting, name) in [
        (Program::Php, "php", "[PHP]\nuser_agent = old ; why", "user_agent", "user_agent"),
        (Program::MariaDb, "mysql", "[mysqld]\nport = 1", "mysqld.report_password", "report-password"),
        (
            Program::PostgreSql,
            "postgresql",
            "archive_cleanup_command = old # why",
            "archive_cleanup_command",
            "archive_cleanup_command",
        ),
        (Program::Redis, "redis", "masterauth old", "masterauth", "masterauth"),
    ] {
        // The programs report a setting on one line, and without the blanks around it.
        let is_reportable =
            |value: &str| !value.is_empty() && value.trim() == value && !value.contains(char::is_control);
        for (value, text) in all_filled(format, base, setting, 21)
            .into_iter()
            .filter(|(value, _)| program.is_installed() && is_reportable(value))
        {
            assert_eq!(program.setting(&text, name), Ok(Some(value.to_owned())), "{program:?} on\n{text}");
        }
    }
}
