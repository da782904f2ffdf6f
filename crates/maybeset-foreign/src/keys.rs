//! From a key to the bytes that another tool would hash.

use maybeset::{Error, Key, KeyRef, KeyType, Result, foreign};

use crate::Format;

enum Spelled<'a> {
    AsGiven(&'a [u8]),
    Integer([u8; 20], u8),
}

impl Spelled<'_> {
    fn of(bytes: &[u8]) -> Self {
        let mut own = [0; 20];
        own[..bytes.len()].copy_from_slice(bytes);
        Self::Integer(own, bytes.len() as u8)
    }

    fn decimal(integer: impl itoa::Integer) -> Self {
        Self::of(itoa::Buffer::new().format(integer).as_bytes())
    }
}

/// Passes on the bytes of each key, unless any is refused.
pub(crate) fn spelled<K: Key, T>(
    format: Format,
    key_type: KeyType,
    keys: &[K],
    then: impl FnOnce(&[&[u8]]) -> Result<T>,
) -> Result<T> {
    let is_int = key_type == KeyType::Int;
    // Java hashes an integer as its bytes. The other tools know only text.
    let width = match format {
        Format::Guava | Format::Spark | Format::SparkV1 if is_int => 8,
        Format::GuavaInt32 => 4,
        _ => 0,
    };
    let mut all = Vec::with_capacity(keys.len());
    for (index, key) in keys.iter().enumerate() {
        let key = match key.as_key() {
            KeyRef::Bytes(text) if is_int => foreign::integer(index, text)?,
            key => key,
        };
        all.push(match key {
            KeyRef::Bytes(bytes) => Spelled::AsGiven(bytes),
            KeyRef::Signed(integer) if width > 0 => Spelled::of(&integer.to_le_bytes()[..width]),
            KeyRef::Unsigned(integer) if width > 0 => Spelled::of(&integer.to_le_bytes()[..width]),
            KeyRef::Signed(integer) => Spelled::decimal(integer),
            KeyRef::Unsigned(integer) => Spelled::decimal(integer),
            _ => return Err(Error::OtherHasher),
        });
    }
    let bytes = all.iter().map(|spelled| match spelled {
        Spelled::AsGiven(bytes) => bytes,
        Spelled::Integer(bytes, len) => &bytes[..usize::from(*len)],
    });
    then(&bytes.collect::<Vec<&[u8]>>())
}
