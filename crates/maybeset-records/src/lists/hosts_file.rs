//! A hosts file: `0.0.0.0 a.example b.example # why`.

use super::blocklist::Blocklist;
use super::item::Found;
use super::names;

pub fn read(_: &mut Blocklist, line: &str, found: Found<'_>) -> bool {
    let mut words = line.split(['#', ';']).next().unwrap_or_default().split_whitespace();
    let is_name = |word: &str| word.contains(['.', ':']) || word.starts_with(char::is_alphabetic);
    let (first, second) = (words.next(), words.clone().next());
    // Compact lists write `0` for `0.0.0.0`.
    if !first.is_some_and(|first| first == "0" || names::address(first).is_some())
        || !second.is_some_and(is_name)
    {
        return false;
    }
    // Two addresses are the ends of a range, unless the second is being blocked.
    if second.and_then(names::address).is_some() && !blocks(line) {
        return false;
    }
    words.filter(|name| !names::is_local(name)).for_each(|name| names::offer(name, false, found));
    true
}

/// Whether the line's address is one that blocklists use.
pub fn blocks(line: &str) -> bool {
    line.split_whitespace().next().is_some_and(names::is_sink)
}
