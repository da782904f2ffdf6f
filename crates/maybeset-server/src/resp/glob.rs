//! The patterns of `KEYS` and `SCAN`: `*`, `?`, sets such as `[^a-c]`, and `\` before a byte that stands for itself.

/// Whether the start of the pattern takes this byte, and the length of that part. The part is no star.
fn first_part(pattern: &[u8], byte: u8) -> (bool, usize) {
    let mut rest = match pattern {
        [b'?', ..] => return (true, 1),
        [b'\\', literal, ..] => return (*literal == byte, 2),
        [b'[', rest @ ..] => rest,
        _ => return (pattern.first() == Some(&byte), 1),
    };
    let (is_negated, mut is_in_set) = (rest.first() == Some(&b'^'), false);
    rest = &rest[is_negated.into()..];
    loop {
        let (ends, len) = match *rest {
            [] | [b']', ..] => {
                return (is_in_set != is_negated, pattern.len() - rest.len().saturating_sub(1));
            }
            [b'\\', literal, ..] => ([literal; 2], 2),
            [first, b'-', last, ..] => ([first.min(last), first.max(last)], 3),
            [literal, ..] => ([literal; 2], 1),
        };
        is_in_set |= (ends[0]..=ends[1]).contains(&byte);
        rest = &rest[len..];
    }
}

/// Only the last star is ever tried again, so the time is at most the product of the lengths.
pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    let mut star: Option<(&[u8], &[u8])> = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            (pattern, star) = (rest, Some((rest, text)));
            continue;
        }
        let Some((&byte, rest)) = text.split_first() else { return pattern.is_empty() };
        (pattern, text) = match (first_part(pattern, byte), &mut star) {
            ((true, len), _) => (&pattern[len..], rest),
            (_, Some((after, tried))) => {
                *tried = &tried[1..];
                (*after, *tried)
            }
            (_, None) => return false,
        };
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_part_of_a_pattern_takes_what_it_does_in_redis() {
        for (pattern, taken, refused) in [
            ("*", "", None),
            ("a*b*c", "aXbYbZc", Some("aXbYbZ")),
            ("h?llo", "hello", Some("hllo")),
            ("h[ae]llo", "hallo", Some("hillo")),
            ("h[^e]llo", "hallo", Some("hello")),
            ("[c-a]x", "bx", Some("dx")),
            ("a\\*", "a*", Some("ab")),
            ("[\\]]", "]", Some("\\")),
            ("[ab", "b", Some("[ab")),
            ("a", "a", Some("ab")),
        ] {
            assert!(super::matches(pattern.as_bytes(), taken.as_bytes()), "{pattern}");
            assert!(
                refused.is_none_or(|text| !super::matches(pattern.as_bytes(), text.as_bytes())),
                "{pattern}"
            );
        }
    }
}
