//! A response policy zone (RPZ): `example.com CNAME .` among the records of a DNS zone file.

use super::blocklist::Blocklist;
use super::item::{Found, Item, because};
use super::names;
use super::resolvers::NO_BLOCK;

const TYPES: [&str; 6] = ["CNAME", "A", "AAAA", "SOA", "NS", "TXT"];

/// The targets that stand for no such name, no data and no answer.
const BLOCKS: [&str; 3] = [".", "*.", "rpz-drop."];

#[derive(Default)]
pub struct Zone {
    /// Whether a record's parenthesis is still open.
    pub is_open: bool,
    /// What follows a name that does not end with a dot. Like `apex`, it starts with a dot or is empty.
    origin: String,
    /// The zone's own name, which is no part of the names that it blocks.
    apex: Option<String>,
}

pub fn read(list: &mut Blocklist, line: &str, found: Found<'_>) -> bool {
    let (zone, line) = (&mut list.zone, line.split(';').next().unwrap_or_default());
    if zone.is_open && !has_policy(line) {
        zone.is_open = !line.contains(')');
        return true;
    }
    if !line.contains([' ', '\t']) {
        return false;
    }
    let words: Vec<&str> = line.split_whitespace().collect();
    match words[..] {
        ["$TTL", _] => return true,
        ["$ORIGIN", name] => {
            zone.origin = zone.full_name(name);
            return true;
        }
        _ => {}
    }
    // Between the name and the type come a time to live and a class, and the name may be left out.
    let is_type = |word: &str| TYPES.iter().any(|name| word.eq_ignore_ascii_case(name));
    let Some(at) = words.iter().take(4).position(|word| is_type(word)) else { return false };
    let (kind, Some(&data)) = (words[at].to_ascii_uppercase(), words.get(at + 1)) else {
        return false;
    };
    let is_qualifier = |word: &&str| {
        word.eq_ignore_ascii_case("IN")
            || word.starts_with(|first: char| first.is_ascii_digit()) && !word.contains('.')
    };
    let owner = words[..at].first().filter(|word| !is_qualifier(word)).unwrap_or(&"@");
    let is_address = matches!(&kind[..], "A" | "AAAA");
    if !words[..at].iter().skip(1).all(is_qualifier) || is_address && names::address(data).is_none()
    {
        return false;
    }
    zone.is_open = kind == "SOA" && line.contains('(') && !line.contains(')');
    match &kind[..] {
        "SOA" => zone.apex = Some(zone.full_name(owner)),
        "NS" | "TXT" => {}
        _ if *owner == "@" || names::is_local(owner) => {}
        _ if names::is_sink(data)
            || BLOCKS.iter().any(|block| data.eq_ignore_ascii_case(block)) =>
        {
            trigger(&zone.own_name(owner), found);
        }
        _ => found(Item::Unfit(NO_BLOCK)),
    }
    true
}

impl Zone {
    /// The name with a dot before each label.
    fn full_name(&self, name: &str) -> String {
        let name = name.to_lowercase();
        match name.strip_suffix('.') {
            _ if name == "@" => self.origin.clone(),
            Some("") => String::new(),
            Some(absolute) => format!(".{absolute}"),
            None => format!(".{name}{}", self.origin),
        }
    }

    /// The name without that of the zone.
    fn own_name(&self, name: &str) -> String {
        let (full, apex) = (self.full_name(name), self.apex.as_ref().unwrap_or(&self.origin));
        let apex = if apex.is_empty() { &self.origin } else { apex };
        full.strip_suffix(apex).unwrap_or(&full).trim_start_matches('.').into()
    }
}

fn trigger(name: &str, found: Found<'_>) {
    match name.rsplit_once('.') {
        // One IPv4 address is its length in bits, and then its parts from last to first.
        Some((block, "rpz-ip")) => match block.strip_prefix("32.").and_then(names::address) {
            Some(reversed) => {
                let address = Vec::from_iter(reversed.to_string().rsplit('.').map(String::from));
                found(Item::Entry(address.join(".").as_bytes()));
            }
            None => found(Item::Unfit(because("it is a rule for a range of addresses"))),
        },
        Some((_, last)) if last.starts_with("rpz-") => {
            found(Item::Unfit(because("it is a rule about clients or name servers")));
        }
        _ => names::offer(name, false, found),
    }
}

/// Whether a line has one of the targets that only such a zone does.
pub fn has_policy(line: &str) -> bool {
    line.split_whitespace().next_back().is_some_and(|target| BLOCKS.contains(&target))
}
