//! A file's two states, open and sealed, and what an open one means after a restart.
//!
//! A killed process loses nothing: its writes are in the kernel's cache, which every other process
//! shares. Only a stop of the machine or a failing disk loses writes, and the boot id tells a stop
//! from a kill.

use std::sync::LazyLock;

use xxhash_rust::xxh3::xxh3_64;

use super::chunks::Chunks;
use super::header::{Header, HeaderWord, OPEN};
use super::words::{Words, touch};
use super::{Layer, Store};
use crate::sys;
use crate::types::{Error, Result};

/// The state word of a file opened during this boot. Where the system has no boot id, it is the same
/// after every boot.
static OPEN_NOW: LazyLock<u64> = LazyLock::new(|| {
    xxh3_64(sys::boot_id().trim_ascii()) << 16 | u64::from(u16::from_le_bytes(OPEN))
});

impl Store {
    /// Whether the file was left open during another boot, and no writer has dealt with that yet.
    pub(crate) fn was_open_at_reboot(&self) -> bool {
        let state = self.header.get(HeaderWord::State);
        state.to_le_bytes().starts_with(&OPEN) && state != *OPEN_NOW
    }

    pub(crate) fn may_have_lost_writes(&self) -> bool {
        self.header.get(HeaderWord::Lost) != 0 || self.was_open_at_reboot()
    }

    /// Takes the bits as the disk left them, and remembers that some may be missing.
    pub(super) fn recover(&self) -> Result<()> {
        self.header.set(HeaderWord::Lost, 1);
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
        layer.fill().max((self.spec.definition.fill_from_bits)(&self.spec, layer))
    }

    /// Puts the open state on disk, which must happen before any change. The caller holds the file's
    /// lock. Whoever set the state may have been killed before the sync, or the sync may have failed,
    /// so a second word records that it succeeded.
    pub(crate) fn unseal(&self) -> Result<()> {
        if [HeaderWord::State, HeaderWord::Checksum].map(|word| self.header.get(word))
            == [*OPEN_NOW; 2]
        {
            return Ok(());
        }
        self.fill_holes()?;
        if self.was_open_at_reboot() {
            self.recover()?;
        }
        self.header.set(HeaderWord::State, *OPEN_NOW);
        self.sync_words(self.header.words())?;
        self.header.set(HeaderWord::Checksum, *OPEN_NOW);
        Ok(())
    }

    /// Reserves the space of a sparse file. Tools that copy a file may turn its zeros into holes.
    fn fill_holes(&self) -> Result<()> {
        let Some(file) = self.file() else { return Ok(()) };
        if file.has_holes().map_err(Error::io("read", &self.path))? {
            let header = 0..Header::bytes(&self.spec) as u64;
            for span in self.layers_in_use()?.iter().map(|layer| layer.span()).chain([header]) {
                file.reserve(span).map_err(Error::io("reserve its space", &self.path))?;
            }
        }
        Ok(())
    }

    /// Puts the changes on disk with their checksums, and seals the file. The caller holds its lock.
    pub(crate) fn flush(&self) -> Result<()> {
        let Some(file) = self.file().filter(|_| self.header.is_open()) else {
            // Whoever sealed it may have been killed before the last sync.
            return self.sync_words(self.header.words());
        };
        self.unseal()?;
        for layer in self.layers_in_use()? {
            Chunks::of(layer).update_checksums();
            self.sync_words(&layer.extent)?;
        }
        let end = self.end()?;
        if self.file_len()? > end {
            file.set_len(end).map_err(Error::io("flush", &self.path))?;
            file.sync().map_err(|error| self.sync_failed(error))?;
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
        if self.header.get(HeaderWord::Checksum) == *OPEN_NOW {
            self.header.set(HeaderWord::Lost, 1);
            for layer in self.layers_in_use().unwrap_or_default() {
                touch(&layer.extent);
            }
        }
        touch(self.header.words());
        Error::io("flush", &self.path)(error)
    }
}
