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

/// The most bytes that a mark has between its brackets.
const MAX_INSIDE: usize = " dot ".len();

/// Each mark in brackets of any sort, and what it stands for.
#[inline]
pub(super) fn tight_marks(text: &[u8]) -> impl Iterator<Item = (Range<usize>, &'static [u8])> {
    memchr::memchr3_iter(b'[', b'(', b'{', text).filter_map(|open| {
        let close = if text[open] == b'(' { b')' } else { text[open] + 2 };
        let rest = &text[open + 1..];
        let len = rest.iter().take(MAX_INSIDE + 1).position(|&byte| byte == close)?;
        let inside = rest[..len].trim_ascii();
        let (_, plain) = MARKS.iter().find(|(mark, _)| mark.eq_ignore_ascii_case(inside))?;
        Some((open..open + len + 2, *plain))
    })
}

/// The [`tight_marks`], of which a dot takes a space on either side with it, as in `bad [.] example`.
#[inline]
pub(super) fn marks(text: &[u8]) -> impl Iterator<Item = (Range<usize>, &'static [u8])> {
    let mut done = 0;
    tight_marks(text).map(move |(mut mark, meaning)| {
        if meaning == b"." {
            mark.start -= usize::from(mark.start > done && text[mark.start - 1] == b' ');
            mark.end += usize::from(text.get(mark.end) == Some(&b' '));
        }
        done = mark.end;
        (mark, meaning)
    })
}

/// Whether a host or a URL has spaces, but its plain form has neither a space nor a quotation mark.
#[inline]
pub(super) fn takes_every_space(url: &[u8]) -> bool {
    let is_near_a_bracket = |space: usize| {
        url[space.saturating_sub(5)..].iter().take(7).any(|byte| b"[({".contains(byte))
    };
    memchr::memchr(b' ', url).is_some_and(is_near_a_bracket)
        && memchr::memchr2(b' ', b'"', &refanged(url)).is_none()
}

/// Whether a mark may span the space at this offset or take it along, whatever follows the text.
pub(super) fn may_take_space(text: &[u8], space: usize) -> bool {
    let start = space.saturating_sub(MAX_INSIDE + 2);
    let near = &text[start..text.len().min(space + MAX_INSIDE + 3)];
    let is_unclosed = |open: usize| {
        let inside = &text[open + 1..];
        let is_start = |mark: &[u8]| {
            let begun = inside.trim_ascii();
            mark.get(..begun.len()).is_some_and(|start| start.eq_ignore_ascii_case(begun))
        };
        inside.len() <= MAX_INSIDE && MARKS.iter().any(|(mark, _)| is_start(mark))
    };
    space + 1 == text.len() && text[space] == b' '
        || marks(near).any(|(mark, _)| mark.contains(&(space - start)))
        || memchr::memchr3_iter(b'[', b'(', b'{', &text[start..text.len().min(space + 2)])
            .any(|open| is_unclosed(start + open))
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
