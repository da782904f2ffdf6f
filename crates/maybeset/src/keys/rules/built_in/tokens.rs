//! A text as the hashes of its words, without case or punctuation, for `near` and `ngram`.
//!
//! A word is a run of letters and digits in a script that is written with spaces, or one letter of any other
//! script. ASCII is cut 64 bytes at a time, with no branch for each byte.

use std::ops::Range;

use super::escapes::{Escapes, Unescaped};
use super::fold::{Class, Folding, fold};
use crate::keys::digest::{self, GOLDEN, ROOT_3};

const ONES: u64 = u64::MAX / 0xff;
const HIGH_BITS: u64 = 0x80 * ONES;
/// The bit that puts an ASCII letter in lower case. Digits have it already.
const LOWER_CASE: u64 = 0x20 * ONES;

/// Hashes words that have been folded.
#[derive(Clone, Copy)]
struct WordHasher([u64; 2]);

impl WordHasher {
    fn new(seed: u64) -> Self {
        Self([digest::fold(seed ^ GOLDEN, ROOT_3), digest::fold(seed ^ ROOT_3, GOLDEN)])
    }

    #[inline(always)]
    fn step(self, hash: u64, [low, high]: [u64; 2]) -> u64 {
        digest::fold(low ^ hash, high ^ self.0[1])
    }

    /// It takes 16 bytes at a time, and pads the last with zeros.
    #[inline]
    fn hash(self, word: &[u8]) -> u64 {
        word.chunks(16).fold(self.0[0], |hash, bytes| {
            let padded = bytes.iter().rfold(0, |padded, &byte| padded << 8 | u128::from(byte));
            self.step(hash, halves(padded))
        })
    }
}

#[inline(always)]
fn halves(bytes: u128) -> [u64; 2] {
    [bytes as u64, (bytes >> 64) as u64]
}

/// For each length, the mask of that many bytes.
const KEPT: [[u64; 2]; 17] = {
    let (mut masks, mut len) = ([[0; 2]; 17], 1);
    while len <= 16 {
        let mask = u128::MAX >> (128 - 8 * len);
        masks[len] = [mask as u64, (mask >> 64) as u64];
        len += 1;
    }
    masks
};

/// One bit for each byte that is an ASCII letter or digit, or is not ASCII.
#[inline(always)]
fn run_bits(block: &[u8; 64]) -> u64 {
    // The compiler turns this into vector comparisons.
    let flags: [u8; 64] = std::array::from_fn(|index| {
        let byte = block[index];
        let is_letter = (byte | 0x20).wrapping_sub(b'a') < 26;
        u8::from(is_letter | (byte.wrapping_sub(b'0') < 10) | (byte >= 0x80))
    });
    let packed =
        |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rfold(0, |bits, flags| bits << 8 | packed(flags))
}

/// Visits the runs of the bytes that [`run_bits`] flags.
#[inline(always)]
fn each_run(text: &[u8], mut visit: impl FnMut(Range<usize>)) {
    let (blocks, rest) = text.as_chunks::<64>();
    let mut last = [0; 64];
    last[..rest.len()].copy_from_slice(rest);
    // Whether a run goes on from the block before, and where it starts.
    let (mut is_open, mut start) = (false, 0);
    for index in 0..=blocks.len() {
        let (bits, base) = (run_bits(blocks.get(index).unwrap_or(&last)), 64 * index);
        let before = bits << 1 | u64::from(is_open);
        let (mut starts, mut ends) = (bits & !before, before & !bits);
        let mut next_start = || {
            let start = base + starts.trailing_zeros() as usize;
            starts &= starts.wrapping_sub(1);
            start
        };
        if !is_open {
            start = next_start();
        }
        while ends != 0 {
            visit(start..base + ends.trailing_zeros() as usize);
            (ends, start) = (ends & (ends - 1), next_start());
        }
        is_open = bits >> 63 == 1;
    }
}

/// Whether a text is in brackets, and starts with a string.
fn is_json(text: &[u8]) -> bool {
    let [b'[' | b'{', inside @ .., b']' | b'}'] = text.trim_ascii() else { return false };
    inside.iter().find(|byte| !b"[{".contains(byte) && !byte.is_ascii_whitespace()) == Some(&b'"')
}

/// The words of one text.
#[derive(Default)]
pub(super) struct Tokens {
    pub(super) hashes: Vec<u64>,
    /// Where each stands in the text, if that was asked for.
    pub(super) spans: Vec<Range<usize>>,
    /// The folded word in hand.
    word: Vec<u8>,
}

impl Tokens {
    /// A JSON array or object, such as the turns of a chat, is read without the escapes of its strings. Other
    /// text keeps its backslashes, as in `\times`.
    pub(super) fn cut<const WITH_SPANS: bool>(&mut self, text: &[u8], seed: u64) {
        let Some(plain) = is_json(text).then(|| Unescaped::of(text, Escapes::Text)).flatten()
        else {
            return self.cut_as_written::<WITH_SPANS>(text, seed);
        };
        self.cut_as_written::<WITH_SPANS>(&plain.text, seed);
        self.spans.iter_mut().for_each(|span| *span = plain.start(span.start)..plain.end(span.end));
    }

    /// A text that has no words has its symbols in their place, so that only a blank one has nothing.
    fn cut_as_written<const WITH_SPANS: bool>(&mut self, text: &[u8], seed: u64) {
        self.hashes.clear();
        self.spans.clear();
        let hasher = WordHasher::new(seed);
        each_run(
            text,
            #[inline(always)]
            |run| {
                if let Some(kept) = KEPT.get(run.len())
                    && let Some(bytes) = text[run.start..].first_chunk()
                    && let [low, high] = halves(u128::from_le_bytes(*bytes))
                    && (low & kept[0] | high & kept[1]) & HIGH_BITS == 0
                {
                    let lower = [(low | LOWER_CASE) & kept[0], (high | LOWER_CASE) & kept[1]];
                    self.push::<WITH_SPANS>(hasher.step(hasher.0[0], lower), run);
                } else {
                    self.cut_slowly::<WITH_SPANS>(text, run, hasher, false);
                }
            },
        );
        if self.hashes.is_empty() {
            self.cut_slowly::<WITH_SPANS>(text, 0..text.len(), hasher, true);
        }
    }

    #[inline(always)]
    fn push<const WITH_SPANS: bool>(&mut self, hash: u64, span: Range<usize>) {
        self.hashes.push(hash);
        if WITH_SPANS {
            self.spans.push(span);
        }
    }

    /// Cuts a part of the text by Unicode's tables.
    #[inline(never)]
    fn cut_slowly<const WITH_SPANS: bool>(
        &mut self,
        text: &[u8],
        part: Range<usize>,
        hasher: WordHasher,
        keeps_symbols: bool,
    ) {
        // The class and the bytes of the word in hand. It is a space if there is none.
        let (mut last, mut span) = (Class::Space, 0..0);
        fold(
            &text[part.clone()],
            Folding::Plain,
            #[inline(always)]
            |class, bytes, source| {
                let source = part.start + source.start..part.start + source.end;
                let (class, bytes) = match class {
                    // Texts in another encoding must not become equal by losing all but their ASCII.
                    Class::Symbol if bytes == "\u{fffd}".as_bytes() => {
                        let written = &text[source.clone()];
                        (if written == bytes { class } else { Class::Unspaced }, written)
                    }
                    _ => (class, bytes),
                };
                let goes_on = matches!(class, Class::Mark | Class::Nothing)
                    || (last, class) == (Class::Letter, Class::Letter);
                if !goes_on {
                    self.end_word::<WITH_SPANS>(hasher, &span);
                    let is_kept = keeps_symbols || class != Class::Symbol;
                    (last, span.start) = (if is_kept { class } else { Class::Space }, source.start);
                }
                if last != Class::Space {
                    self.word.extend(bytes.iter().map(u8::to_ascii_lowercase));
                    span.end = source.end;
                }
            },
        );
        self.end_word::<WITH_SPANS>(hasher, &span);
    }

    #[inline(always)]
    fn end_word<const WITH_SPANS: bool>(&mut self, hasher: WordHasher, span: &Range<usize>) {
        if !self.word.is_empty() {
            self.push::<WITH_SPANS>(hasher.hash(&self.word), span.clone());
            self.word.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cutting_by_blocks_equals_cutting_by_the_tables() {
        let long = "x".repeat(70);
        let mut pieces = vec![&b"\xff"[..], b"\0", b"abcdefghIJKLMNOP", long.as_bytes()];
        let some = "a|Z|09|word| | | |,|_|@|[|`|{|/|:|\n|é|\u{301}|\u{200b}|Ａ|İ|漢|’|😀";
        pieces.extend(some.split('|').map(str::as_bytes));
        let mut random = fastrand::Rng::with_seed(1);
        let (mut quick, mut slow) = (Tokens::default(), Tokens::default());
        for _ in 0..5000 {
            let mut text = b"a".to_vec();
            (0..random.usize(..80)).for_each(|_| text.extend(pieces[random.usize(..pieces.len())]));
            quick.cut::<true>(&text, 7);
            (slow.hashes, slow.spans) = Default::default();
            slow.cut_slowly::<true>(&text, 0..text.len(), WordHasher::new(7), false);
            assert_eq!((&quick.hashes, &quick.spans), (&slow.hashes, &slow.spans), "{text:?}");
        }
    }
}
