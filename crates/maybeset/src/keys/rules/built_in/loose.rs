//! What loose matching ignores in a character: accents, look-alikes and the forms of Chinese.
//!
//! Saved filters depend on the tables here, so the two crates that hold them are pinned.

use std::collections::HashMap;
use std::sync::LazyLock;

use hanconv::RawDictionary;

/// OpenCC's tables from traditional to simplified characters, and of the variants of Taiwan and Hong Kong.
const CHINESE: [&str; 3] = [
    RawDictionary::TSCharacters.text(),
    RawDictionary::TWVariants.text(),
    RawDictionary::HKVariants.text(),
];

/// From A to Z. The table of confusables has few of them.
const SMALL_CAPITALS: &str = "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡxʏᴢ";

/// Leads from a character to a lower one that means the same. The lowest stands for them all.
static LOWER_FORMS: LazyLock<HashMap<char, char>> = LazyLock::new(|| {
    let mut forms = HashMap::new();
    for line in CHINESE.iter().flat_map(|table| table.lines()) {
        let mut chars = line.chars();
        if let (Some(one), Some('\t'), Some(other)) = (chars.next(), chars.next(), chars.next()) {
            let (one, other) = (lowest(&forms, one), lowest(&forms, other));
            if one != other {
                forms.insert(one.max(other), one.min(other));
            }
        }
    }
    forms
});

fn lowest(forms: &HashMap<char, char>, char: char) -> char {
    forms.get(&char).map_or(char, |&lower| lowest(forms, lower))
}

/// Passes on what stands for a character that is decomposed and in lower case.
pub(super) fn loosen(char: char, mut push: impl FnMut(char)) {
    match char {
        _ if char.is_ascii() => push(char),
        _ if is_accent(char) => {}
        _ if SMALL_CAPITALS.contains(char) => {
            SMALL_CAPITALS
                .chars()
                .zip('a'..='z')
                .filter(|pair| pair.0 == char)
                .for_each(|pair| push(pair.1));
        }
        _ if char.is_lowercase() => match look_alike(char) {
            Some(letters) => letters.chars().for_each(push),
            None => push(char),
        },
        '\u{3400}'.. => push(lowest(&LOWER_FORMS, char)),
        _ => push(char),
    }
}

/// The marks that a word can be read without: accents, and the vowel points of Hebrew and Arabic. Those
/// of Indic scripts, Thai and kana spell other words.
fn is_accent(char: char) -> bool {
    matches!(char,
        '\u{300}'..='\u{36f}' | '\u{483}'..='\u{489}' | '\u{1ab0}'..='\u{1aff}'
        | '\u{1dc0}'..='\u{1dff}' | '\u{20d0}'..='\u{20ff}' | '\u{fe20}'..='\u{fe2f}'
        | '\u{591}'..='\u{5bd}' | '\u{5c1}' | '\u{5c2}' | '\u{640}' | '\u{64b}'..='\u{652}' | '\u{670}')
}

/// The ASCII letters that a letter looks like, in lower case or else in upper case, by Unicode's table of
/// confusables. That table also takes `m` for `rn`, which would make `modem` match `modern`.
fn look_alike(letter: char) -> Option<String> {
    [letter.to_string(), letter.to_uppercase().to_string()].iter().find_map(|letter| {
        let shape: String =
            unicode_security::skeleton(letter).filter(|&char| !is_accent(char)).collect();
        let is_latin = !shape.is_empty() && shape.bytes().all(|byte| byte.is_ascii_alphabetic());
        is_latin.then(|| shape.replace("rn", "m").to_ascii_lowercase())
    })
}
