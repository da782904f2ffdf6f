//! Where a filter of any kind keeps its state: a header and layers, on the heap or in a mapped file.
//!
//! A layer, once in the table, keeps its shape and stays mapped until the store is dropped. So a
//! lookup needs no lock and no reference count, even while layers are added and freed.

pub(crate) mod guarded;
pub(crate) mod header;
mod layer;
mod locks;
mod open;
mod packed;
mod recovery;
pub(crate) mod seals;
mod space;
mod spec;
pub(crate) mod words;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use header::{Header, Live};
pub(crate) use layer::{FREE, IN_USE, Layer, Shape, read_state, write_state};
pub(crate) use locks::{Held, KeyLock, Locks, MAX_STRIPES};
pub(crate) use packed::Packed;
use seals::Chunks;
pub(crate) use spec::{MAX_SHARD_BITS, Spec};

use crate::hash::Digest;
use crate::{Error, Estimate, Hasher, Info, Key, Kind, Result};

/// Headers and layers start on multiples of this.
pub(crate) const PAGE: usize = 4096;

/// Marks an access to what threads share. It is nothing, but under the model checks another thread
/// may run here. Says whether they are on.
#[inline(always)]
pub(crate) fn step() -> bool {
    #[cfg(all(test, target_arch = "x86_64"))]
    if crate::interleaving::is_on() {
        shuttle::thread::sleep(std::time::Duration::ZERO);
        return true;
    }
    false
}

/// The file behind a mapped store.
struct Backing {
    file: File,
    writable: bool,
}

pub struct Store {
    spec: Spec,
    header: Header,
    /// One for each entry that the table has room for. In a file they are mapped on first use.
    layers: Box<[OnceLock<Layer>]>,
    pub(crate) locks: Locks,
    backing: Option<Backing>,
    /// For messages.
    path: PathBuf,
}

impl Store {
    /// A store in memory with one empty layer.
    pub(crate) fn new(spec: Spec, first: Shape) -> Result<Self> {
        let mut store = Self::without_layers(spec)?;
        store.locks = Locks::new(spec.kind.stripes(Some(store.add_layer(first, IN_USE)?)));
        Ok(store)
    }

    pub(crate) fn without_layers(spec: Spec) -> Result<Self> {
        let store = Self::around(spec, Header::new(&spec)?, None, "(memory)".as_ref());
        Ok(Self { locks: Locks::new(1), ..store })
    }

    fn around(spec: Spec, header: Header, backing: Option<Backing>, path: &Path) -> Self {
        let layers = (0..spec.kind.max_layers()).map(|_| OnceLock::new()).collect();
        Self { spec, header, layers, locks: Locks::new(0), backing, path: path.into() }
    }

    #[inline(always)]
    pub(crate) fn spec(&self) -> &Spec {
        &self.spec
    }

    #[inline(always)]
    pub(crate) fn hasher(&self) -> &Hasher {
        &self.spec.hasher
    }

    #[inline]
    pub(crate) fn header(&self) -> &Header {
        &self.header
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn file(&self) -> Option<&File> {
        self.backing.as_ref().map(|backing| &backing.file)
    }

    pub(crate) fn expect_kind(&self, kind: Kind) -> Result<()> {
        Error::unless_equal("kind", self.spec.kind, kind)
    }

    /// The entries in the table, free ones included.
    #[inline]
    pub(crate) fn layer_count(&self) -> usize {
        (self.header.guarded(Live::Layers) as usize).min(self.layers.len())
    }

    /// The layer at an index below [`Self::layer_count`].
    #[inline]
    pub(crate) fn layer(&self, index: usize) -> Result<&Layer> {
        match self.layers[index].get() {
            Some(layer) => Ok(layer),
            None => self.map_layer(index),
        }
    }

    /// The offset after the last layer.
    fn end(&self) -> Result<u64> {
        let last = self.layer_count().checked_sub(1).map(|last| self.layer(last)).transpose()?;
        Ok(last.map_or(Header::bytes(&self.spec) as u64, |layer| layer.span().end))
    }

    /// The layers that are not free, in the order of the table.
    pub(crate) fn layers_in_use(&self) -> Result<Vec<&Layer>> {
        let all = (0..self.layer_count()).map(|index| self.layer(index));
        all.filter(|layer| !layer.as_ref().is_ok_and(|layer| layer.role() == FREE)).collect()
    }

    /// Keeps out the other writers of a store in memory, and makes its fill counters exact.
    pub(crate) fn exclusive(&self) -> Result<Held<'_>> {
        let guards = self.locks.all();
        match self.locks.settle() {
            0 => {}
            keys => self.layer(0)?.add_fill(keys),
        }
        Ok(guards)
    }

    /// The fill counter of a kind that has one layer.
    pub(crate) fn fill(&self) -> Result<u64> {
        Ok(self.layer(0)?.fill().saturating_add(self.locks.unsettled()))
    }

    /// Checks keys that are about to be inserted, and records their lengths.
    #[inline(always)]
    pub(crate) fn admit<K: Key>(&self, keys: &[K]) -> Result<()> {
        let lengths = self.hasher().check_all(keys)?;
        // A static filter is about to refuse them.
        if self.spec.kind != Kind::Static {
            self.header.add_lengths(lengths);
        }
        Ok(())
    }

    /// The same for one key, whose digest it gives.
    #[inline(always)]
    pub(crate) fn admit_one(&self, key: impl Key) -> Result<Digest> {
        let entry = self.hasher().hash(key)?;
        self.header.add_lengths(entry.lengths());
        Ok(entry.digest())
    }

    /// Must precede every change to a layer's bits, and name the index of each word that may
    /// change. It does nothing in memory.
    #[inline]
    pub(crate) fn announce(&self, layer: &Layer, words: impl Iterator<Item = usize>) -> Result<()> {
        if self.must_announce(layer) { Chunks::of(layer).mark(words, &self.path) } else { Ok(()) }
    }

    /// Whether [`Self::announce`] has anything to do.
    #[inline]
    pub(crate) fn must_announce(&self, layer: &Layer) -> bool {
        self.backing.is_some() && !Chunks::of(layer).all_dirty()
    }

    /// Empties a layer, for a caller that excludes other writers.
    pub(crate) fn wipe(&self, layer: &Layer) {
        if self.backing.is_some() {
            Chunks::of(layer).mark_all();
        }
        words::zero(&layer.data);
        layer.set_fill(0);
        layer.set_note(0);
    }

    /// From the estimate for one digest to that for a key, whose digest may equal another's, and which
    /// may have several candidates.
    pub(crate) fn for_a_key(&self, estimate: Estimate) -> Estimate {
        self.spec.for_a_key(estimate, self.header.lengths())
    }

    /// All but what is particular to the kind.
    pub(crate) fn info(&self) -> Result<Info> {
        let layers = self.layers_in_use()?;
        Ok(Info {
            bytes: layers.iter().map(|layer| layer.shape.bytes).sum(),
            layers: layers.len(),
            version: self.backing.as_ref().map(|_| self.header.get(Live::Version)),
            may_have_lost_writes: self.may_have_lost_writes(),
            ..self.spec.info()
        })
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.info() {
            Ok(info) => info.fmt(f),
            Err(error) => error.fmt(f),
        }
    }
}
