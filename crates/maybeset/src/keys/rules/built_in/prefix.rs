//! The `url-prefix` rule: try each domain above a URL's host with each folder above its path.
//!
//! The text that is stored is the host and the path's segments, without scheme, port, escapes or a final
//! slash. An entry with a query or a route covers only that query or route.

use super::super::{Lengths, MAX_SEGMENTS, Place, ROOT, Rule, TAIL};
use super::fold::{Class, first_char};
use super::url::{is_route, unescape};
use super::{Scratch, defang, domain, host, search};

/// What follows a host, in its one spelling.
#[derive(Default)]
pub(super) struct Path {
    text: Vec<u8>,
    /// The length and the end of each text that covers it, from the root on.
    prefixes: Vec<(u8, usize)>,
    starts: Vec<usize>,
}

impl Path {
    fn read(&mut self, raw: &[u8]) {
        let raw = defang::without_marks(raw);
        let (raw, fragment) = split(&raw, b'#');
        let (path, query) = split(raw, b'?');
        self.text.clear();
        self.prefixes.clear();
        self.prefixes.push((ROOT, 0));
        // Where each segment starts. An empty one has no text, but a `..` after it removes only that.
        self.starts.clear();
        for segment in path.split(|byte| matches!(byte, b'/' | b'\\')) {
            let start = self.text.len();
            self.append(b'/', segment);
            let end = match &self.text[start + 1..] {
                b"." => start,
                b".." => self.starts.pop().unwrap_or(0),
                segment => {
                    self.starts.push(start);
                    if segment.is_empty() { start } else { self.text.len() }
                }
            };
            self.text.truncate(end);
        }
        self.starts.push(self.text.len());
        self.starts.dedup();
        self.prefixes.extend(self.starts.iter().filter(|&&end| end > 0).map(|&end| (0, end)));
        self.prefixes.truncate(usize::from(MAX_SEGMENTS) + 1);
        self.prefixes.iter_mut().zip(ROOT..).for_each(|(prefix, length)| prefix.0 = length);
        // The root of an application is the page itself.
        let is_page = is_route(fragment) && !matches!(fragment, b"/" | b"!" | b"!/");
        for (mark, tail) in [(b'?', query), (b'#', if is_page { fragment } else { b"" })] {
            if !tail.is_empty() {
                self.append(mark, tail);
                self.prefixes.push((TAIL, self.text.len()));
            }
        }
    }

    fn append(&mut self, mark: u8, mut part: &[u8]) {
        self.text.push(mark);
        while let Some(percent) = memchr::memchr(b'%', part) {
            let byte = unescape(&part[percent..]);
            self.text.extend_from_slice(&part[..percent]);
            self.text.push(byte.unwrap_or(b'%'));
            part = &part[percent + if byte.is_some() { 3 } else { 1 }..];
        }
        self.text.extend_from_slice(part);
    }
}

fn split(text: &[u8], mark: u8) -> (&[u8], &[u8]) {
    memchr::memchr(mark, text).map_or((text, b""), |at| (&text[..at], &text[at + 1..]))
}

pub(super) fn entry(
    key: &[u8],
    Scratch { text, path, .. }: &mut Scratch,
) -> Result<[u8; 2], String> {
    let key = defang::refanged(host::trimmed(key));
    let (labels, rest) = domain::listed_host(host::unpunctuated(&key), false, text)?;
    if rest.iter().any(|&byte| byte <= b' ') {
        return Err("it has a space; write that as %20 if it is a part of the URL".into());
    }
    path.read(rest);
    let (length, end) = path.prefixes[path.prefixes.len() - 1];
    text.extend_from_slice(&path.text[..end]);
    Ok([labels, length])
}

/// Says whether the key was searched.
pub(super) fn candidates(
    rule: Rule,
    key: &[u8],
    held: Lengths,
    Scratch { text, path, .. }: &mut Scratch,
    mut visit: impl FnMut(&[u8], Place),
) -> bool {
    // Every name in a path starts a URL of its own, so a text could take a time that is the square of its
    // length. Once it has been read this often, only the starts of paths are.
    let mut budget = 8 * key.len();
    search::hosts(rule, key, held, text, |text, found| {
        let (host, host_len) = (found.span, text.len());
        let start = host.start - scheme_length(&key[..host.start]);
        let from = host.end + port_length(&key[host.end..]);
        let rest = &key[from..];
        let rest = if budget == 0 { &rest[..rest.len().min(256)] } else { rest };
        let ([short, usual, long], shown) = match found.rest {
            Some(rest) => ([rest.end.saturating_sub(from); 3], rest.end.saturating_sub(from)),
            None => path_ends(rest),
        };
        budget = budget.saturating_sub(long);
        let place =
            Place::at_host(start..if shown == 0 { host.end } else { from + shown }, host.end);
        // An exception for `/a` must not excuse `/a,/../b`.
        let guesses = [short, long].into_iter().filter(|&end| end != usual && !rule.is_excusing);
        for end in guesses.chain([usual]) {
            path.read(&key[from..from + end]);
            text.truncate(host_len);
            text.extend_from_slice(&path.text);
            for first in host::starts(&text[..host_len], found.sort, held) {
                for &(_, last) in path.prefixes.iter().filter(|&&(length, _)| held.has(length)) {
                    visit(&text[first..host_len + last], place);
                }
            }
        }
    })
}

/// The length of the `https://` or the like that the text ends with.
fn scheme_length(text: &[u8]) -> usize {
    let separators: [&[u8]; 4] = [b"://", b":\\/\\/", b"[://]", b"[:]//"];
    let Some(scheme) = separators.iter().find_map(|end| text.strip_suffix(*end)) else { return 0 };
    let letters = scheme.iter().rev().take(16).take_while(|byte| byte.is_ascii_alphanumeric());
    text.len() - scheme.len() + letters.count()
}

/// The length of what may stand between a host and its path: a final dot or a bracket, and a port.
fn port_length(text: &[u8]) -> usize {
    let dots = text.iter().take_while(|byte| matches!(byte, b'.' | b']')).count();
    match [&b":"[..], b"[:]"].iter().find(|colon| text[dots..].starts_with(colon)) {
        Some(colon) => {
            let digits = &text[dots + colon.len()..];
            dots + colon.len() + digits.iter().take_while(|byte| byte.is_ascii_digit()).count()
        }
        None => dots,
    }
}

/// Where a path at the start of running text may end: at the first character that may be the text's own,
/// before the punctuation at the end of its word, or with that word. Then the end that users are shown.
fn path_ends(text: &[u8]) -> ([usize; 3], usize) {
    if !matches!(text, [b'/' | b'\\' | b'?' | b'#', ..] | [b'[', b'/', b']', ..]) {
        return ([0; 3], 0);
    }
    let (mut end, mut doubt, mut open, mut has_query) = (0, None, 0, false);
    while let Some(&byte) = text.get(end) {
        let (char, len) = if byte < 128 { (byte.into(), 1) } else { first_char(&text[end..]) };
        let is_doubtful = match char {
            _ if search::ends_url(char) => break,
            ')' | ']' | '}' => open == 0,
            ',' | ';' | '|' | '\'' | '*' => true,
            // The URL may itself be a value in a query.
            '&' => !has_query,
            '\u{80}'.. => search::class_beside_names(char) == Class::Unspaced,
            _ => false,
        };
        match char {
            '(' | '[' | '{' => open += 1,
            ')' | ']' | '}' if open > 0 => open -= 1,
            _ => has_query |= char == '?',
        }
        doubt = doubt.or(is_doubtful.then_some(end));
        end += len;
    }
    let without = |end: usize, marks: &[u8]| {
        end - text[..end].iter().rev().take_while(|byte| marks.contains(byte)).count()
    };
    let (short, usual) =
        (without(doubt.unwrap_or(end), b".:!?_~\\"), without(end, b".:!?_~\\,;|'*)]}"));
    // A mask must not leave the rest of a URL to be read.
    let rest = &text[short.min(usual)..usual];
    let goes_on = rest.iter().any(|byte| b"/?=&#%.".contains(byte))
        || matches!((text[..short].last(), rest.first()), (Some(b'/' | b'='), Some(128..)));
    ([short, usual, end], if goes_on { usual } else { short })
}
