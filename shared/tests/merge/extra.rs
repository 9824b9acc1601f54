//! What a pod takes beside its stacks: an adopted volume, a selector's layers, and Secrets' values.

use laminate_merge::generation::{Generation, diff};
use laminate_merge::layer::Request;
use laminate_model::{Kind, Object, ObjectId, Snapshot, Weight};
use laminate_shared::Built;
use laminate_sidecar::spec::AgentSpec;

use crate::support::{lines, text};

fn plain(kind: Kind, name: &str, files: &[(&str, &str)]) -> Object {
    files.iter().fold(Object::new(ObjectId::new(kind, "shop", name)), |object, (key, text)| {
        object.with_file(key, *text)
    })
}

fn chart(file: &str, text: &str) -> Object {
    plain(Kind::ConfigMap, "chart", &[(file, text)])
}

fn layer(weight: i32, file: &str, text: &str) -> Object {
    let object =
        plain(Kind::ConfigMap, &format!("w{weight}"), &[(file, text)]).with_label("laminate.dev/stack", "s");
    object.with_annotation("laminate.dev/weight", &weight.to_string())
}

fn db() -> Object {
    plain(Kind::Secret, "db", &[("password", "hunter2"), ("user", "007")])
}

fn build(flags: &[&str], objects: impl IntoIterator<Item = Object>) -> Built {
    build_within(None, flags, objects)
}

fn build_within(memory: Option<u64>, flags: &[&str], objects: impl IntoIterator<Item = Object>) -> Built {
    let args = Vec::from_iter(["--out=/o", "--stack=s"].iter().chain(flags).map(ToString::to_string));
    let spec = AgentSpec::from_args(&args, &Default::default()).unwrap();
    let request = Request {
        namespace: "shop",
        query: &spec.wants,
        extra: &spec.extra,
        labels: None,
        isolate: spec.isolate,
    };
    laminate_shared::build(&Snapshot::from_iter(objects), request, memory, &Generation::default())
}

#[track_caller]
fn files(built: &Built) -> Vec<String> {
    let generation = built.generation.as_ref().unwrap_or_else(|| panic!("{}", lines(&built.problems)));
    generation
        .files
        .iter()
        .map(|(path, file)| format!("{path} {:o} {}", file.mode, text(&file.content)))
        .collect()
}

#[track_caller]
fn refusal(built: &Built) -> String {
    let said = lines(&built.problems);
    assert!(built.generation.is_none() && !said.contains("hunter2"), "{said}");
    said
}

fn with_values(values: &str, merge: &str, objects: &[Object]) -> Built {
    build(&["--adopt=cm/chart", "--values", values, "--merge", merge], objects.iter().cloned().chain([db()]))
}

#[test]
fn an_adopted_volume_gives_what_kubelet_would() {
    let volume = "projected: {defaultMode: 288, sources: [{configMap: {name: a}}, {secret: {name: gone, optional: true}}, \
        {secret: {name: db, optional: true, items: [{key: user, path: ./d/u, mode: 256}, {key: password, path: x}, {key: none, path: n}]}}]}";
    let built = build(
        &["--adopt", volume],
        [plain(Kind::ConfigMap, "a", &[("x", "first"), ("broken.yaml", "a: [{{ b }}")]), db()],
    );
    assert_eq!(files(&built), ["broken.yaml 440 a: [{{ b }}", "d/u 400 007", "x 440 hunter2"]);
    assert_eq!(lines(&built.problems), "");
    assert!(files(&build(&["--adopt", "secret: {secretName: gone, optional: true}"], [])).is_empty());

    assert!(refusal(&build(&["--adopt=secret/gone"], [])).contains("adopted Secret shop/gone is not there"));
    assert!(
        refusal(&build(&["--adopt", "secret: {secretName: db, items: [{key: k, path: p}]}"], [db()]))
            .contains("key k")
    );
    assert!(refusal(&build(&["--adopt=cm/w-1"], [layer(-1, "a", "")])).contains("policy cannot be adopted"));
    assert!(refusal(&build(&["--adopt=secret/db", "--sub-path=other"], [db()])).contains("subPath"));
}

#[test]
fn an_adopted_file_is_checked_once_another_layer_has_it() {
    let adopt = ["--adopt=cm/chart", "--merge", "a.yaml: {lists: {l: append}}"];
    assert!(refusal(&build(&adopt, [chart("a.yaml", "l: ["), layer(1, "a.yaml", "b: 1")])).contains("chart"));
    assert_eq!(
        files(&build(&adopt, [chart("a.yaml", "l: [1]"), layer(1, "a.yaml", "l: [2]")])),
        ["a.yaml 644 l: [1, 2]\n"]
    );
    let costly = (1..40)
        .fold("a0: &a0 [x, x]\n".to_owned(), |all, n| all + &format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    assert_eq!(files(&build(&adopt, [chart("a.yaml", &costly)])), [format!("a.yaml 644 {costly}")]);

    let [old, new] = ["b: 1", "b: 2"].map(|text| build(&adopt, [chart("a.yaml", text)]).generation.unwrap());
    assert_eq!(diff(&old, &new)[0].setting, "b");
}

#[test]
fn a_selector_takes_layers_of_weight_100_each_of_which_can_be_set_aside() {
    let board =
        |name: &str, text: &str| plain(Kind::ConfigMap, name, &[("d.json", text)]).with_label("board", "1");
    let all = || {
        let other = board("b", "[2]")
            .with_label("laminate.dev/stack", "other")
            .with_annotation("laminate.dev/weight", "5");
        [
            board("a", "[1]"),
            other.with_annotation("laminate.dev/dir", "in"),
            board("c", "{"),
            board("d", "[]").with_label("board", "2"),
            db(),
        ]
    };
    let built = build(&["--selector", " board = 1", "--dir-per-layer", "--isolate"], all());
    assert_eq!(files(&built), ["a/d.json 644 [1]", "b/in/d.json 644 [2]"]);
    assert_eq!(
        Vec::from_iter(built.selection.layers.iter().map(|layer| layer.weight)),
        [100, 5].map(Weight::Ranked)
    );
    assert!(refusal(&build(&["--selector=board=1", "--dir-per-layer"], all())).contains("shop/c"));
}

#[test]
fn a_value_changes_one_setting_wherever_that_is() {
    let list = "r:\n  - name: a # first\n    c: [{k: old}]\n  - name: b\n";
    let filled =
        "r:\n  - name: a # first\n    c: [{k: \"hunter2\"}]\n  - name: b\n    to:\n      user: \"007\"\n";
    let in_list = "a.yaml:r[name=a].c[0].k: db/password, a.yaml:r[1].to.user: db/user";
    for (file, base, merge, values, wanted) in [
        ("a.yaml", list, "", in_list, filled),
        ("a.yaml", list, "a.yaml: {lists: {r: {by: name}}}", &in_list.replace("[1]", "[b]"), filled),
        ("a.yaml", list, "a.yaml: {lists: {r: append}}", in_list, filled),
        ("a.yaml", list, "a.yaml: {lists: {r: prepend}}", in_list, filled),
        (
            "a.yaml",
            "db:\nx: 1",
            "",
            "\u{feff}# c\r\n  'a.yaml:db.a.b' : db/user # why\r\n",
            "db:\n  a:\n    b: \"007\"\nx: 1\n",
        ),
        ("a.yaml", "db.user: x", "", "a.yaml:db.user: db/user", "db.user: \"007\"\n"),
        ("a.yaml", "# none", "", "a.yaml:on: db/user", "# none\n\"on\": \"007\"\n"),
        ("a.json", "[{}]", "", "a.json:[0].u: db/user", "[\n  {\n    \"u\": \"007\"\n  }\n]\n"),
        (
            "a.toml",
            "[[s]]\nn = 1\n",
            "",
            "a.toml:s[n=1].u: db/user,a.toml:t.u: db/user",
            "[[s]]\nn = 1\nu = \"007\"\n[t]\nu = \"007\"\n",
        ),
        (
            "a.ini",
            "[auth]\na = 1\n",
            "",
            "a.ini:auth.git.u: db/user,a.ini:auth.u: db/user",
            "[auth]\na = 1\nu = 007\n[auth.git]\nu = 007\n",
        ),
        (
            "a.properties",
            "db=1\nl[0].u=x\n",
            "",
            "a.properties:db.u: db/user,a.properties:l[0].u: db/user",
            "db=1\nl[0].u=007\ndb.u=007\n",
        ),
        ("a.env", "export U=x\n", "", "a.env:U: db/user", "export U=007\n"),
    ] {
        let built = with_values(values, merge, &[chart(file, base)]);
        assert_eq!(files(&built), [format!("{file} 644 {wanted}")], "{merge}");
        let hidden = built.generation.unwrap().files[file].explain(false);
        let shown = hidden
            .settings
            .iter()
            .flat_map(|own| &own.value)
            .filter(|value| !value.secret)
            .map(|value| &value.text);
        let shown: String = shown.chain(&hidden.text).map(text).collect();
        assert!(!shown.contains("hunter2") && !shown.contains("007"), "{shown}");
        assert!(hidden.settings.iter().any(|own| own.winner.layer.name == "db"), "{file} {merge}");
    }
}

#[test]
fn a_value_ranks_as_a_layer_of_weight_0() {
    let with = |other: Object| with_values("a.yaml:p: db/password", "", &[chart("a.yaml", "p: base"), other]);
    assert_eq!(files(&with(layer(1, "a.yaml", "p: team"))), ["a.yaml 644 p: \"hunter2\"\n"]);
    assert_eq!(files(&with(layer(-1, "a.yaml", "p: policy"))), ["a.yaml 644 p: policy\n"]);
    assert!(refusal(&with(layer(0, "a.yaml", "p: peer"))).contains("one weight"));
    assert_eq!(
        files(&build(&["--values=new.env:P: db/password", "--secrets=none"], [db(), layer(1, "b", "")])),
        ["b 644 ", "new.env 644 P=hunter2\n"]
    );
    assert_eq!(
        files(&build(&["--adopt=secret/db", "--values=c.env:U: db/user"], [db()])),
        ["c.env 644 U=007\n", "password 644 hunter2", "user 644 007"]
    );
}

#[test]
fn a_value_that_has_no_place_is_an_error_that_quotes_nothing() {
    let objects = [
        chart("a.yaml", "r: [{n: a}, {n: a}]"),
        plain(Kind::Secret, "odd", &[("line", "hunter2\n")]).with_file("bytes", b"hunter2\xff".to_vec()),
    ];
    for (values, cause) in [
        ("a.yaml:r[n=b].k: db/password", "list item"),
        ("a.yaml:r[2]: db/password", "list item"),
        ("a.yaml:other[0]: db/password", "list item"),
        ("a.yaml:r.k: db/password", "list item"),
        ("a.yaml:r[n=a].k: db/password", "two items"),
        ("a.yaml:k: db/pasword", "did you mean password?"),
        ("a.yaml:k: gone/password", "Secret shop/gone"),
        ("a.yaml:k: odd/bytes", "UTF-8"),
        ("a.ini:k: odd/line", "line break"),
        ("a.txt:k: db/password", "not parsed"),
    ] {
        let said = refusal(&with_values(values, "", &objects));
        assert!(said.contains(cause), "{values}: {said}");
    }
    for values in [
        "a.yaml: db/password",
        "a.yaml:k: hunter2",
        "../a:k: db/p",
        "a.yaml:k[: db/p",
        "a:k: db/p\na:k: db/q",
    ] {
        let args = ["--out=/o".to_owned(), format!("--values={values}")];
        let said = AgentSpec::from_args(&args, &Default::default()).unwrap_err().to_string();
        assert!(said.contains("--values: line") && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_weighted_layer_cannot_draw_a_value_to_a_key_or_an_item_that_reads_like_its_place() {
    let (keyed, list) = ("a.yaml: {lists: {r: {by: n}}}", "r: [{n: a}]");
    for (file, base, merge, setting, teams, options, wanted, warning) in [
        ("a.yaml", list, keyed, "r[n=a].p", "r: [{n: n=a}]", "", "{n: a, p: \"hunter2\"}", ""),
        ("a.yaml", list, keyed, "r[0].p", "r: [{n: '0'}]", "", "{n: a, p: \"hunter2\"}", ""),
        ("a.yaml", list, "", "r[0].p", "r[0].p: x", "", "{n: a, p: \"hunter2\"}", "dotted-key"),
        ("a.yaml", list, "", "r[0].p", "r: [{n: b}]", "", "{n: b, p: \"hunter2\"}", "bad-list-item"),
        ("a.yaml", "d: {p: x}", "", "d.p", "d.p: y", "dots: literal", "d: {p: \"hunter2\"}", "dotted-key"),
        (
            "a.yaml",
            "d: {p: x}",
            "",
            "d.p",
            "q: y",
            "format: properties",
            "d: {p: \"hunter2\"}",
            "option-ignored",
        ),
        ("a.yaml", "d: {p: x}", "", "d.p", "q: y", "format: raw", "d: {p: \"hunter2\"}", "option-ignored"),
        ("a.yaml", "e: 1", "", "d.r[0].p", "d.r: [{}]", "", "d.r: [{p: \"hunter2\"}]", ""),
        ("a.toml", "", "", "d.p", "'d.p' = 1\n[d]\np = 1", "", "[d]\np = \"hunter2\"", "dotted-key"),
        ("a.toml", "'d.p' = 1", "", "d.p", "[d]\np = 1", "", "'d.p' = \"hunter2\"", ""),
        ("a.ini", "[a.b]\np = x", "", "a.b.p", "a.b.p = y", "", "[a.b]\np = hunter2", "dotted-key"),
        ("a.ini", "[a]\nb.p = x", "", "a.b.p", "[a.b]\np = y", "", "b.p = hunter2", ""),
        ("a.ini", "[a]\nq = x", "", "a.b.p", "[a.b]\np = y", "", "[a.b]\np = hunter2", ""),
        ("a.properties", "", "", "d.l[0].p", "d.l[0].p=y", "", "d.l[0].p=hunter2", ""),
    ] {
        let team =
            layer(9, file, teams).with_annotation("laminate.dev/merge", &format!("{file}: {{{options}}}"));
        let built = with_values(&format!("{file}:{setting}: db/password"), merge, &[chart(file, base), team]);
        let (text, said) = (files(&built).concat(), lines(&built.problems));
        assert!(text.contains(wanted) && text.matches("hunter2").count() == 1, "{teams}: {text}");
        assert!(said.contains(warning) && said.is_empty() == warning.is_empty(), "{teams}: {said}");
    }
}

#[test]
fn a_value_that_a_policy_takes_out_again_is_warned_of() {
    let values = "a.yaml:r[0].p: db/password, a.yaml:u: db/user";
    let built =
        with_values(values, "", &[chart("a.yaml", "r: [{n: a}]"), layer(-1, "a.yaml", "r: [{n: a}]")]);
    assert_eq!(
        Vec::from_iter(built.problems.iter().map(|own| own.setting.as_deref())),
        [Some("r"), Some("r[0].p")]
    );
    assert_eq!(built.generation.unwrap().files["a.yaml"].layers.len(), 3);
}

#[test]
fn many_values_beside_very_many_settings_are_too_much_work() {
    let with = |settings: usize| {
        let text: String = (0..settings).map(|n| format!("  k{n}: 1\n")).collect();
        let values = Vec::from_iter((0..256).map(|n| format!("a.yaml:db.v{n}: db/password"))).join(",");
        let flags = ["--adopt=cm/chart", "--values", &values];
        build_within(Some(20 << 20), &flags, [chart("a.yaml", &format!("all:\n{text}")), db()])
    };
    assert_eq!(files(&with(100))[0].matches("hunter2").count(), 256);
    assert!(refusal(&with(2_000)).contains("more work"));
}

#[test]
fn a_value_that_ends_in_a_line_break_is_named_and_one_that_spring_would_look_up_is_refused() {
    let problems = |file: &str, value: &str| {
        let secret = Object::new(ObjectId::new(Kind::Secret, "shop", "other")).with_file("key", value);
        let built = with_values(&format!("{file}:a: other/key"), "", &[chart(file, "b: 1\n"), secret]);
        Vec::from_iter(built.problems.iter().map(|problem| problem.reason.code()))
    };
    assert_eq!(problems("a.yaml", "hunter2\n"), ["trailing-newline"]);
    assert_eq!(problems("a.yaml", "two\nlines\n"), [""; 0]);
    assert_eq!(problems("application.properties", "${x}"), ["syntax"]);
    assert_eq!(problems("log4j.properties", "${x}"), [""; 0]);
}
