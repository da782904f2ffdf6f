//! What a file holds, in few enough bytes to send with each sync.

use std::collections::BTreeMap;

use crate::store::Store;
use crate::store::chunks::Chunks;
use crate::store::words::checksum;
use crate::types::{Error, Result};

/// The chunks under one digest. The digests of a 1 GB filter take 8 KB, and a group's checksums 512 bytes.
pub(super) const GROUP: usize = 64;

/// A digest for each group of a filter's chunks, and the checksums of the chunks in some of those groups.
/// The default is that of no filter.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Summary(BTreeMap<u64, LayerSummary>);

#[derive(Debug, PartialEq, Eq)]
pub(super) struct LayerSummary {
    chunks: usize,
    digests: Vec<u64>,
    /// By the number of their group.
    checksums: BTreeMap<usize, Vec<u64>>,
}

impl LayerSummary {
    /// The checksums of a group, if they are listed or are the same as the `other` ones.
    pub(super) fn group<'a>(&'a self, group: usize, other: &'a [u64]) -> Option<&'a [u64]> {
        if self.digests[group] == checksum(other.iter().copied()) {
            return Some(other);
        }
        self.checksums.get(&group).map(Vec::as_slice)
    }
}

impl Summary {
    /// It lists every checksum. It takes no lock, so beside a writer it is of no single moment.
    pub(crate) fn of(store: &Store) -> Result<Self> {
        let mut summary = Self::default();
        for (id, layer) in store.identified_layers()? {
            let all = Chunks::of(layer).present_checksums(store);
            let layer = LayerSummary {
                chunks: all.len(),
                digests: all.chunks(GROUP).map(|group| checksum(group.iter().copied())).collect(),
                checksums: all.chunks(GROUP).map(Vec::from).enumerate().collect(),
            };
            summary.0.insert(id, layer);
        }
        Ok(summary)
    }

    pub(super) fn layer(&self, id: u64, chunks: usize) -> Option<&LayerSummary> {
        self.0.get(&id).filter(|layer| layer.chunks == chunks)
    }

    /// The number of chunks in the filter.
    pub fn chunks(&self) -> usize {
        self.0.values().map(|layer| layer.chunks).sum()
    }

    /// Keeps the digests, and the checksums of only those groups that `other` has with another digest.
    pub fn narrow(&mut self, other: &Self) {
        for (id, LayerSummary { chunks, digests, checksums }) in &mut self.0 {
            let other = other.layer(*id, *chunks);
            checksums.retain(|&group, _| {
                other.is_some_and(|other| other.digests[group] != digests[group])
            });
        }
    }

    /// It as a message.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut words = Vec::new();
        for (id, layer) in &self.0 {
            words.extend([*id, layer.chunks as u64, layer.checksums.len() as u64]);
            words.extend(&layer.digests);
            for (group, checksums) in &layer.checksums {
                words.push(*group as u64);
                words.extend(checksums);
            }
        }
        words.into_iter().flat_map(u64::to_le_bytes).collect()
    }

    /// Reads a message. The memory that it takes is in proportion to its length.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::parse(bytes).ok_or_else(|| {
            let value = format!("of {} bytes", bytes.len());
            Error::invalid("summary", value, "the checksums that an edge copy sends, or nothing")
        })
    }

    fn parse(mut bytes: &[u8]) -> Option<Self> {
        let (mut layers, bytes) = (BTreeMap::new(), &mut bytes);
        while !bytes.is_empty() {
            let [id, chunks, listed] = take(bytes, 3)?.try_into().ok()?;
            let chunks = usize::try_from(chunks).ok().filter(|&chunks| chunks > 0)?;
            let (digests, mut checksums) = (take(bytes, chunks.div_ceil(GROUP))?, BTreeMap::new());
            for _ in 0..listed {
                let group = usize::try_from(take(bytes, 1)?[0]).ok()?;
                let digest = *digests.get(group)?;
                let listed = take(bytes, GROUP.min(chunks - group * GROUP))?;
                if checksum(listed.iter().copied()) != digest
                    || checksums.insert(group, listed).is_some()
                {
                    return None;
                }
            }
            if layers.insert(id, LayerSummary { chunks, digests, checksums }).is_some() {
                return None;
            }
        }
        Some(Self(layers))
    }
}

/// Takes words from the front, if there are so many.
fn take(bytes: &mut &[u8], words: usize) -> Option<Vec<u64>> {
    let taken = bytes.split_off(..words.checked_mul(8)?)?;
    Some(taken.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
}
