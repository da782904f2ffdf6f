//! The header: fixed settings, live state, and the table of layers. `docs/format.md` has the map.
//!
//! It is the same on the heap as in a file, where every process that maps it sees it change.

use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use xxhash_rust::xxh3::Xxh3Default;

use super::spec::{SPEC_WORDS, Spec};
use super::words::{LINE_WORDS, Words};
use super::{PAGE, guarded};
use crate::rules::Lengths;
use crate::{Error, Result};

/// The version of the file format.
pub(crate) const FORMAT: u32 = 1;
/// The bytes that say how long the rest of the header is.
pub(crate) const FIXED_BYTES: usize = 256;
/// The words of one entry in the table of layers.
pub(crate) const ENTRY_WORDS: usize = 16;

/// The first bytes of every filter file.
pub const MAGIC: [u8; 8] = *b"\x89MBS\r\n\x1a\n";
const FIXED_WORDS: usize = FIXED_BYTES / 8;
const TABLE_START: usize = 64;

/// The live words. All lie in the first 512 bytes, which a disk writes whole or not at all.
#[derive(Clone, Copy)]
pub(crate) enum Live {
    /// [`SEALED`], or [`OPEN`] with the boot during which it was opened. One word holds both, so
    /// that no kill can come between them.
    State = 32,
    /// Zero, or [`REPLACED`] once a save has set out to rename another file over this one.
    Replaced = 33,
    /// Of everything after this word, while sealed. While open, a copy of the state once that is
    /// on disk.
    Checksum = 34,
    Version = 35,
    /// The entries in the table, free ones included. A [`guarded`] word.
    Layers = 36,
    /// One if a writer found that the machine had stopped while the state was [`OPEN`].
    Lost = 37,
    /// Counts the changes that those who probe without a lock must know of: a layer freed, or a
    /// fingerprint moved.
    Epoch = 38,
    /// For a window. Both are [`guarded`].
    Time = 39,
    MaxJump = 40,
    /// The lengths of the entries, [`guarded`], under a match rule that has lengths. Otherwise zero.
    Lengths = 41,
    /// Counts the changes to a file that may have made a real key of one that it already reported.
    Repeats = 42,
    /// One once a guard has failed to add keys of its database.
    Bypassed = 43,
}

/// Everything is on disk and has a valid checksum.
const SEALED: u64 = u64::from_le_bytes(*b"sealed..");
/// There have been writes since the last flush. The other six bytes identify the boot.
pub(crate) const OPEN: [u8; 2] = *b"OP";
pub(crate) const REPLACED: u64 = u64::from_le_bytes(*b"replaced");

fn guarded_words(spec: &Spec) -> impl Iterator<Item = Live> {
    let lengths = spec.hasher.rule.name.covers().then_some(Live::Lengths);
    [Live::Layers, Live::Time, Live::MaxJump].into_iter().chain(lengths)
}

pub(crate) struct Header(Words);

/// The checksum of a few words.
pub(crate) fn checksum(words: impl IntoIterator<Item = u64>) -> u64 {
    let mut hash = Xxh3Default::new();
    words.into_iter().for_each(|word| hash.update(&word.to_le_bytes()));
    hash.digest()
}

/// An acquiring load that is also allowed on a read-only mapping.
#[inline]
pub(crate) fn acquire(word: &AtomicU64) -> u64 {
    super::step();
    let value = word.load(Relaxed);
    fence(Acquire);
    value
}

impl Header {
    /// The length of a header: the whole pages that hold its kind's table.
    pub(crate) fn bytes(spec: &Spec) -> usize {
        (8 * (TABLE_START + spec.kind.max_layers() * ENTRY_WORDS)).next_multiple_of(PAGE)
    }

    /// A header with no layers.
    pub(crate) fn new(spec: &Spec) -> Result<Self> {
        let words = Words::zeroed(Self::bytes(spec))?;
        let mut fixed = vec![u64::from_le_bytes(MAGIC), FORMAT.into()];
        fixed.extend(spec.encode());
        fixed.push(checksum(fixed.iter().copied()));
        words.iter().zip(fixed).for_each(|(word, value)| word.store(value, Relaxed));
        guarded_words(spec).for_each(|word| guarded::store(&words[word as usize], 0));
        Ok(Self(words))
    }

    pub(crate) fn has_magic(start: &[u8]) -> bool {
        start.starts_with(&MAGIC)
    }

    /// Reads the settings from up to [`FIXED_BYTES`] at the start of a file of `len` bytes.
    pub(crate) fn spec(start: &[u8], len: u64, path: &Path) -> Result<Spec> {
        if !Self::has_magic(start) {
            return Err(Error::NotAFilter { path: path.into(), empty: len == 0 });
        }
        let truncated = || Error::damaged(path, "it ends inside its header");
        let words: Vec<u64> = start.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let words: [u64; FIXED_WORDS] = words.try_into().map_err(|_| truncated())?;
        let [covered @ .., stored] = words;
        let [_, format, spec @ ..]: [u64; SPEC_WORDS + 2] = covered;
        if checksum(covered) != stored {
            return Err(Error::damaged(path, "its settings fail their checksum"));
        }
        if format != u64::from(FORMAT) {
            return Err(Error::Unknown { path: path.into(), name: "format version", id: format });
        }
        let spec = Spec::decode(spec, path)?;
        if len < Self::bytes(&spec) as u64 { Err(truncated()) } else { Ok(spec) }
    }

    /// Wraps the [`Self::bytes`] of a file's header.
    pub(crate) fn from_words(words: Words) -> Self {
        Self(words)
    }

    pub(crate) fn words(&self) -> &Words {
        &self.0
    }

    #[inline]
    pub(crate) fn get(&self, word: Live) -> u64 {
        acquire(&self.0[word as usize])
    }

    pub(crate) fn set(&self, word: Live, value: u64) {
        super::step();
        self.0[word as usize].store(value, Release);
    }

    #[inline]
    pub(crate) fn guarded(&self, word: Live) -> u64 {
        guarded::load(&self.0[word as usize])
    }

    pub(crate) fn set_guarded(&self, word: Live, value: u64) {
        guarded::store(&self.0[word as usize], value);
    }

    pub(crate) fn lengths(&self) -> Lengths {
        Lengths(self.guarded(Live::Lengths))
    }

    /// Must precede the storing of entries that have these lengths. None is ever taken out again, as
    /// another writer may be between the two steps.
    #[inline]
    pub(crate) fn add_lengths(&self, lengths: Lengths) {
        if lengths != Lengths::default() {
            guarded::or(&self.0[Live::Lengths as usize], lengths.0);
        }
    }

    pub(crate) fn entry(&self, index: usize) -> Words {
        let start = (TABLE_START + index * ENTRY_WORDS) / LINE_WORDS;
        self.0.part(start..start + ENTRY_WORDS / LINE_WORDS)
    }

    pub(crate) fn is_open(&self) -> bool {
        self.get(Live::State).to_le_bytes().starts_with(&OPEN)
    }

    /// The checksum that ends the fixed part.
    #[inline]
    pub(crate) fn settings_checksum(&self) -> u64 {
        self.0[FIXED_WORDS - 1].load(Relaxed)
    }

    /// Of the whole header as it stands.
    pub(crate) fn checksum(&self) -> u64 {
        checksum(self.0.iter().map(|word| word.load(Relaxed)))
    }

    fn live_checksum(&self) -> u64 {
        checksum(self.0[Live::Checksum as usize + 1..].iter().map(|word| word.load(Relaxed)))
    }

    /// Records that nothing is changing. The state is stored last, so a kill leaves it open.
    pub(crate) fn seal(&self) {
        self.set(Live::Checksum, self.live_checksum());
        self.set(Live::State, SEALED);
    }

    /// Checks the live words, as far as the state allows.
    pub(crate) fn check(&self, spec: &Spec, path: &Path) -> Result<()> {
        let intact = match self.get(Live::State) {
            SEALED => self.get(Live::Checksum) == self.live_checksum(),
            _ => self.is_open(),
        };
        let layers = spec.kind.keeps_a_layer().into()..=spec.kind.max_layers() as u64;
        if intact
            && matches!(self.get(Live::Replaced), 0 | REPLACED)
            && guarded_words(spec).all(|word| guarded::is_intact(&self.0[word as usize]))
            && layers.contains(&self.guarded(Live::Layers))
        {
            return Ok(());
        }
        Err(Error::damaged(path, "its header fails its checksum"))
    }
}
