//! From bytes as editors and shells save them to text.

/// UTF-8, or the UTF-16 that PowerShell's `>` writes, without byte-order marks.
///
/// The error is the line on which the bytes stop being text.
pub(super) fn decode(bytes: &[u8]) -> Result<String, usize> {
    let text = match bytes {
        // A manifest begins with an ASCII character, which gives the byte order away even without a mark.
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => match str::from_utf8(bytes) {
            Ok(text) => text.to_owned(),
            Err(_) => return Err(last_line(bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()))),
        },
    };
    // YAML parsers take a NUL for the end of the input, and would drop the rest in silence.
    if let Some((before, _)) = text.split_once('\0') {
        return Err(last_line(before));
    }
    // Files joined with `cat` have a mark each.
    let text = text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
    Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, usize> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| last_line(&text))?);
    }
    if odd.is_empty() { Ok(text) } else { Err(last_line(&text)) }
}

fn last_line(text: &str) -> usize {
    text.matches('\n').count() + 1
}
