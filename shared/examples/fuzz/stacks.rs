//! Cases for the merge: small YAML layers over so few keys that every rule meets every other.

use fastrand::Rng;
use laminate_merge::generation::{Generation, diff};
use laminate_model::{Kind, Problem, Reason};

use crate::checks::{self, Case, Check, Input, MARK, ensure, generate, meaning};

pub const CHECKS: &[Check] = &[
    arrival_order_changes_nothing,
    names_decide_no_value,
    an_empty_layer_changes_nothing,
    the_strongest_value_stands,
    no_secret_is_shown,
    the_output_parses_to_what_was_merged,
    checks::a_layer_merged_with_itself_means_the_same,
    checks::a_difference_in_meaning_is_a_change,
    checks::what_came_before_changes_nothing,
];

const OPTIONS: [&str; 5] = [
    "dots: literal",
    "lists: {'*l': append}",
    "lists: {'*l': {by: id}}",
    "replace: [a]",
    "replace: ['*.b'], dots: literal",
];

pub fn case(rng: &mut Rng) -> Case {
    let layer = |_| {
        let kind = if rng.u8(..3) == 0 { Kind::Secret } else { Kind::ConfigMap };
        let options = OPTIONS.get(rng.usize(..4 * OPTIONS.len())).copied().unwrap_or_default();
        let weight = [100, 100, 50, 10, 10, 0, -5, -5, -10][rng.usize(..9)];
        Input {
            kind,
            weight,
            options,
            content: map(rng, if kind.is_secret() { MARK } else { "v" }, 0).into_bytes(),
        }
    };
    Case { file: "app.yaml".to_owned(), layers: (0..4).map(layer).collect() }
}

/// Every scalar begins with `word`.
fn map(rng: &mut Rng, word: &str, depth: u8) -> String {
    let mut keys = ["a", "b", "c", "a.b", "b.c", "a.b.c", "l", "a.l"];
    rng.shuffle(&mut keys);
    let count = rng.usize(usize::from(depth == 0)..3);
    let entries: Vec<String> =
        keys[..count].iter().map(|key| format!("{key}: {}", value(rng, key, word, depth + 1))).collect();
    format!("{{{}}}", entries.join(", "))
}

fn value(rng: &mut Rng, key: &str, word: &str, depth: u8) -> String {
    match rng.u8(..10) {
        0 => "null".to_owned(),
        1 => String::new(),
        _ if key.ends_with('l') && depth < 4 => {
            let ids = rng.usize(..2)..rng.usize(1..4);
            let item = |id| format!("{{id: {word}{id}, x: {}}}", value(rng, "x", word, depth + 1));
            format!("[{}]", ids.map(item).collect::<Vec<_>>().join(", "))
        }
        2..7 if depth < 3 => map(rng, word, depth),
        _ => format!("{word}{}", rng.u8(..2)),
    }
}

fn has_option(case: &Case, option: &str) -> bool {
    case.layers.iter().any(|input| input.options.contains(option))
}

pub fn arrival_order_changes_nothing(case: &Case) -> Result<(), &'static str> {
    let outcome = |result: Result<Generation, _>| {
        result.map(|all| (all.files[&case.file].content.clone(), all.warnings))
    };
    let backwards: Vec<_> = case.read().into_iter().rev().collect();
    ensure(outcome(generate(&backwards)) == outcome(case.generate()), "arrival order changes nothing")
}

/// They do decide spelling, and the order of items. Spelling in turn decides which keys clash with which,
/// so this holds where no value meets a map.
pub fn names_decide_no_value(case: &Case) -> Result<(), &'static str> {
    let (one, other) = (case.generate(), case.with(case.layers.iter().rev().cloned()).generate());
    let is_about_keys = |result: &Result<Generation, Vec<_>>| {
        let problems = result.as_ref().map_or_else(|problems| problems, |generation| &generation.warnings);
        // A null gives way to a map with no warning, and that can settle a tie.
        let is_settled = |problem: &Problem| problem.reason == Reason::Conflict && !problem.is_error();
        let may_give_way =
            case.layers.iter().any(|input| input.content.windows(4).any(|word| word == b"null"));
        problems
            .iter()
            .any(|problem| problem.message.contains("the same key") || may_give_way && is_settled(problem))
    };
    let values = |result: &Result<Generation, _>| {
        let mut values = meaning(&result.as_ref().ok()?.files[&case.file]);
        values.retain(|(_, value)| !matches!(&value[..], b"{}" | b"(no value)" | b"null"));
        values.iter_mut().for_each(|(path, value)| {
            path.retain(|c| !c.is_ascii_digit());
            value.sort_unstable();
        });
        values.sort();
        values.dedup();
        Some(values)
    };
    ensure(
        is_about_keys(&one) || is_about_keys(&other) || values(&one) == values(&other),
        "names decide no value",
    )
}

pub fn an_empty_layer_changes_nothing(case: &Case) -> Result<(), &'static str> {
    let empty =
        |weight| Input { kind: Kind::ConfigMap, weight, options: "", content: b"# nothing\n".to_vec() };
    let padded = case.with(case.layers.iter().cloned().chain([1_000, 10, -1_000].map(empty)));
    let content = |case: &Case| case.merged().map(|file| file.content.clone());
    ensure(
        content(&padded) == content(case) || case.merged().is_some_and(|file| meaning(&file).is_empty()),
        "an empty layer changes nothing",
    )
}

/// Whatever the options of the layers below it, since it is a policy.
pub fn the_strongest_value_stands(case: &Case) -> Result<(), &'static str> {
    let Some((last, others)) = case.layers.split_last() else { return Ok(()) };
    let policy = Input { weight: -100, options: "", ..last.clone() };
    let whole = case.with(others.iter().cloned().chain([policy.clone()]));
    let (Some(alone), Some(merged)) = (case.with([policy]).merged(), whole.merged()) else { return Ok(()) };
    let merged = meaning(&merged);
    let stands = |setting: &(String, Vec<u8>)| {
        let mut found = merged.iter().filter(|(path, value)| *path == setting.0 && value != b"{}");
        match &setting.1[..] {
            b"{}" | b"(no value)" => true,
            b"null" => found.all(|(_, value)| value == b"(no value)" || value == b"null"),
            _ => merged.contains(setting) && found.all(|found| found == setting),
        }
    };
    ensure(meaning(&alone).iter().all(stands), "the strongest value stands")
}

pub fn no_secret_is_shown(case: &Case) -> Result<(), &'static str> {
    let mut shown = Vec::new();
    match case.generate() {
        Err(problems) => shown.extend(format!("{problems:?}").bytes()),
        Ok(generation) => {
            let explanation = generation.files[&case.file].explain(false);
            let changes = diff(&generation, &Generation::default());
            shown.extend(format!("{generation:?} {explanation:?} {changes:?}").bytes());
            shown.extend(explanation.text.iter().flat_map(|text| text.expose()));
            let claims = explanation
                .settings
                .iter()
                .flat_map(|setting| setting.losers.iter().chain([&setting.winner]));
            let values = claims.map(|claim| &claim.value).chain(changes.iter().map(|change| &change.old));
            shown
                .extend(values.flatten().filter(|value| !value.secret).flat_map(|value| value.text.expose()));
        }
    }
    // Shrinking can turn a value into a key.
    let is_key = |input: &Input| {
        !String::from_utf8_lossy(&input.content)
            .match_indices(MARK)
            .all(|(at, _)| input.content[..at].ends_with(b": "))
    };
    ensure(
        !String::from_utf8_lossy(&shown).contains(MARK) || case.layers.iter().any(is_key),
        "no secret is shown",
    )
}

/// Read alone, a keyed list has other names than where a policy replaced it or a Secret named its items.
pub fn the_output_parses_to_what_was_merged(case: &Case) -> Result<(), &'static str> {
    let is_plain = |input: &Input| input.kind == Kind::ConfigMap && input.weight >= 0;
    if has_option(case, "by:") && !case.layers.iter().all(is_plain) {
        return Ok(());
    }
    checks::the_output_parses_to_what_was_merged(case)
}
