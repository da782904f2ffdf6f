//! Some rows of a column, with their keys told apart from their nulls.

use maybeset::{Error, KeyRef, Keys};

use crate::key::uuid_text;

/// The keys whose bytes are not simply the key. [`forms`](crate::forms) says what they stand for.
#[derive(Clone, Copy)]
pub enum Special<'a> {
    None,
    /// The keys at these indices are the 16 bytes of a UUID.
    Uuids(&'a [usize]),
    /// All are binary data from a NumPy `S` array, whose final zeros may or may not be padding.
    Padded,
}

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub keys: Keys<'a>,
    /// The indices among the rows of the nulls, which `keys` leaves out.
    pub nulls: &'a [usize],
    pub special: Special<'a>,
}

impl<'a> Rows<'a> {
    /// Rows that each have a plain key.
    pub fn of(keys: Keys<'a>) -> Self {
        Self { keys, nulls: &[], special: Special::None }
    }

    /// Passes on the keys in the form that a new filter stores.
    pub fn with_keys<T>(self, read: impl FnOnce(Keys<'_>) -> Result<T, Error>) -> Result<T, Error> {
        match self.special {
            Special::None => read(self.keys),
            Special::Uuids(indices) => {
                let mut keys = self.keys.to_vec();
                let texts: Vec<_> =
                    indices.iter().map(|&index| uuid_text(bytes(keys[index]))).collect();
                for (&index, text) in indices.iter().zip(&texts) {
                    keys[index] = KeyRef::Bytes(text);
                }
                read(Keys::Any(&keys))
            }
            Special::Padded => Err(Error::invalid(
                "array",
                "of binary keys with NumPy's type S",
                "a type that keeps a key's final zero bytes; use array.view(f\"V{array.itemsize}\"), or \
                 array.astype(object) if those bytes are padding",
            )),
        }
    }

    /// Sets the answer of each empty key to "new". In a table that is a record without a key.
    pub fn keep_blanks(self, new: &mut [bool]) {
        if let Keys::Any(keys) = self.keys {
            for (key, new) in keys.iter().zip(new) {
                *new |= matches!(key, KeyRef::Bytes([]));
            }
        }
    }
}

/// The bytes of a key that is [special](Special).
pub fn bytes(key: KeyRef<'_>) -> &[u8] {
    if let KeyRef::Bytes(bytes) = key { bytes } else { &[] }
}

/// The owner of some [`Rows`].
pub(super) struct Sifted<'a> {
    keys: Vec<KeyRef<'a>>,
    nulls: Vec<usize>,
}

impl Sifted<'_> {
    pub(super) fn rows<'a>(&'a self, special: Special<'a>) -> Rows<'a> {
        Rows { keys: Keys::Any(&self.keys), nulls: &self.nulls, special }
    }

    pub(super) fn key_count(&self) -> usize {
        self.keys.len()
    }
}

impl<'a> FromIterator<Option<KeyRef<'a>>> for Sifted<'a> {
    #[inline(always)]
    fn from_iter<I: IntoIterator<Item = Option<KeyRef<'a>>>>(rows: I) -> Self {
        let rows = rows.into_iter();
        let (mut keys, mut nulls) = (Vec::with_capacity(rows.size_hint().0), Vec::new());
        rows.enumerate().for_each(|(index, row)| match row {
            Some(key) => keys.push(key),
            None => nulls.push(index),
        });
        Self { keys, nulls }
    }
}
