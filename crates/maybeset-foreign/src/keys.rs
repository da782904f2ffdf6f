//! From a key to the bytes that another tool would hash.

use maybeset::integration::parse_integer;
use maybeset::{Error, KeyRef, KeyType, Keys, Result};

use crate::Format;

enum KeyBytes<'a> {
    AsGiven(&'a [u8]),
    Integer([u8; 20], u8),
}

impl KeyBytes<'_> {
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
pub(crate) fn with_key_bytes<T, E: From<Error>>(
    format: Format,
    key_type: KeyType,
    keys: Keys<'_>,
    then: impl FnOnce(&[&[u8]]) -> Result<T, E>,
) -> Result<T, E> {
    let is_int = key_type == KeyType::Int;
    if let (Keys::Any(keys), false) = (keys, is_int) {
        let mut texts = Vec::with_capacity(keys.len());
        texts.extend(keys.iter().map_while(|key| match key {
            KeyRef::Bytes(bytes) => Some(*bytes),
            _ => None,
        }));
        if texts.len() == keys.len() {
            return then(&texts);
        }
    }
    // Java hashes an integer as its bytes. The other tools know only text.
    let width = match format {
        Format::Guava | Format::Spark | Format::SparkV1 if is_int => 8,
        Format::GuavaInt32 => 4,
        _ => 0,
    };
    let mut all = Vec::with_capacity(keys.len());
    for (index, key) in keys.iter().enumerate() {
        let key = match key {
            KeyRef::Bytes(text) if is_int => parse_integer(index, text)?,
            key => key,
        };
        all.push(match key {
            KeyRef::Bytes(bytes) => KeyBytes::AsGiven(bytes),
            KeyRef::Signed(integer) if width > 0 => KeyBytes::of(&integer.to_le_bytes()[..width]),
            KeyRef::Unsigned(integer) if width > 0 => KeyBytes::of(&integer.to_le_bytes()[..width]),
            KeyRef::Signed(integer) => KeyBytes::decimal(integer),
            KeyRef::Unsigned(integer) => KeyBytes::decimal(integer),
            _ => return Err(Error::OtherHasher.into()),
        });
    }
    let bytes = all.iter().map(|key| match key {
        KeyBytes::AsGiven(bytes) => bytes,
        KeyBytes::Integer(bytes, len) => &bytes[..usize::from(*len)],
    });
    then(&bytes.collect::<Vec<&[u8]>>())
}
