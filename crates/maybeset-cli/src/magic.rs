//! Telling a filter from a list by its first bytes, since people swap the two.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use maybeset::MAGIC;

#[derive(PartialEq, Eq)]
pub enum Contents {
    /// It is missing, empty, or not a regular file.
    Nothing,
    /// It starts as a filter does, though it may be damaged.
    Filter,
    Other,
}

pub fn contents(path: &Path) -> Result<Contents> {
    if !path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0) {
        return Ok(Contents::Nothing);
    }
    let mut start = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAGIC.len() as u64).read_to_end(&mut start))
        .with_context(|| format!("{}: cannot read", path.display()))?;
    Ok(if start == MAGIC { Contents::Filter } else { Contents::Other })
}

/// A reader that fails if it turns out to hold a filter, whose "lines" would show its secret.
pub struct NoFilter<R> {
    reader: R,
    /// The rest of the magic, while all that was read has matched it.
    rest: Option<&'static [u8]>,
}

impl<R> NoFilter<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, rest: Some(&MAGIC) }
    }
}

impl<R: Read> Read for NoFilter<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.reader.read(buffer)?;
        if let Some(rest) = self.rest {
            if buffer[..len].starts_with(rest) {
                return Err(io::Error::other(
                    "it is a filter, not a list of keys; see --help for where the filter goes",
                ));
            }
            self.rest = rest.strip_prefix(&buffer[..len]);
        }
        Ok(len)
    }
}
