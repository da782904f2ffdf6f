//! The host of a key that is one host, URL or mail address, and its one spelling.
//!
//! A host is spelled as a browser would ask for it: lower case, punycode, no final dot.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use url::Host;

use super::super::{IPV4, IPV6, Lengths, MAX_LABELS};

/// The schemes after which a browser takes any number of slashes, or none.
const SPECIAL: [&[u8]; 5] = [b"http", b"https", b"ws", b"wss", b"ftp"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sort {
    Name,
    Ipv4,
    Ipv6,
}

/// A key, cut around its host and port. Each part is a slice of the key.
pub(super) struct Parts<'a> {
    /// A user or a mailbox, with its `@`.
    pub(super) before: &'a [u8],
    pub(super) host: &'a [u8],
    pub(super) rest: &'a [u8],
    /// It has a scheme, or starts with `//`.
    pub(super) is_url: bool,
}

impl<'a> Parts<'a> {
    pub(super) fn of_entry(key: &'a [u8]) -> Self {
        let parts = split(key.strip_prefix(b"*.").unwrap_or(key));
        Self { host: without_port(parts.host), ..parts }
    }

    #[inline]
    pub(super) fn of_key(key: &'a [u8]) -> Self {
        let parts = split(unpunctuated(trimmed(key)));
        // Whatever follows a space is no part of the host.
        let host = parts.host.split(u8::is_ascii_whitespace).next().unwrap_or(parts.host);
        Self { host: without_port(host), ..parts }
    }

    /// Whether a key without spaces is surely one URL or address, unlike `to=a@b.test` or `logs/b.test`.
    #[inline]
    pub(super) fn is_all_there_is(&self) -> bool {
        let is_mailbox = || {
            let mailbox = self.before.strip_prefix(b"mailto:").unwrap_or(self.before);
            mailbox.iter().all(|byte| is_plain(byte) || b"+@".contains(byte))
        };
        self.host.iter().all(is_plain) && (self.is_url || self.host.contains(&b'.') && is_mailbox())
    }
}

/// Where a slice of the key lies in it.
#[inline]
pub(super) fn range_in(key: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - key.as_ptr().addr();
    start..start + part.len()
}

/// Cuts the spelling of an entry's host down to what is stored, and gives its length.
pub(super) fn stored(sort: Option<Sort>, text: &mut Vec<u8>) -> Result<u8, String> {
    let is_label = |label: &[u8]| !label.is_empty() && label.iter().all(is_plain);
    match sort {
        Some(Sort::Ipv4) => Ok(IPV4),
        Some(Sort::Ipv6) => Ok(IPV6),
        Some(Sort::Name) if text.split(|&byte| byte == b'.').all(is_label) => {
            let (length, start) = suffixes(text).last().unwrap_or_default();
            text.drain(..start);
            Ok(length)
        }
        _ => Err("it is not a host name, a URL, a mail address or an IP address".into()),
    }
}

/// The starts of the entries, of the `held` lengths, that would cover a spelled host.
#[inline]
pub(super) fn starts(text: &[u8], sort: Sort, held: Lengths) -> impl Iterator<Item = usize> {
    let (name, address) = match sort {
        Sort::Name => (text, 0),
        Sort::Ipv4 => (&text[..0], IPV4),
        Sort::Ipv6 => (&text[..0], IPV6),
    };
    suffixes(name)
        .filter(move |&(length, _)| held.has(if address == 0 { length } else { address }))
        .map(|(_, start)| start)
}

/// The length and start of the last label, the last two, and so on.
#[inline]
fn suffixes(name: &[u8]) -> impl Iterator<Item = (u8, usize)> {
    let after_dots = (0..name.len()).rev().filter(|&at| name[at] == b'.').map(|dot| dot + 1);
    (1..=MAX_LABELS).zip(after_dots.chain([0]))
}

/// Removes surrounding spaces, including the no-break ones that come along from a web page.
#[inline]
pub(super) fn trimmed(key: &[u8]) -> &[u8] {
    match key.trim_ascii() {
        key @ ([128..=255, ..] | [.., 128..=255]) => {
            str::from_utf8(key).map_or(key, |key| key.trim().as_bytes())
        }
        key => key,
    }
}

/// Removes the comma or the quotation marks that a key had in a list.
#[inline]
pub(super) fn unpunctuated(key: &[u8]) -> &[u8] {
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

/// Cuts where a browser or a mailer would. The host keeps its port.
#[inline]
fn split(key: &[u8]) -> Parts<'_> {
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
            Some(address) => return split(address),
            None => key,
        },
    };
    let in_mailbox = url.is_none() && is_odd_address(rest);
    let (mut start, mut end, mut is_settled) = (0, rest.len(), None);
    for (at, byte) in rest.iter().enumerate() {
        match byte {
            b'/' | b'\\' | b'?' | b'#' if start > 0 || !in_mailbox => {
                end = at;
                break;
            }
            b'@' if is_settled != Some(true) => (start, is_settled) = (at + 1, None),
            // An `@` in a later field is not this host's. But a browser takes a space in a URL for part
            // of a user's name.
            b'\t' | b' ' if url.is_none() || *byte == b'\t' => {
                is_settled.get_or_insert_with(|| is_dotted(&rest[start..at]));
            }
            _ => {}
        }
    }
    Parts {
        before: &rest[..start],
        host: &rest[start..end],
        rest: &rest[end..],
        is_url: url.is_some(),
    }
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
pub(super) fn without_port(host: &[u8]) -> &[u8] {
    let digits = host.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    match host[..host.len() - digits].strip_suffix(b":") {
        // Another colon, outside brackets, makes it an IPv6 address.
        Some(name) if name.ends_with(b"]") || !name.contains(&b':') => name,
        _ => host,
    }
}

#[inline]
pub(super) fn is_plain(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')
}

/// Four decimal numbers, in which a leading zero is only padding.
pub(super) fn decimal_address(host: &[u8]) -> Option<Ipv4Addr> {
    let mut numbers = host.split(|&byte| byte == b'.').map(|digits| {
        let is_number = (1..=3).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
        let value = || digits.iter().fold(0, |value, digit| 10 * value + u16::from(digit - b'0'));
        u8::try_from(is_number.then(value)?).ok()
    });
    let address = [numbers.next()??, numbers.next()??, numbers.next()??, numbers.next()??];
    numbers.next().is_none().then(|| address.into())
}

pub(super) fn spell_address(address: IpAddr, text: &mut Vec<u8>) -> Sort {
    text.clear();
    let IpAddr::V4(address) = address else {
        text.extend(address.to_string().bytes());
        return Sort::Ipv6;
    };
    for number in address.octets() {
        text.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        text.push(b'.');
    }
    text.pop();
    Sort::Ipv4
}

/// Like [`spell`], but only in a URL does a leading zero make a number octal.
#[inline]
pub(super) fn spell_in(is_url: bool, host: &[u8], text: &mut Vec<u8>) -> Option<Sort> {
    let may_be_padded = !is_url && host.last().is_some_and(u8::is_ascii_digit);
    match may_be_padded.then(|| decimal_address(host)).flatten() {
        Some(address) => Some(spell_address(address.into(), text)),
        None => spell(host, text),
    }
}

/// Puts the host's one spelling in `text`, if it is valid.
#[inline]
pub(super) fn spell(host: &[u8], text: &mut Vec<u8>) -> Option<Sort> {
    text.clear();
    // Most hosts need only their case changed. One whose last label starts with a digit may be a number.
    let last = host.rsplit(|&byte| byte == b'.').find(|label| !label.is_empty())?;
    if !last[0].is_ascii_digit() && host.iter().fold(true, |plain, byte| plain & is_plain(byte)) {
        text.extend(host.iter().map(u8::to_ascii_lowercase));
    } else {
        let host = str::from_utf8(host).ok()?;
        match host.parse::<Ipv6Addr>().map(Host::Ipv6).or_else(|_| Host::parse(host)).ok()? {
            Host::Domain(name) => text.extend(name.bytes()),
            Host::Ipv4(address) => return Some(spell_address(address.into(), text)),
            Host::Ipv6(address) => return Some(spell_address(address.to_canonical(), text)),
        }
    }
    while text.pop_if(|byte| *byte == b'.').is_some() {}
    (!text.is_empty()).then_some(Sort::Name)
}

/// Spells the longest part of a host that is a valid name, so that a malformed label does not hide
/// the domain that it is under.
#[cold]
pub(super) fn spell_valid_part(host: &[u8], text: &mut Vec<u8>) -> Option<Sort> {
    let starts: Vec<_> = suffixes(host).map(|(_, start)| start).collect();
    starts
        .into_iter()
        .rev()
        .find_map(|start| spell(&host[start..], text).filter(|&sort| sort == Sort::Name))
}
