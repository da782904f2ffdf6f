//! What matched in a batch of texts, as spans or starred out.

use std::ops::Range;

use crate::keys::Match;

/// Every match in a batch of texts, from [`Query::matches`](crate::Query::matches). Offsets count bytes.
///
/// A match is a phrase, a host, or under `url-prefix` a URL. Under the other rules it is the whole key.
///
/// ```
/// # use maybeset::prelude::*;
/// let options = Options::new().match_rule(MatchRule::Phrase);
/// let spam = Static::from_options(["free money", "money back"], &options)?;
/// let matches = spam.matches(&["hello", "FREE money back!"])?;
/// assert_eq!(Vec::from_iter(matches.spans(1)), [0..10]);
/// assert_eq!(Vec::from_iter(matches.overlapping(1)), [0..10, 5..15]);
/// # Ok::<(), maybeset::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Matches(pub(crate) Vec<Match>);

impl Matches {
    /// Every match in the text at this index, by start, with the longest first.
    pub fn overlapping(&self, text: usize) -> impl Iterator<Item = Range<usize>> {
        let rest = &self.0[self.0.partition_point(|found| found.key < text)..];
        rest.iter().take_while(move |found| found.key == text).map(|found| found.span.clone())
    }

    /// The matches that grep would print: the longest of the leftmost, and so on from its end.
    pub fn spans(&self, text: usize) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        self.overlapping(text).filter(move |span| is_next(span, &mut end))
    }

    /// The ranges that any match covers. They do not overlap.
    pub fn covered(&self, text: usize) -> impl Iterator<Item = Range<usize>> {
        let mut all = self.overlapping(text).peekable();
        std::iter::from_fn(move || {
            let mut range = all.next()?;
            while let Some(next) = all.next_if(|next| next.start < range.end) {
                range.end = range.end.max(next.end);
            }
            Some(range)
        })
    }
}

/// What the offsets in a text count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    /// Bytes of UTF-8, as in Rust and Go.
    #[default]
    Bytes,
    /// Code points, as in Python.
    Chars,
    /// Code units of UTF-16, as in JavaScript and Java.
    Utf16,
}

impl Unit {
    /// The length of a text.
    pub fn count(self, text: &[u8]) -> usize {
        let chars = || text.iter().filter(|&&byte| byte & 0xc0 != 0x80).count();
        match self {
            Self::Bytes => text.len(),
            Self::Chars => chars(),
            Self::Utf16 => chars() + text.iter().filter(|&&byte| byte >= 0xf0).count(),
        }
    }

    /// Turns ranges of a text's bytes, in the order of their starts, into ranges of this unit.
    pub fn convert(
        self,
        text: &[u8],
        ranges: impl Iterator<Item = Range<usize>>,
    ) -> impl Iterator<Item = Range<usize>> {
        let (mut at, mut start) = (0, 0);
        ranges.map(move |range| {
            start += self.count(&text[at..range.start]);
            at = range.start;
            start..start + self.count(&text[range])
        })
    }
}

/// Whether a span starts at or after `end`, which then becomes its own.
pub(crate) fn is_next(span: &Range<usize>, end: &mut usize) -> bool {
    let is_next = span.start >= *end;
    if is_next {
        *end = span.end;
    }
    is_next
}

/// Appends the text with a star for each character in the ranges, which are in the order of their starts.
/// Tabs and line endings stay, so that records and cells do.
pub fn mask(text: &[u8], ranges: impl IntoIterator<Item = Range<usize>>, masked: &mut Vec<u8>) {
    let mut done = 0;
    for range in ranges {
        let end = range.end.clamp(done, text.len());
        let start = range.start.clamp(done, end);
        masked.extend_from_slice(&text[done..start]);
        let starts = text[start..end].iter().filter(|&&byte| byte & 0xc0 != 0x80);
        masked.extend(starts.map(|&byte| if b"\t\n\r".contains(&byte) { byte } else { b'*' }));
        done = end;
    }
    masked.extend_from_slice(&text[done..]);
}

/// [`mask`] for a text whose ranges start and end between characters.
pub fn masked(text: &str, ranges: impl IntoIterator<Item = Range<usize>>) -> String {
    let mut masked = Vec::with_capacity(text.len());
    mask(text.as_bytes(), ranges, &mut masked);
    String::from_utf8_lossy(&masked).into_owned()
}
