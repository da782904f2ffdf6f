//! From the input files to batches of hashed keys. One thread reads, splits and hashes while the
//! caller probes and writes.

mod batch;
mod lines;
mod source;

use std::io::{IsTerminal, stdin, stdout};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};

use anyhow::{Result, anyhow};
use maybeset::prelude::*;
use maybeset::{HashedKey, Hasher};

pub use batch::Batch;
use lines::Lines;
use source::Source;

use crate::flushing::Flusher;
use crate::interrupt;
use crate::overlap::{self, FileId};
use crate::progress::Progress;

/// The batches in flight between the threads. More only cost memory.
const BATCHES: usize = 4;

/// A filter refuses an empty batch as it would any other, and so before there is input.
pub const NO_KEYS: &[HashedKey] = &[];

#[derive(clap::Args)]
pub struct Reading {
    /// The input, one key a line. With none, or with -, standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

/// What a command does with its input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It prints some of the lines. An empty line is a key like any other.
    Stream,
    /// It stores a list. An empty line is no entry, as it would match every empty line later.
    List,
}

/// The files to read, known to exist.
pub struct Input<'a> {
    sources: Vec<Source>,
    purpose: Purpose,
    catch_interrupt: bool,
    gradual: bool,
    batch_limit: u64,
    flusher: Option<&'a Flusher<'a>>,
}

impl Reading {
    pub fn names_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// Looks at every file before any is read, and refuses one that is among the `outputs`.
    pub fn open(
        &self,
        purpose: Purpose,
        outputs: &[(&str, Option<FileId>)],
    ) -> Result<Input<'static>> {
        let standard = [PathBuf::from("-")];
        let paths = if self.files.is_empty() { &standard[..] } else { &self.files };
        let sources = paths.iter().map(|path| Source::new(path)).collect::<Result<Vec<_>>>()?;
        for source in &sources {
            overlap::refuse(&[&[(source.name(), source.id())], outputs].concat())?;
        }
        Ok(Input {
            sources,
            purpose,
            catch_interrupt: false,
            gradual: false,
            batch_limit: u64::MAX,
            flusher: None,
        })
    }
}

/// A batch, the end of the input, or why there is no more.
type Delivery = Result<Option<Batch>>;

impl<'a> Input<'a> {
    /// Makes Ctrl-C end the input after the batch in hand, rather than the process.
    pub fn until_interrupted(self) -> Self {
        Self { catch_interrupt: true, ..self }
    }

    /// Keeps each batch small beside those before it, so that no one batch changes a filter much.
    pub fn gradually(self) -> Self {
        Self { gradual: true, ..self }
    }

    /// Keeps each batch to about this size, unless a line is longer.
    pub fn in_batches_of(self, bytes: usize) -> Self {
        Self { batch_limit: self.batch_limit.min(bytes as u64), ..self }
    }

    /// Takes each batch for a change to the flusher's file, and lets it flush between them.
    pub fn flushing(self, flusher: &'a Flusher<'a>) -> Self {
        Self { flusher: Some(flusher), ..self }
    }

    /// Counts the keys. What cannot be read twice is first copied to an unnamed file in `folder`.
    pub fn count(&mut self, folder: &Path) -> Result<u64> {
        let mut progress = self.progress("counting");
        let (mut count, mut batch) = (0, Batch::default());
        for source in &mut self.sources {
            let mut lines = Lines::new(source.name().into(), source.open_to_replay(folder)?);
            while lines.read(&mut batch, self.purpose == Purpose::List)? {
                count += batch.len() as u64;
                progress.advance(batch.bytes_read());
            }
        }
        Ok(count)
    }

    fn progress(&self, label: &'static str) -> Progress {
        let mut progress = Progress::new(label, self.sources.iter().map(Source::len).sum());
        let typing = self.sources.iter().any(Source::is_standard) && stdin().is_terminal();
        if typing || self.purpose == Purpose::Stream && stdout().is_terminal() {
            progress.hide();
        }
        progress
    }

    /// Calls `visit` with each batch, hashed for `filter`, as soon as its lines are whole.
    ///
    /// If the filter has been replaced by one that hashes differently, the first use of the keys
    /// fails; the batch is then hashed again, and `visit` called again.
    pub fn for_each(
        self,
        filter: &impl Query,
        mut visit: impl FnMut(&Batch) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut progress = self.progress("reading");
        let (deliver, deliveries) = channel::<Delivery>();
        let (recycle, spares) = channel();
        if self.catch_interrupt {
            let deliver = deliver.clone();
            interrupt::catch(move || _ = deliver.send(Ok(None)))?;
        }
        let skip_empty = self.purpose == Purpose::List;
        let reader = Reader {
            hasher: filter.hasher()?,
            skip_empty,
            gradual: self.gradual,
            batch_limit: self.batch_limit,
            deliver,
            spares,
        };
        std::thread::spawn(move || reader.run(self.sources));

        loop {
            let delivery = receive(&deliveries, self.flusher)?;
            let Some(mut batch) = (if interrupt::requested() { None } else { delivery? }) else {
                return Ok(());
            };
            // The reader hashes for the filter that it started with, which may have been replaced.
            if batch.refusal.is_some() {
                hash_again(&mut batch, filter)?;
            }
            let flow = loop {
                match visit(&batch) {
                    Err(error)
                        if matches!(error.downcast_ref(), Some(maybeset::Error::OtherHasher)) =>
                    {
                        hash_again(&mut batch, filter)?;
                    }
                    result => break result?,
                }
            };
            if flow.is_break() {
                return Ok(());
            }
            // The lines before a bad one have been handled.
            batch.refusal.take().map_or(Ok(()), Err)?;
            self.flusher.into_iter().for_each(Flusher::note_change);
            progress.advance(batch.bytes_read());
            let _ = recycle.send(batch);
        }
    }
}

/// Waits for the reader, flushing whenever that is due.
fn receive(deliveries: &Receiver<Delivery>, flusher: Option<&Flusher>) -> Result<Delivery> {
    while let Some(flusher) = flusher {
        flusher.flush_if_due()?;
        let Some(wait) = flusher.due_in() else { break };
        match deliveries.recv_timeout(wait) {
            Err(RecvTimeoutError::Timeout) => {}
            delivery => return Ok(delivery?),
        }
    }
    Ok(deliveries.recv()?)
}

/// Hashes for the filter as it is now. Among integers, an empty line is skipped rather than refused.
fn hash_again(batch: &mut Batch, filter: &impl Query) -> Result<()> {
    if filter.info()?.keys == KeyType::Int {
        batch.drop_empty_lines();
    }
    batch.hash(&filter.hasher()?);
    Ok(())
}

struct Reader {
    hasher: Hasher,
    skip_empty: bool,
    gradual: bool,
    batch_limit: u64,
    deliver: Sender<Delivery>,
    spares: Receiver<Batch>,
}

impl Reader {
    fn run(self, sources: Vec<Source>) {
        let _ = self.deliver.send(self.read(sources).map(|()| None));
    }

    fn read(&self, sources: Vec<Source>) -> Result<()> {
        let gone = || anyhow!("the command has ended");
        let mut spares = (0..BATCHES).map(|_| Batch::default()).chain(&self.spares);
        let mut batch = spares.next().ok_or_else(gone)?;
        let mut total = 0;
        for source in sources {
            let mut lines = Lines::new(source.name().into(), Box::new(source.open()?));
            loop {
                let gradual_limit = if self.gradual { 256 + total / 16 } else { u64::MAX };
                lines.read_at_most(self.batch_limit.min(gradual_limit));
                if !lines.read(&mut batch, self.skip_empty)? {
                    break;
                }
                total += batch.bytes_read();
                batch.hash(&self.hasher);
                self.deliver.send(Ok(Some(batch))).map_err(|_| gone())?;
                batch = spares.next().ok_or_else(gone)?;
            }
        }
        Ok(())
    }
}
