//! What type a scalar has to a schema. Where readers disagree it has two, and must pass as both.

use serde_json::Value as Json;

use super::subschemas::Subschemas;
use crate::format::Format;
use crate::tree::{Node, Value};

/// As most readers take it, and as others do.
pub(super) fn read(node: &Node<'_>, format: Format, asked: &Subschemas<'_>) -> [Json; 2] {
    let both = |json: Json| [json.clone(), json];
    match node.value {
        _ if node.tag.is_some_and(|tag| *tag == "!!str") => {
            both(node.scalar().unwrap_or(node.written).into())
        }
        Value::Typed(text) if format.plain() == Format::Yaml => [as_yaml_1_2(text), as_yaml_1_1(text)],
        // JSON's and TOML's.
        Value::Typed(text) => {
            both(boolean(text).or_else(|| number(&text.replace('_', ""), 10)).unwrap_or(text.into()))
        }
        Value::Untyped(text) if format.plain() == Format::Properties => {
            [untyped(text, 10, asked), untyped(text.trim_end(), 8, asked)]
        }
        Value::Untyped(text) => {
            [untyped(unquoted(text), 10, asked), untyped(unquoted(before_comment(text)), 8, asked)]
        }
        Value::Bare if format.dialect().is_line_based => both("".into()),
        _ => both(node.scalar().into()),
    }
}

pub(super) fn as_yaml_1_2(text: &str) -> Json {
    let is_number = !text.contains('_') && !text.trim_start_matches(['-', '+']).starts_with("0b");
    boolean(text).or_else(|| number(text, 10).filter(|_| is_number)).unwrap_or(text.into())
}

fn as_yaml_1_1(text: &str) -> Json {
    let digits = text.replace('_', "");
    let unsigned = digits.trim_start_matches(['-', '+']);
    // A float has a dot, and its exponent a sign.
    let is_float =
        |(mantissa, exponent): (&str, &str)| mantissa.contains('.') && exponent.starts_with(['-', '+']);
    let number = match unsigned.split_once(['e', 'E']).filter(|_| !unsigned.starts_with("0x")) {
        Some(parts) if !is_float(parts) => None,
        _ if unsigned.starts_with("0o") => None,
        _ if unsigned.contains(':') => {
            let sum =
                unsigned.split(':').try_fold(0.0, |sum, place| Some(sum * 60.0 + place.parse::<f64>().ok()?));
            sum.map(|sum| finite(if digits.starts_with('-') { -sum } else { sum }))
        }
        _ => number(&digits, 8),
    };
    let switch = word(text).or(matches!(text, "y" | "Y" | "n" | "N").then(|| text.eq_ignore_ascii_case("y")));
    switch.map(Json::from).or(number).unwrap_or(text.into())
}

/// Text, unless the schema asks for a number or a boolean there, and the text is one.
fn untyped(text: &str, after_zero: u32, asked: &Subschemas<'_>) -> Json {
    let number = || number(text, after_zero).filter(|_| asked.asks_for_number());
    let switch =
        || word(text).or(matches!(text, "0" | "1").then(|| text == "1")).filter(|_| asked.asks_for_boolean());
    number().or_else(|| switch().map(Json::from)).unwrap_or(text.into())
}

fn boolean(text: &str) -> Option<Json> {
    text.to_ascii_lowercase().parse::<bool>().ok().map(Json::from)
}

fn word(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    is_among(["true", "yes", "on"]).then_some(true).or(is_among(["false", "no", "off"]).then_some(false))
}

/// `after_zero` is the radix of a whole number with a leading zero. JSON has no infinity, so that is the largest number.
fn number(text: &str, after_zero: u32) -> Option<Json> {
    let (sign, unsigned) =
        text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest));
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ if unsigned.starts_with('0') && unsigned.bytes().all(|byte| byte.is_ascii_digit()) => {
            (after_zero, unsigned)
        }
        _ => (10, unsigned),
    };
    let whole = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
    match whole.and_then(|whole| serde_json::Number::from_i128(sign * i128::from(whole))) {
        Some(number) => Some(number.into()),
        None if matches!(unsigned, ".inf" | ".Inf" | ".INF" | "inf") => {
            Some(finite(sign as f64 * f64::INFINITY))
        }
        None if radix == 10 && unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') => {
            text.parse().ok().map(finite)
        }
        None => None,
    }
}

fn finite(number: f64) -> Json {
    number.clamp(f64::MIN, f64::MAX).into()
}

fn unquoted(text: &str) -> &str {
    let inside =
        |quote: &str| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inside| !inside.contains(quote));
    ["\"\"\"", "\"", "'", "`"].into_iter().find_map(inside).unwrap_or(text)
}

fn before_comment(text: &str) -> &str {
    let quote = text.chars().next().filter(|c| "\"'`".contains(*c));
    let closed = quote.and_then(|quote| Some(2 + text.get(1..)?.find(quote)?)).unwrap_or(0);
    let comment = text.get(closed..).and_then(|rest| rest.find(['#', ';']));
    comment.and_then(|at| text.get(..closed + at)).unwrap_or(text).trim_end()
}
