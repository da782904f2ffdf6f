//! A file's two states, open and sealed, and what an open one means after a restart.
//!
//! A killed process loses nothing: its writes are in the kernel's cache, which every other process
//! shares. Only a stop of the machine or a failing disk loses writes, and the boot id tells a stop
//! from a kill.

use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use xxhash_rust::xxh3::xxh3_64;

use super::header::{Header, Live, OPEN};
use super::seals::Chunks;
use super::space::reserve;
use super::words::{Words, touch};
use super::{Layer, Store};
use crate::{Error, Result};

/// The state word of a file opened during this boot. Where the system has no boot id, it is the same
/// after every boot.
static OPEN_NOW: LazyLock<u64> = LazyLock::new(|| {
    let boot_id = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    xxh3_64(boot_id.trim_ascii()) << 16 | u64::from(u16::from_le_bytes(OPEN))
});

impl Store {
    /// Whether the file was left open during another boot, and no writer has dealt with that yet.
    pub(crate) fn was_cut_off(&self) -> bool {
        let state = self.header.get(Live::State);
        state.to_le_bytes().starts_with(&OPEN) && state != *OPEN_NOW
    }

    pub(crate) fn may_have_lost_writes(&self) -> bool {
        self.header.get(Live::Lost) != 0 || self.was_cut_off()
    }

    /// Takes the bits as the disk left them, and remembers that some may be missing.
    pub(super) fn recover(&self) -> Result<()> {
        self.header.set(Live::Lost, 1);
        for layer in self.layers_in_use()? {
            Chunks::of(layer).mark_all();
            layer.set_fill(self.recount(layer));
            self.sync_words(&layer.extent)?;
        }
        Ok(())
    }

    /// A layer's fill after a power loss. Its counter may be older than its bits, which would let a
    /// growing filter overfill it.
    pub(crate) fn recount(&self, layer: &Layer) -> u64 {
        layer.fill().max(self.spec.kind.count(&self.spec, layer))
    }

    /// Readies a file for changes, for the holder of its lock. The open state is on disk before
    /// any change can be. The state alone does not show that, as whoever set it may have been killed
    /// before the sync, or the sync may have failed.
    pub(crate) fn unseal(&self) -> Result<()> {
        if [Live::State, Live::Checksum].map(|word| self.header.get(word)) == [*OPEN_NOW; 2] {
            return Ok(());
        }
        self.fill_holes()?;
        if self.was_cut_off() {
            self.recover()?;
        }
        self.header.set(Live::State, *OPEN_NOW);
        self.sync_words(self.header.words())?;
        self.header.set(Live::Checksum, *OPEN_NOW);
        Ok(())
    }

    /// Tools that copy a file may turn its zeros into holes.
    fn fill_holes(&self) -> Result<()> {
        let Some(file) = self.file() else { return Ok(()) };
        let metadata = file.metadata().map_err(Error::io("read", &self.path))?;
        if metadata.blocks() * 512 < metadata.len() {
            let header = 0..Header::bytes(&self.spec) as u64;
            for span in self.layers_in_use()?.iter().map(|layer| layer.span()).chain([header]) {
                reserve(file, span).map_err(Error::io("reserve its space", &self.path))?;
            }
        }
        Ok(())
    }

    /// Seals the changes and waits until they are on disk, for the holder of the file's lock.
    pub(crate) fn flush(&self) -> Result<()> {
        let Some(file) = self.file().filter(|_| self.header.is_open()) else {
            // Whoever sealed it may have been killed before the last sync.
            return self.sync_words(self.header.words());
        };
        self.unseal()?;
        for layer in self.layers_in_use()? {
            Chunks::of(layer).reseal();
            self.sync_words(&layer.extent)?;
        }
        let end = self.end()?;
        if self.file_len()? > end {
            file.set_len(end).map_err(Error::io("flush", &self.path))?;
            file.sync_all().map_err(|error| self.sync_failed(error))?;
        }
        // The table can span several sectors, so it goes first and the seal after it.
        self.sync_words(self.header.words())?;
        self.header.seal();
        self.sync_words(self.header.words())
    }

    pub(super) fn sync_words(&self, words: &Words) -> Result<()> {
        words.sync().map_err(|error| self.sync_failed(error))
    }

    /// Linux reports a failed write once, for any page of the file, and then takes that page for
    /// written. So every page is made to be written again; but one that has left the cache meanwhile
    /// is lost, and the file must say so.
    #[cold]
    fn sync_failed(&self, error: std::io::Error) -> Error {
        if self.header.get(Live::Checksum) == *OPEN_NOW {
            self.header.set(Live::Lost, 1);
            self.layers_in_use().into_iter().flatten().for_each(|layer| touch(&layer.extent));
        }
        touch(self.header.words());
        Error::io("flush", &self.path)(error)
    }
}
