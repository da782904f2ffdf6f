//! Messages and a list of phrases in a made-up language, whose words have the lengths and the frequencies
//! of English ones.

use crate::keys::scramble;

pub const PHRASES: u64 = 100_000;
const WORDS: f64 = 50_000.0;
/// One message in this many has a listed phrase put in it.
const LISTED_EVERY: u64 = 20;

/// A word's chance is inversely proportional to its rank.
fn any_rank(random: u64) -> u64 {
    WORDS.powf((random >> 11) as f64 / (1u64 << 53) as f64) as u64
}

/// Frequent words are short.
fn word(rank: u64) -> String {
    const LETTERS: &[u8; 32] = b"eeetttaaooiinnsshrrdlcumwfgypbvk";
    let random = scramble(rank);
    let length = 1 + rank.ilog2() / 3 + (random >> 62) as u32;
    (0..length).map(|at| char::from(LETTERS[(random >> (5 * at)) as usize % 32])).collect()
}

/// One to five words, of which one is rare.
pub fn phrase(index: u64) -> String {
    let random = scramble(!index);
    let length = [1, 2, 2, 2, 2, 3, 3, 3, 4, 5][random as usize % 10];
    let rank = |at: u64| match at == (random >> 8) % length {
        true if length == 1 => WORDS as u64 + index,
        true => 2000 + (random >> 16) % 48_000,
        false => any_rank(scramble(random ^ at)),
    };
    Vec::from_iter((0..length).map(|at| word(rank(at)))).join(" ")
}

/// Ten to seventy words, in sentences.
pub fn message(number: u64) -> String {
    let (random, mut text, mut starts_sentence) = (scramble(number), String::new(), true);
    for at in 0..10 + random % 61 {
        let own = scramble(random ^ at);
        let is_listed = at == 5 && number.is_multiple_of(LISTED_EVERY);
        let mut word = if is_listed { phrase(own % PHRASES) } else { word(any_rank(own)) };
        if starts_sentence {
            word[..1].make_ascii_uppercase();
        }
        starts_sentence = own.is_multiple_of(16);
        text += &word;
        text += if starts_sentence {
            ". "
        } else if own % 16 == 1 {
            ", "
        } else {
            " "
        };
    }
    text
}
