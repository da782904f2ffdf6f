//! `dedup --stats`

use std::time::Instant;

use anyhow::Result;
use indicatif::HumanBytes;
use maybeset::{Handle, Query};
use maybeset_records::Unit;

use super::Args;
use crate::counts::Counts;
use crate::messages::say;
use crate::values::brief;

pub struct Stats {
    lines: u64,
    /// The lines and the kept lines at the last look at the rate.
    at_last_look: (u64, u64),
    wrongly_dropped: f64,
    rate: f64,
}

impl Stats {
    pub fn new(filter: &Handle) -> Result<Self> {
        Ok(Self {
            lines: 0,
            at_last_look: (0, 0),
            wrongly_dropped: 0.0,
            rate: filter.quick_estimate()?.rate,
        })
    }

    pub fn count(&mut self, lines: usize) {
        self.lines += lines as u64;
    }

    /// Takes the filter's rate, given how many of all lines so far were kept. At rate p, each kept line
    /// stands for p / (1 - p) distinct ones that were dropped.
    pub fn look_at_rate(&mut self, all_kept: u64, filter: &Handle) -> Result<()> {
        let earlier = std::mem::replace(&mut self.at_last_look, (self.lines, all_kept));
        let (lines, kept) = (self.lines - earlier.0, all_kept - earlier.1);
        let before = std::mem::replace(&mut self.rate, filter.quick_estimate()?.rate);
        let rate = f64::midpoint(before, self.rate);
        let dropped = lines.saturating_sub(kept);
        self.wrongly_dropped += (kept as f64 * rate / (1.0 - rate)).min(dropped as f64);
        Ok(())
    }

    pub fn report(
        self,
        args: &Args,
        counts: Counts,
        filter: &Handle,
        started: Instant,
    ) -> Result<()> {
        let Counts { keys, chosen, whole, shortened, emptied, .. } = counts;
        let (repeats, records) = (keys - chosen, whole + shortened + emptied);
        let outcome = match args.cutting.units().map(|units| units.unit) {
            None => format!("{keys} lines, {chosen} kept, {repeats} duplicates"),
            Some(unit) => format!(
                "{records} records, {whole} kept whole, {shortened} shortened, {emptied} left empty, \
                 {keys} {}, {repeats} duplicates",
                if unit == Unit::Line { "lines" } else { "paragraphs" }
            ),
        };
        say(format_args!(
            "{outcome}{}{}, {:.2} s, {} of filter memory, {} expected to be wrongly dropped",
            if args.mark.is_some() { " (only marked)" } else { "" },
            counts.keyless(),
            started.elapsed().as_secs_f64(),
            HumanBytes(filter.info()?.bytes),
            brief(self.wrongly_dropped),
        ));
        Ok(())
    }
}
