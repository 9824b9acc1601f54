//! However many layers are at fault, the teams that have none keep theirs.

use laminate_shared::model::{Kind, Object, Snapshot, annotation, label};
use laminate_shared::render::layer::{LayerQuery, Request};
use laminate_shared::render::pipeline::build;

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
    let snapshot: Snapshot =
        objects.into_iter().map(|object: Object| object.with_label(label::STACK, "s")).collect();
    let query = LayerQuery { stacks: vec!["s".to_owned()], ..LayerQuery::default() };
    let built = build(
        &snapshot,
        Request { namespace: "shop", query: &query, extra: &Default::default(), labels: None, isolate: true },
        Some(32 << 20),
        &Default::default(),
    );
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
