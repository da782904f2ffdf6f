//! The keyed hash, SipHash-1-3 with 128 bits, for one key and for a batch.

#[cfg(target_arch = "x86_64")]
mod avx2;

use siphasher::sip128::SipHasher13;

use super::digest::Digest;

#[inline(always)]
pub(super) fn hash(secret: [u64; 2], key: &[u8]) -> Digest {
    Digest::from_u128(SipHasher13::new_with_keys(secret[0], secret[1]).hash(key).as_u128())
}

/// Sets `digests[i]` to the hash of `keys[i]`.
pub(super) fn hash_all(secret: [u64; 2], keys: &[&[u8]], digests: &mut [Digest]) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    if keys.len() >= avx2::LEAST_KEYS && is_x86_feature_detected!("avx2") {
        // SAFETY: the CPU has AVX2.
        return unsafe { avx2::hash_all(secret, keys, digests) };
    }
    for (digest, key) in digests.iter_mut().zip(keys) {
        *digest = hash(secret, key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_of_any_lengths_is_hashed_as_its_keys_are_alone() {
        let mut random = fastrand::Rng::with_seed(1);
        let text = Vec::from_iter((0..1000).map(|_| random.u8(..)));
        for (count, longest) in [(0, 1), (31, 20), (32, 9), (100, 30), (1001, 90), (20_000, 300)] {
            let secret = [random.u64(..), random.u64(..)];
            let key = |_| &text[random.usize(..700)..][..random.usize(..longest)];
            let keys = Vec::from_iter((0..count).map(key));
            let mut digests = vec![Digest::default(); count];
            hash_all(secret, &keys, &mut digests);
            for (key, digest) in keys.iter().zip(digests) {
                assert!(digest == hash(secret, key), "a key of {} bytes", key.len());
            }
        }
    }
}
