//! An unquoted `${NAME}`, which an app replaces before it parses the file.

/// The length of the variable that `text` begins with. Its default can hold nothing that would end a value.
pub(super) fn length(text: &str) -> Option<usize> {
    let inside = text.strip_prefix("${")?;
    let rest = inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_:.-/?=+@".contains(c));
    (rest.len() < inside.len() && rest.starts_with('}')).then(|| text.len() - rest.len() + 1)
}
