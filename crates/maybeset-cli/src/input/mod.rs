//! From the input files to batches of hashed keys. One thread reads, splits and hashes while the
//! caller probes and writes.

mod flags;
mod listed;
mod source;
mod survey;
mod time;
mod upkeep;

use std::io::{IsTerminal, stdin, stdout};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};

use anyhow::{Result, bail, ensure};
use maybeset::integration::Backend;
use maybeset::prelude::*;
use maybeset::{Code, Error, KeyRef, Keys};
use maybeset_records::{BadRecords, Hashing, Note, ReadOptions, Reader, Summary};
pub use maybeset_records::{Batch, Purpose, Row};

pub use flags::Reading;
pub use listed::has_entries;
use source::Source;
pub use time::Timing;
pub use upkeep::Upkeep;

use crate::interrupt;
use crate::messages::{say, warn_of_new_loss};
use crate::overlap::{self, FileId};
use crate::progress::Progress;
use crate::sys;

/// The batches in flight between the threads. More only cost memory.
const BATCHES: usize = 4;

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
    gradual: bool,
    keeps_exceptions: bool,
    batch_limit: usize,
    upkeep: Option<&'a dyn Upkeep>,
    advance: Option<time::Advance<'a>>,
}

/// What the reading thread sends.
enum Event {
    /// A batch, and whether all of its keys have been hashed.
    Batch(Box<Batch>, bool),
    End,
    Failed(anyhow::Error),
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
            gradual: false,
            keeps_exceptions: false,
            batch_limit: usize::MAX,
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

    /// Makes Ctrl-C end the input after the batch in hand, rather than the process.
    pub fn until_interrupted(self) -> Self {
        Self { catch_interrupt: true, ..self }
    }

    /// Keeps each batch small beside those before it, so that no one batch changes a filter much.
    pub fn gradually(self) -> Self {
        Self { gradual: true, ..self }
    }

    /// Says that the filter has the exceptions that the input lists, so that no warning is due.
    pub fn keeping_exceptions(self) -> Self {
        Self { keeps_exceptions: true, ..self }
    }

    /// Keeps each batch to about this size, unless a line is longer.
    pub fn in_batches_of(self, bytes: usize) -> Self {
        Self { batch_limit: self.batch_limit.min(bytes), ..self }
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
        }
        Ok(input)
    }

    fn reader(&self, filter: &Options) -> Reader {
        Reader::new(self.options.clone(), self.purpose, filter)
    }

    fn hashing(&self, filter: &impl Query) -> Result<Hashing> {
        let info = filter.info()?;
        if matches!(self.purpose, Purpose::Lookup { .. }) && info.needs_text() {
            return Ok(Hashing::None);
        }
        // A filter on a server may be replaced between two requests of one batch, so it gets the text.
        let backend = filter.backend();
        let hasher = if backend.properties().is_remote { None } else { backend.key_hasher()? };
        Ok(match hasher {
            Some(hasher) => Hashing::Hash(hasher),
            None => info.key_checker()?.map_or(Hashing::None, Hashing::Check),
        })
    }

    fn progress(&self, label: &'static str) -> Progress {
        let mut progress = Progress::new(label, self.sources.iter().map(Source::len).sum());
        let typing = self.reads_standard_input() && stdin().is_terminal();
        if typing || self.purpose.prints() && stdout().is_terminal() {
            progress.hide();
        }
        progress
    }

    /// Calls `visit` with each batch, hashed for `filter`, as soon as its records are whole. It gives the
    /// number of keys.
    ///
    /// If the filter has been replaced by one that hashes differently, the first use of the keys
    /// fails; the batch is then hashed again, and `visit` called again.
    pub fn for_each(
        self,
        filter: &impl Query,
        visit: impl FnMut(&Batch) -> Result<ControlFlow<()>>,
    ) -> Result<u64> {
        self.summarise(filter, visit).map(|summary| summary.keys())
    }

    fn summarise(
        mut self,
        filter: &impl Query,
        mut visit: impl FnMut(&Batch) -> Result<ControlFlow<()>>,
    ) -> Result<Summary> {
        let info = filter.info()?;
        self.options.check_for(info.keys, info.match_rule)?;
        let (mut progress, reader) = (self.progress("reading"), self.reader(&info.options()));
        let mut summary = reader.summary();
        let (sender, events) = channel();
        let (recycle, spares) = channel();
        if self.catch_interrupt {
            let sender = sender.clone();
            interrupt::catch(move || _ = sender.send(Event::End))?;
        }
        let producer = Producer {
            hashing: self.hashing(filter)?,
            gradual: self.gradual,
            batch_limit: self.batch_limit,
            sender,
            spares,
        };
        let sources = std::mem::take(&mut self.sources);
        std::thread::spawn(move || producer.run(reader, sources));

        loop {
            let event = receive(&events, self.upkeep)?;
            let (mut batch, is_hashed) = match event {
                _ if interrupt::requested() => break,
                Event::Batch(batch, is_hashed) => (batch, is_hashed),
                Event::End => break,
                Event::Failed(error) => return Err(error),
            };
            batch.notes.iter().for_each(report);
            // Only the filter as it is now may refuse a key. The producer hashes for the filter that
            // it started with, which may have been replaced.
            if !is_hashed {
                batch.hash(&self.hashing(filter)?);
            }
            let flow = self.visit_in_steps(&mut batch, filter, &mut visit)?;
            warn_of_new_loss(filter);
            summary.add(&mut batch);
            if flow.is_break() {
                break;
            }
            batch.take_error()?;
            if let Some(upkeep) = self.upkeep {
                upkeep.after_batch();
            }
            progress.advance(batch.source_bytes);
            let _ = recycle.send(batch);
        }
        let exceptions = summary.unused_exceptions().filter(|_| !self.keeps_exceptions);
        summary.empty_keys().iter().chain(&summary.notes()).chain(&exceptions).for_each(report);
        summary.check()?;
        Ok(summary)
    }

    /// Calls `visit` with the whole batch, or under `--time` with a part for each step of the window.
    fn visit_in_steps(
        &self,
        batch: &mut Batch,
        filter: &impl Query,
        visit: &mut impl FnMut(&Batch) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let (mut start, mut was_hashed_again) = (0, false);
        loop {
            batch.set_view(start..batch.record_count());
            if let Some(advance) = &self.advance {
                let info = filter.info()?;
                if let Some(upkeep) = self.upkeep.filter(|_| time::rotates(batch, &info)) {
                    upkeep.before_rotation()?;
                    // A signal cuts that short, and one batch may have thousands of rotations.
                    if interrupt::requested() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                let count = time::advance(batch, &info, advance)?;
                batch.set_view(start..start + count);
            }
            match visit(batch) {
                Ok(flow) => {
                    start += batch.len();
                    if flow.is_break() || start >= batch.record_count() {
                        return Ok(flow);
                    }
                }
                Err(error) => match error.downcast_ref() {
                    Some(Error::OtherHasher) => {
                        // While a guard rebuilds a filter, it takes only the text of keys.
                        let wants_text = std::mem::replace(&mut was_hashed_again, true);
                        batch.hash(&match self.hashing(filter)? {
                            Hashing::Hash(hasher) if wants_text => Hashing::Check(hasher),
                            hashing => hashing,
                        });
                    }
                    Some(cause)
                        if cause.code() == Code::Unsupported && filter.info()?.awaits_time() =>
                    {
                        bail!(
                            "this window takes its time from the records, and has none yet; give \
                             --time FIELD"
                        );
                    }
                    _ => return Err(error),
                },
            }
        }
    }
}

fn report(note: &Note) {
    match note {
        Note::Choice(message) => say(message),
        Note::Warning(message) => say(format_args!("warning: {message}")),
    }
}

/// Waits for the producer, and does the upkeep whenever that is due.
fn receive(events: &Receiver<Event>, upkeep: Option<&dyn Upkeep>) -> Result<Event> {
    while let Some(upkeep) = upkeep {
        let Some(wait) = upkeep.tend()? else { break };
        match events.recv_timeout(wait) {
            Err(RecvTimeoutError::Timeout) => {}
            event => return Ok(event?),
        }
    }
    Ok(events.recv()?)
}

/// The thread that reads and hashes.
struct Producer {
    hashing: Hashing,
    gradual: bool,
    batch_limit: usize,
    sender: Sender<Event>,
    spares: Receiver<Box<Batch>>,
}

impl Producer {
    fn run(self, reader: Reader, sources: Vec<Source>) {
        let last = match self.send_batches(reader, sources) {
            Ok(()) => Event::End,
            Err(error) => Event::Failed(error),
        };
        let _ = self.sender.send(last);
    }

    /// Stops early if the command no longer takes batches.
    fn send_batches(&self, mut reader: Reader, sources: Vec<Source>) -> Result<()> {
        let mut spares = (1..BATCHES).map(|_| Box::default()).chain(&self.spares);
        let mut batch = Box::<Batch>::default();
        let mut total = 0;
        for mut source in sources {
            let bytes = source.open()?;
            reader.open(source.name(), bytes)?;
            loop {
                let gradual_limit = if self.gradual { 256 + total / 16 } else { usize::MAX };
                reader.limit_batches(self.batch_limit.min(gradual_limit));
                if !reader.read(&mut batch)? {
                    break;
                }
                total += batch.bytes_read();
                let is_hashed = batch.try_hash(&self.hashing);
                let _ = self.sender.send(Event::Batch(batch, is_hashed));
                let Some(spare) = spares.next() else { return Ok(()) };
                batch = spare;
            }
        }
        Ok(())
    }
}
