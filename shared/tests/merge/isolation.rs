//! However many layers are at fault, the teams that have none keep theirs.

use laminate_merge::layer::{LayerQuery, Request};
use laminate_model::{Kind, Object, ObjectId, Snapshot, annotation, label};
use laminate_shared::{Built, build};

use crate::support::*;

/// The names of the teams' layers that a new pod gets. Each of `teams` is a namespace, a count of layers and their text.
fn kept(teams: &[(String, usize, String)]) -> Vec<String> {
    let bounds = object(Kind::ConfigMap, "bounds", -1).with_annotation(annotation::SCHEMA, "app.yaml=s");
    let mut objects = vec![
        bounds.with_file("s", "additionalProperties: {type: integer}").with_file("app.yaml", "fixed: 1"),
    ];
    for (team, count, text) in teams {
        objects.extend((0..*count).map(|number| {
            let layer = object(Kind::ConfigMap, &format!("{team}.{number}"), 10)
                .with_annotation(annotation::SOURCE, &format!("{team}/x"));
            layer
                .with_annotation(annotation::SCOPE, &format!("app.yaml:{team}-*"))
                .with_file("app.yaml", text.replace('@', &format!("{team}-{number}")))
        }));
    }
    kept_of(objects)
}

fn built(objects: Vec<Object>) -> Built {
    let snapshot: Snapshot =
        objects.into_iter().map(|object: Object| object.with_label(label::STACK, "s")).collect();
    let query = LayerQuery { stacks: vec!["s".to_owned()], ..LayerQuery::default() };
    build(
        &snapshot,
        Request { namespace: "shop", query: &query, extra: &Default::default(), labels: None, isolate: true },
        Some(32 << 20),
        &Default::default(),
    )
}

fn kept_of(objects: Vec<Object>) -> Vec<String> {
    let built = built(objects);
    assert!(built.generation.is_some(), "{}", lines(&built.problems));
    built
        .selection
        .layers
        .iter()
        .map(|layer| layer.id().name.clone())
        .filter(|name| name != "bounds")
        .collect()
}

#[test]
fn one_team_with_many_bad_layers_does_not_use_up_the_search() {
    let many_errors: String = (0..30).map(|number| format!("@-{number}: x\n")).collect();
    let aliases: String =
        (1..12).map(|level| format!("@-{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    for text in [many_errors, "other: 1".to_owned(), "@: [".to_owned(), format!("@-0: &a0 x\n{aliases}")] {
        assert_eq!(
            kept(&[("a".to_owned(), 100, text), ("z".to_owned(), 2, "@: 1".to_owned())]),
            ["z.0", "z.1"]
        );
    }
}

#[test]
fn a_bound_that_hundreds_of_teams_break_leaves_the_others_in() {
    let mut teams: Vec<_> = (0..200).map(|number| (format!("a{number}"), 1, "@: x".to_owned())).collect();
    teams.push(("z".to_owned(), 1, "@: 1".to_owned()));
    assert_eq!(kept(&teams), ["z.0"]);
}

fn plain(name: &str, text: &str) -> Object {
    object(Kind::ConfigMap, name, 10).with_file("app.yaml", text)
}

/// Which of `others`, and of 200 layers `t000` to `t199` with a setting each, a new pod does not get.
fn set_aside_among_many(others: Vec<Object>) -> Vec<String> {
    let small = (0..200).map(|number| plain(&format!("t{number:03}"), &format!("k{number}: 1")));
    let all: Vec<Object> = small.chain(others).collect();
    let kept = kept_of(all.clone());
    all.into_iter().map(|object| object.id.name).filter(|name| !kept.contains(name)).collect()
}

#[test]
fn many_conflicts_of_two_layers_take_out_the_later_ones_alone() {
    let text: String = (0..40).map(|number| format!("k{}: 2\n", 5 * number)).collect();
    let losers: Vec<String> = (0..40).map(|number| format!("t{:03}", 5 * number)).collect();
    assert_eq!(set_aside_among_many(vec![plain("earlier", &text)]), losers);
    assert_eq!(set_aside_among_many(vec![plain("younger", &text)]), ["younger"]);
}

#[test]
fn many_conflicts_of_three_layers_take_out_the_later_ones_alone() {
    let trio = |number: usize| {
        ["a", "u", "v"].map(|name| plain(&format!("{name}{number:02}"), &format!("c{number}: {name}")))
    };
    let all: Vec<Object> = (0..20).flat_map(trio).collect();
    let losers: Vec<String> =
        all.iter().map(|object| object.id.name.clone()).filter(|name| !name.starts_with('a')).collect();
    assert_eq!(set_aside_among_many(all), losers);
}

#[test]
fn a_hundred_layers_that_disagree_with_an_earlier_one_leave_the_others_in() {
    let names: Vec<String> = (0..100).map(|number| format!("b{number:02}")).collect();
    let later = names.iter().map(|name| plain(name, "c: 2"));
    assert_eq!(set_aside_among_many(later.clone().chain([plain("a", "c: 1")]).collect()), names);
    let later = later.map(|layer| aged(1, layer));
    assert_eq!(set_aside_among_many(later.chain([plain("z", "c: 1")]).collect()), names);
}

#[test]
fn layers_that_agree_both_stay_when_a_third_is_in_conflict_with_them() {
    let with = |third: Object| set_aside_among_many(vec![plain("b", "c: 1"), plain("c", "c: 1"), third]);
    assert_eq!(with(plain("d", "c: 2")), ["d"]);
    assert_eq!(with(plain("d", "c: null")), ["d"]);
    assert_eq!(with(aged(1, plain("a", "c: 2"))), ["a"]);
}

fn aged(age: usize, mut object: Object) -> Object {
    object.created = Some(format!("{}-01-01T00:00:00Z", 2000 + age));
    object
}

#[test]
fn one_young_layer_in_conflict_with_many_goes_alone() {
    for (name, value) in [("a", "2"), ("z", "null")] {
        let text: String = (0..8).map(|number| format!("c{number}: {value}\n")).collect();
        let agreeing = (0..80).map(|number| plain(&format!("b{number}"), &format!("c{}: 1", number % 8)));
        assert_eq!(set_aside_among_many(agreeing.chain([aged(1, plain(name, &text))]).collect()), [name]);
    }
}

#[test]
fn a_conflict_of_very_many_values_leaves_the_oldest_and_the_others_in() {
    let layer = |number: usize| aged(100 - number, plain(&format!("b{number:02}"), &format!("c: {number}")));
    let others = (0..10).map(|number| aged(200, plain(&format!("y{number}"), &format!("y{number}: 1"))));
    let losers: Vec<String> = (0..99).map(|number| format!("b{number:02}")).collect();
    assert_eq!(set_aside_among_many((0..100).map(layer).chain(others).collect()), losers);
}

#[test]
fn many_layers_in_conflict_with_a_required_one_leave_the_others_in() {
    let names: Vec<String> = (0..70).map(|number| format!("b{number:02}")).collect();
    let policy = object(Kind::ConfigMap, "policy", -1).with_annotation(annotation::REQUIRE, "r");
    let required = [policy.with_file("other.yaml", "x: 1"), plain("r", "c: 1")];
    assert_eq!(
        set_aside_among_many(names.iter().map(|name| plain(name, "c: 2")).chain(required).collect()),
        names
    );
}

#[test]
fn each_layer_stays_that_agrees_with_the_older_ones_that_stay() {
    // Every way for four layers to give two settings one of two values or none, with their names against their age.
    for case in 0..9_usize.pow(4) {
        let values = |age: usize| [1, 3].map(|place| case / 9_usize.pow(age as u32) / place % 3);
        let name = |age: usize| format!("l{}", 3 - age);
        let mut staying: Vec<usize> = Vec::new();
        for age in 0..4 {
            let agrees =
                |older: &usize| values(*older).iter().zip(values(age)).all(|(a, b)| *a == b || a * b == 0);
            if staying.iter().all(agrees) {
                staying.push(age);
            }
        }
        let layer = |age: usize| {
            let given = ["p", "q"].into_iter().zip(values(age)).filter(|(_, value)| *value != 0);
            let text: String = given.map(|(key, value)| format!("{key}: {value}\n")).collect();
            aged(age, plain(&name(age), &format!("{text}own{age}: 1")))
        };
        let mut kept = kept_of((0..4).map(layer).collect());
        kept.sort_by(|a, b| b.cmp(a));
        assert_eq!(kept, staying.into_iter().map(name).collect::<Vec<_>>(), "{:?}", [0, 1, 2, 3].map(values));
    }
}

#[test]
fn a_layer_does_not_lose_to_one_that_is_set_aside_itself() {
    let broken = plain("a", "k7: 2").with_file("other.yaml", "[");
    assert_eq!(set_aside_among_many(vec![broken]), ["a"]);
    assert_eq!(set_aside_among_many(vec![plain("a", "x: 1"), plain("b", "x: 2\nk7: 2")]), ["b"]);
}

#[test]
fn a_dozen_layers_past_the_budget_leave_the_others_in() {
    let list = format!("l: [{}]", "1,".repeat(110_000));
    let names: Vec<String> = (0..12).map(|number| format!("x{number}")).collect();
    assert_eq!(set_aside_among_many(names.iter().map(|name| plain(name, &list)).collect()), names);
}

/// 25 settings of team `number`.
fn section(number: usize, value: usize) -> String {
    (0..25).map(|key| format!("s{number}k{key}: {value}\n")).collect()
}

#[test]
fn a_layer_that_fails_by_itself_wins_no_conflict() {
    let old = || plain("a", &(0..70).map(|number| section(number, 2)).collect::<String>());
    for broken in
        [old().with_file("other.yaml", "["), old().with_annotation(annotation::SCOPE, "app.yaml:own")]
    {
        let teams = (0..70).map(|number| plain(&format!("b{number:02}"), &section(number, 1)));
        assert_eq!(set_aside_among_many(teams.chain([broken]).collect()), ["a"]);
    }
}

#[test]
fn many_pairs_that_each_disagree_in_many_settings_leave_the_others_in() {
    for is_one_file in [true, false] {
        let layer = |number: usize, value: usize| {
            let file = if is_one_file { "pairs.yaml".to_owned() } else { format!("{number}.yaml") };
            object(Kind::ConfigMap, &format!("b{value}-{number:02}"), 10)
                .with_file(&file, section(number, value))
        };
        let all = (0..70).flat_map(|number| [layer(number, 1), layer(number, 2)]);
        assert_eq!(
            set_aside_among_many(all.collect()),
            Vec::from_iter((0..70).map(|n| format!("b2-{n:02}")))
        );
    }
}

#[test]
fn a_layer_whose_options_put_others_in_conflict_goes_alone() {
    let with = |third: Object| {
        let base = Object::new(ObjectId::new(Kind::ConfigMap, "shop", "base"))
            .with_annotation(annotation::MERGE, "list.yaml: {lists: {rules: append}}")
            .with_file("list.yaml", "rules: [base]");
        let team = |n| {
            object(Kind::ConfigMap, &format!("b{n}"), 10).with_file("list.yaml", format!("rules: [t{n}]"))
        };
        set_aside_among_many((0..4).map(team).chain([base, third]).collect())
    };
    for options in ["list.yaml: {lists: {rules: replace}}", "list.yaml: {format: raw}", "'l*': {format: raw}"]
    {
        let third = |name| plain(name, "own: 1").with_annotation(annotation::MERGE, options);
        assert_eq!(with(third("z")), ["z"], "{options}");
        assert_eq!(with(third("a").with_file("other.yaml", "[")), ["a"], "{options}");
    }
}

#[test]
fn options_that_the_pairs_share_or_that_are_for_other_files_do_not_slow_the_search() {
    let layer = |number: usize, value: usize| {
        plain(&format!("b{value}-{number:02}"), &format!("c{number}: {value}"))
            .with_annotation(annotation::MERGE, "app.yaml: {lists: {rules: append}}")
    };
    let other = plain("z", "z: 1").with_annotation(annotation::MERGE, "z.yaml: {format: raw}");
    let all = (0..70).flat_map(|number| [layer(number, 1), layer(number, 2)]).chain([other]);
    assert_eq!(set_aside_among_many(all.collect()), Vec::from_iter((0..70).map(|n| format!("b2-{n:02}"))));
}

#[test]
fn a_layer_returns_with_the_one_that_it_needs() {
    // `c` loses to `b`, until a second try shows that `b` loses to `a`.
    let with = |needy: Vec<Object>| {
        let hidden = (0..25)
            .flat_map(|n| [1, 2].map(|value| plain(&format!("p{value}-{n:02}"), &format!("p{n}: {value}"))));
        let trio = [
            object(Kind::ConfigMap, "a", 10).with_file("late.yaml", "y: 1"),
            plain("b", "c: 1").with_file("late.yaml", "y: 2"),
            plain("c", "c: 2\nneeded: 1"),
        ];
        let mut aside = set_aside_among_many(trio.into_iter().chain(hidden).chain(needy).collect());
        aside.retain(|name| !name.starts_with("p2-"));
        aside
    };
    assert_eq!(with(vec![plain("d", "d: 1").with_annotation(annotation::REQUIRE, "c")]), ["b"]);
    let schema = object(Kind::ConfigMap, "schema", -1).with_annotation(annotation::SCHEMA, "app.yaml=s");
    assert_eq!(
        with(vec![plain("d", "d: 1"), schema.with_file("s", "dependentRequired: {d: [needed]}")]),
        ["b"]
    );
}

#[test]
fn conflicts_do_not_take_the_room_of_a_base_that_just_fits() {
    let base = |settings: usize| {
        let text: String = (0..settings).map(|n| format!("k{n}: 1\n")).collect();
        Object::new(ObjectId::new(Kind::ConfigMap, "shop", "base")).with_file("big.yaml", text)
    };
    let beside = |settings: usize, value: fn(usize) -> usize| {
        let team = |n: usize| aged(100 - n, plain(&format!("b{n:02}"), &section(0, value(n))));
        let overlay = object(Kind::ConfigMap, "policy", -1).with_file("big.yaml", "own: 1");
        built((0..30).map(team).chain([base(settings), overlay]).collect()).generation.is_some()
    };
    let sizes = Vec::from_iter((10_000..60_000).step_by(500));
    let fitting = sizes.partition_point(|settings| beside(*settings, |_| 1));
    assert!((2..sizes.len()).contains(&fitting), "{fitting}");
    assert!(beside(sizes[fitting - 2], |n| n));
}
