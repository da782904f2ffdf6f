//! Where data goes. Nothing is held back between batches, so a slow pipe sees each line at once.

use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result, anyhow};

use crate::input::Batch;

/// Whoever read standard output has stopped, as `head` does. It ends the command quietly.
#[derive(Debug)]
pub struct ReaderGone;

impl fmt::Display for ReaderGone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard output is closed")
    }
}

pub struct Output {
    writer: BufWriter<File>,
    /// `None` for standard output.
    name: Option<String>,
}

impl Output {
    /// Standard output, without the line buffer that the standard library puts on it.
    pub fn standard() -> Result<Self> {
        let file = io::stdout().as_fd().try_clone_to_owned().context("standard output")?;
        Ok(Self::new(file.into(), None))
    }

    pub fn create(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let file = File::create(path).with_context(|| format!("{name}: cannot create"))?;
        Ok(Self::new(file, Some(name)))
    }

    fn new(file: File, name: Option<String>) -> Self {
        Self { writer: BufWriter::with_capacity(1 << 20, file), name }
    }

    /// Writes the records whose flag equals `wanted`. On return the system has them all.
    pub fn records(&mut self, batch: &Batch, flags: &[bool], wanted: bool) -> Result<()> {
        self.write(batch.selected(flags, wanted))
    }

    pub fn text(&mut self, text: impl AsRef<[u8]>) -> Result<()> {
        self.write([text.as_ref()].into_iter())
    }

    fn write<'a>(&mut self, mut parts: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let written = parts.try_for_each(|part| self.writer.write_all(part));
        written.and_then(|()| self.writer.flush()).map_err(|error| match &self.name {
            None if error.kind() == ErrorKind::BrokenPipe => anyhow::Error::msg(ReaderGone),
            name => {
                anyhow!("{}: cannot write: {error}", name.as_deref().unwrap_or("standard output"))
            }
        })
    }
}
