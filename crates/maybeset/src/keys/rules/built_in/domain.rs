//! The `domain` rule: find the hosts in a key, and try each and the domains above it.
//!
//! Version 1 reads every key as one host, URL or mail address, and takes any of those for an entry.

use super::super::{IPV4, Lengths, MAX_LABELS, Place, Rule};
use super::host::{self, Parts, Sort};
use super::{defang, search, unspaced};

pub(super) fn entry(rule: Rule, key: &[u8], text: &mut Vec<u8>) -> Result<u8, String> {
    let key = host::trimmed(key);
    // Nearly every entry of a long list is a plain name, and the general way would give the same.
    if let Some((name, b"")) = search::ordinary(key)
        && let labels = 1 + name.iter().filter(|&&byte| byte == b'.').count()
        && (2..=usize::from(MAX_LABELS)).contains(&labels)
    {
        text.clear();
        text.extend(name.iter().map(u8::to_ascii_lowercase));
        if !unspaced::is_in(text) {
            return Ok(labels as u8);
        }
    }
    if rule.version == 1 {
        let host = Parts::of_entry(key).host;
        let sort = host::spell(host.strip_prefix(b".").unwrap_or(host), text);
        return Ok(host::stored(sort, text)?.min(IPV4));
    }
    let key = defang::refanged(key);
    let (length, rest) = listed_host(&key, rule.url_hosts, text)?;
    if !rule.url_hosts && !matches!(rest, b"" | b"/") {
        return Err("it is one URL, not a whole host; match it by url-prefix, or set the option \
                    url_hosts (--url-hosts) to store its host"
            .into());
    }
    Ok(length)
}

/// Puts the host of an entry in `text`, and gives its length and the path that follows it. Unless
/// `url_hosts` is set, it refuses what would cover far more than it says.
pub(super) fn listed_host<'a>(
    key: &'a [u8],
    url_hosts: bool,
    text: &mut Vec<u8>,
) -> Result<(u8, &'a [u8]), String> {
    let parts = Parts::of_entry(key);
    let is_wild = key.starts_with(b"*.") || parts.host.starts_with(b".");
    let host = parts.host.strip_prefix(b".").unwrap_or(parts.host);
    let sort = host::spell_in(parts.is_url, host, text);
    let length = host::stored(sort, text)?;
    let is_address = sort != Some(Sort::Name);
    if is_address && is_wild || (parts.is_url || !parts.before.is_empty()) && key.starts_with(b"*.")
    {
        return Err("it is a pattern, and only a host name may start with *.".into());
    }
    if let [b'/', bits @ ..] = parts.rest
        && is_address
        && !parts.is_url
        && (1..=3).contains(&bits.len())
        && bits.iter().all(u8::is_ascii_digit)
    {
        return match (sort, bits) {
            (Some(Sort::Ipv4), b"32") | (Some(Sort::Ipv6), b"128") => Ok((length, b"")),
            _ => Err("it is a range of addresses, and an entry matches only one".into()),
        };
    }
    let flagged = if unspaced::is_in(text) { length | Lengths::UNSPACED_FLAG } else { length };
    if url_hosts {
        return Ok((flagged, parts.rest));
    }
    if !parts.is_url && parts.before.len() > 1 {
        return Err("it is one mail address, not a whole host; write @ and the host alone".into());
    }
    if sort == Some(Sort::Ipv4) && !parts.is_url && host::decimal_address(host).is_none() {
        return Err("it is a number, not a host name or an IP address".into());
    }
    if length == 1 && !is_wild {
        return Err("it has no dot; to cover a top-level domain, write it as in *.zip".into());
    }
    Ok((flagged, parts.rest))
}

/// Says whether the key was searched.
#[inline]
pub(super) fn candidates(
    rule: Rule,
    key: &[u8],
    held: Lengths,
    text: &mut Vec<u8>,
    mut visit: impl FnMut(&[u8], Place),
) -> bool {
    if rule.version == 1 {
        let host = Parts::of_key(key).host;
        let sort = host::spell(host, text).or_else(|| host::spell_valid_part(host, text));
        let span = host::range_in(key, host);
        let sort = sort.map(|sort| if sort == Sort::Ipv6 { Sort::Ipv4 } else { sort });
        for start in sort.into_iter().flat_map(|sort| host::starts(text, sort, held)) {
            visit(&text[start..], Place::at_host(span.clone(), span.end));
        }
        return false;
    }
    search::hosts(rule, key, held, text, |text, found| {
        let place = Place::at_host(found.span.clone(), found.span.end);
        host::starts(text, found.sort, held).for_each(|start| visit(&text[start..], place));
    })
}
