//! The `url` rule: one spelling for each URL, that of the WHATWG standard with a few more differences
//! taken out. Version 1 keeps a host's final dot and every escape, and drops every fragment.

use url::{Position, Url};

use super::defang::refanged;

/// The key's one spelling, or the key itself if it is no URL.
pub(super) fn spelling<'a>(key: &'a [u8], version: u8, text: &'a mut Vec<u8>) -> &'a [u8] {
    let Some(url) = parse(key, version) else { return key };
    write_to_query(&url, version, text);
    write_escaped(&url[Position::AfterPath..Position::AfterQuery], version, text);
    if version > 1 {
        write_route(&url, text);
    }
    text
}

pub(super) fn parse(key: &[u8], version: u8) -> Option<Url> {
    let key = if version > 1 { refanged(key.trim_ascii()) } else { key.into() };
    // The standard drops tabs and fragments, and with them the further columns of a line.
    let fragment = memchr::memchr(b'#', &key).map_or(&[][..], |at| &key[at..]);
    if version > 1
        && (memchr::memchr3(b'\t', b'\n', b'\r', &key).is_some() || fragment.contains(&b' '))
    {
        return None;
    }
    // Without the need for a host, `Note: see #1` would be a URL with a fragment.
    Url::parse(str::from_utf8(&key).ok()?).ok().filter(Url::has_host)
}

/// Starts the text with all that comes before the query.
pub(super) fn write_to_query(url: &Url, version: u8, text: &mut Vec<u8>) {
    text.clear();
    text.extend(url[..Position::BeforeHost].bytes());
    let host = &url[Position::BeforeHost..Position::AfterHost];
    let host = if version > 1 { host.trim_end_matches('.') } else { host };
    // The standard leaves the host's case alone under schemes that it does not know, such as `ssh`.
    text.extend(host.bytes().map(|byte| byte.to_ascii_lowercase()));
    text.extend(url[Position::AfterHost..Position::BeforePath].bytes());
    write_escaped(&url[Position::BeforePath..Position::AfterPath], version, text);
}

/// Whether a fragment names a page of a single-page application, as `#/a` and `#!a` do.
pub(super) fn is_route(fragment: &[u8]) -> bool {
    matches!(fragment, [b'/' | b'!', ..])
}

pub(super) fn write_route(url: &Url, text: &mut Vec<u8>) {
    if let Some(route) = url.fragment().filter(|fragment| is_route(fragment.as_bytes())) {
        text.push(b'#');
        write_escaped(route, 2, text);
    }
}

/// The byte that an escape at the start of the text stands for.
#[inline]
pub(super) fn unescape(text: &[u8]) -> Option<u8> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let &[b'%', high, low, ..] = text else { return None };
    Some((digit(high)? << 4 | digit(low)?) as u8)
}

pub(super) fn write_escaped(part: &str, version: u8, text: &mut Vec<u8>) {
    let mut rest = part.as_bytes();
    while let [byte, ..] = *rest {
        let escaped = unescape(rest);
        rest = &rest[if escaped.is_some() { 3 } else { 1 }..];
        let needs_escape = match escaped {
            Some(byte) => version == 1 || !byte.is_ascii_alphanumeric() && !b"-._~".contains(&byte),
            // Which of these the standard escapes has changed over time, and with it the url crate's
            // output. Escaping them all keeps a key the same whichever release a program is built with.
            None => {
                matches!(byte, b'\'' | b'[' | b'\\' | b']' | b'^' | b'`' | b'{' | b'|' | b'}')
                    // What follows a stray one must not turn it into an escape.
                    || byte == b'%' && version > 1
            }
        };
        let byte = escaped.unwrap_or(byte);
        if needs_escape {
            let digit = |digit: u8| b"0123456789ABCDEF"[usize::from(digit)];
            text.extend([b'%', digit(byte >> 4), digit(byte & 15)]);
        } else {
            text.push(byte);
        }
    }
}
