//! Finding the hosts in a key: the one that it is, or every one that stands in it.
//!
//! A *name* in running text is a run of labels with dots between them. The search goes from dot to dot,
//! over bytes. A text that is not plain ASCII is first copied, at the same length, with spaces in place of
//! what can be no part of a name.

use std::net::Ipv6Addr;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::super::{IPV4, IPV6, Lengths, Rule, UNSPACED};
use super::fold::{Class, class, first_char, is_invisible};
use super::host::{self, Parts, Sort, is_plain, range_in};
use super::{defang, unspaced};

/// Keeps a copy as long as its text, and counts as nothing. It is never a byte of UTF-8.
pub(super) const FILLER: u8 = 0xff;
/// No host is longer, whatever its script.
const MAX_NAME_BYTES: usize = 2048;

pub(super) struct Found {
    pub(super) sort: Sort,
    pub(super) span: Range<usize>,
    /// What follows the host and its port, if the whole key was read as one URL.
    pub(super) rest: Option<Range<usize>>,
}

/// Visits each host, spelled in `text`, and says whether the key was searched. A host may be visited more than
/// once, and then its shortest reading comes first.
#[inline]
pub(super) fn hosts(
    rule: Rule,
    key: &[u8],
    held: Lengths,
    text: &mut Vec<u8>,
    mut visit: impl FnMut(&mut Vec<u8>, Found),
) -> bool {
    let bare = host::trimmed(key);
    if let Some((host, rest)) = ordinary(bare) {
        text.clear();
        text.extend(host.iter().map(u8::to_ascii_lowercase));
        let (span, rest) = (range_in(key, host), Some(range_in(key, rest)));
        visit(text, Found { sort: Sort::Name, span, rest });
        return false;
    }
    let sorts = bare.iter().fold(0, |sorts, &byte| sorts | SORTS[usize::from(byte)]);
    let is_text = sorts & SPACING != 0 || matches!(bare, [b'{' | b'"', ..]);
    // With that option, a key with spaces can be an entry, and must then match itself.
    let plain = (!is_text || rule.url_hosts || defang::takes_every_space(bare))
        .then(|| defang::refanged(bare));
    let whole = plain.as_deref().map(|plain| (plain, Parts::of_key(plain)));
    let is_one =
        |parts: &Parts<'_>| parts.is_all_there_is() && (parts.is_url || is_tidy(parts.host));
    let is_searched = sorts & (SPACING | LISTING | WIDE) != 0
        || !whole.as_ref().is_some_and(|(_, parts)| is_one(parts));
    if is_searched {
        let mut visit = |text: &mut Vec<u8>, found: Found| {
            if !rule.is_excusing || !is_inside_a_host(&key[..found.span.start]) {
                visit(text, found);
            }
        };
        Search { held, is_excusing: rule.is_excusing, text, visit: &mut visit }
            .all(key, sorts & WIDE != 0);
    }
    let Some((plain, Parts { host, rest, is_url, .. })) = whole else { return is_searched };
    if let Some(sort) =
        host::spell_in(is_url, host, text).or_else(|| host::spell_valid_part(host, text))
    {
        let (start, is_defanged) = (range_in(key, bare).start, plain.len() < bare.len());
        let [span, rest] = [host, rest].map(|part| {
            let range = range_in(plain, part);
            let range = if is_defanged { defang::with_marks(bare, range) } else { range };
            start + range.start..start + range.end
        });
        visit(text, Found { sort, span, rest: Some(rest) });
    }
    is_searched
}

/// The host and the path of a key that is plainly one host name, or one web address without a user or a port.
/// Nearly every key of a long list is, and the general way would give the same.
#[inline]
pub(super) fn ordinary(key: &[u8]) -> Option<(&[u8], &[u8])> {
    let url = key.strip_prefix(b"https://").or_else(|| key.strip_prefix(b"http://"));
    let (host, path) = match url {
        Some(url) => url.split_at(memchr::memchr(b'/', url).unwrap_or(url.len())),
        None => key.split_at(key.len()),
    };
    // A last label that starts with a digit may be a number.
    let last = host.rsplit(|&byte| byte == b'.').next()?;
    let is_name = last.first().is_some_and(u8::is_ascii_alphabetic)
        && host.iter().fold(0, |sorts, &byte| sorts | SORTS[usize::from(byte)]) == 0
        && is_tidy(host);
    let path_sorts = || path.iter().fold(0, |sorts, &byte| sorts | SORTS[usize::from(byte)]);
    (is_name && path_sorts() & !OTHER == 0).then_some((host, path))
}

/// Whether a run of labels is surely one host, unlike `_a.test_`, `a.test...so` and `a.test.443`.
#[inline]
fn is_tidy(host: &[u8]) -> bool {
    let has_gap = host
        .iter()
        .zip(host.iter().skip(1))
        .fold(false, |has, pair| has | (pair == (&b'.', &b'.')));
    matches!(host, [first, .., last] if first.is_ascii_alphanumeric() && last.is_ascii_alphabetic() && !has_gap)
        || host::decimal_address(host).is_some()
}

/// Whether what follows this text is only the end of a URL's host, as in `http://-good.example`.
fn is_inside_a_host(before: &[u8]) -> bool {
    let start = before
        .iter()
        .rev()
        .take(MAX_NAME_BYTES)
        .take_while(|byte| is_label(byte) || b".%".contains(byte));
    matches!(start.count(), length @ 1.. if before[..before.len() - length].ends_with(b"//"))
}

/// What a byte says of a key that has it: that it is more than a host, that it is surely not one URL, that
/// it may be several, or that it is not ASCII.
const OTHER: u8 = 1;
const SPACING: u8 = 2;
const LISTING: u8 = 4;
const WIDE: u8 = 8;
const SORTS: [u8; 256] = {
    let (mut sorts, mut byte) = ([0; 256], 0);
    while byte < 256 {
        sorts[byte] = match byte as u8 {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' | b'.' => 0,
            ..=b' ' => SPACING,
            b',' | b';' | b'|' | b'"' | b'\'' | b'`' => LISTING,
            128.. => WIDE,
            _ => OTHER,
        };
        byte += 1;
    }
    sorts
};

#[inline(always)]
fn is_label(byte: &&u8) -> bool {
    SORTS[usize::from(**byte)] & !WIDE == 0 && **byte != b'.'
}

struct Search<'a, V> {
    held: Lengths,
    is_excusing: bool,
    text: &'a mut Vec<u8>,
    visit: &'a mut V,
}

impl<V: FnMut(&mut Vec<u8>, Found)> Search<'_, V> {
    #[inline(never)]
    fn all(&mut self, key: &[u8], is_wide: bool) {
        if !is_wide && defang::tight_marks(key).next().is_none() {
            self.names(key);
        } else {
            self.disguised_names(key, false);
            // In `bad.example [.] Then` the name may or may not go on.
            if !defang::marks(key).eq(defang::tight_marks(key)) {
                self.disguised_names(key, true);
            }
        }
        self.unusual_urls(key);
        if self.held.has(IPV6) {
            self.ipv6_addresses(key);
        }
    }

    /// In `请访问bad.example。ok` the name may or may not have the Han letters and the wide dot.
    fn disguised_names(&mut self, key: &[u8], spaced_marks: bool) {
        let view = |keeps| narrowed(key, keeps, spaced_marks);
        let (plain, [has_wide_dots, has_unspaced]) = view([false; 2]);
        self.names(&plain);
        if has_wide_dots {
            self.names(&view([true, false]).0);
        }
        if has_unspaced && self.held.has(UNSPACED) {
            self.unspaced_names(key, view([true; 2]).0);
        }
        if has_unspaced {
            self.names(&view([false, true]).0);
        }
    }

    /// The names that have letters of a script without spaces, and may touch other such letters.
    fn unspaced_names(&mut self, key: &[u8], mut view: Vec<u8>) {
        // A wide dot before such a letter ends a sentence, unless the name stands alone.
        let ends_sentence = |&dot: &usize| {
            !key[dot].is_ascii() && unspaced::starts(&key[dot + first_char(&key[dot..]).1..])
        };
        let stops = Vec::from_iter(memchr::memchr_iter(b'.', &view).filter(ends_sentence));
        if !stops.is_empty() {
            self.names(&view);
        }
        stops.into_iter().for_each(|dot| view[dot..dot + '。'.len_utf8()].fill(b' '));
        let (view, is_excusing) = (&view[..], self.is_excusing);
        for run in runs(view) {
            // Where a URL's host starts is known, and an exception must not excuse a longer name.
            let follows_scheme = view[..run.start].ends_with(b"//");
            let run = &view[run];
            let first_dot = memchr::memchr(b'.', run).unwrap_or(0);
            let may_start = |at| !is_excusing && (!follows_scheme || at > first_dot);
            unspaced::readings(run, may_start, |name| self.name(view, &run[name]));
        }
    }

    fn found(&mut self, sort: Option<Sort>, span: Range<usize>) {
        if let Some(sort) = sort {
            (self.visit)(self.text, Found { sort, span, rest: None });
        }
    }

    fn names(&mut self, view: &[u8]) {
        for run in runs(view) {
            let start = run.start.max(run.end.saturating_sub(MAX_NAME_BYTES));
            self.name(view, &view[start..run.end]);
        }
    }

    fn name(&mut self, view: &[u8], mut name: &[u8]) {
        while let [b'.' | b'-' | b'_' | FILLER, rest @ ..]
        | [rest @ .., b'.' | b'-' | b'_' | FILLER] = name
        {
            name = rest;
        }
        if self.held.has(IPV4) {
            name.split(|byte| matches!(byte, b'-' | b'_'))
                .for_each(|part| self.address(view, part));
        }
        let mut labels = name.rsplit(|&byte| byte == b'.');
        let is_number =
            |label: &[u8]| label.iter().all(|&byte| byte.is_ascii_digit() || byte == FILLER);
        let last = labels.next().unwrap_or_default();
        if is_number(last) {
            // Packet sniffers write a port after a dot.
            if labels.next().is_none_or(is_number) {
                return;
            }
            name = &name[..name.len() - last.len() - 1];
        }
        if !name.contains(&b'.') {
            return;
        }
        let sort = if name.is_ascii() {
            self.text.clear();
            self.text.extend(name.iter().map(u8::to_ascii_lowercase));
            Some(Sort::Name)
        } else {
            let name = without_filler(name);
            host::spell(&name, self.text).or_else(|| host::spell_valid_part(&name, self.text))
        };
        self.found(sort, range_in(view, name));
    }

    fn address(&mut self, view: &[u8], part: &[u8]) {
        if !part.first().is_some_and(u8::is_ascii_digit) {
            return;
        }
        let parse = |part: &[u8]| match part.is_ascii() {
            true => host::decimal_address(part),
            false => host::decimal_address(&without_filler(part)),
        };
        let without_port = memchr::memrchr(b'.', part).map(|dot| &part[..dot]);
        let mut readings = [part].into_iter().chain(without_port);
        if let Some((address, part)) = readings.find_map(|part| Some((parse(part)?, part))) {
            let sort = host::spell_address(address.into(), self.text);
            self.found(Some(sort), range_in(view, part));
        }
    }

    /// The hosts that only a scheme shows to be such, as in `http://0xc0000207/` and `http://%62ad.example`.
    fn unusual_urls(&mut self, key: &[u8]) {
        static SLASHES: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("://"));
        for at in SLASHES.find_iter(key) {
            let rest = &key[at + 3..];
            let is_inside = |byte: &&u8| is_plain(byte) || b"%:@".contains(byte);
            let authority = &rest[..rest.iter().take_while(is_inside).count()];
            let host = authority.rsplit(|&byte| byte == b'@').next().unwrap_or(authority);
            let host = host::without_port(host);
            let last = memchr::memrchr(b'.', host).and_then(|dot| host.get(dot + 1));
            let is_whole = rest.get(authority.len()).is_none_or(|&next| next < 128 && next != b'[');
            if is_whole && (last.is_none_or(u8::is_ascii_digit) || host.contains(&b'%')) {
                let sort = host::spell(host, self.text);
                self.found(sort, range_in(key, host));
            }
        }
    }

    fn ipv6_addresses(&mut self, key: &[u8]) {
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b':' | b'.');
        let parse = |text: &[u8]| str::from_utf8(text).ok()?.parse::<Ipv6Addr>().ok();
        for word in key.split(|byte| !is_part(byte)).filter(|word| word.contains(&b':')) {
            // It may follow a label such as `IPv6:`, and be followed by a port or by punctuation.
            let unlabelled = memchr::memchr(b':', word).map(|colon| &word[colon + 1..]);
            let words = [word].into_iter().chain(unlabelled);
            let shortened = |word| memchr::memrchr2(b':', b'.', word).map(|at| &word[..at]);
            let mut readings = words.flat_map(|word| [word].into_iter().chain(shortened(word)));
            if let Some((address, word)) = readings.find_map(|word| Some((parse(word)?, word))) {
                let sort = host::spell_address(address.to_canonical(), self.text);
                self.found(Some(sort), range_in(key, word));
            }
        }
    }
}

/// The runs of labels with dots between them.
#[inline]
fn runs(view: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut done = 0;
    std::iter::from_fn(
        #[inline(always)]
        move || loop {
            let dot = done + memchr::memchr(b'.', &view[done..])?;
            let start = dot - view[done..dot].iter().rev().take_while(is_label).count();
            let mut end = dot;
            while let [b'.', rest @ ..] = &view[end..]
                && let label @ 1.. = rest.iter().take_while(is_label).count()
            {
                end += 1 + label;
            }
            done = end.max(dot + 1);
            // What comes before an `@` is a user.
            if end > dot && view.get(end) != Some(&b'@') {
                return Some(start..end);
            }
        },
    )
}

fn without_filler(name: &[u8]) -> Vec<u8> {
    name.iter().copied().filter(|&byte| byte != FILLER).collect()
}

/// Korean has spaces, but its particles are written onto the word before.
pub(super) fn class_beside_names(char: char) -> Class {
    let is_hangul = matches!(char, '\u{1100}'..='\u{11ff}' | '\u{3130}'..='\u{318f}' | '가'..='힣');
    if is_hangul { Class::Unspaced } else { class(char) }
}

fn is_wide_dot(char: char) -> bool {
    matches!(char, '。' | '．' | '｡')
}

/// A copy in which every byte above ASCII belongs to a label, and whether the text has wide dots and letters
/// that other words touch. `keeps` says which of those two are part of a name.
fn narrowed(key: &[u8], keeps: [bool; 2], spaced_marks: bool) -> (Vec<u8>, [bool; 2]) {
    let (mut view, mut has, mut at) = (key.to_vec(), [false; 2], 0);
    while let Some(skipped) = key[at..].iter().position(|byte| !byte.is_ascii()) {
        let (char, len) = first_char(&key[at + skipped..]);
        at += skipped + len;
        let bytes = &mut view[at - len..at];
        let class = class_beside_names(char);
        let choice = [is_wide_dot(char), class == Class::Unspaced].iter().position(|&is| is);
        choice.inspect(|&choice| has[choice] = true);
        match choice {
            Some(choice) if !keeps[choice] => bytes.fill(b' '),
            Some(0) => write_dot(bytes),
            None if is_invisible(char) => bytes.fill(FILLER),
            None if !matches!(class, Class::Letter | Class::Mark) => bytes.fill(b' '),
            _ => {}
        }
    }
    let write = |(mark, meaning): (Range<usize>, &[u8])| {
        if meaning == b"." { write_dot(&mut view[mark]) } else { view[mark].fill(b' ') }
    };
    match spaced_marks {
        true => defang::marks(key).for_each(write),
        false => defang::tight_marks(key).for_each(write),
    }
    (view, has)
}

fn write_dot(bytes: &mut [u8]) {
    bytes.fill(FILLER);
    bytes[0] = b'.';
}

/// Whether no URL in running text goes on past this character.
#[inline]
pub(super) fn ends_url(char: char) -> bool {
    match char {
        ..=' ' | '"' | '<' | '>' | '`' => true,
        ..='\u{7f}' => false,
        _ => matches!(class(char), Class::Space | Class::Symbol) && !is_invisible(char),
    }
}

/// The start of the last word of running text, which may yet grow, or of those that marks may join to it.
pub(super) fn settled(text: &str) -> usize {
    let is_symbol = |char: char| !char.is_ascii() && !is_wide_dot(char) && ends_url(char);
    let word_before = |end: usize| {
        text[..end].trim_end_matches(|char: char| !char.is_whitespace() && !is_symbol(char)).len()
    };
    let mut start = word_before(text.len());
    while text[..start].ends_with(|char: char| char.is_ascii_whitespace())
        && defang::may_take_space(text.as_bytes(), start - 1)
    {
        start = word_before(start - 1);
    }
    start
}
