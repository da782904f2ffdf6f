//! Sources that are not the lines they are taken for. Any bytes can be cut into lines, so each of these
//! would give keys that match nothing.

use maybeset::MatchRule;

use crate::advice;
use crate::marks::Mark;
use crate::message::Message;

/// Why data with this mark cannot be read.
pub fn unreadable(mark: Mark) -> Message {
    let remedy = match mark {
        Mark::Filter => return Message::new(format!("it is {mark}")).advise(advice::FILTER),
        Mark::Zip => "pipe it through `unzip -p`, or save it as CSV",
        Mark::Tar => "pipe it through `tar -xO`",
        Mark::Utf32 => "convert it with `iconv`",
        _ => "unpack it first",
    };
    Message::new(format!("it is {mark}; {remedy}"))
}

/// A complaint, if a source starts as UTF-16 without a mark does.
pub fn unnamed_utf_16(text: &[u8]) -> Option<Message> {
    let is_wide = |pair: &[u8]| (pair[0] == 0) != (pair[1] == 0);
    (text.get(..6)?.chunks(2).all(is_wide))
        .then(|| Message::new("it looks like UTF-16").advise(advice::UTF_16).advise(advice::BYTES))
}

/// A warning, if the first lines of a source are not the UTF-8 that the rule reads.
pub fn unnamed_encoding(text: &[u8], rule: MatchRule) -> Option<Message> {
    (rule == MatchRule::Phrase && str::from_utf8(text).is_err())
        .then(|| Message::new("it is not UTF-8, so phrases may be missed").advise(advice::ENCODING))
}

/// A complaint, if what was taken for one line is several that end with CR alone.
pub fn bare_returns(line: &[u8]) -> Option<Message> {
    let line = line.trim_ascii_end();
    (!line.contains(&b'\n') && line.contains(&b'\r'))
        .then(|| Message::new("the lines end with a bare CR; convert them with `tr '\\r' '\\n'`"))
}
