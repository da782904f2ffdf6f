//! The keys. Each is a function of its index, and different indices give different keys, so any
//! range of them can be made on demand and no result needs a set to check it.

use std::ops::Range;

use anyhow::{Result, bail};
use clap::ValueEnum;

/// Keys from this index on are never inserted.
pub const FIRST_ABSENT: u64 = 1 << 34;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum KeySet {
    /// Random-looking 64-bit integers
    Int,
    /// URLs of about 65 bytes
    Url,
}

#[derive(Clone, Copy)]
pub enum Keys<'a> {
    Int(&'a [u64]),
    Url(&'a [&'a str]),
}

/// Evaluates an expression with the named [`Keys`] rebound to its slice, compiled once a type.
macro_rules! with_slice {
    ($keys:ident => $body:expr) => {
        match $keys {
            Keys::Int($keys) => $body,
            Keys::Url($keys) => $body,
        }
    };
}
pub(crate) use with_slice;

impl<'a> Keys<'a> {
    /// For a filter that takes nothing else.
    pub fn integers(self) -> Result<&'a [u64]> {
        match self {
            Self::Int(keys) => Ok(keys),
            Self::Url(_) => bail!("this contender takes only integers"),
        }
    }
}

impl KeySet {
    /// Makes the keys with these indices, side by side in memory, and lends them to `work`.
    pub fn with<T>(self, indices: Range<u64>, work: impl FnOnce(Keys) -> T) -> T {
        match self {
            Self::Int => work(Keys::Int(&integers(indices))),
            Self::Url => {
                let mut text = String::new();
                indices.for_each(|index| push_url_line(&mut text, index));
                work(Keys::Url(&text.lines().collect::<Vec<_>>()))
            }
        }
    }
}

pub fn integers(indices: Range<u64>) -> Vec<u64> {
    indices.map(scramble).collect()
}

/// A bijection that looks random: SplitMix64's output at this position.
pub fn scramble(index: u64) -> u64 {
    let mut x = index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// Appends a URL and a line feed. Lengths vary unpredictably, as they do in a log, since one
/// fixed length would flatter every hash and line splitter.
pub fn push_url_line(text: &mut String, index: u64) {
    #[rustfmt::skip]
    const WORDS: [&str; 16] = [
        "api", "news", "shop", "blog", "media", "forum", "images", "search", "static", "archive",
        "support", "products", "articles", "downloads", "community", "documentation",
    ];
    const QUERIES: [&str; 4] = ["", ".html", "?page=2", "?utm_source=mail"];

    let choices = scramble(index);
    let word = |nth: u32| WORDS[(choices >> (4 * nth)) as usize % WORDS.len()];
    text.extend(["https://", word(0), ".", word(1)]);
    push_hex(text, choices >> 32, 3);
    text.extend([".example/", word(2), "/", word(3), "/"]);
    // An odd multiplier permutes the 36-bit numbers, so this field keeps the URLs distinct.
    push_hex(text, index.wrapping_mul(0x9_e377_9b97), 9);
    text.extend([QUERIES[(choices >> 62) as usize], "\n"]);
}

/// Appends an ID of nine digits and a line feed.
pub fn push_short_line(text: &mut String, index: u64) {
    push_hex(text, index.wrapping_mul(0x9_e377_9b97), 9);
    text.push('\n');
}

fn push_hex(text: &mut String, value: u64, digits: u32) {
    let digit = |place: u32| b"0123456789abcdef"[(value >> (4 * place)) as usize % 16];
    text.extend((0..digits).rev().map(|place| char::from(digit(place))));
}
