//! Match rules: which spellings are one key, and which keys an entry covers.
//!
//! A rule turns an *entry* into the one text that is stored, and a key that is looked up into its
//! *candidates*, the texts that would match it. Under `domain` and `phrase` a key has many. An entry
//! has a *length*, in labels or words, and a filter records the lengths that it holds, so that only
//! candidates of those lengths are tried.
//!
//! Saved filters depend on these texts. `tests/api/rules.rs` pins them; to change one, add a version.
#![cfg_attr(not(feature = "matching"), allow(unused))]

mod confirm;
#[cfg(feature = "matching")]
mod domain;
#[cfg(feature = "matching")]
mod phrase;
#[cfg(feature = "matching")]
mod url;

use std::fmt;
use std::str::FromStr;

pub use confirm::Confirmation;

use crate::{Error, Result};

/// Only the last labels of a longer host count. This bounds the probes among which the rate is shared.
const MAX_LABELS: u8 = 16;
const DEFAULT_PHRASE_LENGTH: u32 = 16;
/// The lengths that a header's word has room for.
const MAX_PHRASE_LENGTH: u32 = 48;

/// How a filter compares keys. It is saved with the filter, so every program that opens it agrees.
/// All but `Exact` need the crate's feature `matching`.
///
/// Under `Domain` and `Phrase`, lookups ask whether any entry covers the key. Inserts and removals
/// act on the entry itself: `a.example.com` is new to a filter that holds `example.com`.
///
/// ```
/// # use maybeset::prelude::*;
/// let blocked = Static::from_options(["example.com"], &Options::new().match_rule(MatchRule::Domain))?;
/// assert!(blocked.contains("https://A.Example.COM:8443/x")?);
/// assert!(!blocked.contains("notexample.com")?);
/// # Ok::<(), maybeset::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MatchRule {
    /// Byte for byte.
    #[default]
    Exact = 1,
    /// Spellings of one URL are one key. Other text is matched as it stands.
    Url = 2,
    /// An entry covers a host and its subdomains, in host names, URLs and mail addresses.
    Domain = 3,
    /// An entry covers any text that contains it, whatever the case, width and spacing.
    Phrase = 4,
}

impl MatchRule {
    pub(crate) const ALL: [Self; 4] = [Self::Exact, Self::Url, Self::Domain, Self::Phrase];

    /// Whether an entry matches keys other than itself. Lookups then take the keys themselves, and
    /// refuse a [`HashedKey`](crate::HashedKey).
    #[inline(always)]
    pub fn covers(self) -> bool {
        matches!(self, Self::Domain | Self::Phrase)
    }
}

impl fmt::Display for MatchRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Exact => "exact",
            Self::Url => "url",
            Self::Domain => "domain",
            Self::Phrase => "phrase",
        })
    }
}

impl FromStr for MatchRule {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        crate::options::by_name("match rule", name, &Self::ALL)
    }
}

/// A set of lengths. Bit n - 1 stands for length n.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Lengths(pub(crate) u64);

impl Lengths {
    pub(crate) const ALL: Self = Self(u64::MAX);

    /// Empty for length 0, which the entries of `exact` and `url` have.
    #[inline(always)]
    pub(crate) fn of(length: u8) -> Self {
        Self(1 << length >> 1)
    }

    #[inline(always)]
    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    fn has(self, length: u8) -> bool {
        self.0 & Self::of(length).0 != 0
    }
}

/// A match rule with its parameter.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Rule {
    pub(crate) name: MatchRule,
    /// For `phrase`, the length of the longest entry; otherwise zero.
    longest: u8,
}

/// Room to work in, kept from one key to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    text: Vec<u8>,
    /// Where each word of the text starts.
    starts: Vec<usize>,
}

impl Rule {
    /// Every rule is at its first version.
    const VERSION: u64 = 1;

    pub(crate) fn new(name: MatchRule, phrase_length: Option<u32>) -> Result<Self> {
        let longest = match (name, phrase_length) {
            (MatchRule::Phrase, None) => DEFAULT_PHRASE_LENGTH,
            (MatchRule::Phrase, Some(length @ 1..=MAX_PHRASE_LENGTH)) => length,
            (MatchRule::Phrase, Some(length)) => {
                return Err(Error::invalid("phrase length", length, "1 to 48 words"));
            }
            (_, None) => 0,
            (_, Some(_)) => {
                let expected = "phrase, the only one that takes a phrase length";
                return Err(Error::invalid("match rule", name, expected));
            }
        };
        Ok(Self { name, longest: longest as u8 })
    }

    /// Must pass before the rule is applied.
    pub(crate) fn expect_built_in(self) -> Result<Self> {
        if self.name == MatchRule::Exact || cfg!(feature = "matching") {
            return Ok(self);
        }
        let expected = "exact, unless the maybeset crate is built with its feature \"matching\"";
        Err(Error::invalid("match rule", self.name, expected))
    }

    pub(crate) fn phrase_length(self) -> Option<u32> {
        (self.name == MatchRule::Phrase).then_some(self.longest.into())
    }

    /// Its id, version and parameter, as a header holds them.
    pub(crate) fn encode(self) -> [u64; 3] {
        [self.name as u64, Self::VERSION, self.longest.into()]
    }

    /// Fails with the name and value of the word that is not known.
    pub(crate) fn decode([id, version, parameter]: [u64; 3]) -> Result<Self, (&'static str, u64)> {
        let name = MatchRule::ALL.into_iter().find(|&known| known as u64 == id);
        let name = name.ok_or(("match rule", id))?;
        if version != Self::VERSION {
            return Err(("match rule version", version));
        }
        let rule = Self::new(name, (name == MatchRule::Phrase).then_some(parameter as u32)).ok();
        rule.filter(|rule| u64::from(rule.longest) == parameter).ok_or(("setting", parameter))
    }

    /// The most candidates that one host, or one starting position, has in a filter of these lengths.
    /// Each gets an equal share of the rate.
    pub(crate) fn probes(self, held: Lengths) -> u32 {
        let up_to = |longest: u8| (held.0 & ((1 << longest) - 1)).count_ones().max(1);
        match self.name {
            MatchRule::Exact | MatchRule::Url => 1,
            MatchRule::Domain => up_to(MAX_LABELS),
            MatchRule::Phrase => up_to(self.longest),
        }
    }
}

#[cfg(not(feature = "matching"))]
impl Rule {
    pub(crate) fn entry<'a>(
        self,
        key: &'a [u8],
        _: &mut Scratch,
    ) -> Result<(&'a [u8], u8), String> {
        Ok((key, 0))
    }

    pub(crate) fn candidates(
        self,
        key: &[u8],
        _: Lengths,
        _: &mut Scratch,
        visit: impl FnOnce(&[u8]),
    ) {
        visit(key);
    }
}

#[cfg(feature = "matching")]
impl Rule {
    /// The text that is stored for an entry and its length, or why it cannot be one.
    pub(crate) fn entry<'a>(
        self,
        key: &'a [u8],
        scratch: &'a mut Scratch,
    ) -> Result<(&'a [u8], u8), String> {
        let length = match self.name {
            MatchRule::Exact => return Ok((key, 0)),
            MatchRule::Url => return Ok((url::spelling(key, &mut scratch.text), 0)),
            MatchRule::Domain => domain::entry(key, &mut scratch.text)?,
            MatchRule::Phrase => phrase::entry(key, self.longest, scratch)?,
        };
        Ok((&scratch.text, length))
    }

    /// Visits the texts, of the `held` lengths, that would match the key if they were stored.
    #[inline]
    pub(crate) fn candidates(
        self,
        key: &[u8],
        held: Lengths,
        scratch: &mut Scratch,
        mut visit: impl FnMut(&[u8]),
    ) {
        match self.name {
            MatchRule::Exact => visit(key),
            MatchRule::Url => visit(url::spelling(key, &mut scratch.text)),
            MatchRule::Domain => domain::candidates(key, held, &mut scratch.text, visit),
            MatchRule::Phrase => phrase::candidates(key, self.longest, held, scratch, visit),
        }
    }
}
