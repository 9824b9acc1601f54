//! What each format keeps, and what it refuses.

use crate::support::{Stack, yaml};

fn merged(file: &str, base: &str, overlay: &str) -> Stack {
    Stack::of(file).layer(100, base).layer(10, overlay)
}

#[test]
fn yaml_keeps_the_bases_comments_and_every_scalars_spelling() {
    let base = "%YAML 1.1\n# Head.\n---\n# Above.\na: 1 # beside\n\nb: # on the key\n  # Within.\n  c: 0755\n  l:\n    # First.\n    \
                - x: 'it''s' # item\n      y: 1.10\n    - - 123456789012345678901234567890\n  t: | # header\n    text\n\n  \
                f: >-\n    one\n    two\n  long: two\n    lines\n# Foot.\n";
    merged("app.yaml", base, "a: 2 # lost\n").gives(&base.replace("a: 1", "a: 2"));
}

#[test]
fn yaml_leaves_brackets_for_a_value_that_cannot_stand_in_them() {
    merged("app.yaml", "a: {b: 1}\n", "a:\n  c: x, y\n").gives("a:\n  b: 1\n  c: x, y\n");
    merged("app.yaml", "a: {b: 1}\n", "a.b: |2\n    x\n").gives("a:\n  b: |2\n      x\n");
}

#[test]
fn a_blank_line_is_never_added_to_a_scalar_that_keeps_them() {
    merged("app.yaml", "a: 1\n\nb: 2\n", "a: |+\n  x\n\n").gives("a: |+\n  x\n\nb: 2\n");
}

#[test]
fn a_long_run_of_comments_is_no_trouble() {
    let base = format!("a:\n{}  - b\n", "  # comment\n".repeat(500));
    yaml().layer(100, &base).layer(10, "{}").gives(&base);
}

#[test]
fn json_keeps_what_fits_a_line_and_indents_the_rest() {
    merged("app.json", r#"{"a": [1.0, "\u00e9"], "b": {"c": 1}}"#, r#"{"b.c": 1E3, "d": {}}"#)
        .gives("{\n  \"a\": [1.0, \"\\u00e9\"],\n  \"b\": {\n    \"c\": 1E3\n  },\n  \"d\": {}\n}\n");
}

#[test]
fn toml_nests_by_its_own_keys_and_keeps_comments() {
    let base = "# Head.\na.b = 1 # beside\n\"a.c\" = 2\ni = {x = 1}\n\n# Above.\n[t.u] # header\nv = [\n  1, # one\n]\n# Foot.\n";
    let expected = base
        .replace("a.b = 1 # beside", "a.b = 3 # beside\na.c = 4")
        .replace("{x = 1}", "{x = 1, y = {z = 5}}");
    merged("app.toml", base, "[a]\nb = 3\nc = 4\n[i.y]\nz = 5\n").gives(&expected);
    merged("app.toml", "[t.u]\nv = 1\n", "t.w = 2\n").gives("[t]\nw = 2\n[t.u]\nv = 1\n");
}

#[test]
fn toml_arrays_of_tables_take_list_options() {
    let stack = merged("app.toml", "[[l]]\nid = 'a'\nx = 1\n", "l = [{id = \"a\", x = 2}, {id = 'b'}]\n");
    stack.options("lists: {l: {by: id}}").gives("[[l]]\nid = \"a\"\nx = 2\n[[l]]\nid = 'b'\n");
}

#[test]
fn properties_are_flat_and_match_however_a_key_is_escaped() {
    merged("a.properties", "# c\na\\ b : 1\nc 1\nc 2\nd\n", "a\\u0020b=x\\\n  y\nc==\nd=null\nc.e=1\n")
        .gives("# c\na\\ b : x\\\n  y\nc ==\nd=null\nc.e=1\n");
    merged("a.properties", "a=1\\", "b=2").gives("a=1\nb=2\n");
}

#[test]
fn indexed_properties_are_one_list() {
    let base = "l[1].id=b\nl[0].id=a\nl[0].x=1\nm[0]=a\nm\\[1\\]=b\n";
    merged("a.properties", base, "l=\nm[3]=c\n").gives("l=\nm[3]=c\n");
    merged("a.properties", base, "l[0].id=b\nl[0].x=2\nm[0]=c\n")
        .options("lists: {l: {by: id}, m: append}")
        .gives("l[1].id=b\nl[1].x=2\nl[0].id=a\nl[0].x=1\nm[0]=a\nm[1]=b\nm[2]=c\n");
}

#[test]
fn springs_documents_in_a_properties_file_are_not_run_together() {
    let stack = merged("a.properties", "a=1\nb=1\n#---\nprofile=x\na=2\nb=2\n", "a=3\n");
    assert_eq!(stack.problems(), ["error several-documents"]);
    stack.options("documents: all").gives("a=3\nb=1\n#---\nprofile=x\na=3\nb=2\n");
}

#[test]
fn env_names_match_with_or_without_export_and_by_case() {
    merged(
        ".env",
        "export A=1\nB=\"x\nC=y\"\nD=1\nexport D\nE\n",
        "A = 2\nexport B='z' # c\na=3\nC=4\nE=5\n",
    )
    .gives("export A=2\nB='z' # c\nexport D=1\nE=5\na=3\nC=4\n");
}

#[test]
fn ini_keeps_top_keys_first_and_takes_repeated_keys_as_a_list() {
    let base = "[s] ; c\n\tk=a\n\tk=b\n\tswitch\n[t]\nlong =\n  x = 1\n[s]\nj: 1\n";
    let rest = "switch\n[t]\nlong =\n  x = 1\n[s]\nj: u=v\n";
    let stack = merged("a.ini", base, "top = 1\n[s]\nk = c\nj = u=v\n");
    stack.gives(&format!("top = 1\n[s] ; c\nk=c\n{rest}"));
    stack.options("lists: {s.k: append}").gives(&format!("top = 1\n[s] ; c\nk=a\nk=b\nk=c\n{rest}"));
}

fn block(label: &str, body: &str) -> String {
    format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
}

#[test]
fn a_pem_bundle_has_each_certificate_once() {
    let [a, b, c] = ["YWFhYWFh", "YmJi", "Y2Nj"].map(|body| block("CERTIFICATE", body));
    let rewrapped = block("CERTIFICATE", "YWFh\nYWFh").replace('\n', "\r\n");
    let stack = merged("ca.crt", &format!("subject=x\n{a}{b}{a}"), &format!("{c}{}", rewrapped.trim_end()));
    stack.options("format: pem").gives(&format!("{a}{b}{c}"));
}

#[test]
fn a_pem_bundle_holds_nothing_but_whole_certificates() {
    for (content, cause) in [
        (block("EC PRIVATE KEY", "YWFh"), "private key"),
        (block("X509 CRL", "YWFh"), "not a certificate"),
        (block("CERTIFICATE", "YWF"), "base64"),
        (block("CERTIFICATE", "YWFh").replace('\n', " "), "stands alone"),
        ("-----BEGIN CERTIFICATE-----\nYWFh\n".to_owned(), "no END"),
        ("YWFh".to_owned(), "no certificate"),
    ] {
        let refusal = Stack::of("ca.crt").layer(1, content).options("format: pem").refusal();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

const SAMPLES: [(&str, &str, &str); 6] = [
    ("a.yaml", "# c\na: 1\nb: |\n  é\n  x\nc: 3\n", "a: 2\n"),
    ("a.json", "{\n  \"a\": 1,\n  \"b\": \"é\"\n}\n", "{\"a\": 2}\n"),
    ("a.toml", "# c\na = 1\nb = '''\né'''\n", "a = 2\n"),
    ("a.properties", "# c\na=1\nb=é\\\n  x\n", "a=2\n"),
    ("a.env", "# c\nA=1\nB=\"é\nx\"\n", "A=2\n"),
    ("a.ini", "[s]\na=1\nb=é\n", "[s]\na=2\n"),
];

#[test]
fn a_file_as_people_save_it_gives_the_clean_files_result() {
    let habits: [fn(&str) -> String; 4] = [
        |text| format!("\u{feff}{text}"),
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\r"),
        |text| text.trim_end().to_owned(),
    ];
    for (file, base, overlay) in SAMPLES {
        let clean = merged(file, base, overlay).text();
        assert!(clean.contains('2') && clean.contains('é') && !clean.contains('1'), "{clean}");
        merged(&file.to_uppercase(), base, overlay).gives(&clean);
        for habit in habits {
            merged(file, &habit(base), &habit(overlay)).gives(&clean);
        }
    }
}

#[test]
fn another_encoding_is_named_and_never_misread() {
    for (file, base, overlay) in SAMPLES {
        for (mark, order) in [
            ("\u{feff}", u16::to_le_bytes as fn(_) -> _),
            ("\u{feff}", u16::to_be_bytes),
            ("", u16::to_le_bytes),
        ] {
            let wide: Vec<u8> = format!("{mark}{base}").encode_utf16().flat_map(order).collect();
            assert!(Stack::of(file).layer(100, wide).refusal().contains("UTF-16"), "{file}");
        }
        let latin1: Vec<u8> = base.chars().map(|c| u8::try_from(c).unwrap()).collect();
        let stack = Stack::of(file).layer(100, latin1).layer(10, overlay);
        match file {
            "a.properties" => stack.gives("# c\na=2\nb=\\u00e9\\\n  x\n"),
            _ => assert!(stack.refusal().contains("Latin-1"), "{file}"),
        }
    }
}

#[test]
fn a_mistake_is_named_with_its_place_and_without_its_text() {
    for (file, content, cause) in [
        ("a.yaml", "a:\n\tb: hunter2\n", "line 2, column 2: invalid YAML: tabs"),
        ("a.yaml", "a: 1\nb: *hunter2\n", "line 2, column 4: invalid YAML"),
        ("a.yaml", "a: 1\nb: @hunter2\n", "line 2, column 4: invalid YAML: this character"),
        ("a.yaml", "a: 1\n# \u{2028}a: hunter2\n", "line 2, column 3: a Unicode line separator"),
        ("a.yaml", "a: 1\nb:\u{a0}hunter2\nc: 1\n", "replace the no-break space"),
        ("a.toml", "a =\u{a0}'hunter2'\n", "replace the no-break space"),
        ("a.json", "{\n// hunter2\n}", "line 2, column 1: invalid JSON: it has a comment"),
        ("a.json", "{\"é\": \"hunter2\",}", "line 1, column 17: invalid JSON: it has a trailing comma"),
        ("a.json", "{\"a\": hunter2}", "column 7: invalid JSON"),
        ("a.toml", "a = 1\nb = hunter2\n", "line 2, column 5: invalid TOML"),
        ("a.toml", "a = 1\na = 'hunter2'\n", "line 2, column 1: invalid TOML: duplicate key"),
        ("a.properties", "a=1\nb=C:\\users\\hunter2\n", "line 2, column 1: invalid properties"),
        ("a.properties", "a=1\na[0]=hunter2\n", "line 2, column 1: one key is used in two ways"),
        ("a.env", "A=1\nB=\"hunter2\n", "line 2, column 1: invalid .env: a quote is not closed"),
        ("a.env", "A=1\nB hunter2\n", "line 2, column 1: invalid .env"),
        ("a.env", "A=hunter2\\\nB=1\n", "line 1, column 1: a value ends in a backslash"),
        ("a.env", "A=1\nA=hunter2\n", "line 2, column 1: this is a duplicate key"),
        ("a.ini", "a=1\n\u{feff}b=hunter2\n", "line 2, column 1: a byte-order mark"),
        ("a.properties", "a=1\n\u{feff}b=hunter2\n", "line 2, column 1: a byte-order mark"),
        ("a.ini", "a=1\n[hunter2\n", "line 2, column 1: invalid INI"),
        ("a.ini", "a=1\n  b=hunter2\n", "line 1, column 1: a line below this key is indented further"),
    ] {
        let (_, _, overlay) = SAMPLES.into_iter().find(|(sample, ..)| *sample == file).unwrap();
        let refusal = Stack::of(file).secret(100, content).layer(10, overlay).refusal();
        assert!(refusal.contains(cause) && !refusal.contains("hunter2"), "{refusal}");
    }
}

#[test]
fn an_ini_line_that_ends_in_a_backslash_swallows_nothing_of_another_layer() {
    for (base, policy, expected) in [
        ("[s]\na = x\\\n", "[s]\ntls = on\n", "[s]\na = x\\\n\ntls = on\n"),
        ("[s]\na = x\\\n; note\ntls = off\n", "[s]\ntls = on\n", "[s]\na = x\\\n\n; note\ntls = on\n"),
        ("a\\\n[s]\ntls = off\n", "[s]\ntls = on\n", "a\\\n\n[s]\ntls = on\n"),
        ("[s]\na = x\na = y\\\n", "[s]\ntls = on\n", "[s]\na = x\na = y\\\n\ntls = on\n"),
        // A layer's own next line may be meant as more of the value.
        ("[s]\na = x,\\\nb=y\n", "[s]\ntls = on\n", "[s]\na = x,\\\nb=y\ntls = on\n"),
    ] {
        assert_eq!(merged("a.ini", base, policy).text(), expected);
    }
}
