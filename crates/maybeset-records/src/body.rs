//! Lines that are already in memory, such as the body of a request.

use maybeset::MatchRule;

use crate::host_list::HostList;
use crate::marks::{Mark, UTF_8_MARK};
use crate::message::Result;
use crate::mistakes;
use crate::options::Purpose;

/// What one line holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line<'a> {
    /// The line is a key.
    Key(&'a [u8]),
    /// A line of a blocklist names one or more hosts. The filter may still refuse a name as an entry,
    /// and the command then skips that name.
    Hosts(Vec<String>),
    /// A line of a list holds no entry, as it is empty or a blocklist's comment.
    Blank,
    /// A line of a blocklist names no whole host, for this reason. The command skips such lines, and
    /// refuses a list that has some and no entry.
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

/// Gives one item for each line of `text`. It refuses text whose lines end with CR alone.
pub fn lines(
    mut text: &[u8],
    purpose: Purpose,
    rule: MatchRule,
) -> Result<impl Iterator<Item = Line<'_>>> {
    let mut host_list = purpose.takes_host_lists(rule).then(HostList::default);
    let is_list = purpose == Purpose::List;
    if host_list.is_none()
        && !text.ends_with(b"\n")
        && let Some(message) = mistakes::bare_returns(text)
    {
        return Err(message);
    }
    Ok(std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let end = memchr::memchr(b'\n', text).unwrap_or(text.len());
        let line = text[..end].strip_suffix(b"\r").unwrap_or(&text[..end]);
        text = text.get(end + 1..).unwrap_or_default();
        Some(match &mut host_list {
            Some(host_list) => hosts(host_list, line),
            None if is_list && line.is_empty() => Line::Blank,
            None => Line::Key(line),
        })
    }))
}

fn hosts(host_list: &mut HostList, line: &[u8]) -> Line<'static> {
    let (mut hosts, mut otherwise) = (Vec::new(), Line::Blank);
    host_list.parse(line, |host| hosts.push(host.into()), |why| otherwise = Line::Unusable(why));
    if hosts.is_empty() { otherwise } else { Line::Hosts(hosts) }
}
