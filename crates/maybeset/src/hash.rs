//! From a key to the 128-bit digest that decides its bits.
//!
//! Saved filters depend on every function here. To change one, add an id to [`Function`].

use std::fmt;

use siphasher::sip128::SipHasher13;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use crate::key::parse_int;
use crate::{Error, Key, KeyRef, KeyType, Result};

/// Odd multipliers with well-spread bits: the first 64 fractional bits of the golden ratio, of
/// the square root of 3 and of the square root of 5.
pub(crate) const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
pub(crate) const ROOT_3: u64 = 0xbb67_ae85_84ca_a73b;
const ROOT_5: u64 = 0x3c6e_f372_fe94_f82b;

/// The high and low halves of a product.
#[inline(always)]
fn multiply(a: u64, b: u64) -> (u64, u64) {
    let product = u128::from(a) * u128::from(b);
    ((product >> 64) as u64, product as u64)
}

/// Both halves of a product, folded together so that every input bit reaches every output bit.
#[inline(always)]
pub(crate) fn fold(a: u64, b: u64) -> u64 {
    let (high, low) = multiply(a, b);
    high ^ low
}

/// Maps a uniform 64-bit value to `0..range` by its top bits, keeping order.
#[inline(always)]
pub(crate) fn scale(value: u64, range: u64) -> u64 {
    multiply(value, range).0
}

/// All that a filter knows of a key.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Digest {
    /// Chooses where: its top bits pick the segment, and so the lock and the shard.
    pub(crate) place: u64,
    /// Chooses what is stored there.
    pub(crate) pattern: u64,
}

impl Digest {
    /// Another digest, unrelated for each `salt`. Two Feistel rounds make it a bijection, so no
    /// entropy is lost.
    #[inline(always)]
    pub(crate) fn remix(self, salt: u64) -> Self {
        let place = self.pattern ^ fold(self.place ^ salt.wrapping_mul(GOLDEN), ROOT_3);
        Self { place, pattern: self.place ^ fold(place, ROOT_5) }
    }

    fn from_u128(hash: u128) -> Self {
        Self { place: (hash >> 64) as u64, pattern: hash as u64 }
    }
}

/// The hash functions, by their ids in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Function {
    Fast64 = 1,
    Fast128 = 2,
    Keyed = 3,
}

impl Function {
    pub(crate) const ALL: [Self; 3] = [Self::Fast64, Self::Fast128, Self::Keyed];

    /// The share of the rate that may be spent on keys with equal 64-bit hashes.
    const FLOOR_SHARE: f64 = 1e-5;

    /// The cheapest unkeyed function whose collisions do not matter at this size and rate.
    pub(crate) fn fast_for(capacity: u64, rate: f64) -> Self {
        if Self::Fast64.floor(capacity as f64) <= rate * Self::FLOOR_SHARE {
            Self::Fast64
        } else {
            Self::Fast128
        }
    }

    /// The chance that an absent key has the same digest as one of `keys` others.
    pub(crate) fn floor(self, keys: f64) -> f64 {
        keys * libm::exp2(if self == Self::Fast64 { -64.0 } else { -128.0 })
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Fast64 => "fast64",
            Self::Fast128 => "fast128",
            Self::Keyed => "keyed",
        }
    }
}

/// The two cases that are cheap enough to hash inside the batch loop, and the rest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    Int64,
    Bytes64,
    General,
}

/// A filter's way of hashing keys, from [`Query::hasher`](crate::Query::hasher). With it one
/// thread can hash keys while another inserts them.
///
/// ```
/// # use maybeset::prelude::*;
/// let filter = Scalable::new(1e-9)?;
/// let key = filter.hasher()?.hash("a")?;
/// filter.insert(key)?;
/// assert!(filter.contains("a")?);
/// # Ok::<(), maybeset::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Hasher {
    pub(crate) keys: KeyType,
    pub(crate) function: Function,
    /// The seed and a zero, or the secret.
    pub(crate) seed: [u64; 2],
    pub(crate) route: Route,
    /// For the integer hash: the seed spread over all 64 bits, and the two multipliers. Taken from
    /// here they are operands; as constants each would cost a single call another instruction.
    int: [u64; 3],
    /// Tells hashers apart without revealing a secret.
    tag: u64,
}

/// A key hashed by a [`Hasher`]. Filters that hash the same way take it as they take the key;
/// others refuse it with [`Error::OtherHasher`].
#[derive(Clone, Copy)]
pub struct HashedKey {
    digest: Digest,
    tag: u64,
}

impl Hasher {
    pub(crate) fn new(keys: KeyType, function: Function, seed: [u64; 2]) -> Self {
        let route = match (function, keys) {
            (Function::Fast64, KeyType::Int) => Route::Int64,
            (Function::Fast64, KeyType::Bytes) => Route::Bytes64,
            _ => Route::General,
        };
        let int = [xxh3_64_with_seed(&[], seed[0]), GOLDEN, ROOT_3];
        let tag = SipHasher13::new_with_keys(seed[0], seed[1]).hash(&[keys as u8, function as u8]);
        Self { keys, function, seed, route, int, tag: tag.h1 }
    }

    /// Under the keyed hash, another secret for each number.
    pub(crate) fn derived_secret(&self, number: u64) -> Option<u64> {
        // The halves of the secret change places, so that no key's digest gives this away.
        let derive = || {
            SipHasher13::new_with_keys(self.seed[1], self.seed[0]).hash(&number.to_le_bytes()).h1
        };
        (self.function == Function::Keyed).then(derive)
    }

    /// Hashes a key. It fails for text that is no integer, if the filter's keys are integers.
    #[inline]
    pub fn hash(&self, key: impl Key) -> Result<HashedKey> {
        Ok(HashedKey { digest: self.checked(key.as_key())?, tag: self.tag })
    }

    #[inline(always)]
    pub(crate) fn checked(&self, key: KeyRef<'_>) -> Result<Digest> {
        self.check(0, key)?;
        Ok(self.digest(key))
    }

    /// Refuses a batch with a bad key before any of it is stored. For keys of the filter's own
    /// type this compiles to nothing.
    #[inline(always)]
    pub(crate) fn check_all<K: Key>(&self, keys: &[K]) -> Result<()> {
        keys.iter().enumerate().try_for_each(|(index, key)| self.check(index, key.as_key()))
    }

    #[inline(always)]
    pub(crate) fn check(&self, index: usize, key: KeyRef<'_>) -> Result<()> {
        match key {
            KeyRef::Bytes(text) if self.keys == KeyType::Int && parse_int(text).is_none() => {
                let text = String::from_utf8_lossy(&text[..text.len().min(60)]).into_owned();
                Err(Error::NotAnInteger { index, text })
            }
            KeyRef::Hashed(hashed) if hashed.tag != self.tag => Err(Error::OtherHasher),
            _ => Ok(()),
        }
    }

    /// The digest of a key that has passed [`Self::check_all`].
    #[inline(always)]
    pub(crate) fn digest(&self, key: KeyRef<'_>) -> Digest {
        self.digest_by(self.route, key)
    }

    /// The same, for a loop that has already matched on `self.route` and passes it as a constant.
    #[inline(always)]
    pub(crate) fn digest_by(&self, route: Route, key: KeyRef<'_>) -> Digest {
        match (key, route) {
            (KeyRef::Hashed(hashed), _) => hashed.digest,
            (KeyRef::Unsigned(int), Route::Int64) => self.int64(int),
            (KeyRef::Signed(int), Route::Int64) => self.int64(int.cast_unsigned()),
            (KeyRef::Bytes(bytes), Route::Bytes64) => self.bytes64(bytes),
            (KeyRef::Unsigned(int), _) => self.int(int, int),
            (KeyRef::Signed(int), _) => self.int(int, int.cast_unsigned()),
            (KeyRef::Bytes(bytes), _) => self.text(bytes),
        }
    }

    fn text(&self, text: &[u8]) -> Digest {
        match self.keys {
            KeyType::Bytes => self.bytes(text),
            KeyType::Int => self.wrapped_int(parse_int(text).unwrap_or_default()),
        }
    }

    fn int(&self, value: impl itoa::Integer, wrapped: u64) -> Digest {
        match self.keys {
            KeyType::Bytes => self.bytes(itoa::Buffer::new().format(value).as_bytes()),
            KeyType::Int => self.wrapped_int(wrapped),
        }
    }

    fn wrapped_int(&self, int: u64) -> Digest {
        match self.function {
            Function::Fast64 => self.int64(int),
            _ => self.bytes(&int.to_le_bytes()),
        }
    }

    #[inline(always)]
    fn bytes(&self, bytes: &[u8]) -> Digest {
        let [seed, more] = self.seed;
        match self.function {
            Function::Fast64 => self.bytes64(bytes),
            Function::Fast128 => Digest::from_u128(xxh3_128_with_seed(bytes, seed)),
            Function::Keyed => {
                Digest::from_u128(SipHasher13::new_with_keys(seed, more).hash(bytes).as_u128())
            }
        }
    }

    #[inline(always)]
    fn bytes64(&self, bytes: &[u8]) -> Digest {
        let place = xxh3_64_with_seed(bytes, self.seed[0]);
        Digest { place, pattern: fold(place, ROOT_3) }
    }

    /// Two multiplications. With one, evenly spaced keys land on a lattice and miss the model.
    #[inline(always)]
    fn int64(&self, int: u64) -> Digest {
        let [spread, first, second] = self.int;
        let (high, low) = multiply(fold(int ^ spread, first), second);
        Digest { place: low, pattern: high ^ low }
    }
}

/// Sixteen bytes from the system's generator.
pub(crate) fn random() -> Result<[u64; 2]> {
    let word = || {
        getrandom::u64()
            .map_err(|error| std::io::Error::other(error.to_string()))
            .map_err(Error::io("read", "the system's random source".as_ref()))
    };
    Ok([word()?, word()?])
}

// Neither a secret nor a digest made with one is ever printed.
impl fmt::Debug for Hasher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hasher")
            .field("keys", &self.keys)
            .field("function", &self.function)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for HashedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HashedKey").finish_non_exhaustive()
    }
}
