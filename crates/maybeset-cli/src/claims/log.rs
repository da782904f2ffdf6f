//! A queue of bytes in a file, which one process writes and others follow.
//!
//! Positions count all the bytes that were ever appended. The file starts with three of them, as 64-bit
//! words: that of the first byte in the file, that of the first byte in the queue, and the end. It is
//! never synced, as it means nothing once its writer has gone.
//!
//! Appending and following happen only under the state's lock. A release happens outside it, after the
//! keys are in the state, and changes one word.

use std::ffi::OsStr;
use std::fs::File;
use std::io;

use tempfile::{NamedTempFile, TempPath};

use crate::sys;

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
        sys::read_at(file, &mut bytes, HEADER + (position - self.base)).map(|()| bytes)
    }

    fn write_header(self, file: &File) -> io::Result<()> {
        sys::write_at(
            file,
            [self.base, self.start, self.end].map(u64::to_le_bytes).as_flattened(),
            0,
        )
    }
}

pub struct Log {
    /// Dropping it removes the file.
    path: Option<TempPath>,
    file: File,
    at: Positions,
}

impl Log {
    /// It holds the file's lock, which tells others that its writer is alive.
    pub fn shared(file: NamedTempFile) -> io::Result<Self> {
        let (file, path) = file.into_parts();
        file.lock()?;
        Positions::default().write_header(&file)?;
        Ok(Self { path: Some(path), file, at: Positions::default() })
    }

    pub fn private() -> io::Result<Self> {
        Ok(Self { path: None, file: tempfile::tempfile()?, at: Positions::default() })
    }

    pub fn has_name(&self, name: &OsStr) -> bool {
        self.path.as_ref().is_some_and(|path| path.file_name() == Some(name))
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Positions { base, start, end } = self.at;
        // The queue moves back to the start of the file once most of the file is unused.
        if start - base > 2 * (end - start) {
            sys::write_at(&self.file, &self.oldest((end - start) as usize)?, HEADER)?;
            self.at.base = start;
        }
        sys::write_at(&self.file, bytes, HEADER + (end - self.at.base))?;
        self.at.end += bytes.len() as u64;
        self.at.write_header(&self.file)
    }

    pub fn oldest(&self, len: usize) -> io::Result<Vec<u8>> {
        self.at.read(&self.file, self.at.start, len)
    }

    /// Takes the oldest bytes off the queue.
    pub fn release(&mut self, len: usize) -> io::Result<()> {
        self.at.start += len as u64;
        sys::write_at(&self.file, &self.at.start.to_le_bytes(), 8)
    }
}

pub struct LogReader {
    file: File,
    at: Positions,
    /// The position of the first byte that has been neither read nor released.
    next: u64,
}

impl LogReader {
    pub fn new(file: File) -> Self {
        Self { file, at: Positions::default(), next: 0 }
    }

    /// Whether its writer has ended without removing it.
    pub fn is_abandoned(&self) -> bool {
        self.file.try_lock_shared().is_ok()
    }

    /// Looks at the queue again, and gives how many of the bytes that were read have since been released.
    pub fn catch_up(&mut self) -> io::Result<u64> {
        let mut header = [[0; 8]; 3];
        sys::read_at(&self.file, header.as_flattened_mut(), 0)?;
        let [base, start, end] = header.map(u64::from_le_bytes);
        if ![base, start, end, u64::MAX / 2].is_sorted() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let released = start.min(self.next).saturating_sub(self.at.start);
        (self.at, self.next) = (Positions { base, start, end }, self.next.max(start));
        Ok(released)
    }

    /// Reads up to `limit` more bytes of the queue as it was at the last look.
    pub fn read(&mut self, limit: usize) -> io::Result<Option<Vec<u8>>> {
        let len = self.at.end.saturating_sub(self.next).min(limit as u64);
        let position = self.next;
        self.next += len;
        (len > 0).then(|| self.at.read(&self.file, position, len as usize)).transpose()
    }
}
