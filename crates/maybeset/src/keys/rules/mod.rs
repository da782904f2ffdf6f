//! Match rules: which spellings are one key, and which keys an entry covers.
//!
//! A rule turns an *entry* into the one text that is stored, and a key that is looked up into its
//! *candidates*, the texts that would match it. Under `domain` and `phrase` a key has many. An entry
//! has a *length*, in labels or words, and a filter records the lengths that it holds, so that only
//! candidates of those lengths are tried.
//!
//! Saved filters depend on these texts. `tests/api/rules.rs` pins them; to change one, add a version.
#![cfg_attr(not(feature = "matching"), allow(unused))]

#[cfg(feature = "matching")]
mod domain;
#[cfg(feature = "matching")]
mod phrase;
#[cfg(feature = "matching")]
mod url;

use crate::types::{Error, MatchRule, Result};

/// Only the last labels of a longer host count. This bounds the probes among which the rate is shared.
const MAX_LABELS: u8 = 16;
const DEFAULT_PHRASE_LENGTH: u32 = 16;
/// The lengths that a header's word has room for.
const MAX_PHRASE_LENGTH: u32 = 48;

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

    /// Refuses a rule whose tables were not compiled in. Call it before the rule is applied.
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
        let name = MatchRule::from_id(id).ok_or(("match rule", id))?;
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
