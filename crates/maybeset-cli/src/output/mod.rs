//! Where data goes. Nothing is held back between batches, so a slow pipe sees each line at once.

mod pipe;
mod whole_lines;

use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use whole_lines::WholeLines;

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
    writer: BufWriter<WholeLines>,
    /// `None` for standard output.
    name: Option<String>,
    has_records: bool,
    /// Known once [`Self::batch_limit`] has been asked.
    pipe_size: Option<usize>,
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
        let writer = BufWriter::with_capacity(1 << 20, WholeLines::new(file));
        Self { writer, name, has_records: false, pipe_size: None }
    }

    /// If it is a pipe, the size of a batch that can be written while the last is still being read.
    pub fn batch_limit(&mut self) -> Option<usize> {
        self.pipe_size = pipe::enlarged_size(&self.writer.get_ref().file);
        self.pipe_size.map(|size| size / 4)
    }

    /// Waits until all of `batch` could be written without blocking, or as much of it as ever could.
    /// It gives up, with `false`, when `keep_waiting` does.
    pub fn wait_for_room(
        &self,
        batch: &Batch,
        mut keep_waiting: impl FnMut() -> Result<bool>,
    ) -> Result<bool> {
        let Some(size) = self.pipe_size else { return Ok(true) };
        let (file, started) = (&self.writer.get_ref().file, Instant::now());
        loop {
            let pause =
                (started.elapsed() / 4).clamp(Duration::from_micros(20), Duration::from_millis(50));
            let ready = pipe::is_ready(file, size, batch.bytes_read() as usize, pause);
            if ready.map_err(|error| self.failure(&error))? {
                return Ok(true);
            }
            if !keep_waiting()? {
                return Ok(false);
            }
        }
    }

    /// Writes the records whose flag equals `wanted`. On return the system has them all.
    pub fn records(&mut self, batch: &Batch, flags: &[bool], wanted: bool) -> Result<()> {
        if !self.has_records && flags.contains(&wanted) {
            self.start_records()?;
        }
        self.write(|writer| {
            batch.selected(flags, wanted).try_for_each(|line| writer.write_all(line))
        })
    }

    /// Writes the records whose count is not zero, each after its count and a tab.
    pub fn counted_records(&mut self, batch: &Batch, counts: &[u32]) -> Result<()> {
        let found: Vec<bool> = counts.iter().map(|&count| count > 0).collect();
        if !self.has_records && found.contains(&true) {
            self.start_records()?;
        }
        let mut lines = counts.iter().filter(|&&count| count > 0).zip(batch.selected(&found, true));
        self.write(|writer| {
            lines.try_for_each(|(count, line)| {
                write!(writer, "{count}\t").and_then(|()| writer.write_all(line))
            })
        })
    }

    fn start_records(&mut self) -> Result<()> {
        self.has_records = true;
        if self.writer.get_ref().appends_to_unfinished_line() { self.text("\n") } else { Ok(()) }
    }

    pub fn text(&mut self, text: impl AsRef<[u8]>) -> Result<()> {
        self.write(|writer| writer.write_all(text.as_ref()))
    }

    fn write(
        &mut self,
        fill: impl FnOnce(&mut BufWriter<WholeLines>) -> io::Result<()>,
    ) -> Result<()> {
        let written = fill(&mut self.writer);
        written.and_then(|()| self.writer.flush()).map_err(|error| self.failure(&error))
    }

    fn failure(&self, error: &io::Error) -> anyhow::Error {
        match &self.name {
            None if error.kind() == ErrorKind::BrokenPipe => anyhow::Error::msg(ReaderGone),
            name => {
                anyhow!("{}: cannot write: {error}", name.as_deref().unwrap_or("standard output"))
            }
        }
    }
}
