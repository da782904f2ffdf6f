//! From the input files to batches of hashed keys. One thread reads, splits and hashes while the
//! caller probes and writes.

mod batch;
mod compression;
mod encoding;
mod endings;
mod fields;
mod flags;
mod hashing;
mod host_list;
mod lines;
mod mistakes;
mod reader;
mod signature;
mod source;
mod tally;
mod time;

use std::io::{IsTerminal, stdin, stdout};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};

use anyhow::{Result, anyhow, ensure};
use maybeset::HashedKey;
use maybeset::prelude::*;

pub(crate) use batch::with_keys;
pub use batch::{Batch, Row};
pub use flags::Reading;
use flags::{BadRecords, Layout};
use hashing::Hashing;
use reader::Reader;
use source::Source;
use tally::Tally;
pub use time::{Timing, awaits_time};

use crate::flushing::Flusher;
use crate::interrupt;
use crate::messages::say;
use crate::progress::Progress;

/// The batches in flight between the threads. More only cost memory.
const BATCHES: usize = 4;

/// A filter refuses an empty batch as it would any other, and so before there is input.
pub const NO_KEYS: &[HashedKey] = &[];

/// What a command does with its input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It stores the keys and prints some of the records. An empty line is a key like any other.
    Stream,
    /// The same, but it only looks the keys up, and may print nothing.
    Lookup { prints: bool },
    /// It stores a list. An empty line is no entry, as it would match every empty line later.
    List,
}

impl Purpose {
    fn prints(self) -> bool {
        matches!(self, Self::Stream | Self::Lookup { prints: true })
    }

    fn is_lookup(self) -> bool {
        matches!(self, Self::Lookup { .. })
    }

    fn hashing(self, filter: &impl Query) -> Result<Hashing> {
        Hashing::new(filter, self.is_lookup())
    }
}

/// The files to read, known to exist.
pub struct Input<'a> {
    sources: Vec<Source>,
    layout: Layout,
    purpose: Purpose,
    catch_interrupt: bool,
    gradual: bool,
    batch_limit: u64,
    flusher: Option<&'a Flusher<'a>>,
    advance: Option<time::Advance<'a>>,
}

/// A batch and whether its keys were all taken, the end of the input, or why there is no more.
type Delivery = Result<Option<(Batch, bool)>>;

impl<'a> Input<'a> {
    fn new(sources: Vec<Source>, layout: Layout, purpose: Purpose) -> Self {
        Self {
            sources,
            layout,
            purpose,
            catch_interrupt: false,
            gradual: false,
            batch_limit: u64::MAX,
            flusher: None,
            advance: None,
        }
    }

    pub fn reads_standard_input(&self) -> bool {
        self.sources.iter().any(Source::is_standard)
    }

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

    /// With `--time`, tells the window the time of each record before the command sees that record.
    pub fn timed<'b>(self, timing: &Timing, window: &'b impl Expire) -> Result<Input<'b>>
    where
        'a: 'b,
    {
        timing.prepare(window)?;
        let mut input: Input<'b> = self;
        input.layout.time.clone_from(&timing.time);
        if timing.time.is_some() {
            input.advance = Some(Box::new(|time| window.advance_to(time)));
        }
        Ok(input)
    }

    fn reader(&self, rule: MatchRule) -> Reader {
        Reader { layout: self.layout.clone(), purpose: self.purpose, rule, columns: None }
    }

    /// Counts the keys for a filter with this rule. What cannot be read twice is first copied to an
    /// unnamed file in `folder`.
    pub fn count(&mut self, folder: &Path, rule: MatchRule) -> Result<u64> {
        let (mut progress, mut reader) = (self.progress("counting"), self.reader(rule));
        let (mut count, mut batch) = (0, Batch::default());
        for source in &mut self.sources {
            let bytes = source.open_to_replay(folder)?;
            let mut opened = reader.open(source, bytes)?;
            while reader.read(&mut opened, &mut batch)? {
                batch.fault.take().map_or(Ok(()), Err)?;
                count += batch.records.len() as u64;
                progress.advance(batch.progress);
            }
        }
        Ok(count)
    }

    fn progress(&self, label: &'static str) -> Progress {
        let mut progress = Progress::new(label, self.sources.iter().map(Source::len).sum());
        let typing = self.reads_standard_input() && stdin().is_terminal();
        if typing || self.purpose.prints() && stdout().is_terminal() {
            progress.hide();
        }
        progress
    }

    /// Calls `visit` with each batch, hashed for `filter`, as soon as its records are whole.
    ///
    /// If the filter has been replaced by one that hashes differently, the first use of the keys
    /// fails; the batch is then hashed again, and `visit` called again.
    pub fn for_each(
        mut self,
        filter: &impl Query,
        mut visit: impl FnMut(&Batch) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let info = filter.info()?;
        ensure!(
            self.layout.fields.len() < 2
                || info.keys == KeyType::Bytes && info.match_rule == MatchRule::Exact,
            "several --field flags make a compound key, which needs --keys bytes and --match exact"
        );
        let (mut progress, reader) = (self.progress("reading"), self.reader(info.match_rule));
        let (action, verb, noun) = match self.layout.bad_records {
            _ if reader.reads_host_lists() => (BadRecords::Skip, "could not use", "line"),
            BadRecords::Pass => (BadRecords::Pass, "passed", "bad record"),
            action => (action, "skipped", "bad record"),
        };
        let needs_entries = reader.reads_host_lists();
        let (deliver, deliveries) = channel::<Delivery>();
        let (recycle, spares) = channel();
        if self.catch_interrupt {
            let deliver = deliver.clone();
            interrupt::catch(move || _ = deliver.send(Ok(None)))?;
        }
        let supplier = Supplier {
            hashing: self.purpose.hashing(filter)?,
            gradual: self.gradual,
            batch_limit: self.batch_limit,
            deliver,
            spares,
        };
        let sources = std::mem::take(&mut self.sources);
        std::thread::spawn(move || supplier.run(reader, sources));

        let (mut tally, mut has_keys) = (Tally::default(), false);
        loop {
            let delivery = receive(&deliveries, self.flusher)?;
            let delivery = if interrupt::requested() { None } else { delivery? };
            let Some((mut batch, all_taken)) = delivery else { break };
            batch.notes.iter().for_each(say);
            // The reader hashes for the filter that it started with, which may have been replaced.
            if !all_taken {
                batch.hash_and_sift(&self.purpose.hashing(filter)?, action);
            }
            let flow = self.show(&mut batch, filter, action, &mut visit)?;
            tally.add(std::mem::take(&mut batch.tally));
            has_keys |= !batch.records.is_empty();
            if flow.is_break() {
                break;
            }
            // The records before a bad one have been handled.
            batch.fault.take().map_or(Ok(()), Err)?;
            self.flusher.into_iter().for_each(Flusher::note_change);
            progress.advance(batch.progress);
            let _ = recycle.send(batch);
        }
        // A failed download must not take the place of a blocklist.
        let is_useless = needs_entries && !has_keys && !tally.is_empty();
        tally.report(verb, noun);
        ensure!(
            !is_useless,
            "the list has no line that names a host; if it is a table, give --field"
        );
        Ok(())
    }

    /// Shows `visit` the batch: all at once, or with `--time` a part for each step of the window.
    fn show(
        &self,
        batch: &mut Batch,
        filter: &impl Query,
        action: BadRecords,
        visit: &mut impl FnMut(&Batch) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let mut start = 0;
        loop {
            batch.view = start.min(batch.records.len())..batch.records.len();
            if let Some(advance) = &self.advance {
                time::advance(batch, &filter.info()?, advance)?;
            }
            let error = match visit(batch) {
                Ok(flow) if flow.is_break() || batch.view.end == batch.records.len() => {
                    return Ok(flow);
                }
                Ok(_) => {
                    start = batch.view.end;
                    continue;
                }
                Err(error) => error,
            };
            match error.downcast_ref() {
                Some(maybeset::Error::OtherHasher) => {
                    batch.hash_and_sift(&self.purpose.hashing(filter)?, action);
                }
                Some(maybeset::Error::Unsupported { .. } | maybeset::Error::Refused { .. })
                    if awaits_time(&filter.info()?) =>
                {
                    return Err(anyhow!(
                        "this window takes its time from the records, and has none yet; give --time \
                         FIELD"
                    ));
                }
                _ => return Err(error),
            }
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

/// The thread that reads and hashes.
struct Supplier {
    hashing: Hashing,
    gradual: bool,
    batch_limit: u64,
    deliver: Sender<Delivery>,
    spares: Receiver<Batch>,
}

impl Supplier {
    fn run(self, reader: Reader, sources: Vec<Source>) {
        let _ = self.deliver.send(self.supply(reader, sources).map(|()| None));
    }

    fn supply(&self, mut reader: Reader, sources: Vec<Source>) -> Result<()> {
        let gone = || anyhow!("the command has ended");
        let mut spares = (0..BATCHES).map(|_| Batch::default()).chain(&self.spares);
        let mut batch = spares.next().ok_or_else(gone)?;
        let mut total = 0;
        for source in sources {
            let mut opened = reader.open(&source, Box::new(source.open()?))?;
            loop {
                let gradual_limit = if self.gradual { 256 + total / 16 } else { u64::MAX };
                opened.lines.read_at_most(self.batch_limit.min(gradual_limit));
                if !reader.read(&mut opened, &mut batch)? {
                    break;
                }
                total += batch.bytes_read();
                let all_taken = batch.hash(&self.hashing);
                self.deliver.send(Ok(Some((batch, all_taken)))).map_err(|_| gone())?;
                batch = spares.next().ok_or_else(gone)?;
            }
        }
        Ok(())
    }
}
