//! Keeping a copy of a file equal to it: when each side takes its lock.

use std::cell::OnceCell;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::filter_file::FilterFile;
use super::mapped::Mapped;
use crate::files::{Access, Replace, Staged};
use crate::kinds::{Engine, definition};
use crate::store::delta::{Capture, Delta, Draft, Moment, Summary};
use crate::store::header::HeaderWord;
use crate::types::{Error, Result};

/// The chunks that may be read while writers wait, which takes a millisecond or two.
const FEW_CHUNKS: usize = 256;

/// After this many passes beside the writers, they wait for whatever is left.
const MOST_PASSES: usize = 3;

/// What a file holds, with every checksum listed. Its writers go on meanwhile.
pub fn summarize(file: &FilterFile) -> Result<Summary> {
    file.current()?.with(|filter| Summary::of(filter.store()))
}

/// Copies to `spool` the chunks of `file` that a receiver lacks, if that has what `held` describes.
///
/// Chunks are copied while writers go on. That is enough if the filter has not changed meanwhile, or has only
/// had bits set. Otherwise the writers wait at the end, while the chunks that have changed since they were copied,
/// or since the last flush, are read again. `queue` is called before each use of the lock, and its result is kept
/// for as long as that is held.
pub fn capture<T>(
    file: &FilterFile,
    held: &Summary,
    spool: File,
    queue: impl Fn() -> T,
) -> Result<Capture> {
    let mut draft = Draft::new(held, spool);
    let lock = || {
        let turn = queue();
        file.lock(Access::Shared).map(|(lock, mapped)| ((lock, turn), mapped))
    };
    // Each mapping is kept to the end, as the moments borrow from it.
    let mappings: [OnceCell<Arc<Mapped>>; MOST_PASSES + 1] = Default::default();
    let mut last_pass: Option<Moment> = None;
    let mut passes = 0;
    loop {
        let (locks, mapped) = lock()?;
        let mapped = mappings[passes].get_or_init(|| mapped);
        let now = mapped.with(|_| Moment::of(mapped.filter.store()))?;
        let is_quick = || draft.chunks_to_read(&now) <= FEW_CHUNKS;
        match last_pass.filter(|earlier| now.continues(earlier)) {
            Some(earlier) if !is_quick() => return mapped.with(|_| draft.finish(&earlier, &now)),
            _ if passes == MOST_PASSES || is_quick() => {
                return mapped.with(|_| draft.update(&now).and_then(|()| draft.finish(&now, &now)));
            }
            _ => drop(locks),
        }
        mapped.with(|_| draft.update(&now))?;
        (last_pass, passes) = (Some(now), passes + 1);
    }
}

/// A [delta](Capture::write_delta) that has arrived whole, and has changed nothing yet.
pub struct Update {
    delta: Delta,
    new: Staged,
    path: PathBuf,
}

impl Update {
    /// Reads a delta for the file at `path`. `admit` is given the new filter's [size](crate::Info::bytes) before
    /// any chunk is read, and its result is passed on.
    pub fn receive<T, E: From<Error>>(
        reader: &mut dyn Read,
        path: &Path,
        admit: impl FnOnce(u64) -> Result<T, E>,
    ) -> Result<(Self, T), E> {
        let mut delta = Delta::begin(reader, path, definition)?;
        let admitted = admit(delta.bytes())?;
        let new = Staged::beside(path, delta.has_secret())?;
        delta.read_chunks(reader, new.file())?;
        Ok((Self { delta, new, path: path.into() }, admitted))
    }

    /// Makes the file equal to the sender's, under a version of the caller's choice. `old` is the file that was
    /// summarized, if any. If it is no longer as it was then, this fails as damaged and changes nothing.
    ///
    /// A small change that only sets bits is made in place, as an insert is. For any other a new file is renamed
    /// over the old one, and the answer is true. The result of `hold_readers` is kept while bits are set in place.
    pub fn apply<T>(
        self,
        old: Option<&FilterFile>,
        version: u64,
        hold_readers: impl FnOnce() -> T,
    ) -> Result<bool> {
        let Self { mut delta, new, path } = self;
        if let Some(old) = old.filter(|_| delta.keeps_chunks()) {
            let is_writable = old.expect_writable().is_ok();
            let (lock, mapped) =
                old.lock(if is_writable { Access::Exclusive } else { Access::Shared })?;
            let store = mapped.filter.store();
            mapped.with(|_| delta.complete_checksums(Some(store)))?;
            if is_writable && delta.fits_in_place(store, new.file())? {
                mapped.wait_for_readers();
                store.unseal()?;
                store.header().set(HeaderWord::Version, version);
                mapped.with(|_| {
                    let held = hold_readers();
                    delta.write_in_place(store, new.file())?;
                    drop(held);
                    store.flush()
                })?;
                return Ok(false);
            }
            mapped.with(|_| delta.complete_file(Some((store, &lock.file)), new.file(), version))?;
        } else {
            delta.complete_checksums(None)?;
            delta.complete_file(None, new.file(), version)?;
        }
        new.put(&path, Replace::Anything).map(|()| true)
    }
}
