//! One name, address or URL on a line: `example.com`, `192.0.2.7/32`, `https://example.com/ # why`.

use std::net::IpAddr;

use super::item::{Found, Item, Reason, because};
use super::names::{self, NO_HOST, Urls};
use crate::advice;

const RANGE: Reason = because("it is a range of addresses, and an entry matches only one");
const URL: Reason =
    Reason { text: "it is a URL with a path, not a whole host", advice: Some(advice::URLS) };
const MAIL: Reason =
    Reason { text: "it is one mail address, not a whole host", advice: Some(advice::MAIL) };
const FIELDS: Reason = Reason { text: "it has several fields", advice: Some(advice::FIELD) };

pub fn read(urls: Urls, line: &str, found: Found<'_>) {
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let rest = rest.trim_start();
    let mut is_entry = rest.is_empty() || rest.starts_with(['#', ';']) || rest.starts_with("//");
    // The line may have been copied from a table or from source code.
    let word = word.trim_end_matches([',', ';']);
    let word = ['"', '\'']
        .iter()
        .find_map(|&mark| word.strip_prefix(mark)?.strip_suffix(mark))
        .unwrap_or(word);
    is_entry = is_entry && read_word(urls, word, found);
    if !is_entry {
        found(Item::Junk(diagnose(line)));
    }
}

/// Answers `false` if the word has no host.
fn read_word(urls: Urls, word: &str, found: Found<'_>) -> bool {
    let plain = names::plain_form(word);
    let is_scheme = |scheme: &str| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let after_scheme = match plain.split_once("://") {
        Some((scheme, rest)) if !scheme.is_empty() && is_scheme(scheme) => Some(rest),
        _ => plain.strip_prefix("//"),
    };
    let text = after_scheme.unwrap_or(&plain);
    let (authority, rest) = text.split_at(text.find(['/', '\\', '?', '#']).unwrap_or(text.len()));
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let mut rest = if after_scheme.is_none() && rest.starts_with('#') { "" } else { rest };
    if after_scheme.is_none()
        && let Some(bits) = rest.strip_prefix('/')
        && (bits.parse::<u8>().is_ok() || names::address(bits).is_some())
        && let Some(address) = names::address(host)
    {
        match (address, bits) {
            (IpAddr::V4(_), "32" | "255.255.255.255") | (IpAddr::V6(_), "128") => rest = "",
            _ => return false,
        }
    }
    let has_path = !matches!(rest, "" | "/");
    let item = match names::entry(without_port(host), false) {
        Err(Item::Unfit(reason)) if text == host => Item::Unfit(reason),
        Err(_) => return false,
        Ok(_) if !user.is_empty() && after_scheme.is_none() && urls != Urls::Hosts => {
            Item::Junk(MAIL)
        }
        Ok(_) if has_path && urls == Urls::Refused => Item::Junk(URL),
        Ok(_) if has_path && urls == Urls::Entries => Item::Entry(word.as_bytes()),
        Ok(host) => {
            found(Item::Entry(host.as_bytes()));
            return true;
        }
    };
    found(item);
    true
}

fn without_port(host: &str) -> &str {
    match host.rsplit_once(':') {
        // Another colon, outside brackets, makes it an IPv6 address.
        Some((name, port))
            if port.parse::<u16>().is_ok() && (name.ends_with(']') || !name.contains(':')) =>
        {
            name
        }
        _ => host,
    }
}

/// What a line that is no entry is instead.
fn diagnose(line: &str) -> Reason {
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    let is_range = |(first, rest): (&str, &str)| {
        names::address(first.trim()).is_some()
            && rest.trim_start().starts_with(|next: char| next.is_ascii_hexdigit())
    };
    if line.starts_with('<') {
        because("it is HTML or XML, as an error page is")
    } else if line.split_once(['/', '-']).is_some_and(is_range) {
        RANGE
    } else if line.len() >= 40 && line.bytes().all(is_base64) {
        because("it looks like base64 or a digest, not a host name")
    } else if line.starts_with('{') || line.trim_end_matches(',').contains([',', '\t', ';', '|']) {
        FIELDS
    } else {
        NO_HOST
    }
}
