//! The configuration of dnsmasq and of Unbound.

use super::blocklist::Blocklist;
use super::item::{Found, Item, Reason, because};
use super::names;

pub const NO_BLOCK: Reason =
    because("it forwards, redirects or allows a name, and does not block it");

/// The types of Unbound's zones that keep a name from being resolved.
const BLOCKING_ZONES: [&str; 10] = [
    "always_deny",
    "always_nodata",
    "always_null",
    "always_nxdomain",
    "always_refuse",
    "deny",
    "inform_deny",
    "redirect",
    "refuse",
    "static",
];

/// `address=/a.example/b.example/0.0.0.0`, or `local=` or `server=` with no server to ask.
pub fn dnsmasq(_: &mut Blocklist, line: &str, found: Found<'_>) -> bool {
    let word = line.split_whitespace().next().unwrap_or_default();
    let Some((option, (domains, target))) =
        word.split_once("=/").and_then(|(option, rest)| Some((option, rest.rsplit_once('/')?)))
    else {
        return false;
    };
    match (option.trim_start_matches('-'), target) {
        ("address", _) | ("local" | "server", "") => {
            domains.split('/').for_each(|domain| offer_domain(domain, found));
        }
        ("local" | "server" | "ipset" | "nftset", _) => found(Item::Unfit(NO_BLOCK)),
        _ => return false,
    }
    true
}

/// `local-zone: "example.com" always_nxdomain` or `local-data: "example.com A 0.0.0.0"`.
pub fn unbound(_: &mut Blocklist, line: &str, found: Found<'_>) -> bool {
    let Some((option, value)) = line.split_once(':') else { return false };
    let value = value.split('#').next().unwrap_or_default();
    let mut words = value.split([' ', '\t', '"', '\'']).filter(|word| !word.is_empty());
    let (name, last) = (words.next(), words.next_back().unwrap_or_default());
    match (option, name) {
        ("server" | "forward-zone" | "stub-zone", None) => {}
        ("local-zone", Some(name)) if BLOCKING_ZONES.contains(&last) => offer_domain(name, found),
        ("local-data", Some(name)) if names::is_local(name) => {}
        ("local-data", Some(name)) if names::is_sink(last) => names::offer(name, false, found),
        ("local-zone" | "local-data" | "forward-addr" | "stub-addr", Some(_)) => {
            found(Item::Unfit(NO_BLOCK));
        }
        ("name", Some(_)) if value.trim_start().starts_with('"') => {}
        _ => return false,
    }
    true
}

fn offer_domain(name: &str, found: Found<'_>) {
    if !names::is_local(name) {
        names::offer(name, true, found);
    }
}
