//! What counts as a key, and how text and integers stand for each other.

use std::borrow::Cow;
use std::fmt;

use super::digest::Digest;
use super::rules::Lengths;
use crate::types::{Error, Result};

/// A borrowed key.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum KeyRef<'a> {
    /// Bytes or text.
    Bytes(&'a [u8]),
    /// A signed integer.
    Signed(i64),
    /// An unsigned integer.
    Unsigned(u64),
    /// A key that was hashed in advance.
    Hashed(&'a HashedKey),
    /// One of some [`HashedTexts`](crate::HashedTexts).
    Features(&'a [HashedKey]),
}

/// A key hashed by a [`Hasher`](crate::Hasher). Filters that hash the same way take it as they take the key;
/// others refuse it with [`Error::OtherHasher`]. Where lookups [need the text](crate::Info::needs_text) it is
/// an entry, which can be inserted and removed, but looked up only [alone](Self::alone).
#[derive(Clone, Copy)]
pub struct HashedKey {
    pub(super) digest: Digest,
    /// The hasher's tag, with the entry's lengths in its two low bytes.
    pub(super) tag: u64,
}

impl HashedKey {
    /// The form in which an entry can be looked up. It then matches itself, and no entry that covers it,
    /// whatever the exceptions are.
    #[must_use]
    pub fn alone(self) -> Self {
        Self { tag: self.tag & !0xffff, ..self }
    }

    /// Which of so many equal parts of a filter it belongs to, from 0.
    #[inline(always)]
    pub fn part(self, parts: usize) -> usize {
        super::digest::scale(self.digest.place, parts as u64) as usize
    }

    #[inline(always)]
    pub(crate) fn digest(self) -> Digest {
        self.digest
    }

    /// The entry's lengths, if its rule has any.
    #[inline(always)]
    pub(crate) fn lengths(self) -> Lengths {
        Lengths::of_entry([self.tag as u8, (self.tag >> 8) as u8])
    }
}

/// A [`HashedKey`] as bytes, for a temporary file. They may change in any release.
pub trait HashedKeyBytes {
    /// The two halves of its digest, and its hasher's tag.
    fn to_bytes(self) -> [[u8; 8]; 3];

    /// Undoes [`to_bytes`](Self::to_bytes).
    fn from_bytes(bytes: [[u8; 8]; 3]) -> Self;
}

impl HashedKeyBytes for HashedKey {
    #[inline]
    fn to_bytes(self) -> [[u8; 8]; 3] {
        [self.digest.place, self.digest.pattern, self.tag].map(u64::to_le_bytes)
    }

    #[inline]
    fn from_bytes(bytes: [[u8; 8]; 3]) -> Self {
        let [place, pattern, tag] = bytes.map(u64::from_le_bytes);
        Self { digest: Digest { place, pattern }, tag }
    }
}

// A digest that was made with a secret is never printed.
impl fmt::Debug for HashedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HashedKey").finish_non_exhaustive()
    }
}

/// Anything that can be stored in a filter: text, bytes and integers.
///
/// `u8` is left out, so that `insert_many(b"abc")` is not taken for three numbers.
///
/// This is not [`std::hash::Hash`], whose output may change between platforms and releases.
pub trait Key {
    /// The key's value. It must be the same at every call.
    fn as_key(&self) -> KeyRef<'_>;
}

macro_rules! keys {
    ($($($type:ty),+ => |$key:ident| $value:expr;)+) => {$($(
        impl Key for $type {
            #[inline(always)]
            fn as_key(&self) -> KeyRef<'_> {
                let $key = self;
                $value
            }
        }
    )+)+};
}

keys! {
    str, String, Box<str>, Cow<'_, str> => |key| KeyRef::Bytes(key.as_bytes());
    [u8], Vec<u8>, Box<[u8]>, Cow<'_, [u8]> => |key| KeyRef::Bytes(key);
    i8, i16, i32, isize => |key| KeyRef::Signed(*key as i64);
    i64 => |key| KeyRef::Signed(*key);
    u16, u32, usize => |key| KeyRef::Unsigned(*key as u64);
    u64 => |key| KeyRef::Unsigned(*key);
    HashedKey => |key| KeyRef::Hashed(key);
    KeyRef<'_> => |key| *key;
}

impl<const N: usize> Key for [u8; N] {
    #[inline(always)]
    fn as_key(&self) -> KeyRef<'_> {
        KeyRef::Bytes(self)
    }
}

impl<K: Key + ?Sized> Key for &K {
    #[inline(always)]
    fn as_key(&self) -> KeyRef<'_> {
        (**self).as_key()
    }
}

/// Reads decimal text as an integer key. A sign, leading zeros and surrounding spaces are allowed.
pub(crate) fn parse_int(text: &[u8]) -> Option<u64> {
    let text = str::from_utf8(text.trim_ascii()).ok()?;
    text.parse::<u64>().ok().or_else(|| text.parse::<i64>().ok().map(i64::cast_unsigned))
}

/// The integer that text spells, with its sign. `index` is its position in a batch, for the error.
pub fn parse_integer(index: usize, text: &[u8]) -> Result<KeyRef<'static>> {
    let int = parse_int(text).ok_or_else(|| not_an_integer(index, text))?;
    let is_negative = text.trim_ascii().starts_with(b"-");
    Ok(if is_negative { KeyRef::Signed(int.cast_signed()) } else { KeyRef::Unsigned(int) })
}

pub(crate) fn not_an_integer(index: usize, text: &[u8]) -> Error {
    Error::NotAnInteger { index, text: excerpt(text) }
}

/// The start of a key, for a message.
pub(crate) fn excerpt(key: &[u8]) -> String {
    String::from_utf8_lossy(&key[..key.len().min(60)]).into_owned()
}
