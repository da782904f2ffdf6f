//! What a client asks of a shard, as `call.lua` reads it too.

use maybeset::integration::sharded::{FINGERPRINT_BYTES, Fingerprint, PROBE_BYTES};

/// A double holds every whole number below this.
const EXACT: u64 = 1 << 53;

/// Reads `N` doubles, and gives the bytes that follow them.
pub fn doubles<const N: usize>(bytes: &[u8]) -> Option<([f64; N], &[u8])> {
    let (numbers, rest) = bytes.split_at_checked(8 * N)?;
    let numbers = numbers.as_chunks().0;
    Some((std::array::from_fn(|index| f64::from_le_bytes(numbers[index])), rest))
}

/// Writes numbers as [`doubles`] reads them.
pub fn pack(numbers: &[f64], to: &mut Vec<u8>) {
    numbers.iter().for_each(|number| to.extend(number.to_le_bytes()));
}

/// The number that a double stands for, if it is a whole one that is safe to add to and to multiply.
pub fn whole(number: f64) -> Option<u64> {
    Some(number as u64).filter(|&whole| whole < EXACT && whole as f64 == number)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// It stores even a key that a claim holds.
    Insert,
    /// It leaves such a key to its holder.
    InsertIfAbsent,
    Claim,
    /// It stores keys without looking at the claims.
    Commit,
    /// The commit of a claim's last keys in the shard, which ends the claim if they all fit.
    LastCommit,
}

pub struct Call<'a> {
    pub action: Action,
    /// The call names the three keys of the shard's claims. Only an insert can do without them.
    pub names_claims: bool,
    pub per_key: usize,
    /// The fill at which the layer takes no more keys.
    pub limit: u64,
    /// It rises with each call of a client, and a repeat has the same.
    pub number: f64,
    pub claim: f64,
    /// In milliseconds.
    pub lease: u64,
    pub holder: &'a [u8; 32],
    pub probes: &'a [u8],
    /// One for each key, unless the call is a commit or does not name the claims.
    pub fingerprints: &'a [Fingerprint],
}

impl<'a> Call<'a> {
    /// Gives nothing unless all the parts agree with each other.
    pub fn read(packed: &'a [u8], probes: &'a [u8]) -> Option<Self> {
        let (&[action, names_claims, per_key], rest) = packed.split_first_chunk()?;
        let ([limit, number, claim, lease], rest) = doubles(rest)?;
        let (holder, fingerprints) = rest.split_first_chunk()?;
        let (action, has_fingerprints) = match (action, names_claims) {
            (b'i', 0 | 1) => (Action::Insert, names_claims == 1),
            (b'a', 0 | 1) => (Action::InsertIfAbsent, names_claims == 1),
            (b'h', 1) => (Action::Claim, true),
            (b'c', 1) => (Action::Commit, false),
            (b'l', 1) => (Action::LastCommit, false),
            _ => return None,
        };
        let call = Self {
            action,
            names_claims: names_claims == 1,
            per_key: per_key.into(),
            limit: limit as u64,
            number,
            claim,
            lease: whole(lease)?,
            holder,
            probes,
            fingerprints: fingerprints.as_chunks().0,
        };
        let is_valid = per_key > 0
            && [limit, number, claim].iter().all(|&number| number >= 0.0)
            && probes.len().is_multiple_of(call.key_bytes())
            && fingerprints.len()
                == usize::from(has_fingerprints) * call.keys() * FINGERPRINT_BYTES;
        is_valid.then_some(call)
    }

    /// The size of one key's probes.
    pub fn key_bytes(&self) -> usize {
        self.per_key * PROBE_BYTES
    }

    pub fn keys(&self) -> usize {
        self.probes.len() / self.key_bytes()
    }
}
