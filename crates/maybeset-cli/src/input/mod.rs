//! The input of a command: which files it reads and how, and the ways to work through their batches.

mod delivery;
mod flags;
mod inserting;
mod listed;
mod outcome;
mod pipeline;
mod preparing;
mod source;
mod survey;
mod threads;
mod time;
mod upkeep;

use std::io::{IsTerminal, stdin, stdout};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use maybeset::prelude::*;
use maybeset::{KeyRef, Keys};
use maybeset_records::{BadRecords, Hashing, ReadOptions, Reader};
pub use maybeset_records::{Batch, Gathered, Purpose, Row};

pub use flags::Reading;
pub use inserting::Inserted;
pub use listed::has_entries;
pub use outcome::Outcome;
use pipeline::{Plan, Sizing};
use source::Source;
pub use threads::Threads;
pub use time::Timing;
pub use upkeep::Upkeep;

use crate::overlap::{self, FileId};
use crate::progress::Progress;
use crate::sys;

/// Passes on a batch's keys, in the form that its filter takes.
pub fn with_keys<T>(batch: &Batch, use_keys: impl FnOnce(Keys<'_>) -> T) -> T {
    match batch.hashed() {
        Some(hashed) => use_keys(Keys::Hashed(hashed)),
        None => use_keys(Keys::Any(&batch.texts().map(KeyRef::Bytes).collect::<Vec<_>>())),
    }
}

/// The files to read, known to exist.
pub struct Input<'a> {
    sources: Vec<Source>,
    options: ReadOptions,
    purpose: Purpose,
    catch_interrupt: bool,
    keeps_exceptions: bool,
    sizing: Sizing,
    threads: usize,
    /// Whether the filter must be used from the caller's thread alone, one batch after another.
    leaves_work: bool,
    upkeep: Option<&'a dyn Upkeep>,
    advance: Option<time::Advance<'a>>,
}

impl Reading {
    /// Looks at every file before any is read, and refuses one that is among the `outputs`.
    pub fn open(
        &self,
        purpose: Purpose,
        outputs: &[(&str, Option<FileId>)],
    ) -> Result<Input<'static>> {
        let options = self.options();
        ensure!(
            purpose != Purpose::List || options.bad_records != BadRecords::Pass,
            "this command prints no records, so it cannot pass any; use --bad-records skip"
        );
        let standard = [PathBuf::from("-")];
        let paths = if self.files.is_empty() { &standard[..] } else { &self.files };
        let sources = paths.iter().map(|path| Source::new(path)).collect::<Result<Vec<_>>>()?;
        for source in &sources {
            overlap::refuse(&[&[(source.name(), source.id())], outputs].concat())?;
        }
        Ok(Input {
            sources,
            options,
            purpose,
            catch_interrupt: false,
            keeps_exceptions: false,
            sizing: Sizing::new(),
            threads: Threads::default().count(),
            leaves_work: false,
            upkeep: None,
            advance: None,
        })
    }
}

impl<'a> Input<'a> {
    pub fn reads_standard_input(&self) -> bool {
        self.sources.iter().any(Source::is_standard)
    }

    /// Whether the only input is `/dev/null`, by name. Standard input may be that by accident.
    pub fn is_null_device(&self) -> bool {
        self.sources.iter().all(|source| source.name() == sys::NULL_DEVICE)
    }

    pub fn on_threads(self, threads: &Threads) -> Self {
        Self { threads: threads.count(), ..self }
    }

    /// Makes Ctrl-C end the input after the batch in hand, rather than the process.
    pub fn until_interrupted(self) -> Self {
        Self { catch_interrupt: true, ..self }
    }

    /// Keeps each batch small beside those before it, so that no one batch changes a filter much.
    pub fn gradually(mut self) -> Self {
        self.sizing.is_gradual = true;
        self
    }

    /// Says that the filter has the exceptions that the input lists, so that no warning is due.
    pub fn keeping_exceptions(self) -> Self {
        Self { keeps_exceptions: true, ..self }
    }

    /// Keeps each batch to about this size, unless a line is longer.
    pub fn in_batches_of(mut self, bytes: usize) -> Self {
        self.sizing.limit = self.sizing.limit.min(bytes);
        self
    }

    /// Gives `upkeep` its turns between batches.
    pub fn with_upkeep(self, upkeep: &'a dyn Upkeep) -> Self {
        Self { upkeep: Some(upkeep), ..self }
    }

    /// With `--time`, tells the window the time of each record before the command sees that record.
    pub fn timed<'b>(self, timing: &Timing, window: &'b impl Expire) -> Result<Input<'b>>
    where
        'a: 'b,
    {
        timing.prepare(window)?;
        let mut input: Input<'b> = self;
        input.options.time.clone_from(&timing.time);
        if timing.time.is_some() {
            input.advance = Some(Box::new(|time| window.advance_to(time)));
            input.leaves_work = true;
        }
        Ok(input)
    }

    /// The way to read for a filter with these options. It has no sources yet.
    fn plan(&self, filter: &Options, hashing: Hashing) -> Plan {
        Plan {
            sources: Vec::new(),
            reading: (self.options.clone(), self.purpose),
            reader: Reader::new(self.options.clone(), self.purpose, filter),
            hashing,
            is_hashing_final: false,
            leaves_work: false,
            sizing: self.sizing.clone(),
            threads: self.threads,
        }
    }

    fn progress(&self, label: &'static str) -> Progress {
        let mut progress = Progress::new(label, self.sources.iter().map(Source::len).sum());
        let typing = self.reads_standard_input() && stdin().is_terminal();
        if typing || self.purpose.prints() && stdout().is_terminal() {
            progress.hide();
        }
        progress
    }
}
