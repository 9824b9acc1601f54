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
    matches_up_to(pattern, text, &[], &mut 0)
}

/// Whether `pattern` matches all of `text`, or all of it before one of `ends`. Adds its work to `steps`.
pub(crate) fn matches_up_to(pattern: &str, text: &str, ends: &[char], steps: &mut usize) -> bool {
    let (mut pattern, mut text) = (pattern.chars(), text.chars());
    // On a mismatch, only the latest `*` has to match one more character.
    let mut star = None;
    loop {
        let before = text.clone();
        *steps += 1;
        match (pattern.next(), text.next()) {
            (None, found) if found.is_none_or(|found| ends.contains(&found)) => return true,
            (Some('*'), _) => {
                text = before;
                star = Some((pattern.clone(), text.clone()));
            }
            (Some(wanted), Some(found)) if wanted == found || wanted == '?' => {}
            _ => {
                let Some((after_star, taken)) = &mut star else { return false };
                if taken.next().is_none() {
                    return false;
                }
                (pattern, text) = (after_star.clone(), taken.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_pattern_covers_the_whole_text() {
        for (pattern, text) in
            [("*", ""), ("bar", "bar"), ("a*b*c", "abxbc"), ("?é", "éé"), ("x[*].y", "x[a].y")]
        {
            assert!(matches(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("bar", "foobarbaz"), ("a*b", "abc"), ("?", ""), ("[ab]", "a"), ("", "a")] {
            assert!(!matches(pattern, text), "{pattern} {text}");
        }
    }
}
