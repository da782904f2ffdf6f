//! A record without the escapes that it was written with, and the way back to its own offsets.
//!
//! A record that is searched is read both as it stands and without them, since `\n` may as well be part of a
//! Windows path.

use super::url::unescape;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Escapes {
    /// Those of JSON and of terminals.
    Text,
    /// Those, and HTML's, and the lengths that Windows' DNS server writes for dots.
    Markup,
    /// Those, and a URL's.
    All,
}

pub(super) struct Unescaped {
    pub(super) text: Vec<u8>,
    /// Where each escape ends, in this text and in the record, and whether it stands for anything.
    ends: Vec<(usize, usize, bool)>,
}

impl Unescaped {
    /// `None` if the record has no escapes.
    #[inline]
    pub(super) fn of(record: &[u8], escapes: Escapes) -> Option<Self> {
        let has_lengths = escapes != Escapes::Text && record.trim_ascii_end().ends_with(b"(0)");
        let is_suspect = has_lengths
            || memchr::memchr2(b'\\', 0x1b, record).is_some()
            || escapes != Escapes::Text && memchr::memchr2(b'%', b'&', record).is_some();
        if is_suspect { Self::decode(record, escapes, has_lengths) } else { None }
    }

    #[inline(never)]
    fn decode(record: &[u8], escapes: Escapes, has_lengths: bool) -> Option<Self> {
        let (mut text, mut ends, mut done, mut at) = (Vec::new(), Vec::new(), 0, 0);
        let is_mark = |byte: &u8| matches!(byte, b'\\' | 0x1b | b'%' | b'&' | b'(');
        while let Some(skipped) = record[at..].iter().position(is_mark) {
            at += skipped;
            let (rest, mut buffer) = (&record[at..], [0; 4]);
            let meaning = match rest[0] {
                b'%' if escapes == Escapes::All => unescape(rest).map(|byte| {
                    buffer[0] = byte;
                    (&buffer[..1], 3)
                }),
                b'(' if has_lengths => label_length(rest).map(|len| (&b"."[..], len)),
                b'&' if escapes != Escapes::Text => {
                    entity(rest).map(|(char, len)| (char.encode_utf8(&mut buffer).as_bytes(), len))
                }
                _ => colour(rest).map(|len| (&b""[..], len)).or_else(|| {
                    backslash(rest)
                        .map(|(char, len)| (char.encode_utf8(&mut buffer).as_bytes(), len))
                }),
            };
            let Some((meaning, len)) = meaning else {
                at += 1;
                continue;
            };
            text.extend_from_slice(&record[done..at]);
            text.extend_from_slice(meaning);
            (at, done) = (at + len, at + len);
            ends.push((text.len(), done, !meaning.is_empty()));
        }
        (done > 0).then(|| {
            text.extend_from_slice(&record[done..]);
            Self { text, ends }
        })
    }

    /// The offset in the record of a start in this text. It lies after any escapes that stand for nothing.
    pub(super) fn start(&self, offset: usize) -> usize {
        self.after(self.ends.partition_point(|&(end, ..)| end <= offset), offset)
    }

    /// The offset in the record of an end in this text. It lies before any escapes that stand for nothing.
    pub(super) fn end(&self, offset: usize) -> usize {
        let earlier = self.ends.partition_point(|&(end, ..)| end < offset);
        match self.ends.get(earlier) {
            Some(&(end, theirs, true)) if end == offset => theirs,
            _ => self.after(earlier, offset),
        }
    }

    fn after(&self, escapes: usize, offset: usize) -> usize {
        let (ours, theirs, _) =
            escapes.checked_sub(1).map_or((0, 0, false), |last| self.ends[last]);
        theirs + offset - ours
    }
}

/// The length of a terminal's colour code, whose first byte may itself be escaped.
fn colour(text: &[u8]) -> Option<usize> {
    let starts: [&[u8]; 5] = [b"\x1b[", b"\\u001b[", b"\\u001B[", b"\\x1b[", b"\\033["];
    let rest = starts.iter().find_map(|start| text.strip_prefix(*start))?;
    let digits =
        rest.iter().take(32).take_while(|&&byte| byte.is_ascii_digit() || byte == b';').count();
    matches!(rest.get(digits), Some(b'm' | b'K')).then(|| text.len() - rest.len() + digits + 1)
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    let digits = str::from_utf8(digits).ok().filter(|digits| !digits.starts_with('+'))?;
    u32::from_str_radix(digits, radix).ok()
}

fn backslash(text: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| number(text.get(at..at + 6)?.strip_prefix(b"\\u")?, 16);
    match *text.strip_prefix(b"\\")?.first()? {
        b'n' | b'r' | b't' => Some((' ', 2)),
        byte @ (b'\\' | b'/' | b'"') => Some((byte.into(), 2)),
        b'x' => Some((char::from_u32(number(text.get(2..4)?, 16)?).filter(char::is_ascii)?, 4)),
        _ => {
            let units = [unit(0)?, unit(6).unwrap_or(0)].map(|unit| unit as u16);
            let char = char::decode_utf16(units).next()?.ok()?;
            Some((char, 6 * char.len_utf16()))
        }
    }
}

fn entity(text: &[u8]) -> Option<(char, usize)> {
    let end = text.iter().take(10).position(|&byte| byte == b';')?;
    let code = match &text[1..end] {
        b"amp" => b'&'.into(),
        b"quot" => b'"'.into(),
        b"lt" => b'<'.into(),
        b"gt" => b'>'.into(),
        [b'#', b'x' | b'X', digits @ ..] => number(digits, 16)?,
        [b'#', digits @ ..] => number(digits, 10)?,
        _ => return None,
    };
    Some((char::from_u32(code)?, end + 1))
}

/// The length of the `(7)` before a label.
fn label_length(text: &[u8]) -> Option<usize> {
    let end = text.iter().take(4).position(|&byte| byte == b')')?;
    number(&text[1..end], 10).map(|_| end + 1)
}
