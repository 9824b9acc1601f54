//! Backslash escapes, which JSON and Java properties nearly share.

/// `None` if a `\u` lacks its four digits. Java has no `\b`, and drops the backslash before any other character.
pub(super) fn unescape(text: &str, has_backspace: bool) -> Option<String> {
    let mut units: Vec<u16> = Vec::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let c = match (c, if c == '\\' { chars.next() } else { None }) {
            (_, Some('u')) => {
                let unit = (0..4).try_fold(0, |unit, _| Some(unit * 16 + chars.next()?.to_digit(16)?))?;
                units.push(u16::try_from(unit).ok()?);
                continue;
            }
            (_, Some('b')) if has_backspace => '\u{8}',
            (_, Some('f')) => '\u{c}',
            (_, Some('n')) => '\n',
            (_, Some('r')) => '\r',
            (_, Some('t')) => '\t',
            (_, Some(other)) | (other, None) => other,
        };
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    let mut out = String::with_capacity(text.len());
    for decoded in char::decode_utf16(units) {
        match decoded {
            Ok(c) => out.push(c),
            // Both formats allow half a surrogate pair. Its number keeps two such strings apart.
            Err(half) => out.push_str(&format!("\u{fffd}{:x}", half.unpaired_surrogate())),
        }
    }
    Some(out)
}
