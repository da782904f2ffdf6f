//! The `phrase` rule: cut a text into words, and try every run of them.
//!
//! A *word* is a run of letters, digits and underscores in a script that is written with spaces. Any
//! other character is a word by itself, be it Han, kana, Thai, punctuation or an emoji. The text that
//! is stored has the words in lower case and compatibility decomposition, with one space between.

use icu_normalizer::DecomposingNormalizerBorrowed;
use icu_properties::props::{DefaultIgnorableCodePoint, WordBreak};
use icu_properties::{CodePointMapData, CodePointSetData};

use super::{Lengths, Scratch};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Space,
    Letter,
    /// An accent or the like, which belongs to the character before it.
    Mark,
    Alone,
}

pub(super) fn entry(key: &[u8], longest: u8, scratch: &mut Scratch) -> Result<u8, String> {
    // Its letters would all become U+FFFD, and match any other such text but never its own.
    str::from_utf8(key).map_err(|_| "it is not UTF-8; decode it first")?;
    split(key, scratch);
    match scratch.starts.len() {
        0 => Err("it is blank, and would match every text".into()),
        length if length > longest.into() => Err(format!(
            "it has {length} words (or characters, in a script without spaces), and the filter's \
             phrase length is {longest}"
        )),
        length => Ok(length as u8),
    }
}

#[inline]
pub(super) fn candidates(
    key: &[u8],
    longest: u8,
    held: Lengths,
    scratch: &mut Scratch,
    mut visit: impl FnMut(&[u8]),
) {
    split(key, scratch);
    let Scratch { text, starts } = scratch;
    starts.push(text.len() + 1);
    for length in (1..=longest).filter(|&length| held.has(length)).map(usize::from) {
        starts.windows(length + 1).for_each(|run| visit(&text[run[0]..run[length] - 1]));
    }
}

fn split(key: &[u8], Scratch { text, starts }: &mut Scratch) {
    text.clear();
    starts.clear();
    let mut last = Class::Space;
    let mut push = |class: Class, bytes: &[u8]| {
        match (last, class) {
            (_, Class::Space) => return last = Class::Space,
            (Class::Letter, Class::Letter) | (Class::Letter | Class::Alone, Class::Mark) => {}
            _ => {
                text.extend((!text.is_empty()).then_some(b' '));
                starts.push(text.len());
                last = if class == Class::Mark { Class::Alone } else { class };
            }
        }
        text.extend_from_slice(bytes);
    };
    if key.is_ascii() {
        key.iter().for_each(|byte| push(ascii_class(*byte), &[byte.to_ascii_lowercase()]));
    } else {
        folded(&String::from_utf8_lossy(key))
            .for_each(|char| push(class(char), char.encode_utf8(&mut [0; 4]).as_bytes()));
    }
}

/// The characters without their differences of case and width, and without the invisible ones.
fn folded(text: &str) -> impl Iterator<Item = char> {
    let nfkd = const { DecomposingNormalizerBorrowed::new_nfkd() };
    let invisible = CodePointSetData::new::<DefaultIgnorableCodePoint>();
    let visible = text.chars().filter(move |&char| !invisible.contains(char));
    // These signs decompose to letters, which would join the word before them.
    nfkd.normalize_iter(visible.map(|char| if matches!(char, '™' | '℠') { '®' } else { char }))
        // The way through upper case joins ß to ss and ς to σ.
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        // Word processors and phones put these in place of what is typed.
        .map(|char| if matches!(char, '‘' | '’' | 'ʼ') { '\'' } else { char })
}

#[inline]
fn ascii_class(byte: u8) -> Class {
    match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' => Class::Letter,
        b' ' | b'\t'..=b'\r' => Class::Space,
        _ => Class::Alone,
    }
}

fn class(char: char) -> Class {
    use WordBreak as W;
    match CodePointMapData::<WordBreak>::new().get(char) {
        _ if char.is_whitespace() => Class::Space,
        W::ALetter | W::HebrewLetter | W::Numeric | W::ExtendNumLet => Class::Letter,
        // A skin tone is no mark, so that an emoji is found in any of them.
        W::Extend if !matches!(char, '\u{1f3fb}'..='\u{1f3ff}') => Class::Mark,
        _ => Class::Alone,
    }
}
