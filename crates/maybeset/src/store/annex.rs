//! The settings that are too long for the header: the exceptions, and the parameters that `crawl` drops.
//!
//! They lie between the header and the first layer, in whole pages. Most filters have none.

use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use super::words::PAGE;
use crate::keys::rules::Lengths;
use crate::keys::{Exceptions, MAX_EXCEPTIONS};
use crate::types::{Error, Result};

pub(crate) struct Annex {
    pub(super) exceptions: Exceptions,
    pub(super) dropped: String,
}

impl Annex {
    /// Its length in a file.
    pub(crate) fn size(&self) -> usize {
        (16 * self.exceptions.len() + self.dropped.len()).next_multiple_of(PAGE)
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::from_iter(self.exceptions.bytes().chain(self.dropped.bytes()));
        bytes.resize(self.size(), 0);
        bytes
    }

    /// What the header says of it.
    pub(super) fn words(&self) -> [u64; 5] {
        let checksum = if self.size() == 0 { 0 } else { xxh3_64(&self.to_bytes()) };
        [
            self.exceptions.len() as u64,
            self.exceptions.lengths.0,
            self.dropped.len() as u64,
            checksum,
            self.exceptions.id,
        ]
    }

    /// Reads the annex that has these [`words`](Self::words), by asking for so many bytes.
    pub(super) fn read(
        words: [u64; 5],
        path: &Path,
        read: impl FnOnce(usize) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        let [count, lengths, dropped, _, id] = words;
        let unknown = |id| Error::Unknown { path: path.into(), name: "setting", id };
        if count > MAX_EXCEPTIONS || dropped > PAGE as u64 {
            return Err(unknown(count.max(dropped)));
        }
        if lengths > Lengths::ALL.0 || (lengths == 0) != (count == 0) || count == 0 && id != 0 {
            return Err(unknown(lengths.max(count).max(id)));
        }
        let (split, end) = (16 * count as usize, (16 * count + dropped) as usize);
        let bytes = read(end.next_multiple_of(PAGE))?;
        let annex = Self {
            exceptions: Exceptions::from_bytes(&bytes[..split], Lengths(lengths), id),
            dropped: String::from_utf8_lossy(&bytes[split..end]).into(),
        };
        if annex.words() == words && bytes[end..].iter().all(|&byte| byte == 0) {
            return Ok(annex);
        }
        Err(match end {
            0 => unknown(words[3]),
            _ => Error::damaged(path, "its exceptions or parameters fail their checksum"),
        })
    }
}
