//! Telling whether a file is the one that an earlier run read.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use xxhash_rust::xxh3::Xxh3;

use crate::sys;

#[derive(Clone)]
pub struct Fingerprint {
    /// Where it was, with every link followed.
    pub path: String,
    pub len: u64,
    /// While this stays the same, the file need not be read to know its hash.
    pub stamp: String,
    pub hash: u64,
}

pub fn stamp(metadata: &Metadata) -> String {
    let (seconds, nanos) = sys::time_of_any_change(metadata);
    format!("{} {seconds}.{nanos:09} {}", sys::file_identity(metadata).1, metadata.len())
}

pub fn whole_path(path: &Path) -> String {
    path.canonicalize().unwrap_or_else(|_| path.into()).to_string_lossy().into()
}

/// Saved journals depend on this hash.
pub fn hash(path: &Path) -> Result<u64> {
    let read = || -> io::Result<u64> {
        let (mut file, mut hasher, mut buffer) =
            (File::open(path)?, Xxh3::new(), vec![0; 64 << 10]);
        loop {
            match file.read(&mut buffer) {
                Ok(0) => return Ok(hasher.digest()),
                Ok(len) => hasher.update(&buffer[..len]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    };
    read().with_context(|| format!("{}: cannot read", path.display()))
}

impl Fingerprint {
    pub fn of(path: &Path, metadata: &Metadata) -> Result<Self> {
        Ok(Self {
            path: whole_path(path),
            len: metadata.len(),
            stamp: stamp(metadata),
            hash: hash(path)?,
        })
    }

    /// Whether the file has the same bytes. If so, the fingerprint is brought up to date.
    pub fn matches(&mut self, path: &Path, metadata: &Metadata) -> Result<bool> {
        if self.stamp == stamp(metadata) || self.len != metadata.len() {
            return Ok(self.len == metadata.len());
        }
        let now = Self::of(path, metadata)?;
        let is_same = now.hash == self.hash;
        if is_same {
            *self = now;
        }
        Ok(is_same)
    }
}

/// Stands for the inputs so far, in their order, given what stood for those before the last.
pub fn chain(earlier: u64, hash: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(&hash.to_le_bytes(), earlier)
}
