//! A policy's bounds, in JSON Schema.

use laminate_merge::layer::Layer;
use laminate_model::{Kind, annotation};

use crate::support::*;

const FLOOR: &str = "properties: {tls: {type: object, properties: {min: {type: number, minimum: 2}}}}";

fn policy(kind: Kind, file: &str, schema: &str) -> Layer {
    read(
        object(kind, "bounds", -5)
            .with_annotation(annotation::SCHEMA, &format!("{file}=s.yaml"))
            .with_file("s.yaml", schema),
    )
}

/// Each error as `REASON SETTING LAYER`, where that is the layer at fault.
fn errors(stack: &Stack, schema: &str) -> Vec<String> {
    let mut layers = stack.layers();
    let file = layers[0].object.data.keys().next().unwrap().clone();
    layers.push(policy(Kind::ConfigMap, &file, schema));
    let problems =
        generate(&layers).err().unwrap_or_default().into_iter().filter(|problem| problem.is_error());
    problems
        .map(|own| {
            format!("{} {} {}", own.reason, own.setting.unwrap_or_default(), own.places[0].object.name)
        })
        .collect()
}

#[track_caller]
fn passes(stack: &Stack, schema: &str) {
    assert_eq!(errors(stack, schema), [""; 0]);
}

#[track_caller]
fn blames(stack: &Stack, schema: &str, layer: &str) {
    let errors = errors(stack, schema);
    assert!(!errors.is_empty() && errors.iter().all(|error| error.ends_with(layer)), "{errors:?}");
}

#[test]
fn a_floor_leaves_a_higher_choice_alone_and_the_schema_is_no_file() {
    let mut layers = yaml().base("tls: {min: 2}").layer(10, "tls: {min: 3}").layers();
    layers.push(policy(Kind::ConfigMap, "app.yaml", FLOOR));
    let files = generate(&layers).unwrap().files;
    assert_eq!((files.len(), text(&files["app.yaml"].content).as_str()), (1, "tls: {min: 3}\n"));
}

#[test]
fn a_violation_names_the_setting_the_keyword_and_both_layers_and_no_value() {
    let stack = yaml()
        .base("jobs: [{name: a}]")
        .options("lists: {jobs: {by: name}}")
        .secret(10, "jobs: [{name: a, port: 31337}]");
    let mut layers = stack.layers();
    layers.push(policy(
        Kind::ConfigMap,
        "app.yaml",
        "properties: {jobs: {type: array, items: {properties: {port: {type: integer, maximum: 99}}}}}",
    ));
    assert_eq!(
        lines(&generate(&layers).unwrap_err()),
        "schema: app.yaml:jobs[a].port: Secret shop/l1 (weight 10), key app.yaml, line 1, column 18 and ConfigMap shop/bounds \
         (weight -5), key s.yaml: it breaks the schema's `maximum: 99`; change it, or ask the policy's owner for a wider bound\n"
    );
    layers[2] = policy(Kind::Secret, "app.yaml", "properties: {jobs: {const: hunter2}}");
    assert!(!lines(&generate(&layers).unwrap_err()).contains("hunter2"));
}

#[test]
fn a_missing_setting_is_the_fault_of_who_deleted_it_or_wrote_its_parent() {
    let schema = "additionalProperties: {required: [min]}";
    assert_eq!(
        errors(&yaml().base("tls: {min: 2, x: 1}").layer(10, "tls: {min: null}"), schema),
        ["schema tls.min l1"]
    );
    assert_eq!(
        errors(&yaml().base("tls: {min: 2}").layer(10, "new: {x: 1}").layer(5, "tls: {y: 1}"), schema),
        ["schema new.min l1"]
    );
    assert_eq!(
        errors(&yaml().base("tls: {min: 2}\nx: 1").layer(10, "tls: null"), "required: [tls]"),
        ["schema tls l1"]
    );
}

#[test]
fn no_spelling_gets_round_a_bound() {
    let flat = "properties: {tls.min: {type: number, minimum: 2}}";
    let wild = "additionalProperties: {properties: {min: {type: number, minimum: 2}}}";
    for schema in [FLOOR, flat] {
        for (file, base, team) in [
            ("app.yaml", "x: 1", "tls.min: 1"),
            ("app.yaml", "x: 1", "tls: {min: 1}"),
            ("app.yaml", "tls.min: 2", "tls: {min: 1}"),
            ("app.yaml", "tls: {min: 2}", "TLS: {Min: 1}"),
            ("app.yaml", "x: 1", "a: &a {min: 1}\ntls: {<<: *a}"),
            ("app.yaml", "x: 1", "tls: {min: !!float 3}"),
            ("app.yaml", "x: 1", "tls: {min: '1'}"),
            ("app.yaml", "x: 1", "tls: {min: .nan}"),
            ("app.yaml", "x: 1", "tls: {min: -.inf}"),
            ("app.json", "{}", r#"{"tls.min": 1}"#),
            ("appsettings.json", "{}", r#"{"TLS:MIN": 1}"#),
            ("application.yml", "x: 1", "tls[min]: 1"),
            ("app.toml", "x = 1", "tls.min = 0b1"),
            ("app.toml", "x = 1", "'tls.min' = 1"),
            ("app.properties", "x=1", "tls.min=1"),
            ("app.ini", "[x]\na=1", "[tls]\nmin = 1"),
            ("app.ini", "[x]\na=1", "[tls]\nmin = \"1\""),
            ("app.ini", "[x]\na=1", "[tls]\nmin = 3\nmin = 1"),
            ("app.ini", "[x]\na=1", "[tls]\n\"min\" = 1"),
            ("app.ini", "[tls]\na=1", "[DEFAULT]\nmin = 1"),
        ] {
            let errors = errors(&Stack::of(file).base(base).layer(10, team), schema);
            assert!(
                !errors.is_empty() && errors.iter().all(|own| own.ends_with("l1")),
                "{schema}\n{team}\n{errors:?}"
            );
        }
    }
    blames(&yaml().base("x: 1").layer(10, "tls.min: 1"), wild, "l1");
    blames(&yaml().base("tls: {min: 2}").layer(10, "tls.min: 1").options("dots: literal"), FLOOR, "l1");
    blames(&yaml().base("tls: {min: 2}").layer(10, "tls: {min: 1}").options("format: raw"), FLOOR, "l1");
    blames(&yaml().base("tls: {min: 2}").secret(0, "tls: {min: 1}").options("format: raw"), FLOOR, "l1");
    blames(&yaml().base("tls: {min: 2}").layer(10, "tls: {min: 1}").options("format: concat"), FLOOR, "l1");
    blames(&yaml().layer(10, "tls: {min: 2}\ntls: {min: 1}"), FLOOR, "l0");
    assert_eq!(errors(&yaml().layer(10, "x: 1\n---\ntls.min: 1"), FLOOR), ["schema tls.min[document 2] l0"]);
    let connections = "properties: {mysqld: {properties: {max_connections: {type: integer, maximum: 9}}}}";
    let mut layers =
        Stack::of("my.cnf").base("[mysqld]\nport=1").layer(10, "[Server]\nloose-max-connections=10").layers();
    let bounds = policy(Kind::ConfigMap, "my.cnf", connections).object;
    layers.push(read((*bounds).clone().with_annotation(annotation::MERGE, "my.cnf: {format: mysql}")));
    assert!(lines(&generate(&layers).unwrap_err()).contains("mysqld.max_connections: ConfigMap shop/l1"));
}

#[test]
fn patterns_hold_for_look_alikes_and_conditions_name_who_met_them() {
    let forbidden = "patternProperties: {'_file$': false, '^debug$': false}";
    for team in ["key-file: x", "Key_FILE: x", "debug.on: 1", "Debug: 1"] {
        blames(&yaml().base("x: 1").layer(10, team), forbidden, "l1");
    }
    blames(&yaml().base("tls: {min: 2}").layer(10, "[]"), FLOOR, "l1");
    blames(&yaml().base("x: 1").layer(10, "cert: x"), "dependentRequired: {cert: [key]}", "l1");
    let conditional = "{if: {required: [prod]}, then: {properties: {tls: {const: true}}}}";
    blames(&yaml().base("tls: false").layer(10, "prod: 1"), conditional, "l1");
    let everywhere = "{patternProperties: {'_file$': false}, additionalProperties: {$ref: '#'}}";
    passes(&yaml().base("x: 1").layer(10, format!("? {}a\n: 1", "a.".repeat(90))), everywhere);
}

#[test]
fn honest_dotted_keys_pass_and_a_teams_own_do_not_stand_in_for_a_required_one() {
    let required = "{required: [tls], properties: {tls: {required: [min]}}}";
    passes(&yaml().base("tls.min: 2").layer(10, "tls.min: 3"), required);
    blames(&yaml().base("tls: {x: 1}").layer(10, "tls.min: 3"), required, "l0");
    passes(
        &yaml().base("x: 1").layer(10, "labels: {app.kubernetes.io/name: a}"),
        "properties: {labels: {additionalProperties: {type: string}}}",
    );
    passes(&yaml().base("stage: 1\nstage.frozen: 2"), "properties: {stage: {type: integer}}");
    passes(&yaml().layer(10, "a.example.com: {port: 1}"), "additionalProperties: {required: [port]}");
}

#[test]
fn a_scalar_must_pass_as_every_reader_takes_it() {
    let check = |file: &str, text: &str, bound: &str| {
        errors(&Stack::of(file).base(text), &format!("properties: {{v: {bound}}}")).is_empty()
    };
    for (file, text, bound, is_valid) in [
        ("a.yaml", "v: no", "{type: string}", false),
        ("a.yaml", "v: no", "{type: boolean}", false),
        ("a.yaml", "v: 'no'", "{type: string}", true),
        ("a.yaml", "v: no", "{type: [string, boolean]}", true),
        ("a.yaml", "v: 0755", "{type: integer, minimum: 500}", false),
        ("a.yaml", "v: 0755", "{type: integer, maximum: 500}", false),
        ("a.yaml", "v: 0755", "{type: integer, minimum: 493, maximum: 755}", true),
        ("a.yaml", "v: 1e3", "{type: number}", false),
        ("a.yaml", "v: 1:30", "{type: string}", false),
        ("a.yaml", "v: 1\nw: no", "{const: 1}", true),
        ("a.yaml", "v: 2024-03-10", "{type: string, format: date}", true),
        ("a.json", r#"{"v": 1e3}"#, "{const: 1000}", true),
        ("a.toml", "v = 1_000", "{const: 1000}", true),
        ("a.env", "v=8080", "{type: integer, minimum: 1024}", true),
        ("a.env", "v=\"8080\"", "{type: integer, minimum: 1024}", true),
        ("a.env", "v=8080", "{type: string}", true),
        ("a.env", "v=1.3", "{enum: ['1.2', '1.3']}", true),
        ("a.env", "v=On", "{const: true}", true),
        ("a.env", "v=debug # just today", "{not: {const: debug}}", false),
        ("a.ini", "v = 010", "{type: integer, minimum: 9}", false),
        ("a.ini", "v = a", "{type: array, items: {const: a}}", true),
        ("a.properties", "v[0]=1\nv[1]=9", "{type: array, items: {type: integer, maximum: 5}}", false),
    ] {
        assert_eq!(check(file, text, bound), is_valid, "{text} under {bound}");
    }
}

#[test]
fn the_file_must_exist_unless_a_glob_names_it_and_warn_only_warns() {
    let mut layers = yaml().base("tls: {min: 1}").layers();
    layers.push(policy(Kind::ConfigMap, "other.yaml", FLOOR));
    assert!(lines(&generate(&layers).unwrap_err()).contains("no layer has the file"));
    assert_eq!(check(&layers[1]), []);
    layers[1] = policy(Kind::ConfigMap, "other.*", FLOOR);
    assert_eq!(generate(&layers).unwrap().warnings, []);
    let warns = policy(Kind::ConfigMap, "*.yaml", FLOOR).object;
    layers[1] = read((*warns).clone().with_annotation(annotation::SCHEMA_ACTION, " Warn"));
    assert!(lines(&generate(&layers).unwrap().warnings).starts_with("schema: app.yaml:tls.min"));
}

#[test]
fn only_a_policy_brings_a_schema_and_a_bad_one_is_named() {
    let mut problems = Vec::new();
    let tenant = object(Kind::ConfigMap, "team", 0).with_annotation(annotation::SCHEMA, "a=b");
    assert!(
        Layer::read(&tenant.into(), &mut problems).is_none() && lines(&problems).contains("only a policy")
    );
    for (schema, wanted) in [
        ("$ref: https://example.com/schema.json", "nothing is ever fetched"),
        ("$ref: file:///etc/passwd", "nothing is ever fetched"),
        ("$schema: https://example.com/mine", "no JSON Schema"),
        ("allOf: [{$ref: '#'}]", "leads back to itself"),
        ("items: {$dynamicRef: '#a'}", "not supported"),
        ("type: text", "no JSON Schema at #/type"),
        ("pattern: '(?=a)'", "look around"),
        ("format: ip4", "ip4"),
        ("a: [", "syntax"),
        ("[]", "not one map"),
        ("minimun: 1", "did you mean `minimum`?"),
        ("properties: {a: {minimum: 1}}", "no `type`"),
    ] {
        let said = lines(&check(&policy(Kind::ConfigMap, "a.yaml", schema)));
        assert!(said.contains(wanted), "{schema} gave {said}");
    }
    assert_eq!(
        check(&policy(
            Kind::ConfigMap,
            "a.yaml",
            "\u{feff}$schema: 'http://json-schema.org/draft-07/schema#'\r\ntype: object\r\n"
        )),
        []
    );
}

#[test]
fn expanded_references_count_against_the_budget() {
    let chain = |body: &str| {
        let link =
            |n: usize| format!("  d{n}: {}\n", body.replace('@', &format!("{{$ref: '#/$defs/d{}'}}", n + 1)));
        format!(
            "$ref: '#/$defs/d0'\n$defs:\n{}  d190: {{type: string}}",
            (0..190).map(link).collect::<String>()
        )
    };
    let deep = yaml().base(format!("{}1{}", "[".repeat(90), "]".repeat(90)));
    let limits = laminate_merge::generation::Limits::of(32 << 20);
    for schema in [
        chain("{allOf: [@, @]}"),
        chain("{anyOf: [{items: @}, {items: @}]}"),
        "anyOf: [{items: {$ref: '#'}}, {items: {$ref: '#'}}]".to_owned(),
    ] {
        let layers = [deep.layers().remove(0), policy(Kind::ConfigMap, "app.yaml", &schema)];
        let said = lines(&laminate_merge::generate(&layers, limits, &Default::default()).unwrap_err());
        assert!(said.starts_with("limit"), "{said}");
    }
    passes(&deep, &chain("{items: @}"));
    passes(&deep, "items: {$ref: '#'}");
}

#[test]
fn a_keyword_that_the_draft_ignores_is_refused() {
    let stack = yaml().base("a: 1");
    let in_draft = |draft: &str, bound: &str| {
        let head =
            format!("$schema: http://json-schema.org/{draft}/schema#\ndefinitions: {{n: {{type: number}}}}");
        format!("{head}\nproperties: {{a: {bound}}}")
    };
    for (draft, bound) in [
        ("draft-07", "{$ref: '#/definitions/n', maximum: 5}"),
        ("draft-07", "{prefixItems: [false]}"),
        ("draft-07", "{unevaluatedProperties: false}"),
        ("draft-07", "{additionalItems: false}"),
        ("draft-07", "{then: false}"),
        ("draft-06", "{if: true, then: false}"),
        ("draft-04", "{const: 2}"),
    ] {
        let errors = errors(&stack, &in_draft(draft, bound));
        assert!(
            !errors.is_empty() && errors.iter().all(|error| error.starts_with("bad-schema")),
            "{bound}: {errors:?}"
        );
    }
    passes(&stack, &in_draft("draft-07", "{$ref: '#/definitions/n', description: Retries}"));
    passes(&stack, &in_draft("draft-07", "{allOf: [{$ref: '#/definitions/n'}], maximum: 5}"));
    blames(&stack, "$defs: {n: {type: number}}\nproperties: {a: {$ref: '#/$defs/n', maximum: 0}}", "l0");
}

#[test]
fn a_schema_that_nests_too_deeply_is_not_told_to_get_more_memory() {
    let member = (0..9).fold("{$ref: '#'}".to_owned(), |inner, _| format!("{{allOf: [{inner}]}}"));
    let mut layers = yaml().base(format!("{}1{}", "{a: ".repeat(60), "}".repeat(60))).layers();
    layers.push(policy(Kind::ConfigMap, "app.yaml", &format!("properties: {{a: {member}}}")));
    let said = lines(&generate(&layers).unwrap_err());
    assert!(said.contains("less deeply") && !said.contains("memory"), "{said}");
}
