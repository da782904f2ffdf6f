//! Writing the new lines to the output, and the repeats to `--duplicates`.

use anyhow::Result;
use maybeset_records::Trimmed;

use crate::counts::Counts;
use crate::input::{Batch, Gathered, Row};
use crate::output::{Output, Sink};

/// The lines of a batch, or of the start of one, by where they go.
#[derive(Default)]
pub struct Lines {
    new: Gathered,
    repeats: Gathered,
    counts: Counts,
}

impl Lines {
    /// Gathers the lines, given which are new. The repeats are gathered only with `waits`, which tells the lines
    /// that are written nowhere.
    pub fn gather(&mut self, batch: &Batch, new: &[bool], waits: Option<&dyn Fn(usize) -> bool>) {
        let chosen = new.iter().filter(|&&new| new).count() as u64;
        self.counts = Counts { chosen, ..Counts::of(batch) };
        if batch.has_units() {
            let trimmed = batch.gather_trimmed(new, &mut self.new, &mut self.repeats);
            Trimmed {
                whole: self.counts.whole,
                shortened: self.counts.shortened,
                emptied: self.counts.emptied,
            } = trimmed;
            return;
        }
        if batch.has_marks() {
            return batch.gather_marked((new, false), &mut self.new);
        }
        batch.gather((new, true), |_| true, &mut self.new);
        if let Some(waits) = waits {
            let is_dropped = |row| match row {
                Row::Keyed(index) => !waits(index),
                row => row == Row::Header,
            };
            batch.gather((new, false), is_dropped, &mut self.repeats);
        }
    }
}

pub struct Printer {
    pub output: Sink,
    duplicates: Option<Output>,
    /// The bytes of output so far.
    pub written: u64,
    /// The keys that were new, in this output and those before it.
    pub kept: u64,
    /// What became of the records for this output.
    pub counts: Counts,
}

impl Printer {
    pub fn new(output: Sink, duplicates: Option<Output>) -> Self {
        Self { output, duplicates, written: 0, kept: 0, counts: Counts::default() }
    }

    /// Takes the output away, with what became of its records.
    pub fn take_output(&mut self) -> (Sink, Counts) {
        (std::mem::replace(&mut self.output, Sink::Nowhere), std::mem::take(&mut self.counts))
    }

    /// The outputs that others read as they are written.
    pub fn streams(&mut self) -> impl Iterator<Item = &mut Output> {
        self.duplicates.iter_mut().chain(self.output.stream())
    }

    pub fn writes_repeats(&self) -> bool {
        self.duplicates.is_some()
    }

    /// Writes the lines that were gathered from a batch.
    pub fn batch(&mut self, batch: &Batch, lines: &Lines) -> Result<()> {
        self.output.prepare_for(batch)?;
        if let Some(file) = &mut self.duplicates {
            if batch.is_array() {
                file.open_array();
            }
            file.records(&lines.repeats)?;
        }
        self.written = self.output.gathered(&lines.new)?;
        self.kept += lines.counts.chosen;
        self.counts += lines.counts;
        Ok(())
    }

    /// Ends the outputs that are JSON arrays.
    pub fn close_arrays(&mut self) -> Result<()> {
        self.streams().try_for_each(Output::close_array)
    }

    /// Writes lines that have waited.
    pub fn late(&mut self, new: &[&[u8]], repeats: &[&[u8]]) -> Result<()> {
        if let Some(file) = &mut self.duplicates {
            file.records(&repeats.iter().copied().collect())?;
        }
        if !new.is_empty() {
            self.written = self.output.records(new.iter().copied())?;
            self.kept += new.len() as u64;
            self.counts.chosen += new.len() as u64;
        }
        Ok(())
    }
}
