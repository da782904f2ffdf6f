//! `dedup --stats`

use std::time::Instant;

use anyhow::Result;
use indicatif::HumanBytes;
use maybeset::{Handle, Query};

use crate::messages::say;
use crate::values::brief;

pub struct Stats {
    lines: u64,
    kept: u64,
    wrongly_dropped: f64,
    rate: f64,
}

impl Stats {
    pub fn new(filter: &Handle) -> Result<Self> {
        Ok(Self { lines: 0, kept: 0, wrongly_dropped: 0.0, rate: filter.quick_estimate()?.rate })
    }

    /// At rate p, each kept line stands for p / (1 - p) distinct ones that were dropped.
    pub fn count(&mut self, lines: usize, kept: usize, filter: &Handle) -> Result<()> {
        let before = std::mem::replace(&mut self.rate, filter.quick_estimate()?.rate);
        let rate = f64::midpoint(before, self.rate);
        self.wrongly_dropped += (kept as f64 * rate / (1.0 - rate)).min((lines - kept) as f64);
        self.lines += lines as u64;
        self.kept += kept as u64;
        Ok(())
    }

    pub fn report(self, filter: &Handle, started: Instant) -> Result<()> {
        say(format_args!(
            "{} lines, {} kept, {} duplicates, {:.2} s, {} of filter memory, {} expected to be \
             wrongly dropped",
            self.lines,
            self.kept,
            self.lines - self.kept,
            started.elapsed().as_secs_f64(),
            HumanBytes(filter.info()?.bytes),
            brief(self.wrongly_dropped),
        ));
        Ok(())
    }
}
