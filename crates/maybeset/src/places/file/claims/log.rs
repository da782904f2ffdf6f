//! A queue of bytes in a file, which one process writes and others follow.
//!
//! Positions count all the bytes that were ever appended. The file starts with three of them, as 64-bit
//! words: that of the first byte in the file, that of the first byte in the queue, and the end. It is
//! never synced, as it means nothing once its writer has gone. A shared one is written and read only
//! under the filter's lock.

use std::fs::{self, File, Permissions};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::sys::{Uninherited, file, open_uninherited};

const HEADER: u64 = 24;

#[derive(Clone, Copy, Default)]
struct Positions {
    base: u64,
    start: u64,
    end: u64,
}

impl Positions {
    fn read(self, file: &File, position: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        file::read_at(file, &mut bytes, HEADER + (position - self.base)).map(|()| bytes)
    }

    fn write_header(self, file: &File) -> io::Result<()> {
        let words = [self.base, self.start, self.end].map(u64::to_le_bytes);
        file::write_at(file, words.as_flattened(), 0)
    }
}

/// The name of a shared log, which goes when its writer drops it.
struct Name {
    path: PathBuf,
    process: u32,
}

impl Drop for Name {
    fn drop(&mut self) {
        // A forked child leaves its parent's log alone.
        if self.process == std::process::id() {
            let _ = fs::remove_file(&self.path);
            let _ = self.path.parent().map(fs::remove_dir);
        }
    }
}

/// A queue of bytes in a temporary file, for keys that are claimed.
pub struct ClaimLog {
    /// It comes first, so that it is dropped before `file`.
    _shared: Option<(Name, Uninherited)>,
    file: File,
    at: Positions,
}

impl ClaimLog {
    /// It holds the file's lock, which tells others that its writer is alive.
    pub(super) fn shared(path: PathBuf, permissions: Permissions) -> io::Result<Self> {
        file::create_private(&path)?;
        let name = Name { path, process: std::process::id() };
        let (file, _, uninherited) = open_uninherited(&name.path, true)?;
        let log = Self { _shared: Some((name, uninherited)), file, at: Positions::default() };
        let _ = log.file.set_permissions(permissions);
        file::lock(&log.file, true, || {})?;
        log.at.write_header(&log.file).map(|()| log)
    }

    /// One that no other process can read.
    pub fn private() -> io::Result<Self> {
        Ok(Self { _shared: None, file: file::scratch()?, at: Positions::default() })
    }

    /// Puts bytes at the end of the queue.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Positions { base, start, end } = self.at;
        // The queue moves back to the start of the file once most of the file is unused.
        if start - base > 2 * (end - start) {
            file::write_at(&self.file, &self.oldest((end - start) as usize)?, HEADER)?;
            self.at.base = start;
            self.at.write_header(&self.file)?;
        }
        file::write_at(&self.file, bytes, HEADER + (end - self.at.base))?;
        self.at.end += bytes.len() as u64;
        self.at.write_header(&self.file)
    }

    /// Reads the oldest bytes.
    pub fn oldest(&self, len: usize) -> io::Result<Vec<u8>> {
        self.at.read(&self.file, self.at.start, len)
    }

    /// Takes the oldest bytes off the queue.
    pub fn release(&mut self, len: usize) -> io::Result<()> {
        self.at.start += len as u64;
        self.at.write_header(&self.file)
    }
}

pub(super) struct LogReader {
    file: File,
    at: Positions,
    /// The position of the first byte that has been neither read nor released.
    next: u64,
}

impl LogReader {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { file: file::open(path, false)?.0, at: Positions::default(), next: 0 })
    }

    /// Whether its writer has ended.
    pub(super) fn is_abandoned(&self) -> bool {
        self.file.try_lock_shared().is_ok()
    }

    /// Looks at the queue again, and gives the bytes that were read and have since been released.
    pub(super) fn catch_up(&mut self) -> io::Result<Range<u64>> {
        let mut header = [[0; 8]; 3];
        file::read_at(&self.file, header.as_flattened_mut(), 0)?;
        let [base, start, end] = header.map(u64::from_le_bytes);
        if ![base, start, end, u64::MAX / 2].is_sorted() || start < self.at.start {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let released = self.at.start..start.min(self.next);
        (self.at, self.next) = (Positions { base, start, end }, self.next.max(start));
        Ok(released)
    }

    /// Reads up to `limit` more bytes of the queue as it was at the last look.
    pub(super) fn read(&mut self, limit: usize) -> io::Result<Option<Vec<u8>>> {
        let len = self.at.end.saturating_sub(self.next).min(limit as u64);
        let position = self.next;
        self.next += len;
        (len > 0).then(|| self.at.read(&self.file, position, len as usize)).transpose()
    }
}
