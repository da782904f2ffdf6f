//! What counts as a key, and how text and integers stand for each other.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use crate::{Error, HashedKey};

/// What a filter's keys are. Under either type, `42` and `"42"` are the same key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyType {
    /// Any bytes. Text is its UTF-8, not normalised, and an integer is its decimal text.
    #[default]
    Bytes = 1,
    /// Integers from -2^63 to 2^64 - 1, taken modulo 2^64. Text is parsed as one.
    Int = 2,
}

impl KeyType {
    pub(crate) const ALL: [Self; 2] = [Self::Bytes, Self::Int];
}

impl fmt::Display for KeyType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bytes => "bytes",
            Self::Int => "int",
        })
    }
}

impl FromStr for KeyType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        crate::options::by_name("key type", name, &Self::ALL)
    }
}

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

pub(crate) fn not_an_integer(index: usize, text: &[u8]) -> Error {
    Error::NotAnInteger { index, text: excerpt(text) }
}

/// The start of a key, for a message.
pub(crate) fn excerpt(key: &[u8]) -> String {
    String::from_utf8_lossy(&key[..key.len().min(60)]).into_owned()
}
