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
    // Java hashes a long as its eight bytes. The other tools know only text.
    let is_long = is_int && matches!(format, Format::Guava | Format::Spark | Format::SparkV1);
    let mut all = Vec::with_capacity(keys.len());
    for (index, key) in keys.iter().enumerate() {
        let key = match key.as_key() {
            KeyRef::Bytes(text) if is_int => foreign::integer(index, text)?,
            key => key,
        };
        all.push(match key {
            KeyRef::Bytes(bytes) => Spelled::AsGiven(bytes),
            KeyRef::Signed(integer) if is_long => Spelled::of(&integer.to_le_bytes()),
            KeyRef::Unsigned(integer) if is_long => Spelled::of(&integer.to_le_bytes()),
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
