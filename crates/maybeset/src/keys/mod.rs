//! From a key to its digest: key types, match rules and hash functions.

mod batch;
pub(crate) mod digest;
mod hasher;
mod key;
mod repeats;
pub(crate) mod rules;
mod set;

pub use batch::Keys;
pub(crate) use batch::with_slice;
pub use digest::Digest;
pub(crate) use hasher::HashPath;
pub use hasher::Hasher;
#[cfg(feature = "os")]
pub(crate) use key::parse_int;
pub use key::{HashedKey, HashedKeyBytes, Key, KeyRef, parse_integer};
pub(crate) use repeats::Repeats;
pub use set::DigestSet;
