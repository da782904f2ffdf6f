//! The `domain` rule: find the host in a key, and try it and the domains above it.
//!
//! A host is spelled as a browser would ask for it: lower case, punycode, no final dot.

use std::net::{IpAddr, Ipv6Addr};

use url::Host;

use super::{Lengths, MAX_LABELS};

/// The length of an IP address, which is no count of labels.
const ADDRESS: u8 = MAX_LABELS + 1;

/// The schemes after which a browser takes any number of slashes, or none.
const SPECIAL: [&[u8]; 5] = [b"http", b"https", b"ws", b"wss", b"ftp"];

#[derive(PartialEq, Eq)]
enum Found {
    Name,
    Address,
}

pub(super) fn entry(key: &[u8], text: &mut Vec<u8>) -> Result<u8, String> {
    let key = trimmed(key);
    let host = without_port(host_and_port(key.strip_prefix(b"*.").unwrap_or(key)));
    let found = spell(host.strip_prefix(b".").unwrap_or(host), text);
    let mut labels = text.rsplit(|&byte| byte == b'.');
    if found == Some(Found::Address) {
        return Ok(ADDRESS);
    }
    if found.is_none() || !labels.all(|label| !label.is_empty() && label.iter().all(is_plain)) {
        return Err("it is not a host name, a URL, a mail address or an IP address".into());
    }
    let (length, start) = suffixes(text).last().unwrap_or_default();
    text.drain(..start);
    Ok(length)
}

#[inline]
pub(super) fn candidates(
    key: &[u8],
    held: Lengths,
    text: &mut Vec<u8>,
    mut visit: impl FnMut(&[u8]),
) {
    let host = host_and_port(unpunctuated(trimmed(key)));
    // Whatever follows a space is no part of the host.
    let host = without_port(host.split(u8::is_ascii_whitespace).next().unwrap_or_default());
    match spell(host, text).or_else(|| spell_valid_part(host, text)) {
        Some(Found::Address) if held.has(ADDRESS) => visit(text),
        Some(Found::Name) => suffixes(text)
            .filter(|&(length, _)| held.has(length))
            .for_each(|(_, start)| visit(&text[start..])),
        _ => {}
    }
}

/// The length and start of the last label, the last two, and so on.
#[inline]
fn suffixes(name: &[u8]) -> impl Iterator<Item = (u8, usize)> {
    let after_dots = (0..name.len()).rev().filter(|&at| name[at] == b'.').map(|dot| dot + 1);
    (1..=MAX_LABELS).zip(after_dots.chain([0]))
}

/// Removes surrounding spaces, including the no-break ones that come along from a web page.
#[inline]
fn trimmed(key: &[u8]) -> &[u8] {
    match key.trim_ascii() {
        key @ ([128..=255, ..] | [.., 128..=255]) => {
            str::from_utf8(key).map_or(key, |key| key.trim().as_bytes())
        }
        key => key,
    }
}

/// Removes the comma or the quotation marks that a key had in a list.
#[inline]
fn unpunctuated(key: &[u8]) -> &[u8] {
    let key = match key {
        [key @ .., b',' | b';'] | key => key,
    };
    match key {
        [b'"', key @ .., b'"'] | [b'\'', key @ .., b'\''] | key => key,
    }
}

/// The address in `Ann <ann@example.com>`, unless the brackets are in a URL's path.
#[inline]
fn in_brackets(key: &[u8]) -> Option<&[u8]> {
    let rest = key.strip_suffix(b">")?;
    let (name, address) = rest.split_at(rest.iter().rposition(|&byte| byte == b'<')?);
    let is_name = !name.contains(&b'/') || name.ends_with(b" ") && address.contains(&b'@');
    is_name.then(|| &address[1..])
}

/// Cuts off a scheme, a user, a path and the like, where a browser or a mailer would.
#[inline]
fn host_and_port(key: &[u8]) -> &[u8] {
    let is_slash = |byte: &u8| matches!(byte, b'/' | b'\\');
    let scheme =
        key.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte));
    let (scheme, rest) = key.split_at(scheme.count());
    let after_scheme = rest.strip_prefix(b":").filter(|rest| {
        rest.starts_with(b"//")
            || SPECIAL.iter().any(|special| scheme.eq_ignore_ascii_case(special))
    });
    let url = after_scheme.or(key.strip_prefix(b"//"));
    let rest = match url {
        Some(rest) => &rest[rest.iter().take_while(|byte| is_slash(byte)).count()..],
        None => match in_brackets(key) {
            Some(address) => return host_and_port(address),
            None => key,
        },
    };
    let in_mailbox = url.is_none() && is_odd_address(rest);
    let (mut start, mut is_settled) = (0, None);
    for (at, byte) in rest.iter().enumerate() {
        match byte {
            b'/' | b'\\' | b'?' | b'#' if start > 0 || !in_mailbox => return &rest[start..at],
            b'@' if is_settled != Some(true) => (start, is_settled) = (at + 1, None),
            // An `@` in a later field is not this host's. But a browser takes a space in a URL for part
            // of a user's name.
            b'\t' | b' ' if url.is_none() || *byte == b'\t' => {
                is_settled.get_or_insert_with(|| is_dotted(&rest[start..at]));
            }
            _ => {}
        }
    }
    &rest[start..]
}

/// Whether it is a mail address such as `a/b@example.com`, and not a host with a path.
fn is_odd_address(key: &[u8]) -> bool {
    let first = key.iter().find(|byte| b"/\\?#.:".contains(byte));
    !matches!(first, Some(b'.' | b':')) && key.contains(&b'@')
}

/// Whether a word looks like a host name, unlike `Ann`, `J.` or the start of a quoted mailbox.
fn is_dotted(word: &[u8]) -> bool {
    matches!(word, [first, inside @ .., _] if *first != b'"' && inside.contains(&b'.'))
}

#[inline]
fn without_port(host: &[u8]) -> &[u8] {
    let digits = host.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    match host[..host.len() - digits].strip_suffix(b":") {
        // Another colon, outside brackets, makes it an IPv6 address.
        Some(name) if name.ends_with(b"]") || !name.contains(&b':') => name,
        _ => host,
    }
}

#[inline]
fn is_plain(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')
}

/// Puts the host's one spelling in `text`, if it is valid.
#[inline]
fn spell(host: &[u8], text: &mut Vec<u8>) -> Option<Found> {
    text.clear();
    // Most hosts need only their case changed. One whose last label starts with a digit may be a number.
    let last = host.rsplit(|&byte| byte == b'.').find(|label| !label.is_empty())?;
    if !last[0].is_ascii_digit() && host.iter().fold(true, |plain, byte| plain & is_plain(byte)) {
        text.extend(host.iter().map(u8::to_ascii_lowercase));
    } else {
        let host = str::from_utf8(host).ok()?;
        let address = match host.parse::<Ipv6Addr>().map(Host::Ipv6).or(Host::parse(host)).ok()? {
            Host::Domain(name) => Err(name),
            Host::Ipv4(address) => Ok(IpAddr::from(address)),
            Host::Ipv6(address) => Ok(address.to_canonical()),
        };
        match address {
            Ok(address) => {
                text.extend(address.to_string().bytes());
                return Some(Found::Address);
            }
            Err(name) => text.extend(name.bytes()),
        }
    }
    while text.pop_if(|byte| *byte == b'.').is_some() {}
    (!text.is_empty()).then_some(Found::Name)
}

/// Spells the longest part of a host that is a valid name, so that a malformed label does not hide
/// the domain that it is under.
#[cold]
fn spell_valid_part(host: &[u8], text: &mut Vec<u8>) -> Option<Found> {
    let starts: Vec<_> = suffixes(host).map(|(_, start)| start).collect();
    starts
        .into_iter()
        .rev()
        .find_map(|start| spell(&host[start..], text).filter(|found| *found == Found::Name))
}
