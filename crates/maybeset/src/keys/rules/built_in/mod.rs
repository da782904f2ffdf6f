//! The rules themselves, which need Unicode's tables.
//!
//! `text` and `phrase` are built on `fold` and `words`, `crawl` on `url`, and `domain` and `prefix` on
//! `host` and `search`. `near` and `ngram` are built on `tokens`.

mod crawl;
mod defang;
mod domain;
mod escapes;
mod fold;
mod host;
mod loose;
mod near;
mod ngram;
mod phrase;
mod prefix;
mod search;
mod text;
mod tokens;
mod unspaced;
mod url;
mod words;

use std::ops::Range;

pub use defang::refanged;

use escapes::{Escapes, Unescaped};

use super::{Feature, Lengths, Place, Rule};
use crate::types::MatchRule;

/// A URL in the query of another is escaped once more, and a mail gateway or a log may add a further level.
const MAX_ESCAPINGS: usize = 4;

/// Room to work in, kept from one key to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    text: Vec<u8>,
    path: prefix::Path,
    words: [words::Words; 2],
    tokens: tokens::Tokens,
    sums: ngram::Sums,
    signature: near::Signature,
}

impl Rule {
    /// The text that is stored for an entry and its lengths, or why it cannot be one.
    pub(crate) fn entry<'a>(
        self,
        key: &'a [u8],
        scratch: &'a mut Scratch,
    ) -> Result<(&'a [u8], [u8; 2]), String> {
        let lengths = match self.name {
            MatchRule::Domain => [domain::entry(self, key, &mut scratch.text)?, 0],
            MatchRule::UrlPrefix => prefix::entry(key, scratch)?,
            MatchRule::Phrase => {
                let words = phrase::entry(self, key, &mut scratch.words)?;
                return Ok((words.text(), [words.len() as u8, 0]));
            }
            // A length keeps a hashed key from being looked up past the exceptions.
            _ => {
                return Ok((
                    self.spelling(key, &mut scratch.text),
                    [self.has_exceptions.into(), 0],
                ));
            }
        };
        Ok((&scratch.text, lengths))
    }

    /// A key's one spelling, under a rule that does not cover.
    fn spelling<'a>(self, key: &'a [u8], text: &'a mut Vec<u8>) -> &'a [u8] {
        match self.name {
            MatchRule::Text => text::spelling(key, text),
            MatchRule::Url => url::spelling(key, self.version, text),
            MatchRule::Crawl => crawl::spelling(key, self.dropped, text),
            _ => key,
        }
    }

    /// Visits the texts, of the `held` lengths, that would match the key if they were stored.
    #[inline]
    pub(crate) fn candidates(
        self,
        key: &[u8],
        held: Lengths,
        scratch: &mut Scratch,
        mut visit: impl FnMut(&[u8], Place),
    ) {
        if self.as_written(key, held, scratch, &mut visit)
            && let Some(unescaped) = self.unescaped(key)
        {
            let levels = if self.name == MatchRule::Phrase { 1 } else { MAX_ESCAPINGS };
            self.as_unescaped(&unescaped, levels, held, scratch, &mut visit);
        }
    }

    /// Visits the candidates of a key as it stands, and says whether that was searched as running text.
    #[inline]
    fn as_written(
        self,
        key: &[u8],
        held: Lengths,
        scratch: &mut Scratch,
        mut visit: impl FnMut(&[u8], Place),
    ) -> bool {
        match self.name {
            MatchRule::Domain => {
                return domain::candidates(self, key, held, &mut scratch.text, visit);
            }
            MatchRule::UrlPrefix => return prefix::candidates(self, key, held, scratch, visit),
            MatchRule::Phrase => phrase::candidates(self, key, held, &mut scratch.words, visit),
            _ => visit(self.spelling(key, &mut scratch.text), Place::words(0..key.len())),
        }
        self.name == MatchRule::Phrase
    }

    /// Reads up to this many `levels` of escapes, and the text after each.
    #[inline(never)]
    fn as_unescaped(
        self,
        key: &Unescaped,
        levels: usize,
        held: Lengths,
        scratch: &mut Scratch,
        visit: &mut dyn FnMut(&[u8], Place),
    ) {
        let mut visit = |text: &[u8], place: Place| {
            visit(text, place.moved(|start| key.start(start), |end| key.end(end)));
        };
        self.as_written(&key.text, held, scratch, &mut visit as &mut dyn FnMut(&[u8], Place));
        if levels > 1
            && let Some(inner) = self.unescaped(&key.text)
        {
            self.as_unescaped(&inner, levels - 1, held, scratch, &mut visit);
        }
    }

    #[inline]
    fn unescaped(self, key: &[u8]) -> Option<Unescaped> {
        let escapes = match self.name {
            MatchRule::Phrase if self.version == 1 => return None,
            MatchRule::Phrase => Escapes::Text,
            // Decoded, `/allowed%3F/../other` would end at the question mark.
            MatchRule::UrlPrefix if self.is_excusing => Escapes::Markup,
            _ => Escapes::All,
        };
        Unescaped::of(key, escapes)
    }

    /// Visits the features that are stored for a text. Given the lengths that are `held`, it visits those that a
    /// lookup tries. Their spans are valid only `with_spans`.
    #[inline(always)]
    pub(crate) fn features(
        self,
        text: &[u8],
        (seed, held): (u64, Option<Lengths>),
        with_spans: bool,
        Scratch { tokens, sums, signature, .. }: &mut Scratch,
        mut visit: impl FnMut(Feature, Range<usize>),
    ) {
        match with_spans && self.name == MatchRule::Ngram {
            true => tokens.cut::<true>(text, seed),
            false => tokens.cut::<false>(text, seed),
        }
        if self.name == MatchRule::Near {
            let sizes = (self.longest.into(), self.minima());
            let visit = |band| visit(band, 0..text.len());
            return signature.each_band(&tokens.hashes, sizes, sums, visit);
        }
        let own = Lengths::of(tokens.hashes.len().min(self.longest.into()) as u8);
        // An overlap is a share of the text's own n-grams.
        ngram::each_run(
            tokens,
            held.filter(|_| self.share().is_none()).unwrap_or(own),
            sums,
            visit,
        );
    }

    /// The offset before which no text that may follow can start or undo a match. `longest` is the
    /// number of words in the longest phrase or exception.
    pub(crate) fn settled(self, text: &str, longest: usize, scratch: &mut Scratch) -> usize {
        if self.name != MatchRule::Phrase {
            return if self.searches_for_hosts() { search::settled(text) } else { 0 };
        }
        let mut settled = |text: &[u8]| phrase::settled(self, text, longest, &mut scratch.words[0]);
        let unescaped = self.unescaped(text.as_bytes()).map(|key| key.start(settled(&key.text)));
        settled(text.as_bytes()).min(unescaped.unwrap_or(usize::MAX))
    }

    /// The words in an entry under `phrase`, however many.
    pub(super) fn words_in(self, key: &[u8]) -> usize {
        phrase::stored_words(self, key, &mut Default::default()).len()
    }
}
