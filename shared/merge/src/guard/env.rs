//! `.env` files, whose readers disagree on where a quoted value ends.

use std::collections::HashMap;

use super::{At, Guard, trim, trim_start};
use crate::tree::Node;

/// JavaScript ends a line at the first two, and C a file at the third.
const UNSEEN: [char; 3] = ['\u{2028}', '\u{2029}', '\0'];

pub(super) fn check(guard: &Guard<'_>, root: &Node<'_>) {
    let named: HashMap<&str, &Node<'_>> =
        guard.policies.iter().flat_map(|root| root.children()).map(|entry| (entry.key.name, entry)).collect();
    let check_comments = |comments: &str, at: At| {
        if guard.is_weighted(at.layer) && comments.contains(UNSEEN) {
            guard.refuse(
                at,
                None,
                "a comment here has a character at which some readers end the line",
                "remove it",
            );
        }
    };
    check_comments(root.notes.after, At::value(root));
    for entry in root.children() {
        check_comments(entry.notes.before, At::line(entry));
        if !guard.is_weighted(entry.layer) {
            continue;
        }
        let (at, value) = (At::value(entry), trim_start(entry.written));
        let Some((inside, rest)) = quoted(value) else {
            let message =
                "some readers find no end to this value's quotes, and take the policy's lines for more of it";
            guard.refuse(at, None, message, "close the quotes, with no backslash before the last");
            continue;
        };
        // Readers agree on a value in one pair of quotes that ends its line. Those that know no quotes see every line.
        let is_agreed = !rest.contains('\n')
            && (trim(rest).is_empty()
                || trim(rest).starts_with('#')
                || !inside.contains(['\n', UNSEEN[0], UNSEEN[1]]));
        if !is_agreed || rest.contains(UNSEEN) || inside.contains('\0') {
            let message =
                "readers disagree on where this value ends, so some would take the rest for settings";
            guard.refuse(at, None, message, "put the whole value in one pair of quotes");
        } else if let Some(policy) = inside.split('\n').skip(1).find_map(|line| named.get(assigned(line)?)) {
            let message =
                "a line within this value sets the policy's variable, for readers that go line by line";
            guard.refuse(
                at,
                Some(policy),
                message,
                "write the value on one line, with `\\n` for its line ends",
            );
        }
    }
}

/// What is inside the quotes that `value` begins with, and what follows them. As in dotenv, any backslash escapes a quote.
fn quoted(value: &str) -> Option<(&str, &str)> {
    let Some(quote) = value.chars().next().filter(|c| "\"'`".contains(*c)) else { return Some(("", value)) };
    let inside = value.get(1..)?;
    let (end, _) = inside
        .match_indices(quote)
        .find(|(at, _)| !inside.get(..*at).is_some_and(|before| before.ends_with('\\')))?;
    Some((inside.get(..end)?, inside.get(end + 1..)?))
}

fn assigned(line: &str) -> Option<&str> {
    let name = trim(line.split_once('=')?.0);
    Some(name.strip_prefix("export").filter(|rest| trim_start(rest) != *rest).map_or(name, trim_start))
}
