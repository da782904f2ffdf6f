//! The hosts in a blocklist: a plain list, a hosts file, Adblock rules, or a mixture.
//!
//! This only finds the names. The match rule decides whether one is valid, and how it is spelled.

use std::net::IpAddr;

/// What hosts files say about the machine itself, apart from names that start with `ip6-`.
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

/// Among Adblock rules, a bare word with one of these endings is a part of a path.
const FILE_TYPES: [&str; 12] =
    ["js", "wasm", "css", "gif", "png", "jpg", "swf", "php", "htm", "html", "asp", "aspx"];

const PATH_RULE: &str = "it is a rule for a path or a pattern, not for a whole host";
const NO_HOST: &str = "it is not a host name";

#[derive(Default)]
pub struct HostList {
    has_adblock_syntax: bool,
}

impl HostList {
    /// Calls `found` with each host that a line names, and `unusable` if it has a rule of another sort.
    pub fn parse(
        &mut self,
        line: &[u8],
        mut found: impl FnMut(&str),
        mut unusable: impl FnMut(&'static str),
    ) {
        // A comment must not hide the rest of a list whose lines end with a bare CR.
        for text in String::from_utf8_lossy(line).split('\r') {
            if let Err(reason) = self.hosts(text.trim_start_matches('\u{feff}').trim(), &mut found)
            {
                unusable(reason);
            }
        }
    }

    fn hosts(&mut self, line: &str, mut found: impl FnMut(&str)) -> Result<(), &'static str> {
        let is_title = line.get(..8).is_some_and(|start| start.eq_ignore_ascii_case("[adblock"));
        self.has_adblock_syntax |= is_title || line.starts_with(['!', '|']);
        if is_title || line.is_empty() || line.starts_with(['#', '!', ';']) {
            return Ok(());
        }
        let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let rest = rest.split(['#', ';']).next().unwrap_or_default().trim();
        if rest.is_empty() {
            return self.rule(first).map(found);
        }
        if !is_address(first) {
            return Err(NO_HOST);
        }
        let mut result = Ok(());
        for name in rest.split_whitespace().filter(|name| !is_local(name)) {
            // A name without a dot is a machine's own, and as an entry would be a top-level domain.
            if name.trim_matches('.').contains('.') && !name.contains(is_syntax) {
                found(name);
            } else {
                result = Err(NO_HOST);
            }
        }
        result
    }

    /// The host of a line that is one word.
    fn rule<'a>(&self, rule: &'a str) -> Result<&'a str, &'static str> {
        if rule.starts_with("@@") {
            return Err("it is an exception");
        }
        if rule.contains('$') {
            return Err("it is a rule with conditions");
        }
        if let Some(rule) = rule.strip_prefix("||") {
            let host = rule.strip_suffix('^').or(rule.strip_suffix("^|"));
            let is_whole = |host: &&str| !host.contains(is_syntax) && !host.contains(':');
            return host.filter(is_whole).ok_or(PATH_RULE);
        }
        let host = match rule.split_once("://") {
            Some((scheme, rest)) if scheme.starts_with(char::is_alphabetic) => {
                rest.strip_suffix('/').unwrap_or(rest)
            }
            _ if self.has_adblock_syntax && is_fragment(rule) => return Err(PATH_RULE),
            _ => rule.strip_suffix('/').filter(|host| host.contains('.')).unwrap_or(rule),
        };
        let host = host.strip_prefix("*.").or(host.strip_prefix('@')).unwrap_or(host);
        if host.contains('@') && !host.contains(['/', '#']) {
            return Err("it is one mail address, not a whole host");
        }
        if host.contains(is_syntax) || host.starts_with('-') { Err(PATH_RULE) } else { Ok(host) }
    }
}

fn is_syntax(character: char) -> bool {
    matches!(character, '/' | '\\' | '?' | '#' | '@' | '*' | '^' | '|' | '$' | '<' | '>')
}

/// Whether a bare Adblock rule is a piece of a URL, such as `.ads.` or `miner.js`.
fn is_fragment(rule: &str) -> bool {
    let is_host = rule.rsplit_once('.').is_some_and(|(_, last)| !FILE_TYPES.contains(&last));
    let edges = ['.', '-', '_', '/'];
    (!is_host || rule.starts_with(edges) || rule.ends_with(edges)) && !is_address(rule)
}

/// With or without a zone, as in `fe80::1%lo0`.
fn is_address(word: &str) -> bool {
    word.split('%').next().is_some_and(|address| address.parse::<IpAddr>().is_ok())
}

fn is_local(name: &str) -> bool {
    let name = name.trim_end_matches('.');
    LOCAL_NAMES.iter().any(|local| name.eq_ignore_ascii_case(local))
        || name.starts_with("ip6-") && !name.contains('.')
        || name.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified() || ip.is_loopback())
}
