//! Which unquoted words YAML reads as numbers, booleans or dates, and how to quote a string.

/// Whether a reader of YAML 1.1 or 1.2 would take `text`, unquoted, for something other than a string.
pub(crate) fn looks_typed(text: &str) -> bool {
    match text {
        "" | "~" | "null" | "Null" | "NULL" | "=" | "<<" | "y" | "Y" | "n" | "N" => true,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true,
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => true,
        _ => {
            let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
            unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.')
                && (is_number(unsigned) || is_timestamp(text))
        }
    }
}

fn is_digits(text: &str, radix: u32) -> bool {
    text.chars().all(|c| c.is_digit(radix) || c == '_')
}

fn is_number(text: &str) -> bool {
    if matches!(text, ".inf" | ".Inf" | ".INF" | ".nan" | ".NaN" | ".NAN") {
        return true;
    }
    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2)] {
        if let Some(digits) = text.strip_prefix(prefix) {
            return !digits.is_empty() && is_digits(digits, radix);
        }
    }
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent = exponent.strip_prefix(['-', '+']).unwrap_or(exponent);
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    // YAML 1.1 counts in sixties too: `22:22` is 1342.
    let mut places = whole.split(':');
    mantissa != "."
        && places.next().is_some_and(|first| is_digits(first, 10))
        && places.all(|place| place.len() <= 2 && place.parse::<u8>().is_ok_and(|place| place < 60))
        && is_digits(fraction, 10)
        && !exponent.is_empty()
        && is_digits(exponent, 10)
}

fn is_timestamp(text: &str) -> bool {
    let (date, time) = text.split_once(['T', 't', ' ', '\t']).unwrap_or((text, ":"));
    let mut parts = date.split('-');
    let mut next_has = |lengths: &[usize]| {
        parts.next().is_some_and(|part| lengths.contains(&part.len()) && is_digits(part, 10))
    };
    next_has(&[4])
        && next_has(&[1, 2])
        && next_has(&[1, 2])
        && parts.next().is_none()
        && time.contains(':')
        && time.chars().all(|c| c.is_ascii_digit() || ":.+-Zz \t".contains(c))
}

/// `text` in double quotes on one line, with escapes that JSON, YAML and TOML all read alike.
pub(crate) fn quote(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 2);
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\t' => out.push_str("\\t"),
            _ if c.is_control()
                || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') =>
            {
                out.push_str("\\u");
                out.extend(
                    [12, 8, 4, 0]
                        .into_iter()
                        .filter_map(|shift| char::from_digit(u32::from(c) >> shift & 15, 16)),
                );
            }
            _ => out.push(c),
        }
    }
    out.push('"');
    out
}

#[cfg(test)]
mod tests {
    use super::looks_typed;

    #[test]
    fn a_word_is_typed_if_either_version_of_yaml_says_so() {
        let typed = "no Y ~ 80 -1 0755 0o7 0xFF 0b1 1_000 1.10 .5 1. 1e3 -.inf 22:22 1:30.5 2024-03-10 2001-12-14t21:59:43Z";
        for text in typed.split(' ').chain(["2001-12-14 21:59:43.10 -5"]) {
            assert!(looks_typed(text), "{text}");
        }
        for text in
            "warn nO 40mb 60s 10.0.0.1 1.2.3 80:80 0xZ 1e . - 95% 2024-03 2024-03-10-beta .env".split(' ')
        {
            assert!(!looks_typed(text), "{text}");
        }
    }
}
