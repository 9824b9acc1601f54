//! Small pieces of text as people type them: lists, switches, durations and near misses.

use std::fmt::{self, Display, Write};
use std::time::Duration;

/// The items of a list separated by commas or line ends, without stray spaces and blanks.
pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
}

/// Reads `true` or `false`, in any letter case.
pub fn switch(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" => Ok(true),
        "false" => Ok(false),
        _ => Err(format!("{text:?} is neither \"true\" nor \"false\"")),
    }
}

/// Reads a duration such as `500ms`, `30s`, `1.5h` or `1h30m`, of up to a century.
///
/// The bound lets callers add the result to an `Instant` without overflow.
pub fn duration(text: &str) -> Result<Duration, String> {
    const UNITS: [(&str, f64); 5] = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3_600.0), ("d", 86_400.0)];
    const CENTURY: f64 = 100.0 * 365.0 * 86_400.0;
    let unreadable =
        || format!("{text:?} is not a duration; write a number and a unit, as in 500ms, 30s or 2h");

    let lower = text.trim().to_ascii_lowercase();
    if lower == "0" {
        return Ok(Duration::ZERO);
    }
    let (mut rest, mut seconds) = (lower.as_str(), 0.0);
    loop {
        let (number, tail) =
            rest.split_at(rest.find(|c: char| c.is_ascii_alphabetic()).ok_or_else(unreadable)?);
        let number: f64 = number.trim().parse().ok().filter(|n| *n >= 0.0).ok_or_else(unreadable)?;
        let (scale, tail) = UNITS
            .iter()
            .find_map(|(unit, scale)| Some((scale, tail.strip_prefix(unit)?)))
            .ok_or_else(unreadable)?;
        seconds += number * scale;
        rest = tail;
        if seconds > CENTURY {
            return Err(format!("{text:?} is longer than the limit of 100 years"));
        } else if rest.is_empty() {
            return Ok(Duration::from_secs_f64(seconds));
        }
    }
}

/// The number of the line that opens or closes a Markdown code block round `text`.
pub fn markdown_fence(text: &[u8]) -> Option<usize> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let lines = || text.split(|byte| *byte == b'\n');
    let is_blank = |line: &&[u8]| line.trim_ascii().is_empty();
    if text.trim_ascii_start().starts_with(b"```") {
        Some(1 + lines().take_while(is_blank).count())
    } else {
        text.trim_ascii_end()
            .ends_with(b"\n```")
            .then(|| lines().count() - lines().rev().take_while(is_blank).count())
    }
}

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let tolerance = (word.len() / 3).clamp(1, 4);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= tolerance)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min()
        .map(|(_, candidate)| candidate)
}

/// Shows users' text with control characters escaped, so that it cannot forge a log line or drive a terminal.
#[derive(Debug, Clone, Copy)]
pub struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            _ if c.is_control() => write!(f, "{}", c.escape_default()),
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => write!(f, "{}", c.escape_unicode()),
            _ => f.write_char(c),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_forgives_spaces_blanks_and_line_ends() {
        assert_eq!(list(" a, b,,c\r\nd\n").collect::<Vec<_>>(), ["a", "b", "c", "d"]);
    }

    #[test]
    fn a_duration_needs_its_unit() {
        assert_eq!(duration("1h30m"), Ok(Duration::from_secs(5_400)));
        assert_eq!(duration(" 250MS "), Ok(Duration::from_millis(250)));
        assert_eq!(duration("0"), Ok(Duration::ZERO));
        for text in ["", "30", "s", "-1s", "1x", "1s2", "1e400s", "nans", "99999999d", "1sé"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn only_a_close_word_is_suggested() {
        assert_eq!(nearest("Wieght", ["mode", "weight"]), Some("weight"));
        assert_eq!(nearest("colour", ["mode", "weight"]), None);
    }

    #[test]
    fn control_characters_are_shown_not_obeyed() {
        assert_eq!(Escaped("a\nb\u{1b}[0mé").to_string(), "a\\nb\\u{1b}[0mé");
    }
}
