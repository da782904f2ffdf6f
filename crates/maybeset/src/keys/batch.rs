//! A batch of keys whose type is known only at run time.

use super::key::{HashedKey, Key, KeyRef};

/// A batch of keys for a [`Handle`](crate::Handle). The engine has a loop for each variant, and those
/// for plain integers are the fastest.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Keys<'a> {
    /// Keys of any types.
    Any(&'a [KeyRef<'a>]),
    /// Signed integers.
    Signed(&'a [i64]),
    /// Unsigned integers.
    Unsigned(&'a [u64]),
    /// Keys that were hashed in advance.
    Hashed(&'a [HashedKey]),
}

/// Evaluates an expression for whichever slice the keys are.
macro_rules! with_slice {
    ($keys:expr, |$slice:ident| $body:expr) => {
        match $keys {
            Keys::Any($slice) => $body,
            Keys::Signed($slice) => $body,
            Keys::Unsigned($slice) => $body,
            Keys::Hashed($slice) => $body,
        }
    };
}
pub(crate) use with_slice;

impl<'a> Keys<'a> {
    /// Calls `use_keys` with any slice of keys as a batch.
    pub fn with<K: Key, T>(keys: &[K], use_keys: impl FnOnce(Keys<'_>) -> T) -> T {
        use_keys(Keys::Any(&keys.iter().map(Key::as_key).collect::<Vec<_>>()))
    }

    /// The number of keys.
    pub fn len(self) -> usize {
        with_slice!(self, |keys| keys.len())
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The keys in a range of indices.
    #[must_use]
    pub fn slice(self, range: std::ops::Range<usize>) -> Self {
        match self {
            Self::Any(keys) => Self::Any(&keys[range]),
            Self::Signed(keys) => Self::Signed(&keys[range]),
            Self::Unsigned(keys) => Self::Unsigned(&keys[range]),
            Self::Hashed(keys) => Self::Hashed(&keys[range]),
        }
    }

    /// Each key in turn.
    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = KeyRef<'a>> {
        (0..self.len()).map(move |index| with_slice!(self, |keys| keys[index].as_key()))
    }

    /// The keys, for a method that takes a slice.
    pub fn to_vec(self) -> Vec<KeyRef<'a>> {
        self.iter().collect()
    }
}
