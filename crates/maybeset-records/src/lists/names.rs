//! Host names and addresses, as every syntax has them.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr};

use maybeset::integration::refanged;

use super::item::{Found, Item, Reason, because};
use crate::blocks::{self, Block};

/// What a URL with a path is to the filter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urls {
    Refused,
    /// It stands for its host, as a mail address does.
    Hosts,
    Entries,
}

pub const NO_HOST: Reason = because("it is not a host name");

/// A longer word is hardly a title or a machine's name.
const LONGEST_WORD: usize = 24;

/// What lists say about the machine itself, apart from names that start with `ip6-`.
const LOCAL_NAMES: [&str; 9] = [
    "localhost",
    "localhost.localdomain",
    "localhost4",
    "localhost4.localdomain4",
    "localhost6",
    "localhost6.localdomain6",
    "local",
    "localdomain",
    "broadcasthost",
];

/// Whether a name is an entry as it stands: in lower-case ASCII, with a dot, and with a letter at its end.
#[inline]
pub fn is_ordinary(name: &[u8]) -> bool {
    let [b'a'..=b'z' | b'0'..=b'9', .., b'a'..=b'z'] = name else { return false };
    let is_plain = |byte: u8| {
        byte.is_ascii_lowercase() | byte.is_ascii_digit() | (byte == b'-') | (byte == b'_')
    };
    let (mut odd, mut all_dots, mut last_dots) = (0, 0, 0);
    for at in (0..name.len()).step_by(blocks::LEN) {
        let block = Block::at(name, at);
        let dots = block.matching(|byte| byte == b'.');
        let after_dots = dots << 1 | last_dots >> (blocks::LEN - 1);
        odd |= block.matching(|byte| !is_plain(byte)) & (!dots | after_dots);
        (all_dots, last_dots) = (all_dots | dots, dots);
    }
    odd == 0 && all_dots != 0
}

/// The entry for a name or an address. A name without a dot covers a top-level domain, so it is one only
/// after `*.` or `.`, or in a rule that is `about_a_domain` by its syntax.
pub fn entry(name: &str, about_a_domain: bool) -> Result<Cow<'_, str>, Item<'static>> {
    if is_ordinary(name.as_bytes()) {
        return Ok(name.into());
    }
    let bare = name.strip_prefix("*.").or(name.strip_prefix('.')).unwrap_or(name);
    let is_deliberate = about_a_domain || bare.len() < name.len();
    let labels = bare.strip_suffix('.').unwrap_or(bare);
    let is_number =
        labels.bytes().rev().take_while(|&byte| byte != b'.').all(|b| b.is_ascii_digit());
    if (is_number || labels.contains(':'))
        && let Some(address) = address(labels)
    {
        return Ok(address.to_string().into());
    }
    let is_plain = |letter: char| match letter {
        '\0'..='\x7f' => letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_' | '.'),
        _ => !letter.is_whitespace() && letter != char::REPLACEMENT_CHARACTER,
    };
    if labels.starts_with('-')
        || !labels.chars().all(is_plain)
        || labels.split('.').any(str::is_empty)
    {
        return Err(Item::Junk(NO_HOST));
    }
    match (labels.contains(['.', '。', '．']), is_number) {
        (true, false) => Ok(labels.into()),
        (false, false) if is_deliberate => Ok(format!("*.{labels}").into()),
        (false, _) if labels.len() <= LONGEST_WORD => Err(Item::Unfit(because(
            "it has no dot; to cover a top-level domain, write it as in *.zip",
        ))),
        _ => Err(Item::Junk(NO_HOST)),
    }
}

/// Passes on the entry for a name, or the reason why there is none.
pub fn offer(name: &str, about_a_domain: bool, found: Found<'_>) {
    match entry(&plain_form(name), about_a_domain) {
        Ok(entry) => found(Item::Entry(entry.as_bytes())),
        Err(item) => found(item),
    }
}

/// Undoes `hxxp` and `[.]`.
pub fn plain_form(text: &str) -> Cow<'_, str> {
    match refanged(text.as_bytes()) {
        Cow::Borrowed(_) => text.into(),
        Cow::Owned(plain) => String::from_utf8_lossy(&plain).into_owned().into(),
    }
}

/// Lists pad the parts of an address with zeros so that they sort, and never mean octal.
pub fn address(word: &str) -> Option<IpAddr> {
    if word.contains(':') {
        let word = word.strip_prefix('[').and_then(|word| word.strip_suffix(']')).unwrap_or(word);
        // It may have a zone, as in `fe80::1%lo0`.
        return word.split('%').next()?.parse().ok();
    }
    let is_digits = |part: &&str| part.len() <= 3 && part.bytes().all(|byte| byte.is_ascii_digit());
    let mut parts = word.split('.');
    let mut part = || parts.next().filter(is_digits)?.parse().ok();
    let address = Ipv4Addr::new(part()?, part()?, part()?, part()?);
    parts.next().is_none().then_some(address.into())
}

/// Whether it is an address that blocked names are sent to.
pub fn is_sink(word: &str) -> bool {
    address(word).is_some_and(|address| address.is_unspecified() || address.is_loopback())
}

pub fn is_local(name: &str) -> bool {
    let name = name.trim_end_matches('.');
    LOCAL_NAMES.iter().any(|local| name.eq_ignore_ascii_case(local))
        || name.starts_with("ip6-") && !name.contains('.')
        || is_sink(name)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_ordinary_name_has_a_dot_and_no_empty_label_at_any_length() {
        for (before, after) in (1..40).flat_map(|before| (1..20).map(move |after| (before, after)))
        {
            for middle in [".", "-_0.", "", "..", ".A", ". ", ".é"] {
                let name = ["a".repeat(before), middle.into(), "z".repeat(after)].concat();
                assert_eq!(super::is_ordinary(name.as_bytes()), matches!(middle, "." | "-_0."));
            }
        }
    }
}
