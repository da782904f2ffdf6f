//! A list of hosts or URLs, in which each line may have any of the known syntaxes.

use super::item::{Found, Item};
use super::names::{Urls, is_ordinary, plain_form};
use super::zone::Zone;
use super::{adblock, clash, hosts_file, plain, resolvers, zone};

/// What the earlier lines have settled.
pub struct Blocklist {
    pub(super) urls: Urls,
    /// Among Adblock rules, a bare word may be a piece of a URL.
    pub(super) has_adblock_syntax: bool,
    pub(super) zone: Zone,
}

struct Syntax {
    /// It follows "it looks like".
    name: &'static str,
    /// Reads a line and answers `true`, if the line has the marks of this syntax.
    read: fn(&mut Blocklist, &str, Found<'_>) -> bool,
    /// Whether such a line is unlikely in a list of any other sort.
    is_telling: fn(&str) -> bool,
}

/// The first that takes a line counts. A line that none takes is a plain name or URL.
const SYNTAXES: [Syntax; 6] = [
    Syntax { name: "a hosts file", read: hosts_file::read, is_telling: hosts_file::blocks },
    Syntax { name: "a dnsmasq list", read: resolvers::dnsmasq, is_telling: |_| true },
    Syntax { name: "an Unbound list", read: resolvers::unbound, is_telling: |_| true },
    Syntax { name: "a response policy zone", read: zone::read, is_telling: zone::has_policy },
    Syntax { name: "a Clash list", read: clash::read, is_telling: clash::is_rule },
    Syntax { name: "an Adblock list", read: adblock::read, is_telling: adblock::names_a_host },
];

impl Blocklist {
    pub(super) fn new(urls: Urls) -> Self {
        Self { urls, has_adblock_syntax: false, zone: Zone::default() }
    }

    /// The name on a line of one of the three forms that nearly all lines of long lists have. Their parsers
    /// would give the same.
    #[inline]
    fn common_form<'a>(&mut self, line: &'a [u8]) -> Option<&'a [u8]> {
        if let [b'|', b'|', name @ .., b'^'] = line {
            let name = is_ordinary(name).then_some(name);
            self.has_adblock_syntax |= name.is_some();
            return name;
        }
        match line.strip_prefix(b"0.0.0.0 ").or_else(|| line.strip_prefix(b"127.0.0.1 ")) {
            Some(name) => (is_ordinary(name) && !name.starts_with(b"local")).then_some(name),
            None => (!self.has_adblock_syntax && is_ordinary(line)).then_some(line),
        }
    }

    pub(super) fn parse(&mut self, line: &[u8], found: Found<'_>) {
        if let Some(name) = self.common_form(line) {
            return found(Item::Entry(name));
        }
        // A comment must not hide the rest of a list whose lines end with a bare CR.
        for line in String::from_utf8_lossy(line).split('\r') {
            let line = line.trim_start_matches('\u{feff}').trim();
            self.has_adblock_syntax |= line.starts_with('!');
            if line.is_empty() || line.starts_with(['#', '!', ';']) || line.starts_with("// ") {
                continue;
            }
            // A defanged dot may have spaces around it.
            let line = &*if line.contains(' ') { plain_form(line) } else { line.into() };
            if !SYNTAXES.iter().any(|syntax| (syntax.read)(self, line, found)) {
                plain::read(self.urls, line, found);
            }
        }
    }
}

/// Whether a line is a web address, or one word without the marks that any syntax needs. Most keys are, and
/// this is far quicker to tell than [`syntax_of`] is.
pub fn is_bare_word(line: &[u8]) -> bool {
    let has = |is_it: fn(u8) -> bool| line.iter().fold(false, |has, &byte| has | is_it(byte));
    let is_url = line.starts_with(b"https://") || line.starts_with(b"http://");
    line.first().is_some_and(u8::is_ascii_alphanumeric)
        && !has(|byte| !byte.is_ascii_graphic())
        && (is_url || !has(|byte| matches!(byte, b':' | b'=' | b',')))
}

/// The name of the blocklist syntax that a line plainly has.
pub fn syntax_of(line: &str) -> Option<&'static str> {
    let has_it = |syntax: &&Syntax| {
        let mut is_junk = false;
        let mut found = |item: Item<'_>| is_junk |= matches!(item, Item::Junk(_));
        (syntax.is_telling)(line)
            && (syntax.read)(&mut Blocklist::new(Urls::Refused), line, &mut found)
            && !is_junk
    };
    SYNTAXES.iter().find(has_it).map(|syntax| syntax.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_bare_word_has_a_syntax() {
        #[rustfmt::skip]
        let pieces = [
            "", "https://", "a.example", "0.0.0.0", "0", " ", "\t", "address", "server", "local-zone",
            "DOMAIN", "=/", "/", ":", ",", "||", "^", "[adblock", "CNAME .", "-", "\"",
        ];
        let mut lines = vec![String::new()];
        for _ in 0..4 {
            let longer = |line| pieces.map(|piece| format!("{line}{piece}"));
            lines = lines.into_iter().flat_map(longer).collect();
        }
        let (bare, others): (Vec<_>, Vec<_>) =
            lines.iter().partition(|line| is_bare_word(line.as_bytes()));
        assert_eq!(bare.iter().find(|line| syntax_of(line).is_some()), None);
        let names = Vec::from_iter(others.iter().filter_map(|line| syntax_of(line)));
        assert!(bare.len() > 1000 && SYNTAXES.iter().all(|syntax| names.contains(&syntax.name)));
    }
}
