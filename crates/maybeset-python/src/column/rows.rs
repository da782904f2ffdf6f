//! Some rows of a column, with their keys told apart from their nulls.

use maybeset::{KeyRef, Keys};

/// The keys whose bytes are not simply the key. [`forms`](crate::forms) says what they stand for.
#[derive(Clone, Copy)]
pub enum Special<'a> {
    None,
    /// The keys at these places are the 16 bytes of a UUID.
    Uuids(&'a [usize]),
    /// All are binary data from a NumPy `S` array, whose final zeros may or may not be padding.
    Padded,
}

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub keys: Keys<'a>,
    /// The places among the rows of the nulls, which `keys` leaves out.
    pub nulls: &'a [usize],
    pub special: Special<'a>,
    /// Some key is empty.
    pub has_blank: bool,
}

impl<'a> Rows<'a> {
    /// Rows that each have a plain key that is not empty.
    pub fn of(keys: Keys<'a>) -> Self {
        Self { keys, nulls: &[], special: Special::None, has_blank: false }
    }

    /// Sets the answer of each empty key to "new". In a table that is a record without a key.
    pub fn keep_blanks(self, new: &mut [bool]) {
        if self.has_blank {
            self.keys.iter().zip(new).for_each(|(key, new)| *new |= is_blank(key));
        }
    }
}

#[inline(always)]
fn is_blank(key: KeyRef<'_>) -> bool {
    matches!(key, KeyRef::Bytes([]))
}

/// The owner of some [`Rows`].
pub(super) struct Sifted<'a> {
    keys: Vec<KeyRef<'a>>,
    nulls: Vec<usize>,
    has_blank: bool,
}

impl Sifted<'_> {
    pub(super) fn rows<'a>(&'a self, special: Special<'a>) -> Rows<'a> {
        Rows { keys: Keys::Any(&self.keys), nulls: &self.nulls, special, has_blank: self.has_blank }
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
        let mut has_blank = false;
        rows.enumerate().for_each(|(place, row)| match row {
            Some(key) => {
                has_blank |= is_blank(key);
                keys.push(key);
            }
            None => nulls.push(place),
        });
        Self { keys, nulls, has_blank }
    }
}
