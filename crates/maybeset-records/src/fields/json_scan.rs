//! Walking over the members of a JSON object, and checking its syntax, without decoding anything.
//!
//! It takes nothing that serde_json refuses. What it gives up on is left to that parser, which also words the
//! errors. Each function takes the offset of its part, and gives the offset after it.

use std::ops::Range;

use crate::blocks::{self, Block};

/// Visits the name and the value of each member. It gives up if the text is not one valid object, if a
/// name has an escape, if values are nested 64 deep, or if `visit` does.
#[inline(always)]
pub fn members(
    json: &[u8],
    mut visit: impl FnMut(Range<usize>, Range<usize>) -> Option<()>,
) -> Option<()> {
    let mut at = after(b'{', json, 0)?;
    if let Some(end) = after(b'}', json, at) {
        return (spaces(json, end) == json.len()).then_some(());
    }
    loop {
        let name = after(b'"', json, at)?;
        let name = name..plain_text(json, name)?;
        expect(json[name.end] == b'"')?;
        let start = spaces(json, after(b':', json, name.end + 1)?);
        let end = match *json.get(start)? {
            b'{' | b'[' => container(json, start)?,
            first => scalar(json, start, first)?,
        };
        visit(name, start..end)?;
        match after(b',', json, end) {
            Some(next) => at = next,
            None => return expect(spaces(json, after(b'}', json, end)?) == json.len()),
        }
    }
}

#[inline(always)]
fn expect(holds: bool) -> Option<()> {
    holds.then_some(())
}

#[inline(always)]
fn spaces(json: &[u8], mut at: usize) -> usize {
    while matches!(json.get(at), Some(b' ' | b'\t' | b'\n' | b'\r')) {
        at += 1;
    }
    at
}

/// A mark, and any spaces before it.
#[inline(always)]
fn after(mark: u8, json: &[u8], at: usize) -> Option<usize> {
    if json.get(at) == Some(&mark) {
        return Some(at + 1);
    }
    let at = spaces(json, at);
    (json.get(at) == Some(&mark)).then_some(at + 1)
}

/// A string's text up to its next quotation mark, escape or control character, which it must have.
#[inline(always)]
fn plain_text(json: &[u8], mut at: usize) -> Option<usize> {
    while at < json.len() {
        match Block::at(json, at).matching(|byte| (byte == b'"') | (byte == b'\\') | (byte < b' '))
        {
            0 => at += blocks::LEN,
            found => return Some(at + found.trailing_zeros() as usize),
        }
    }
    None
}

/// What follows a string's first quotation mark.
#[inline(always)]
fn rest_of_string(json: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = plain_text(json, at)?;
        at += match &json[at..] {
            [b'"', ..] => return Some(at + 1),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return None,
        };
    }
}

/// One digit or more.
#[inline(always)]
fn digits(json: &[u8], start: usize) -> Option<usize> {
    let mut at = start;
    loop {
        let run = Block::at(json, at).matching(|byte| byte.is_ascii_digit()).trailing_ones();
        at += run as usize;
        if run < blocks::LEN as u32 {
            return (at > start).then_some(at);
        }
    }
}

#[inline(always)]
fn scalar(json: &[u8], start: usize, first: u8) -> Option<usize> {
    let word = |word: &[u8]| json[start..].starts_with(word).then_some(start + word.len());
    match first {
        b'"' => rest_of_string(json, start + 1),
        b't' => word(b"true"),
        b'f' => word(b"false"),
        b'n' => word(b"null"),
        _ => number(json, start + usize::from(first == b'-')),
    }
}

/// A number without its sign.
#[inline(always)]
fn number(json: &[u8], start: usize) -> Option<usize> {
    let mut at = digits(json, start)?;
    expect((json[start] != b'0') | (at == start + 1))?;
    if json.get(at) == Some(&b'.') {
        at = digits(json, at + 1)?;
    }
    if matches!(json.get(at), Some(b'e' | b'E')) {
        at = digits(json, at + 1 + usize::from(matches!(json.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}

/// An object or an array, with all that it holds.
fn container(json: &[u8], mut at: usize) -> Option<usize> {
    // Under a leading 1, a bit for each that is open, which is set for an object.
    let mut open = 1_u64;
    loop {
        let mut is_complete = true;
        at = match *json.get(at)? {
            first @ (b'{' | b'[') => after(first + 2, json, at + 1).or_else(|| {
                expect(open.leading_zeros() > 0)?;
                (open, is_complete) = (open << 1 | u64::from(first == b'{'), false);
                Some(at + 1)
            })?,
            first => scalar(json, at, first)?,
        };
        if is_complete {
            loop {
                if open == 1 {
                    return Some(at);
                }
                if let Some(next) = after(b',', json, at) {
                    at = next;
                    break;
                }
                at = after(if open & 1 == 1 { b'}' } else { b']' }, json, at)?;
                open >>= 1;
            }
        }
        if open & 1 == 1 {
            at = after(b':', json, rest_of_string(json, after(b'"', json, at)?)?)?;
        }
        at = spaces(json, at);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use fastrand::Rng;
    use serde_json::value::RawValue;

    const SCALARS: [&str; 14] = [
        "0",
        "-0.5e+10",
        "17092944002500001234567",
        "1E3",
        "true",
        "false",
        "null",
        r#""""#,
        r#""a""#,
        r#""https://example.com/a/long/path?with=a&query""#,
        r#""\"\\\/\b\f\n\r\t""#,
        r#""é\u00e9\ud83d\ude00""#,
        r#""\ud800""#,
        r#""{[,:]}""#,
    ];

    fn value(random: &mut Rng, depth: usize, is_object: bool) -> String {
        let space = |random: &mut Rng| random.choice(["", "", "", " ", "\t\r\n "]).unwrap();
        let item = |random: &mut Rng| {
            let name = random.choice(["", "a", "url", "a name of over sixteen bytes"]).unwrap();
            let name = format!("\"{name}\"{}:{}", space(random), space(random));
            let value = match random.u8(..5) {
                sort @ (0 | 1) if depth > 0 => value(random, depth - 1, sort == 0),
                _ => random.choice(SCALARS).unwrap().into(),
            };
            [space(random), if is_object { &name } else { "" }, &value, space(random)].concat()
        };
        let items = Vec::from_iter((0..random.usize(..4)).map(|_| item(random))).join(",");
        if is_object { format!("{{{items}}}") } else { format!("[{items}{}]", space(random)) }
    }

    fn scanned(json: &[u8]) -> Option<BTreeMap<&[u8], &[u8]>> {
        let mut members = BTreeMap::new();
        super::members(json, |name, value| Some(_ = members.insert(&json[name], &json[value])))?;
        Some(members)
    }

    #[test]
    fn it_finds_and_refuses_what_serde_json_does() {
        let (mut random, mut refused) = (Rng::with_seed(1), 0);
        for _ in 0..60_000 {
            let mut json = value(&mut random, 3, true).into_bytes();
            for _ in 0..random.usize(..3) {
                let at = random.usize(..json.len().max(1));
                let byte = random.choice(*b"{}[]:,\"\\ \t\x0c\0\x1f-+.0019eEuntx").unwrap();
                match random.u8(..7) {
                    0 => json.truncate(at),
                    1 | 2 => json.insert(at, byte),
                    sort if at < json.len() && json[at].is_ascii() => {
                        json.splice(at..=at, (sort > 4).then_some(byte));
                    }
                    _ => {}
                }
            }
            let Ok(text) = str::from_utf8(&json) else { continue };
            // A name that has an escape cannot be borrowed, so both give up on it.
            let parsed = serde_json::from_str::<BTreeMap<&str, &RawValue>>(text).ok();
            let as_bytes = |(name, value)| (str::as_bytes(name), RawValue::get(value).as_bytes());
            let parsed = parsed.map(|members| members.into_iter().map(as_bytes).collect());
            assert_eq!(scanned(&json), parsed, "{text}");
            refused += usize::from(parsed.is_none());
        }
        assert!((15_000..45_000).contains(&refused), "{refused}");
    }

    #[test]
    fn it_gives_up_on_deep_nesting_and_never_loses_count() {
        for depth in 1..200 {
            let nested = |closed| format!("{{\"a\":{}1{}}}", "[".repeat(depth), "]".repeat(closed));
            assert_eq!(scanned(nested(depth).as_bytes()).is_some(), depth < 64);
            assert!((0..depth).all(|closed| scanned(nested(closed).as_bytes()).is_none()));
        }
    }
}
