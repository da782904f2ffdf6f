//! The spellings by which reports keep a link from being clicked, as in `hxxp://bad[.]example`.

use std::borrow::Cow;
use std::ops::Range;

const MARKS: [(&[u8], &[u8]); 7] = [
    (b".", b"."),
    (b"dot", b"."),
    (b":", b":"),
    (b"://", b"://"),
    (b"/", b"/"),
    (b"@", b"@"),
    (b"at", b"@"),
];

/// Each mark in brackets of any sort, and what it stands for.
#[inline]
pub(super) fn marks(text: &[u8]) -> impl Iterator<Item = (Range<usize>, &'static [u8])> {
    memchr::memchr3_iter(b'[', b'(', b'{', text).filter_map(|open| {
        let close = if text[open] == b'(' { b')' } else { text[open] + 2 };
        let rest = &text[open + 1..];
        let len = rest.iter().take(4).position(|&byte| byte == close)?;
        let (_, plain) = MARKS.iter().find(|(mark, _)| mark.eq_ignore_ascii_case(&rest[..len]))?;
        Some((open..open + len + 2, *plain))
    })
}

pub(super) fn without_marks(text: &[u8]) -> Cow<'_, [u8]> {
    let (mut plain, mut done) = (Vec::new(), 0);
    for (mark, meaning) in marks(text) {
        plain.extend_from_slice(&text[done..mark.start]);
        plain.extend_from_slice(meaning);
        done = mark.end;
    }
    if done == 0 {
        return text.into();
    }
    plain.extend_from_slice(&text[done..]);
    plain.into()
}

/// Where a range of the text without its marks lies in the text itself.
pub(super) fn with_marks(text: &[u8], plain: Range<usize>) -> Range<usize> {
    let shift = |mut offset: usize| {
        for (mark, meaning) in marks(text) {
            if mark.start < offset {
                offset += mark.len() - meaning.len();
            }
        }
        offset
    };
    shift(plain.start)..shift(plain.end)
}

/// A host or a URL in its plain form. Brackets in a path count only if the scheme or the host is defanged.
pub fn refanged(url: &[u8]) -> Cow<'_, [u8]> {
    let dot = memchr::memchr(b'.', url).unwrap_or(url.len());
    let path = memchr::memchr2(b'/', b'?', &url[dot..]).map_or(url.len(), |at| dot + at);
    let is_hxxp = url.get(..4).is_some_and(|start| start.eq_ignore_ascii_case(b"hxxp"));
    if !is_hxxp && marks(&url[..path]).next().is_none() {
        return url.into();
    }
    let mut plain = without_marks(url);
    if is_hxxp && matches!(plain[4..], [b':', ..] | [b's' | b'S', b':', ..]) {
        plain.to_mut()[..4].copy_from_slice(b"http");
    }
    plain
}
