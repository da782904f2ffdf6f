//! Sources that are not the lines they are taken for. Any bytes can be cut into lines, so each of these
//! would give keys that match nothing.

use maybeset::MatchRule;

use crate::advice;
use crate::json_constants::standard_json;
use crate::marks::{Mark, UNMARKED};
use crate::message::Message;

pub const ONE_OBJECT: &str = "it is one JSON object, not a list; pick out its array with `jq`";

/// Why data with this mark cannot be read.
pub fn unreadable(mark: Mark) -> Message {
    let remedy = match mark {
        Mark::Filter => return Message::new(format!("it is {mark}")).advise(advice::FILTER),
        Mark::Unread { remedy, .. } => remedy,
        Mark::Utf32 => "convert it with `iconv`",
        _ => "unpack it first",
    };
    Message::new(format!("it is {mark}; {remedy}"))
}

/// A complaint, if a source is not text and its extension is that of a format without a mark.
pub fn unmarked(name: &str, text: &[u8]) -> Option<Message> {
    let (_, mark) = UNMARKED.iter().find(|(extension, _)| name.ends_with(extension))?;
    str::from_utf8(text).is_err().then(|| unreadable(*mark))
}

/// A complaint, if a source starts as UTF-16 without a mark does.
pub fn unnamed_utf_16(text: &[u8]) -> Option<Message> {
    let is_wide = |pair: &[u8]| (pair[0] == 0) != (pair[1] == 0);
    (text.get(..6)?.chunks(2).all(is_wide))
        .then(|| Message::new("it looks like UTF-16").advise(advice::UTF_16).advise(advice::BYTES))
}

/// A warning, if the first lines of a source are not the UTF-8 that the rule reads.
pub fn unnamed_encoding(text: &[u8], rule: MatchRule) -> Option<Message> {
    let missed = if rule == MatchRule::Phrase { "phrases" } else { "matches" };
    ((rule == MatchRule::Phrase || rule.has_features()) && str::from_utf8(text).is_err()).then(
        || {
            Message::new(format!("it is not UTF-8, so {missed} may be missed"))
                .advise(advice::ENCODING)
        },
    )
}

/// Whether a text is in another encoding than UTF-8, and does not merely have some stray bytes.
pub fn is_in_other_encoding(text: &[u8]) -> bool {
    let invalid: usize = text.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    invalid >= (text.len() / 16).max(4)
}

/// A complaint, if a list that is named as JSON, and is no array, is not JSON Lines either.
pub fn not_json_lines(text: &[u8]) -> Option<Message> {
    let mut lines = text.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    let first = standard_json(lines.next()?.trim_ascii());
    let is_object = first.starts_with(b"{");
    let cause = match serde_json::from_slice::<serde::de::IgnoredAny>(&first) {
        Ok(_) if is_object && first.contains(&b'[') && lines.next().is_none() => ONE_OBJECT,
        Ok(_) => return None,
        Err(error) if is_object && error.is_eof() => ONE_OBJECT,
        Err(_) => "it starts with neither a JSON array nor a line of JSON",
    };
    Some(Message::new(cause).advise(advice::LINES))
}

/// A complaint, if what was taken for one line is several that end with CR alone.
pub fn bare_returns(line: &[u8]) -> Option<Message> {
    let line = line.trim_ascii_end();
    (!line.contains(&b'\n') && line.contains(&b'\r'))
        .then(|| Message::new("the lines end with a bare CR; convert them with `tr '\\r' '\\n'`"))
}

/// A complaint, if what was taken for the only line is records that end with NUL.
pub fn unnamed_zeros(line: &[u8]) -> Option<Message> {
    line.ends_with(b"\0\n").then(|| {
        Message::new("its records end with NUL").advise(advice::ZEROS).advise(advice::BYTES)
    })
}
