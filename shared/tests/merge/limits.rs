//! Input past a limit is refused, with the limit named.

use laminate_merge::generation::{Generation, Limits};
use laminate_merge::memory::DEFAULT_LIMIT;
use laminate_model::{Content, Kind, Reason};

use crate::support::{Stack, generate, lines, object, read, yaml};

#[track_caller]
fn is_refused(stack: &Stack, limit: &str) {
    let refusal = stack.refusal();
    assert!(refusal.starts_with("limit: ") && refusal.contains(limit), "{refusal}");
}

fn nested(open: &str, inside: &str, close: &str, depth: usize) -> String {
    format!("{}{inside}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn nesting_stops_at_a_hundred_levels() {
    for (file, open, close) in
        [("a.json", "{\"a\":", "}"), ("a.json", "[", "]"), ("a.yaml", "{a: ", "}"), ("a.yaml", "- ", "")]
    {
        let stack = |depth| {
            Stack::of(file)
                .layer(1, nested(open, "1", close, depth))
                .layer(0, nested(open, "2", close, depth))
        };
        assert!(stack(100).text().contains('2'));
        is_refused(&stack(101), "100 levels");
        is_refused(&stack(50_000), "100 levels");
    }
    is_refused(&Stack::of("a.properties").layer(1, format!("a{}=1", "[0]".repeat(50_000))), "100 levels");
    for toml in [format!("a = {}", nested("[", "", "]", 50_000)), format!("{}a = 1", "a.".repeat(50_000))] {
        is_refused(&Stack::of("a.toml").layer(1, toml), "80 levels");
    }
    let dotted = format!("{{{}a = ", "a.".repeat(70));
    is_refused(&Stack::of("a.toml").layer(1, format!("a = {}", nested(&dotted, "1", "}", 70))), "levels");
}

#[test]
fn neither_aliases_nor_layers_can_add_up_to_more_levels() {
    let deep = |inside| nested("{a: ", inside, "}", 60);
    is_refused(&yaml().layer(1, format!("a: &x {}\nb: {}\n", deep("1"), deep("*x"))), "100 levels");
    is_refused(
        &yaml().layer(1, deep("{}")).layer(0, format!("{}a: {}", "a.".repeat(59), deep("1"))),
        "100 levels",
    );
}

#[test]
fn aliases_that_expand_past_the_file_limit_are_refused_even_in_a_lone_file() {
    let levels =
        (1..30).map(|level| format!("l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(9)));
    is_refused(&yaml().layer(1, format!("l0: &l0 x\n{}", levels.collect::<String>())), "16 MiB");
}

#[test]
fn a_file_is_bounded_however_it_is_made() {
    let nine = vec![b'x'; 9 << 20];
    is_refused(&Stack::of("blob").layer(1, nine.repeat(2)), "16 MiB");
    is_refused(&Stack::of("blob").layer(1, &nine).layer(0, &nine).options("format: concat"), "16 MiB");
    let documents = yaml().layer(1, "---\na: 1\n".repeat(2_000)).options("documents: all");
    is_refused(&documents.layer(0, format!("a: {}", "x".repeat(10_000))), "16 MiB");
}

#[test]
fn a_generation_is_bounded_in_bytes_and_in_layers() {
    let content = Content::from(vec![0; 1 << 20]);
    let layers = |count: usize, content: &Content| {
        let layer = |index| {
            read(
                object(Kind::Secret, &format!("l{index}"), 0)
                    .with_file(&format!("f{index}"), content.clone()),
            )
        };
        generate(&(0..count).map(layer).collect::<Vec<_>>())
    };
    assert_eq!(layers(64, &content).unwrap().bytes(), 64 << 20);
    assert!(lines(&layers(65, &content).unwrap_err()).contains("limit of 64 MiB"));
    assert_eq!(layers(2_000, &Content::default()).unwrap().files.len(), 2_000);
    assert!(lines(&layers(2_001, &Content::default()).unwrap_err()).contains("limit of 2000"));
}

#[test]
fn a_huge_key_is_cut_short_in_a_settings_name() {
    let layer = |value: u8| format!("{{\"{}\": {{\"a\": {value}}}}}", "é".repeat(100_000));
    assert!(Stack::of("a.json").layer(1, layer(1)).layer(1, layer(2)).refusal().len() < 2_000);
}

/// The first error for one file, under the default memory limit.
fn reason_of(file: &str, text: &str) -> Option<Reason> {
    let layers = Stack::of(file).layer(1, text).layers();
    let merged = laminate_merge::generate(&layers, Limits::of(DEFAULT_LIMIT), &Generation::default());
    merged.err().map(|problems| problems[0].reason)
}

fn each(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

#[test]
fn a_toml_table_counts_as_work_only_if_it_is_opened_after_later_ones() {
    let (child, parent) = (|n| format!("[l.k{n}.a]\n"), |n| format!("[ l . 'k{n}' ]\n"));
    let (children, parents) = (each(5_000, child), each(5_000, parent));
    for (text, reason) in [
        (each(5_000, |n| child(n) + &parent(n)), None),
        (format!("[[l]]\n{parents}[[l]]\n{parents}"), None),
        (format!("{children}{parents}"), Some(Reason::Limit)),
        (format!("[[l]]\n{parents}[[l]]\n{children}{parents}"), Some(Reason::Limit)),
        (format!("{children}[[l]]\n{parents}"), Some(Reason::Limit)),
        (format!("{children}{}", each(5_000, |n| format!("[x\n[[l.k{n}]]\n"))), Some(Reason::Limit)),
    ] {
        assert_eq!(reason_of("a.toml", &text), reason, "…{}", &text[text.len() - 40..]);
    }
}

#[test]
fn the_tables_of_invalid_toml_are_counted_too() {
    let dots = ".a".repeat(70);
    for text in [
        format!("x=1 [\n{}", each(2_000, |n| format!("[k{n}{dots}]\n"))),
        each(2_000, |n| format!("k{n}{dots}.'''x'''=1\n")),
        each(2_000, |n| format!("k{n}{dots}. ${{A}}=1\n")),
    ] {
        assert_eq!(reason_of("a.toml", &text), Some(Reason::Limit), "{}", &text[..40]);
    }
}

#[test]
fn the_empty_segments_of_a_policys_keys_count_as_work() {
    let outcome = |segment: &str| {
        let keys = format!("{{{}\"z\":1}}", each(100, |n| format!("\"{}k{n}\":1,", segment.repeat(7))));
        let layer = |name, weight, text: &str| {
            let files = (0..25).map(|n| format!("{n}.json"));
            read(
                files.fold(object(Kind::ConfigMap, name, weight), |layer, file| layer.with_file(&file, text)),
            )
        };
        let layers = [layer("team", 1, "{\"y\":1}"), layer("policy", -1, &keys)];
        laminate_merge::generate(&layers, Limits::of(16 << 20), &Generation::default())
            .map_err(|problems| lines(&problems))
    };
    outcome("a.").unwrap();
    assert!(outcome(".").unwrap_err().contains("more work"));
}
