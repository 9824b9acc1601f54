//! From bytes as editors and shells save them to text.

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

/// UTF-8, or the UTF-16 that PowerShell's `>` writes, without byte-order marks.
///
/// The error is the line on which the bytes stop being text.
pub(super) fn decode(bytes: &[u8]) -> Result<String, usize> {
    // A manifest begins with an ASCII character, which gives the byte order away even without a mark.
    let unmarked = match bytes {
        [1..=0x7f, 0, ..] => UTF_16LE,
        [0, 1..=0x7f, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, _, is_damaged) = unmarked.decode(bytes);
    // YAML parsers take a NUL for the end of the input, and would drop the rest in silence.
    if let Some((before, _)) =
        text.split_once(|c: char| c == '\0' || is_damaged && c == char::REPLACEMENT_CHARACTER)
    {
        return Err(before.matches('\n').count() + 1);
    }
    // Files joined with `cat` have a mark each.
    let text = text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
    Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}
