//! Lists that no option speaks of, and `$patch: delete`.

use laminate_model::annotation;

use crate::support::{Stack, yaml};

const JOBS: &str = "jobs:\n  - name: a\n    port: 1\n  - name: b\n    port: 2\n";
const BY_NAME: &str = "lists: {jobs: {by: name}}";
const DELETE_B: &str = "jobs: [{name: b, $patch: delete}]\n";
const ONLY_A: &str = "jobs:\n  - name: a\n    port: 1\n";

fn keyed() -> Stack {
    yaml().base(JOBS).options(BY_NAME)
}

#[test]
fn a_policy_must_say_how_it_treats_a_list_that_the_base_merges_by_a_key() {
    for policy in ["jobs: [{name: a}]\n", "jobs: []\n"] {
        assert_eq!(keyed().layer(-10, policy).problems(), ["error cannot-merge jobs"]);
    }
    keyed().layer(-10, "jobs: null\nother: 1\n").gives("other: 1\n");
    let by_a_team = yaml().base(JOBS).layer(10, "jobs: []\n").options(BY_NAME).layer(-10, "jobs: []\n");
    by_a_team.gives("jobs: []\n");
}

#[test]
fn only_a_list_of_maps_that_is_replaced_with_no_option_is_a_warning() {
    let over = |team| yaml().base(format!("{JOBS}hosts: [a]\n")).layer(10, team);
    assert_eq!(over("jobs: [{name: c}]\n").problems(), ["warning replaced-whole jobs"]);
    for quiet in [
        over("hosts: [b]\n"),
        over("jobs: []\n"),
        over(JOBS),
        over("jobs: [1]\n").options("lists: {jobs: replace}"),
    ] {
        assert_eq!(quiet.problems(), [""; 0]);
    }
}

#[test]
fn an_item_of_a_keyed_list_can_be_deleted_in_any_format() {
    keyed().layer(10, DELETE_B).gives(ONLY_A);
    keyed().layer(-10, DELETE_B).options(BY_NAME).gives(ONLY_A);
    keyed().layer(10, "jobs: [{name: c, $patch: delete}]\n").gives(JOBS);
    keyed().layer(10, DELETE_B).layer(5, "jobs: [{name: b}]\n").gives(&format!("{ONLY_A}  - {{name: b}}\n"));
    for (file, base, team, result) in [
        (
            "a.toml",
            "[[jobs]]\nname = 'a'\n[[jobs]]\nname = 'b'\n",
            "[[jobs]]\nname = 'b'\n'$patch' = 'delete'\n",
            "[[jobs]]\nname = 'a'\n",
        ),
        ("a.toml", "[[jobs]]\nname = 'b'\n", "[[jobs]]\nname = 'b'\n'$patch' = 'delete'\n", "jobs = []\n"),
        (
            "a.properties",
            "jobs[0].name=b\njobs[1].name=a\n",
            "jobs[0].name=b\njobs[0].$patch=delete\n",
            "jobs[0].name=a\n",
        ),
    ] {
        Stack::of(file).base(base).options(BY_NAME).layer(10, team).gives(result);
    }
}

#[test]
fn a_deletion_is_bounded_as_a_null_is() {
    let policy = keyed().layer(10, DELETE_B).layer(-10, "jobs: [{name: b, tls: on}]\n").options(BY_NAME);
    assert!(policy.text().contains("tls: on"));
    let scoped = keyed().layer(10, DELETE_B).annotated(annotation::SCOPE, "app.yaml:jobs[*]");
    assert_eq!(scoped.problems(), ["error out-of-scope jobs[b]"]);
    let rival = keyed().layer(10, DELETE_B).layer(10, "jobs: [{name: b, port: 3}]\n");
    assert!(rival.refusal().contains("one removes the setting that another gives"));
}

#[test]
fn no_other_directive_reaches_the_app_from_a_merge() {
    for team in [
        "$patch: replace\n",
        "m: {$patch: delete}\n",
        "m.$patch: delete\n",
        "jobs: [{name: b, $patch: replace}]\n",
        "jobs: [{name: b, m: {$patch: delete}}]\n",
        "other: [{name: b, $patch: delete}]\n",
        "other: !t {a: [{$patch: delete}]}\n",
        "$setElementOrder/jobs: [{name: b}]\n",
    ] {
        assert!(keyed().layer(10, team).refusal().starts_with("bad-list-item"), "{team}");
    }
    assert!(
        yaml()
            .base(JOBS)
            .options("lists: {jobs: append}")
            .layer(10, DELETE_B)
            .refusal()
            .starts_with("bad-list-item")
    );
    yaml().base(DELETE_B).gives(DELETE_B);
}

#[test]
fn a_deletion_over_an_empty_base_does_not_reach_the_app() {
    let base = yaml().base("").options("lists: {l: {by: n}}");
    base.layer(10, "l: [{n: a, $patch: delete}, {n: b}]\n").gives("l: [{n: b}]\n");
}
