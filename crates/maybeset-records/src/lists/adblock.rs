//! Adblock rules: `||example.com^`, with options after `$`, and exceptions after `@@`.

use super::blocklist::Blocklist;
use super::item::{Found, Item, Reason, because};
use super::names::{self, Urls};

/// A bare word with one of these endings is a part of a path.
const FILE_TYPES: [&str; 12] =
    ["js", "wasm", "css", "gif", "png", "jpg", "swf", "php", "htm", "html", "asp", "aspx"];

/// What comes between the sites and the selector of a rule that changes pages.
const COSMETIC: [&str; 8] = ["##", "#@#", "#?#", "#$#", "#%#", "#@?#", "#@$#", "#@%#"];

const PATTERN: Reason = because("it is a rule for a path or a pattern, not for a whole host");

pub fn read(list: &mut Blocklist, line: &str, found: Found<'_>) -> bool {
    let word = line.split_whitespace().next().unwrap_or_default();
    list.has_adblock_syntax |= names_a_host(line) || line.starts_with("@@");
    if is_title(line) {
        return true;
    }
    let item = if COSMETIC.iter().any(|mark| word.contains(mark)) && !word.contains("://") {
        Item::Unfit(because("it is a rule for a part of a page"))
    } else if word.starts_with('|') && list.has_adblock_syntax || word.starts_with("@@") {
        return read_anchored(list.urls, word, found);
    } else if !list.has_adblock_syntax || line.starts_with('<') {
        return false;
    } else if word.contains('$') {
        Item::Unfit(because("it is a rule with conditions"))
    } else if is_fragment(list.urls, word) {
        Item::Unfit(PATTERN)
    } else {
        return false;
    };
    found(item);
    true
}

fn read_anchored(urls: Urls, word: &str, found: Found<'_>) -> bool {
    let rule = word.strip_prefix("@@").unwrap_or(word);
    let is_exception = rule.len() < word.len();
    let (pattern, options) = rule.split_once('$').unwrap_or((rule, ""));
    // These two make a rule stronger, and every other option narrows it.
    if !options.split(',').all(|option| matches!(option, "" | "important" | "all")) {
        found(Item::Unfit(because("it is a rule with conditions")));
        return true;
    }
    let is_important = options.contains("important");
    match pattern.strip_prefix("||").and_then(|pattern| entry(urls, pattern)) {
        None => found(Item::Unfit(PATTERN)),
        Some(entry) if is_exception => found(Item::Exception { entry: &entry, is_important }),
        Some(entry) => {
            found(Item::Entry(entry.as_bytes()));
            if is_important {
                found(Item::Overriding(&entry));
            }
        }
    }
    true
}

/// The entry for what follows `||`, if a filter can match just what the pattern does.
fn entry(urls: Urls, pattern: &str) -> Option<String> {
    let closed = ["^", "^|", "^*"].iter().find_map(|end| pattern.strip_suffix(end));
    let text = closed.unwrap_or(pattern);
    let (host, path) = text.split_at(text.find(['/', '?']).unwrap_or(text.len()));
    let is_closed = closed.is_some() || !path.is_empty();
    // Without an end, `||ads.` and `||miner.js` are the starts of names.
    if !is_closed && (host.ends_with(['.', '-', '_']) || is_file(host)) {
        return None;
    }
    let host = names::entry(host, is_closed).ok()?;
    match path {
        "" | "/" | "/*" => Some(host.into()),
        _ if urls == Urls::Entries && !path.contains(['*', '^', '|']) => {
            Some(format!("{host}{path}"))
        }
        _ => None,
    }
}

fn is_file(word: &str) -> bool {
    word.rsplit_once('.').is_some_and(|(_, last)| FILE_TYPES.contains(&last))
}

/// Whether a rule without an anchor is a piece of a URL, such as `.ads.`, `/banner/` or `miner.js`.
fn is_fragment(urls: Urls, word: &str) -> bool {
    if word.starts_with("*.") && names::entry(word, false).is_ok() {
        return is_file(word);
    }
    let text = word.split_once("://").map_or(word, |(_, rest)| rest);
    let (host, path) = text.split_at(text.find(['/', '?']).unwrap_or(text.len()));
    let is_address = names::address(host).is_some();
    let is_host = host.trim_end_matches('.').contains('.')
        && !host.starts_with(['.', '-', '_', '&', '='])
        && !host.ends_with(['-', '_'])
        && !is_file(host);
    word.contains(['*', '^', '|'])
        || !is_address && (!is_host || !matches!(path, "" | "/") && urls == Urls::Refused)
}

fn is_title(line: &str) -> bool {
    line.get(..8).is_some_and(|start| start.eq_ignore_ascii_case("[adblock"))
}

/// Whether a line is the title, or a rule that is anchored at a host.
pub fn names_a_host(line: &str) -> bool {
    let pattern = line.strip_prefix("@@").unwrap_or(line).strip_prefix("||");
    is_title(line)
        || pattern.is_some_and(|pattern| {
            pattern.starts_with(|first: char| first.is_alphanumeric() || "*._".contains(first))
                && pattern.contains(['.', '^'])
        })
}
