//! Text without its differences of case and width, and without its invisible characters.
//!
//! Folding a character takes half a dozen lookups in Unicode's tables, so the results are kept, a block of
//! characters at a time.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use icu_normalizer::DecomposingNormalizerBorrowed;
use icu_properties::props::{CanonicalCombiningClass, DefaultIgnorableCodePoint, WordBreak};
use icu_properties::{CodePointMapData, CodePointSetData};

use super::loose;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Folding {
    /// That of version 1 of `phrase`, in which `İ` keeps its dot.
    First,
    Plain,
    Loose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Space,
    /// A letter or a digit of a script that is written with spaces.
    Letter,
    /// One of any other script, such as Han, kana or Thai.
    Unspaced,
    Symbol,
    /// An accent or the like, which belongs to the character before it.
    Mark,
    /// A character that folds to nothing.
    Nothing,
}

#[derive(Clone, Copy)]
struct Unit {
    class: Class,
    len: u8,
    bytes: [u8; 4],
}

/// What 256 characters fold to.
struct Block {
    /// For each, its range of the units, and whether its decomposition starts and ends with a mark that
    /// may change places with others.
    chars: Vec<(Range<u16>, [bool; 2])>,
    units: Vec<Unit>,
}

struct Table {
    is_loose: bool,
    blocks: Vec<OnceLock<Box<Block>>>,
}

static PLAIN: LazyLock<Table> = LazyLock::new(|| Table::new(false));
static LOOSE: LazyLock<Table> = LazyLock::new(|| Table::new(true));

const ASCII_CLASSES: [Class; 256] = {
    let (mut classes, mut byte) = ([Class::Nothing; 256], 0);
    while byte < 128 {
        classes[byte] = match byte as u8 {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' => Class::Letter,
            b' ' | b'\t'..=b'\r' => Class::Space,
            _ => Class::Symbol,
        };
        byte += 1;
    }
    classes
};

/// Visits the folded text in pieces, each with its class and the bytes that it comes from. A piece is
/// one character, or a run of ASCII letters, which the caller must put in lower case. Bytes that are not
/// UTF-8 become U+FFFD.
#[inline(always)]
pub(super) fn fold(
    text: &[u8],
    folding: Folding,
    mut visit: impl FnMut(Class, &[u8], Range<usize>),
) {
    let (mut at, mut follows_i, mut spare) = (0, false, Vec::new());
    while let Some(&byte) = text.get(at) {
        let (start, class) = (at, ASCII_CLASSES[usize::from(byte)]);
        if class != Class::Nothing {
            at += 1;
            if class == Class::Letter {
                let is_letter = |byte: &&u8| ASCII_CLASSES[usize::from(**byte)] == Class::Letter;
                at += text[at..].iter().take_while(is_letter).count();
            }
            follows_i = text[at - 1] | 0x20 == b'i';
            visit(class, &text[start..at], start..at);
            continue;
        }
        let table = if folding == Folding::Loose { &*LOOSE } else { &*PLAIN };
        let (units, len) = table.first(&text[at..], &mut spare);
        at += len;
        if units.is_empty() {
            visit(Class::Nothing, &[], start..at);
        }
        for unit in units {
            let bytes = &unit.bytes[..unit.len.into()];
            let is_dot = follows_i && folding != Folding::First && bytes == "\u{307}".as_bytes();
            follows_i = bytes == b"i";
            visit(if is_dot { Class::Nothing } else { unit.class }, bytes, start..at);
        }
    }
}

impl Table {
    fn new(is_loose: bool) -> Self {
        Self { is_loose, blocks: (0..=char::MAX as u32 >> 8).map(|_| OnceLock::new()).collect() }
    }

    /// What the first character folds to, and its length. A run of marks is folded as a whole, as they may
    /// change places.
    #[inline]
    fn first<'a>(&'a self, text: &[u8], spare: &'a mut Vec<Unit>) -> (&'a [Unit], usize) {
        let (char, len) = first_char(text);
        let (units, [_, last]) = self.get(char);
        let (mut at, mut end) = (len, len);
        while last && at < text.len() {
            let (next, len) = first_char(&text[at..]);
            at += len;
            match self.get(next) {
                (_, [true, _]) => end = at,
                ([], _) => {}
                _ => break,
            }
        }
        if end == len {
            return (units, len);
        }
        spare.clear();
        self.fold_into(decomposed(String::from_utf8_lossy(&text[..end]).chars()), spare);
        (spare, end)
    }

    #[inline]
    fn get(&self, char: char) -> (&[Unit], [bool; 2]) {
        let block = self.blocks[char as usize >> 8].get_or_init(|| self.block(char as u32 & !0xff));
        let (range, ends) = &block.chars[char as usize & 0xff];
        (&block.units[range.start.into()..range.end.into()], *ends)
    }

    #[cold]
    fn block(&self, first: u32) -> Box<Block> {
        let classes = CodePointMapData::<CanonicalCombiningClass>::new();
        let moves = |char: Option<&char>| {
            char.is_some_and(|&char| classes.get(char) != CanonicalCombiningClass::NotReordered)
        };
        let (mut chars, mut units) = (Vec::new(), Vec::new());
        for char in (first..first + 256).map(char::from_u32) {
            let (parts, start) = (Vec::from_iter(decomposed(char.into_iter())), units.len() as u16);
            self.fold_into(parts.iter().copied(), &mut units);
            chars.push((start..units.len() as u16, [moves(parts.first()), moves(parts.last())]));
        }
        Box::new(Block { chars, units })
    }

    fn fold_into(&self, decomposed: impl Iterator<Item = char>, units: &mut Vec<Unit>) {
        let mut push = |char: char| {
            let mut bytes = [0; 4];
            let len = char.encode_utf8(&mut bytes).len() as u8;
            units.push(Unit { class: class(char), len, bytes });
        };
        // The way through upper case joins ß to ss and ς to σ.
        let caseless = decomposed
            .flat_map(char::to_lowercase)
            .flat_map(char::to_uppercase)
            .flat_map(char::to_lowercase);
        for char in caseless {
            match char {
                // Word processors and phones put these in place of what is typed.
                '‘' | '’' | 'ʼ' => push('\''),
                _ if self.is_loose => loose::loosen(char, &mut push),
                _ => push(char),
            }
        }
    }
}

/// The first character of a text that is not empty, and its length.
#[inline]
pub(super) fn first_char(text: &[u8]) -> (char, usize) {
    // Most of the scripts that are not ASCII have two or three bytes to a character.
    let tail = |byte: u8| u32::from(byte & 0x3f);
    let quick = match *text {
        [a @ 0xc2..=0xdf, b @ 0x80..=0xbf, ..] => char::from_u32(tail(a) << 6 | tail(b)),
        [a @ 0xe1..=0xef, b @ 0x80..=0xbf, c @ 0x80..=0xbf, ..] => {
            char::from_u32(tail(a & 0xf) << 12 | tail(b) << 6 | tail(c))
        }
        _ => None,
    };
    let chunk = || text[..text.len().min(4)].utf8_chunks().next();
    match quick.or_else(|| chunk()?.valid().chars().next()) {
        Some(char) => (char, char.len_utf8()),
        None => (char::REPLACEMENT_CHARACTER, chunk().map_or(1, |chunk| chunk.invalid().len())),
    }
}

pub(super) fn is_invisible(char: char) -> bool {
    CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(char)
}

fn decomposed(chars: impl Iterator<Item = char>) -> impl Iterator<Item = char> {
    let nfkd = const { DecomposingNormalizerBorrowed::new_nfkd() };
    let visible = chars.filter(|&char| !is_invisible(char));
    // These signs decompose to letters, which would join the word before them.
    nfkd.normalize_iter(visible.map(|char| if matches!(char, '™' | '℠') { '®' } else { char }))
}

pub(super) fn class(char: char) -> Class {
    use WordBreak as W;
    match CodePointMapData::<WordBreak>::new().get(char) {
        _ if char.is_whitespace() => Class::Space,
        _ if char.is_ascii() => ASCII_CLASSES[char as usize],
        W::ALetter | W::HebrewLetter | W::Numeric | W::ExtendNumLet => Class::Letter,
        // A skin tone is no mark, so that an emoji is found in any of them.
        W::Extend if !matches!(char, '\u{1f3fb}'..='\u{1f3ff}') => Class::Mark,
        _ if char.is_alphanumeric() => Class::Unspaced,
        _ => Class::Symbol,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folded(text: &[u8], folding: Folding) -> Vec<u8> {
        let mut all = Vec::new();
        fold(text, folding, |_, bytes, _| all.extend(bytes.to_ascii_lowercase()));
        all
    }

    #[test]
    fn folding_by_the_table_equals_folding_the_whole_text() {
        let alphabet =
            "aIİ é\u{301}\u{323}\u{345}\u{200b}\u{34f}\u{f73}ệﬁ™ガﾞ\u{e38}\u{e48}ำ각😀’\u{a8}";
        let (alphabet, mut random) =
            (Vec::from_iter(alphabet.chars()), fastrand::Rng::with_seed(1));
        for _ in 0..20_000 {
            let chars = (0..6).map(|_| alphabet[random.usize(..alphabet.len())]);
            let mut text = String::from_iter(chars).into_bytes();
            if random.u8(..4) == 0 {
                text.remove(random.usize(..text.len()));
            }
            let mut units = Vec::new();
            PLAIN.fold_into(decomposed(String::from_utf8_lossy(&text).chars()), &mut units);
            let whole = units.iter().flat_map(|unit| &unit.bytes[..unit.len.into()]).copied();
            assert_eq!(folded(&text, Folding::First), Vec::from_iter(whole), "{text:?}");
        }
    }

    /// Saved filters depend on the tables of look-alikes and of Chinese characters.
    #[test]
    fn the_loose_tables_are_pinned() {
        let text = String::from_iter(('\u{a0}'..'\u{530}').chain('\u{4e00}'..='\u{9fa5}'));
        let hash = xxhash_rust::xxh3::xxh3_64(&folded(text.as_bytes(), Folding::Loose));
        assert_eq!(hash, 13_085_198_591_656_507_059);
    }
}
