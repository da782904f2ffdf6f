//! Writing the new lines to the output, and the repeats to `--duplicates`.

use anyhow::Result;

use crate::input::{Batch, Row};
use crate::output::{Output, Sink};

pub struct Printer {
    pub output: Sink,
    duplicates: Option<Output>,
    /// The bytes of output so far.
    pub written: u64,
    /// The lines with a key that were new.
    pub kept: u64,
}

impl Printer {
    pub fn new(output: Sink, duplicates: Option<Output>) -> Self {
        Self { output, duplicates, written: 0, kept: 0 }
    }

    /// The outputs that others read as they are written.
    pub fn streams(&mut self) -> impl Iterator<Item = &mut Output> {
        self.duplicates.iter_mut().chain(self.output.stream())
    }

    /// Writes the lines of a batch, or of the start of one, given which are new. Those that `wait` are
    /// written nowhere.
    pub fn batch(
        &mut self,
        batch: &Batch,
        new: &[bool],
        waits: &dyn Fn(usize) -> bool,
    ) -> Result<()> {
        self.output.prepare_for(batch);
        if let Some(file) = &mut self.duplicates {
            if batch.is_array() {
                file.open_array();
            }
            let dropped = batch.selected(new, false).filter(|&(row, _)| match row {
                Row::Keyed(index) => !waits(index),
                row => row == Row::Header,
            });
            file.records(dropped.map(|(_, record)| record))?;
        }
        self.written = self.output.records(batch.selected(new, true).map(|(_, record)| record))?;
        self.kept += new.iter().filter(|&&new| new).count() as u64;
        Ok(())
    }

    /// Ends the outputs that are JSON arrays.
    pub fn close_arrays(&mut self) -> Result<()> {
        self.streams().try_for_each(Output::close_array)
    }

    /// Writes lines that have waited.
    pub fn late(&mut self, new: &[&[u8]], repeats: &[&[u8]]) -> Result<()> {
        if let Some(file) = &mut self.duplicates {
            file.records(repeats.iter().copied())?;
        }
        if !new.is_empty() {
            self.written = self.output.records(new.iter().copied())?;
            self.kept += new.len() as u64;
        }
        Ok(())
    }
}
