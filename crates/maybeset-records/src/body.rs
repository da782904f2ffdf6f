//! Lines that are already in memory, such as the body of a request.

use maybeset::Options;

use crate::endings;
use crate::lists::{Item, List, Texts};
use crate::marks::{Mark, UTF_8_MARK, without_marks};
use crate::message::Result;
use crate::options::Purpose;
use crate::shape::Shape;
use crate::{binary, mistakes};

/// What one line holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line<'a> {
    /// The line is a key.
    Key(&'a [u8]),
    /// A line of a list of phrases has this one.
    Phrase(Vec<u8>),
    /// A line of a blocklist has one or more entries. The filter may still refuse one, and the command
    /// then skips it as it does an unusable line.
    Hosts {
        /// The hosts, addresses or URL prefixes.
        entries: Vec<Vec<u8>>,
        /// The number of the line's other names, which are no entries.
        skipped: usize,
    },
    /// A line of a list holds no entry, as it is empty or a comment.
    Blank,
    /// A line of a blocklist has a rule that cannot be added to a filter, for this reason. The command
    /// skips such lines, and refuses a list that has some and no entry.
    Unfit(&'static str),
    /// A line does not belong in a blocklist, for this reason. The command skips such lines, and refuses
    /// a list of which they are the most.
    Unusable(&'static str),
}

/// Gives a body without its UTF-8 byte-order mark, or else the mark that shows it is not plain text.
pub fn text(body: &[u8]) -> Result<&[u8], Mark> {
    match Mark::of(body) {
        None => Ok(body),
        Some(Mark::Utf8) => Ok(&body[UTF_8_MARK.len()..]),
        Some(mark) => Err(mark),
    }
}

/// Gives one item for each line of `text`, for a filter that has these options. It refuses binary data,
/// text whose lines end with CR alone, and a list whose lines are plainly not that filter's keys.
pub fn lines<'a>(
    text: &'a [u8],
    purpose: Purpose,
    filter: &Options,
) -> Result<impl Iterator<Item = Line<'a>> + use<'a>> {
    binary::complaint(text).map_or(Ok(()), Err)?;
    let is_list = purpose == Purpose::List;
    let mut list = List::for_filter(filter, Texts::Lines).filter(|_| is_list);
    if !matches!(list, Some(List::Hosts(_)))
        && !text.ends_with(b"\n")
        && let Some(message) = mistakes::bare_returns(text)
    {
        return Err(message);
    }
    if let Some(mut shape) = Shape::for_filter(filter).filter(|_| is_list) {
        shape.check(split(text).take(LINES_FOR_SHAPE))?;
    }
    Ok(split(text).map(move |line| match &mut list {
        Some(list) => entries(list, line),
        None if is_list && line.is_empty() => Line::Blank,
        None => Line::Key(line),
    }))
}

/// Every request pays for the look at its shape, so fewer lines get one than in a file.
const LINES_FOR_SHAPE: usize = 64;

/// The bytes in which the ends of lines are found at a time.
const WINDOW: usize = 8 << 10;

fn split(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    // The offsets in the window of the ends that have yet to be used are `ends[left]`.
    let (mut ends, mut left) = (Vec::new(), 0..0);
    let (mut window, mut start) = (0..0, 0);
    std::iter::from_fn(
        #[inline(always)]
        move || {
            while left.is_empty() && window.end < text.len() {
                window = window.end..text.len().min(window.end + WINDOW);
                left = 0..endings::find(b'\n', &text[window.clone()], &mut ends).len();
            }
            let line = match left.next() {
                Some(index) => &text[start..window.start + ends[index] as usize - 1],
                None => text.get(start..).filter(|rest| !rest.is_empty())?,
            };
            start += line.len() + 1;
            Some(without_marks(line.strip_suffix(b"\r").unwrap_or(line)))
        },
    )
}

fn entries(list: &mut List, line: &[u8]) -> Line<'static> {
    let (mut entries, mut otherwise) = (Vec::new(), Line::Blank);
    let mut skipped = 0;
    list.parse(line, &mut |item| match item {
        Item::Entry(entry) => entries.push(entry.to_vec()),
        Item::Exception { .. } => {
            otherwise =
                Line::Unfit("it is an exception, and those are fixed when a filter is made");
        }
        Item::Unfit(reason) => (otherwise, skipped) = (Line::Unfit(reason.text), skipped + 1),
        Item::Junk(reason) => (otherwise, skipped) = (Line::Unusable(reason.text), skipped + 1),
        Item::Overriding(_) | Item::Shortened => {}
    });
    match list {
        List::Phrases(_) => entries.pop().map_or(otherwise, Line::Phrase),
        List::Hosts(_) if entries.is_empty() => otherwise,
        List::Hosts(_) => Line::Hosts { entries, skipped },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_split_alike_wherever_their_ends_fall() {
        for first in [0, 1, WINDOW - 2, WINDOW - 1, WINDOW, 3 * WINDOW] {
            for rest in ["", "\n", "\r\n", "\n\n", "\nb", "\r\nb\r\n\nc\n"] {
                let text = "a".repeat(first) + rest;
                assert!(
                    split(text.as_bytes()).eq(text.lines().map(str::as_bytes)),
                    "{first} {rest:?}"
                );
            }
        }
    }
}
