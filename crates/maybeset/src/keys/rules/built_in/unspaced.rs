//! Names in the scripts that are written without spaces, such as Han.
//!
//! Nothing in `请访问例子.中国领取` shows where the name starts or ends, so each place is tried. Only a
//! filter that has such an entry does that.

use std::ops::Range;

use super::fold::{Class, first_char};
use super::search::{FILLER, class_beside_names};

/// No top-level domain in these scripts is shorter or longer.
const LAST_LABEL_LETTERS: std::ops::RangeInclusive<usize> = 2..=6;
/// A label has 63 bytes of punycode, which hold fewer letters than this.
const MAX_LETTERS: usize = 48;

fn is_unspaced(char: char) -> bool {
    !char.is_ascii() && class_beside_names(char) == Class::Unspaced
}

/// Whether a host, in its one spelling, has such letters.
#[inline]
pub(super) fn is_in(host: &[u8]) -> bool {
    let decoded = || url::quirks::domain_to_unicode(&String::from_utf8_lossy(host));
    memchr::memchr_iter(b'x', host).any(|at| host[at..].starts_with(b"xn--"))
        && decoded().chars().any(is_unspaced)
}

pub(super) fn starts(text: &[u8]) -> bool {
    !text.is_empty() && is_unspaced(first_char(text).0)
}

/// The offset of each character that is not a mark on the one before.
fn letters(run: &[u8]) -> Vec<(usize, char)> {
    let (mut letters, mut at) = (Vec::new(), 0);
    while at < run.len() {
        let (char, len) = first_char(&run[at..]);
        if run[at] != FILLER && class_beside_names(char) != Class::Mark {
            letters.push((at, char));
        }
        at += if run[at] == FILLER { 1 } else { len };
    }
    letters
}

/// Visits each part of a run of labels that has such letters and could be a name, the shortest first of
/// those with one end. `may_start` is asked about the offsets that lie between two such letters.
pub(super) fn readings(
    run: &[u8],
    may_start: impl Fn(usize) -> bool,
    mut visit: impl FnMut(Range<usize>),
) {
    let letters = letters(run);
    let offset = |index: usize| letters.get(index).map_or(run.len(), |letter| letter.0);
    let is_unspaced = |index: usize| is_unspaced(letters[index].1);
    let is_dot = |index: usize| letters[index].1 == '.';
    for dot in (1..letters.len().saturating_sub(1)).filter(|&index| is_dot(index)) {
        // A top-level domain is all in such letters, or has none.
        let is_wide = is_unspaced(dot + 1);
        let is_like = |&index: &usize| !is_dot(index) && is_unspaced(index) == is_wide;
        let length = (dot + 1..letters.len()).take_while(is_like).count();
        let lengths = if is_wide { LAST_LABEL_LETTERS } else { length.max(1)..=length };
        let first = dot.saturating_sub(MAX_LETTERS);
        let farthest = (first..dot).find(|&index| index == 0 || is_dot(index - 1));
        let is_start = |&index: &usize| {
            Some(index) == farthest
                || index > 0
                    && !is_dot(index)
                    && !is_dot(index - 1)
                    && match (is_unspaced(index - 1), is_unspaced(index)) {
                        (true, true) => may_start(offset(index)),
                        (before, here) => before != here,
                    }
        };
        // The ordinary search finds the names that have none of these letters.
        let nearest =
            if is_wide { Some(dot - 1) } else { (first..dot).rfind(|&at| is_unspaced(at)) };
        let Some(nearest) = nearest else { continue };
        for end in lengths.take_while(|&letters| letters <= length).map(|len| dot + 1 + len) {
            for start in (first..=nearest).rev().filter(is_start) {
                visit(offset(start)..offset(end));
            }
        }
    }
}
