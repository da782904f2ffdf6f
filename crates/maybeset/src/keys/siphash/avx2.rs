//! SipHash of eight keys at once, one in each lane of two sets of registers.
//!
//! A key waits until seven others have as many whole words as it has, so that no lane is ever idle. One set
//! of registers alone would spend half its time waiting for its own results.

use std::arch::x86_64::{
    __m256i, _mm256_add_epi64, _mm256_extract_epi64, _mm256_or_si256, _mm256_set1_epi64x,
    _mm256_setr_epi64x, _mm256_shuffle_epi32, _mm256_slli_epi64, _mm256_srli_epi64,
    _mm256_xor_si256,
};

use super::Digest;

const LANES: usize = 8;

/// In a smaller batch, few keys would find others of their length.
pub(super) const LEAST_KEYS: usize = 32;

/// Longer keys are hashed alone, and so are those without one whole word.
const MOST_WORDS: usize = 31;

/// The four words of the state, for four keys.
type State = [__m256i; 4];

#[target_feature(enable = "avx2")]
pub(super) fn hash_all(secret: [u64; 2], keys: &[&[u8]], digests: &mut [Digest]) {
    // By their number of words, the indices of the keys that are waiting.
    let mut waiting = [[0; LANES]; MOST_WORDS + 1];
    let mut counts = [0; MOST_WORDS + 1];
    for (index, key) in keys.iter().enumerate() {
        let words = key.len() / 8;
        if !(1..=MOST_WORDS).contains(&words) {
            digests[index] = super::hash(secret, key);
            continue;
        }
        waiting[words][counts[words] % LANES] = index;
        counts[words] += 1;
        if counts[words] % LANES == 0 {
            hash_eight(secret, words, &waiting[words], keys, digests);
        }
    }
    for (indices, count) in waiting.iter().zip(counts) {
        for &index in &indices[..count % LANES] {
            digests[index] = super::hash(secret, keys[index]);
        }
    }
}

/// Hashes the keys at these indices, which each have this many whole words.
#[target_feature(enable = "avx2")]
fn hash_eight(
    [k0, k1]: [u64; 2],
    words: usize,
    indices: &[usize; LANES],
    keys: &[&[u8]],
    digests: &mut [Digest],
) {
    let (mut whole, mut last): ([&[[u8; 8]]; LANES], _) = ([&[]; LANES], [0; LANES]);
    for lane in 0..LANES {
        let key = keys[indices[lane]];
        (whole[lane], last[lane]) = (&key.as_chunks().0[..words], last_word(key));
    }
    let start = [
        splat(k0 ^ u64::from_be_bytes(*b"somepseu")),
        splat(k1 ^ u64::from_be_bytes(*b"dorandom") ^ 0xee),
        splat(k0 ^ u64::from_be_bytes(*b"lygenera")),
        splat(k1 ^ u64::from_be_bytes(*b"tedbytes")),
    ];
    let mut states = [start; 2];
    for word in 0..words {
        let mut message = [0; LANES];
        for (message, whole) in message.iter_mut().zip(whole) {
            *message = u64::from_le_bytes(whole[word]);
        }
        absorb(&mut states, message);
    }
    absorb(&mut states, last);
    let patterns = squeeze(&mut states, 2, 0xee);
    let places = squeeze(&mut states, 1, 0xdd);
    for lane in 0..LANES {
        digests[indices[lane]] = Digest { place: places[lane], pattern: patterns[lane] };
    }
}

/// The bytes after the whole words of a key that has some, under the low byte of its length.
#[inline(always)]
fn last_word(key: &[u8]) -> u64 {
    let end = key.last_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes));
    end >> 8 >> (56 - 8 * (key.len() % 8)) | (key.len() as u64) << 56
}

#[inline]
#[target_feature(enable = "avx2")]
fn splat(word: u64) -> __m256i {
    _mm256_set1_epi64x(word.cast_signed())
}

#[inline]
#[target_feature(enable = "avx2")]
fn absorb(states: &mut [State; 2], message: [u64; LANES]) {
    for (state, &[a, b, c, d]) in states.iter_mut().zip(message.as_chunks().0) {
        let message = _mm256_setr_epi64x(a as i64, b as i64, c as i64, d as i64);
        state[3] = _mm256_xor_si256(state[3], message);
        round(state);
        state[0] = _mm256_xor_si256(state[0], message);
    }
}

/// Gives one half of each hash, after changing one word of the state by `constant`.
#[inline]
#[target_feature(enable = "avx2")]
fn squeeze(states: &mut [State; 2], word: usize, constant: u64) -> [u64; LANES] {
    for state in &mut *states {
        state[word] = _mm256_xor_si256(state[word], splat(constant));
    }
    for _ in 0..3 {
        round(&mut states[0]);
        round(&mut states[1]);
    }
    let mut halves = [0; LANES];
    for (halves, &[v0, v1, v2, v3]) in halves.as_chunks_mut().0.iter_mut().zip(&*states) {
        let all = _mm256_xor_si256(_mm256_xor_si256(v0, v1), _mm256_xor_si256(v2, v3));
        *halves = [
            _mm256_extract_epi64::<0>(all) as u64,
            _mm256_extract_epi64::<1>(all) as u64,
            _mm256_extract_epi64::<2>(all) as u64,
            _mm256_extract_epi64::<3>(all) as u64,
        ];
    }
    halves
}

#[inline]
#[target_feature(enable = "avx2")]
fn round([v0, v1, v2, v3]: &mut State) {
    macro_rules! rotated {
        ($words:expr, $bits:literal) => {
            _mm256_or_si256(
                _mm256_slli_epi64::<$bits>($words),
                _mm256_srli_epi64::<{ 64 - $bits }>($words),
            )
        };
    }
    const SWAP_HALVES: i32 = 0b10_11_00_01;
    *v0 = _mm256_add_epi64(*v0, *v1);
    *v2 = _mm256_add_epi64(*v2, *v3);
    *v1 = _mm256_xor_si256(rotated!(*v1, 13), *v0);
    *v3 = _mm256_xor_si256(rotated!(*v3, 16), *v2);
    *v0 = _mm256_add_epi64(_mm256_shuffle_epi32::<SWAP_HALVES>(*v0), *v3);
    *v2 = _mm256_add_epi64(*v2, *v1);
    *v1 = _mm256_xor_si256(rotated!(*v1, 17), *v2);
    *v3 = _mm256_xor_si256(rotated!(*v3, 21), *v0);
    *v2 = _mm256_shuffle_epi32::<SWAP_HALVES>(*v2);
}
