//! Writes JSON as YAML that means the same under YAML 1.1, which kubectl reads, and under 1.2.

use serde_json::Value;

/// Words that one of the two versions reads as something other than text.
const RESERVED: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

/// One document, with no `---` line. Its depth is bounded by the reader's.
pub(crate) fn to_yaml(value: &Value) -> String {
    let mut out = String::new();
    node(value, 0, &mut out);
    out
}

/// Continues the current line, and ends on a line end. Further lines get `indent` spaces.
fn node(value: &Value, indent: usize, out: &mut String) {
    let margin = |index: usize| " ".repeat(if index == 0 { 0 } else { indent });
    match value {
        Value::Object(map) if !map.is_empty() => {
            for (index, (key, value)) in map.iter().enumerate() {
                let nested = value.as_object().is_some_and(|map| !map.is_empty())
                    || value.as_array().is_some_and(|list| !list.is_empty());
                let gap = if nested { format!("\n{}", " ".repeat(indent + 2)) } else { " ".to_owned() };
                out.extend([margin(index), inline(key), ":".to_owned(), gap]);
                node(value, indent + 2, out);
            }
        }
        Value::Array(list) if !list.is_empty() => {
            for (index, item) in list.iter().enumerate() {
                out.extend([&margin(index), "- "]);
                node(item, indent + 2, out);
            }
        }
        Value::String(text) if indent > 0 && fits_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            text.lines().for_each(|line| out.extend([&margin(line.len()), line, "\n"]));
        }
        Value::String(text) => out.extend([&inline(text), "\n"]),
        other => out.extend([&other.to_string(), "\n"]),
    }
}

/// What YAML takes for a line end, or does not allow unescaped.
fn is_special(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn fits_block(text: &str) -> bool {
    let body = text.strip_suffix('\n').unwrap_or(text);
    text.contains('\n')
        && !body.is_empty()
        && body.trim() == body
        && !text.contains(|c| c != '\n' && is_special(c))
}

fn inline(text: &str) -> String {
    let quantity =
        ["m", "Mi", "Gi"].iter().filter_map(|unit| text.strip_suffix(unit)).any(|n| n.parse::<u32>().is_ok());
    let word =
        text.strip_prefix("--").unwrap_or(text).starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:=@,".contains(c))
            && !text.ends_with(':')
            && !RESERVED.iter().any(|word| word.eq_ignore_ascii_case(text));
    if quantity || word {
        return text.to_owned();
    }
    let escape = |c: char| if is_special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    Value::from(text).to_string().chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;
    use crate::manifest;

    fn text() -> impl Strategy<Value = String> {
        let pieces = [
            "no", "Y", "~", "0755", "1e3", "5m", "22:22", "a", "--", "-", ":", " ", "\n", "\r", "\t", "#",
            "'", "\"", "\\", "é", "\u{85}", "\u{2028}", "\u{7f}", "---", "|", "*", "😀",
        ];
        prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..5).prop_map(|pieces| pieces.concat())
    }

    fn value() -> impl Strategy<Value = Value> {
        let others = prop::sample::select(vec![json!(null), json!(true), json!(420), json!(-1.5)]);
        prop_oneof![4 => text().prop_map(Value::from), 1 => others].prop_recursive(3, 16, 3, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..3).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 1_000, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn what_is_written_reads_back_the_same(value in value()) {
            let document = json!({"spec": value});
            let read = manifest::read("test", to_yaml(&document).as_bytes()).unwrap();
            prop_assert_eq!(&read[0].value, &document);
        }
    }
}
