//! The constants that Python writes and JSON lacks.

use std::borrow::Cow;

/// Each, and what stands for it.
pub const CONSTANTS: [(&[u8], &[u8]); 3] =
    [(b"NaN", b"null"), (b"Infinity", b"\"Infinity\""), (b"-Infinity", b"\"-Infinity\"")];

/// Replaces the constants. `NaN` is a missing value, as `null` is.
pub fn standard_json(json: &[u8]) -> Cow<'_, [u8]> {
    let (mut standard, mut copied, mut at, mut in_string) = (Vec::new(), 0, 0, false);
    while let Some(&byte) = json.get(at) {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => at += 1,
            b'N' | b'I' | b'-' if !in_string => {
                if let Some((old, new)) =
                    CONSTANTS.iter().find(|(old, _)| json[at..].starts_with(old))
                {
                    standard.extend([&json[copied..at], new].concat());
                    copied = at + old.len();
                    at = copied - 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    if copied == 0 { json.into() } else { [&standard, &json[copied..]].concat().into() }
}
