//! With the base and the policies fixed, no other layer changes what the app reads for a policy's setting.

use laminate_model::annotation;

use crate::support::{Stack, yaml};

const NESTED: &str = "tls:\n  verify: policy\n";

#[test]
fn a_weighted_layer_never_flattens_a_policys_setting() {
    yaml().layer(10, "tls.verify: x\n").layer(-10, NESTED).gives(NESTED);
    yaml().layer(20, "tls.verify: x\n").layer(10, "tls.verify: null\n").layer(-10, NESTED).gives(NESTED);
    yaml().layer(10, "tls.verify: x\n").options("dots: literal").layer(-10, NESTED).gives(NESTED);
    yaml()
        .layer(10, "a.b: {c: 1, d: 1}\n")
        .layer(-10, "a: {b: {c: 2}}\n")
        .gives("a.b: {d: 1}\na: {b: {c: 2}}\n");
    yaml().layer(10, "a.b: {c: 1}\n").layer(-10, "a: {b: {c: 2}}\n").gives("a: {b: {c: 2}}\n");
    yaml().layer(10, "'80': a\n").layer(-10, "80: b\n").gives("80: b\n");
}

#[test]
fn a_policys_setting_has_the_bases_spelling_whatever_came_between() {
    let teams = [
        ("tls: null\ntls.verify: x\n", ""),
        ("tls: off\n", ""),
        ("tls: !foo {verify: x}\n", ""),
        ("tls: [x]\ntls.verify: x\n", "dots: literal"),
        ("tls.verify: x\n", "replace: [$]"),
        ("null\n", ""),
    ];
    for ((team, options), policy) in
        teams.into_iter().flat_map(|team| [(team, NESTED), (team, "tls.verify: policy\n")])
    {
        let stack = yaml().base("tls:\n  verify: base\n").layer(10, team).options(options).layer(-10, policy);
        assert_eq!(stack.text(), NESTED, "{team}{policy}");
    }
    let equals = yaml().base(NESTED).layer(10, "tls: null\n").layer(10, "tls:\n  verify: x\n");
    assert_eq!(equals.layer(-10, "tls.verify: policy\n").text(), NESTED);
    let flat =
        yaml().base("a.b: 1\n").layer(20, "a.b: {c: 1}\n").layer(10, "a: {b: 2}\n").layer(-10, "a.b: 3\n");
    assert_eq!(flat.text(), "a.b: 3\n");
}

#[test]
fn a_dotted_policy_comes_out_nested_with_a_warning_if_no_base_says_so() {
    let over = |stack: Stack| stack.layer(10, "tls:\n  verify: x\n").layer(-10, "tls.verify: policy\n");
    assert_eq!(over(yaml()).text(), NESTED);
    assert!(over(yaml()).warnings().contains("dots: literal"));
    over(yaml().base("tls:\n  verify: base\n")).gives(NESTED);
}

#[test]
fn a_list_that_a_policy_opens_must_be_where_the_policy_has_it() {
    let policy = |stack: Stack| stack.layer(-10, "a: {l: [y]}\n").options("lists: {a.l: append}");
    policy(yaml().layer(10, "a: {l: [x]}\n")).gives("a: {l: [x, y]}\n");
    policy(yaml().layer(10, "a.l: [x]\n")).refuses(0);
}

#[test]
fn a_tag_hides_no_map_and_no_key() {
    let dotted =
        |team: &str| yaml().layer(10, team).options("documents: all").layer(-10, "tls.verify: policy\n");
    assert_eq!(dotted("tls: ! {verify: x}\n").text(), "tls: {verify: policy}\n");
    for team in [
        "tls: !foo {verify: x}\n",
        "tls: !include other.yaml\n",
        "! <<: {tls: {verify: x}}\n",
        "!!merge a: {tls: {verify: x}}\n",
        "tls: {!!binary dmVyaWZ5: x}\n",
        "a: 1\n---\n!foo {tls: {verify: x}}\n",
    ] {
        dotted(team).refuses(0);
    }
    dotted("other: !foo {verify: x}\n").gives("other: !foo {verify: x}\ntls.verify: policy\n");
}

#[test]
fn a_key_that_is_the_policys_number_is_refused_and_one_that_looks_alike_is_a_warning() {
    yaml().base("80: a\n").layer(10, "0x50: x\n").layer(-10, "80: b\n").refuses(1);
    yaml().layer(10, "yes: {a: x}\n").layer(-10, "on: {a: b}\n").refuses(0);
    for (file, team, policy) in [
        ("a.json", r#"{"TLS": {"min-version": 1}}"#, r#"{"tls": {"min_version": 2}}"#),
        ("a.toml", "Verify = 1\n", "verify = 2\n"),
        ("a.ini", "[s]\nVerify = 1\n", "[s]\nverify = 2\n"),
        ("a.properties", "a.maxSize=1\n", "a.max-size=2\n"),
    ] {
        assert_eq!(
            Stack::of(file).layer(10, team).layer(-10, policy).problems(),
            ["warning similar-key"],
            "{file}"
        );
    }
}

#[test]
fn env_text_that_another_reader_splits_differently_is_refused() {
    let over =
        |team: &str| Stack::of("a.env").base("VERIFY=base\n").layer(10, team).layer(-10, "VERIFY=policy\n");
    for team in [
        "A=\"x\"\"\nVERIFY=x\nB=\"\n",
        "A=x\u{2028}VERIFY=x\n",
        "# c\u{2028}VERIFY=x\nA=1\n",
        "A=`x\n",
        "A='x\\'\n",
        "A=\"x\nVERIFY=x\"\n",
    ] {
        over(team).refuses(1);
    }
    over("A=\"one\nB=two\" # c\n").gives("VERIFY=policy\nA=\"one\nB=two\" # c\n");
    Stack::of("a.env").layer(10, "VERIFY = x\n").layer(-10, "VERIFY=policy\n").gives("VERIFY=policy\n");
}

#[test]
fn ini_text_that_another_reader_splits_differently_is_refused() {
    let over = |team: &str| {
        Stack::of("a.ini")
            .base("[tls]\nverify = base\n")
            .layer(10, team)
            .layer(-10, "[tls]\nverify = policy\nstrict\n")
    };
    for team in [
        "[tls]\nnote =\n  verify = x\n",
        "[tls]\nnote = \"\"\"\nverify: x\n\"\"\"\n",
        "[other]\nnote =\n  [tls]\n",
        "[tls]\nnote = `x\n",
        "[tls]\n\"ver\\u0069fy\" = x\n",
        "[tls]\nverify:a = x\n",
        "[tls]\nverify[] = x\n",
        "[tls]\n\u{1c}a = x\n",
        "[tls]\nstrict = 0\n",
        "[\"tls\"]\nverify = x\n",
        "[other] ; c\nverify = x\n",
        "[tls.verify]\na = x\n",
    ] {
        over(team).refuses(1);
    }
    over("[tls] ; c\nverify = x\nhosts =\n  a=1\n  b\n[other]\nverify = it's\n")
        .gives("[tls]\nverify = policy\nhosts =\n  a=1\n  b\nstrict\n[other]\nverify = it's\n");
}

#[test]
fn a_layer_above_zero_adds_no_include_and_no_match_block() {
    for (format, line, policy) in [
        ("ini", "[s]\n%include /x\n", "[s]\na = 1\n"),
        ("ini", "[s]\ninclude = /x\n", "[s]\na = 1\n"),
        ("mysql", "[mysqld]\n!includedir /x\n", "[mysqld]\na = 1\n"),
        ("postgresql", "INCLUDE_DIR = 'x'\n", "a = 1\n"),
        ("redis", "include /x\n", "a 1\n"),
        ("sshd", "Include /x\n", "a 1\n"),
        ("sshd", "Match User x\n  b 1\n", "a 1\n"),
        ("spring", "spring.config.import: /x\n", "a: 1\n"),
    ] {
        let at = |weight| Stack::of("f").layer(weight, line).layer(-10, policy).format(format);
        at(1).refuses(0);
        assert_eq!(at(0).problems(), [""; 0], "{line}");
        assert_eq!(
            Stack::of("f").layer(10, line).layer(5, policy).format(format).problems(),
            [""; 0],
            "{line}"
        );
    }
}

#[test]
fn raw_on_a_layer_above_zero_needs_the_base_or_the_policy_to_agree() {
    let team =
        |base: Stack, weight| base.layer(weight, "x: [oops\n").options("format: raw").layer(-10, "b: 1\n");
    team(yaml().base("a: 1\n"), 10).refuses(1);
    team(yaml().base("a: 1\n"), 10).options("format: raw").gives("b: 1\n");
    team(yaml().base("a: 1\n").options("format: raw"), 10).gives("b: 1\n");
    team(yaml().base("a: 1\n"), 0).gives("b: 1\n");
    assert_eq!(team(Stack::of("a.cfg").base("a"), 10).problems(), ["error cannot-merge"]);
    assert!(!yaml().layer(10, "x: [oops\n").layer(-10, "b: 1\n").refusal().contains("format: raw"));
}

#[test]
fn a_weighted_layer_may_not_take_the_owners_read_bit() {
    let with = |mode| yaml().layer(10, "").annotated(annotation::MODE, mode);
    with("0044").layer(-10, "a: 1\n").refuses(0);
    assert_eq!(with("0400").layer(-10, "a: 1\n").generation().files["app.yaml"].mode, 0o400);
    assert_eq!(with("0044").layer(5, "a: 1\n").generation().files["app.yaml"].mode, 0o044);
}

#[test]
fn a_policys_keys_keep_their_order_whichever_a_weighted_layer_names_first() {
    for (format, team, policy) in [
        ("env", "URL=x\n", "HOST=db\nURL=$HOST\n"),
        ("yaml", "rules:\n  /**: x\n", "rules:\n  /admin: deny\n  /**: allow\n"),
        (
            "sshd",
            "Match all\nX11Forwarding no\n",
            "Match User a\nX11Forwarding no\nMatch all\nX11Forwarding yes\n",
        ),
    ] {
        Stack::of("f").layer(0, team).layer(-10, policy).format(format).gives(policy);
    }
}

#[test]
fn an_honest_line_in_brackets_merges_unless_a_policys_line_is_below_it() {
    let over = |base: &str| {
        Stack::of("a.ini").base(base).layer(10, "[s]\nlisten =\n  [::1]:80\n").layer(-10, "[s]\na = 1\n")
    };
    over("[s]\na = 0\n").gives("[s]\na = 1\nlisten =\n  [::1]:80\n");
    over("").refuses(1);
}
