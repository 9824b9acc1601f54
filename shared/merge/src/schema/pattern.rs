//! What a regular expression costs, told from its text.

/// The states of one repeat of a character or a class.
const STATES: usize = 4;
const MOST_STATES: usize = 4_096;
/// What a class of Unicode counts as.
const CLASS: usize = 200;

/// Each count in braces, and whether it repeats one character.
fn counts(pattern: &str) -> impl Iterator<Item = (usize, bool)> {
    pattern.split('{').zip(pattern.split('{').skip(1)).map(|(before, after)| {
        let numbers = after.split('}').next().unwrap_or_default().split(',');
        let most = numbers.filter_map(|count| count.trim().parse::<usize>().ok()).max();
        let is_character = before.ends_with(|c: char| c == ']' || c == '.' || c.is_ascii_alphanumeric());
        most.map_or((CLASS, false), |most| (most.max(1), is_character))
    })
}

/// About how many states `pattern` has: a count in braces, or a class of Unicode, multiplies them.
pub(super) fn size(pattern: &str) -> usize {
    pattern.len()
        + counts(pattern).map(|(count, _)| count).fold(STATES, usize::saturating_mul).min(MOST_STATES)
}

/// The most steps to match a text of `length`, which reaches no more repeats of a character than it has bytes.
pub(super) fn steps(pattern: &str, length: usize) -> usize {
    let (mut reached, mut times) = (pattern.len(), 1_usize);
    for (count, is_character) in counts(pattern) {
        match is_character {
            true => reached = reached.saturating_add(STATES * count.min(length)),
            false => times = times.saturating_mul(count),
        }
    }
    length.saturating_mul(reached.saturating_mul(times).min(size(pattern)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_text_pays_for_a_count_only_where_it_can_reach_every_repeat() {
        assert_eq!(steps("^[a-z]{1,253}$", 10), 10 * (14 + 40));
        assert_eq!(steps("a{1,60}b{1,60}", 10), 10 * (14 + 80));
        for pattern in ["(a?){1,253}", "a?{253}", r"\p{L}+"] {
            assert_eq!(steps(pattern, 10), 10 * size(pattern), "{pattern}");
        }
        assert_eq!(steps("^[a-z]{1,253}$", 1_000), 1_000 * size("^[a-z]{1,253}$"));
    }
}
