//! A saved filter's bytes, read and altered by the documented format rather than by the crate.

use std::ops::Range;
use std::path::Path;

use maybeset::Result;
use maybeset::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

// Positions in the header, in 64-bit words.
pub const FORMAT: usize = 1;
pub const KIND: usize = 2;
pub const LAYOUT: usize = 3;
pub const KEY_TYPE: usize = 4;
pub const HASH: usize = 5;
pub const SEED: usize = 6;
pub const RATE: usize = 9;
pub const PARAMETERS: usize = 10;
pub const MATCH_RULE: usize = 14;
pub const MATCH_RULE_VERSION: usize = 15;
pub const LAST_RESERVED: usize = 30;
const SETTINGS_CHECKSUM: usize = 31;
const STATE: usize = 32;
const LIVE_CHECKSUM: usize = 34;
pub const LAYERS: usize = 36;
pub const CONTENTS: usize = 45;
pub const KEY_VERSION: usize = 60;

// Positions in a layer's entry.
pub const OFFSET: usize = 0;
pub const BYTES: usize = 1;
pub const GEOMETRY: usize = 3;
const ENTRY_CHECKSUM: usize = 7;
pub const ROLE: usize = 8;
pub const FILL: usize = 9;

pub const SECRET: [u64; 2] = [0x1f83_d9ab_fb41_bd6b, 0x5be0_cd19_137e_2179];

/// The position in the header of a word of a layer's entry.
pub fn entry(layer: usize, word: usize) -> usize {
    64 + 16 * layer + word
}

#[derive(Clone, PartialEq, Eq)]
pub struct Image(pub Vec<u8>);

impl Image {
    pub fn of(filter: &impl Query) -> Self {
        let mut bytes = Vec::new();
        filter.write_to(&mut bytes).unwrap();
        Self(bytes)
    }

    pub fn read(path: &Path) -> Self {
        Self(std::fs::read(path).unwrap())
    }

    pub fn write(&self, path: &Path) {
        std::fs::write(path, &self.0).unwrap();
    }

    pub fn load(&self) -> Result<Filter> {
        Filter::from_bytes(&self.0)
    }

    pub fn word(&self, index: usize) -> u64 {
        u64::from_le_bytes(self.0.as_chunks().0[index])
    }

    pub fn layers(&self) -> usize {
        (self.word(LAYERS) << 16 >> 16) as usize
    }

    pub fn header_len(&self) -> usize {
        if self.layers() > 0 { self.word(entry(0, OFFSET)) as usize } else { self.0.len() }
    }

    pub fn set(&mut self, index: usize, value: u64) {
        self.0.as_chunks_mut().0[index] = value.to_le_bytes();
    }

    /// Changes words of the header, and gives it valid checksums again.
    pub fn forged(&self, changes: &[(usize, u64)]) -> Self {
        let mut image = self.clone();
        changes.iter().for_each(|&(index, value)| image.set(index, value));
        let header_words = self.header_len() / 8;
        image.seal(SETTINGS_CHECKSUM, 0..SETTINGS_CHECKSUM);
        if self.layers() > 0 {
            image.seal(entry(0, ENTRY_CHECKSUM), entry(0, 0)..entry(0, ENTRY_CHECKSUM));
        }
        image.seal(LIVE_CHECKSUM, LIVE_CHECKSUM + 1..header_words);
        image
    }

    fn seal(&mut self, at: usize, words: Range<usize>) {
        self.set(at, xxh3_64(&self.0[8 * words.start..8 * words.end]));
    }

    pub fn with_fixed_secret(&self) -> Self {
        self.forged(&[(SEED, SECRET[0]), (SEED + 1, SECRET[1])])
    }

    /// An unflushed file as it would look after the machine had stopped and started again.
    pub fn after_a_reboot(mut self) -> Self {
        let (mark, boot) = self.0[8 * STATE..][..8].split_at_mut(2);
        assert_eq!(mark, b"OP", "the file has no unflushed writes");
        boot.iter_mut().for_each(|byte| *byte ^= 0x5a);
        self
    }

    /// The bits of a layer.
    pub fn bits(&self, layer: usize) -> &[u8] {
        &self.0[self.word(entry(layer, OFFSET)) as usize..]
            [..self.word(entry(layer, BYTES)) as usize]
    }
}

impl std::fmt::Debug for Image {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes with checksum {:016x}", self.0.len(), xxh3_64(&self.0))
    }
}
