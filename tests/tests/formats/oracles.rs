//! What a merged file means to PyYAML, ruamel.yaml, Python's own parsers, the JDK, `sh` and OpenSSL.

use std::fs;

use laminate_tests::{Run, Value, json, temp_dir, tool};

use crate::readers::Reader;
use crate::support::{has, merge};

/// Values that readers take differently, or that are easily damaged by moving them.
const YAML_VALUES: &str = "no§\"no\"§0755§0o17§1.10§1e3§22:22§123456789012345678901234567890§2024-03-10§.inf§'it''s # so'§a, b§\
    \"\\t\\u00e9\\\n   \\ x\"§two\n  lines\n\n  more§http://h:1/?a[0]={b}§${X}§'{{ y }}'§!!str 80§!!binary aGk=§[a, {b: ~}, []]§\
    |\n  a\n   b\n§|-\n\n  a§|+\n  a\n\n§|2\n    a\n  b§|\n  a\n  # b§>\n  a\n  b\n\n   c\n  d§>-\n\n  a  \n  b§\n- - a\n-\n- b: |\n    c\n  d:";

#[test]
fn a_yaml_value_means_the_same_to_both_versions_wherever_the_merge_puts_it() {
    let bases = ["a: {b: {c: 0, d: 1}}\n", "a:\n    b:\n        c: 0 # note\n\n        d: 1\n"];
    let mut cases = Vec::new();
    for (value, base) in YAML_VALUES.split('§').flat_map(|value| bases.map(|base| (value, base))) {
        let overlay = format!("a.b.c: {value}\n");
        cases.push((merge("app.yaml", "", &[base, &overlay]).unwrap(), overlay));
    }
    for reader in ["pyyaml", "ruamel"] {
        let texts = cases.iter().flat_map(|(merged, overlay)| [merged, overlay]);
        let Some(meanings) = Reader(reader).read(texts) else { return };
        for (meanings, (merged, _)) in meanings.chunks(2).zip(&cases) {
            let value = meanings[1].as_ref().map_or(&Value::Null, |overlay| &overlay[0]["a.b.c"]);
            assert!(!value.is_null(), "{reader} cannot read the overlay of {merged}");
            assert_eq!(meanings[0], Some(json!([{"a": {"b": {"c": value, "d": 1}}}])), "{reader}: {merged}");
        }
    }
}

#[test]
fn python_reads_merged_yaml_json_toml_and_ini_as_the_rules_say() {
    let cases = [
        (
            "pyyaml",
            merge(
                "a.yml",
                "documents: all",
                &["d: &d {t: 1, r: 1}\na: {<<: *d, r: 2}\n---\na.t: 5\n", "a.t: 9\nd: ~\n"],
            ),
            json!([{"a": {"t": 9, "r": 2}}, {"a.t": 9}]),
        ),
        (
            "python-json",
            merge(
                "a.json",
                "",
                &[r#"{"a": {"n": 1e2, "x": 1}, "z": null}"#, r#"{"a.x": null, "\ud83d\ude00": "\"\n"}"#],
            ),
            json!({"a": {"n": 100.0}, "z": null, "😀": "\"\n"}),
        ),
        (
            "tomllib",
            merge(
                "a.toml",
                "lists: {in.l: append}",
                &[
                    "a.b = 1\ni = {x = 1}\n[[in.l]]\np = 1\n[in.l.t]\nq = 1\n",
                    "top = 0o7\nin.l = [{p = 2}]\n[a.c]\nd = 1\n[[i.y]]\nz = '''\n\\'''\n",
                ],
            ),
            json!({"top": 7, "a": {"b": 1, "c": {"d": 1}}, "i": {"x": 1, "y": [{"z": "\\"}]}, "in": {"l": [{"p": 1, "t": {"q": 1}}, {"p": 2}]}}),
        ),
        (
            "configparser",
            merge(
                "a.ini",
                "",
                &[
                    "[a.b]\n  k: 1\n  long = x\n    y\n[c]\nflag\n",
                    "[a.b]\nk = %a#b;c=d\nnew =\n one\n two\n[c]\n\tj=1\n",
                ],
            ),
            json!({"a.b": {"k": "%a#b;c=d", "long": "x\ny", "new": "\none\ntwo"}, "c": {"flag": null, "j": "1"}}),
        ),
    ];
    for (reader, merged, expected) in cases {
        let Some(meanings) = Reader(reader).read([merged.as_ref().unwrap()]) else { return };
        assert_eq!(meanings, [Some(expected)], "{merged:?}");
    }
}

#[test]
fn the_jdk_reads_merged_properties_as_it_reads_the_layers_in_turn() {
    let pieces: [&[u8]; 18] = [
        b"a", b"b", b"a", b"=", b":", b" ", b"\t", b"\x0c", b"\n", b"\n", b"\r\n", b"\\", b"\\\n", b"\\\\",
        b"#", b"!", b"\\u0061", b"\xe9",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut layer = || {
        [&b"k=v\n"[..]]
            .into_iter()
            .chain((0..16).map(|_| pieces[rng.usize(..pieces.len())]))
            .chain([&b"\n\n"[..]])
            .collect::<Vec<_>>()
            .concat()
    };
    let mut files = Vec::new();
    for _ in 0..500 {
        let layers = [layer(), layer()];
        let merged = merge("a.properties", "", &layers).unwrap_or_else(|problems| panic!("{problems}"));
        files.extend(layers.into_iter().chain([merged.into_bytes()]));
    }
    let Some(meanings) = Reader("jdk").read(&files) else { return };
    let meanings: Vec<Value> = meanings.into_iter().map(Option::unwrap_or_default).collect();
    for (meanings, files) in meanings.chunks(3).zip(files.chunks(3)) {
        let expected: Value =
            meanings[..2].iter().flat_map(|layer| layer.as_object().unwrap().clone()).collect();
        assert_eq!(
            meanings[2],
            expected,
            "{:#?}",
            files.iter().map(|file| file.escape_ascii().to_string()).collect::<Vec<_>>()
        );
    }
}

#[test]
fn a_shell_reads_a_merged_env_file_as_the_rules_say() {
    let base = "\u{feff}HOST=db\r\nexport URL=pg://${HOST}/x\r\nTEXT=\"one\r\nHOST=two\"\r\nNONE=1\r\nHASH=1";
    let overlay = "HOST=db2 # why\nNONE= # nothing\nHASH=#1\nNEW='a#b$c'\\''d'\n";
    let merged = merge(".env", "", &[base, overlay]).unwrap();
    let script = format!("{merged}printf '%s|' \"$(printenv URL)\" \"$TEXT\" \"$NONE\" \"$HASH\" \"$NEW\"");
    assert_eq!(tool("sh").run_with_input(script).success().stdout, "pg://db2/x|one\nHOST=two||#1|a#b$c'd|");
}

#[test]
fn openssl_finds_each_certificate_of_a_merged_bundle_once() {
    if !has("openssl", &["version"]) {
        return;
    }
    let folder = temp_dir();
    let openssl = |arguments: &str| {
        tool("openssl").args(arguments.split(' ')).current_dir(&folder).run().success().stdout
    };
    let [a, b, c] = ["a", "b", "c"].map(|name| {
        openssl(&format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -subj /CN={name}"
        ))
    });
    let layers =
        [format!("{a}{}", b.trim_end()), format!("\u{feff}# c, then a\n{c}{a}").replace('\n', "\r\n")];
    fs::write(folder.path().join("bundle"), merge("ca.crt", "format: pem", &layers).unwrap()).unwrap();
    openssl("crl2pkcs7 -nocrl -certfile bundle -out pack");
    let listing = openssl("pkcs7 -in pack -print_certs -noout");
    let subjects: String = listing
        .lines()
        .filter(|line| line.starts_with("subject"))
        .filter_map(|line| line.chars().last())
        .collect();
    assert_eq!(subjects, "abc");

    let key = fs::read_to_string(folder.path().join("key")).unwrap();
    assert!(merge("ca.crt", "format: pem", &[a, key]).unwrap_err().contains("private key"));
}
