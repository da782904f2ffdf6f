//! Decoding the text of a valid JSON string. A document has an escape on every line, and serde_json
//! mispredicts a branch at each.

use crate::blocks::{Block, LEN};

/// What the byte after a backslash stands for, or 0 if the two are not a whole escape.
const MEANINGS: [u8; 256] = {
    let (mut meanings, escapes, mut index) = ([0; 256], b"\"\"\\\\//b\x08f\x0cn\nr\rt\t", 0);
    while index < escapes.len() {
        meanings[escapes[index] as usize] = escapes[index + 1];
        index += 2;
    }
    meanings
};

/// Puts in `plain` what `text` stands for, unless it has half of a surrogate pair.
pub fn unescape(text: &[u8], plain: &mut Vec<u8>) -> Option<()> {
    // No escape is shorter than its meaning.
    plain.resize(text.len() + LEN + 1, 0);
    let (mut at, mut len) = (0, 0);
    while at < text.len() {
        let rest = &text[at..];
        let taken = match rest.first_chunk::<LEN>() {
            Some(block) => {
                plain[len..len + LEN].copy_from_slice(block);
                LEN
            }
            None => {
                plain[len..len + rest.len()].copy_from_slice(rest);
                rest.len()
            }
        };
        let escapes = Block::at(text, at).matching(|byte| byte == b'\\');
        let (run, has_escape) = ((escapes | 1 << taken).trailing_zeros() as usize, escapes != 0);
        let meaning = MEANINGS[usize::from(rest.get(run + 1).copied().unwrap_or(0))];
        (at, len) = (at + run, len + run);
        if (meaning | u8::from(!has_escape)) == 0 {
            let char = numbered(&text[at..])?;
            len += char.encode_utf8(&mut plain[len..]).len();
            at += 6 * char.len_utf16();
        } else {
            plain[len] = meaning;
            (at, len) = (at + 2 * usize::from(has_escape), len + usize::from(has_escape));
        }
    }
    plain.truncate(len);
    Some(())
}

/// The character of the one or two `\u` escapes that a text starts with.
fn numbered(text: &[u8]) -> Option<char> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
    };
    let first = unit(0)?;
    char::from_u32(first)
        .or_else(|| char::decode_utf16([first as u16, unit(6)? as u16]).next()?.ok())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_string_means_what_it_does_to_serde_json() {
        let pieces = r#"a|é|u|some more than sixteen letters|\\|\"|\/|\b|\f|\n|\r|\t|\u0000|\u00E9|\u6f22|\ud83d\ude00|\ud83d|\ude00"#;
        let (pieces, mut random) = (Vec::from_iter(pieces.split('|')), fastrand::Rng::with_seed(1));
        let (mut plain, mut decoded) = (Vec::new(), 0);
        for _ in 0..20_000 {
            let text = String::from_iter(
                (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]),
            );
            let theirs = serde_json::from_str::<String>(&format!("\"{text}\"")).ok();
            let ours = super::unescape(text.as_bytes(), &mut plain).map(|()| &plain[..]);
            assert_eq!(ours, theirs.as_ref().map(String::as_bytes), "{text}");
            decoded += usize::from(ours.is_some());
        }
        assert!(decoded > 5000);
    }
}
