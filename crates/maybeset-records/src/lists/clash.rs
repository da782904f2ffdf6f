//! The rule sets of Clash and Surge: `- '+.example.com'` under `payload:`, or `DOMAIN-SUFFIX,example.com`.

use super::blocklist::Blocklist;
use super::item::{Found, Item, because};
use super::plain;
use super::resolvers::NO_BLOCK;

pub fn read(list: &mut Blocklist, line: &str, found: Found<'_>) -> bool {
    if line == "payload:" {
        return true;
    }
    let rule = unquoted(line);
    if !is_rule(line) {
        let Some(item) = line.strip_prefix("- ") else { return false };
        let item = item.trim_start();
        plain::read(list.urls, &item.replacen("+.", "*.", 1), found);
        return true;
    }
    let mut parts = rule.split(',').map(str::trim);
    let (kind, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    match kind {
        _ if parts.any(|policy| policy.eq_ignore_ascii_case("DIRECT")) => {
            found(Item::Unfit(NO_BLOCK))
        }
        "DOMAIN-SUFFIX" => plain::read(list.urls, &format!("*.{value}"), found),
        "DOMAIN" => plain::read(list.urls, value, found),
        "IP-CIDR" if value.ends_with("/32") => plain::read(list.urls, value, found),
        _ => found(Item::Unfit(because("it is a rule for a pattern or a range"))),
    }
    true
}

fn unquoted(line: &str) -> &str {
    line.strip_prefix("- ").unwrap_or(line).trim_matches([' ', '"', '\''])
}

/// Whether a line starts with the type of a rule.
pub fn is_rule(line: &str) -> bool {
    const TYPES: [&str; 7] = [
        "DOMAIN",
        "DOMAIN-SUFFIX",
        "DOMAIN-KEYWORD",
        "DOMAIN-REGEX",
        "IP-CIDR",
        "IP-CIDR6",
        "URL-REGEX",
    ];
    unquoted(line).split_once(',').is_some_and(|(kind, _)| TYPES.contains(&kind))
}
