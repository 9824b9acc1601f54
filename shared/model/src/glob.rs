//! Whole-text wildcards, for namespaces, files and settings.
//!
//! `*` is any run of characters, dots and slashes too, and `?` is any one. Nothing else is special:
//! brackets occur in settings such as `scrape_configs[node]`. That is also why this is not `globset`,
//! which would add a regular-expression engine to every pod besides.

/// Whether `pattern` holds a wildcard.
pub fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}

/// Whether `pattern` matches all of `text`. Takes at most the product of their lengths.
pub fn matches(pattern: &str, text: &str) -> bool {
    matches_up_to(pattern, text, &[], &mut 0, usize::MAX)
}

/// Whether `pattern` matches all of `text`, or all of it before one of `ends`. Adds its work to `steps`, and gives up
/// once they are past `most`.
pub fn matches_up_to(pattern: &str, text: &str, ends: &[u8], steps: &mut usize, most: usize) -> bool {
    let (wanted, found) = (pattern.as_bytes(), text.as_bytes());
    // On a mismatch, only the latest `*` has to match one more byte.
    let (mut in_pattern, mut in_text, mut star) = (0, 0, None);
    loop {
        *steps += 2;
        (in_pattern, in_text) = match (wanted.get(in_pattern), found.get(in_text)) {
            (None, next) if next.is_none_or(|next| ends.contains(next)) => return true,
            (Some(b'*'), _) => *star.insert((in_pattern + 1, in_text)),
            (Some(b'?'), Some(_)) => (in_pattern + 1, text.ceil_char_boundary(in_text + 1)),
            (Some(one), Some(other)) if one == other => (in_pattern + 1, in_text + 1),
            _ => match star {
                Some((after_star, taken)) if taken < found.len() && *steps <= most => {
                    *star.insert((after_star, taken + 1))
                }
                _ => return false,
            },
        };
    }
}

#[cfg(test)]
mod tests {
    use super::{matches, matches_up_to};

    #[test]
    fn one_match_stops_soon_after_its_steps_are_used_up() {
        let (pattern, text, mut steps) = (format!("*{}z", "a".repeat(100)), "a".repeat(10_000) + "z", 0);
        assert!(matches(&pattern, &text));
        assert!(!matches_up_to(&pattern, &text, &[], &mut steps, 5_000));
        assert!((5_001..=5_000 + 2 * pattern.len()).contains(&steps), "{steps}");
    }

    #[test]
    fn a_pattern_covers_the_whole_text() {
        for (pattern, text) in
            [("*", ""), ("bar", "bar"), ("a*b*c", "abxbc"), ("?é", "éé"), ("*??", "€€"), ("x[*].y", "x[a].y")]
        {
            assert!(matches(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in
            [("bar", "foobarbaz"), ("a*b", "abc"), ("?", ""), ("*??", "€"), ("[ab]", "a"), ("", "a")]
        {
            assert!(!matches(pattern, text), "{pattern} {text}");
        }
    }
}
