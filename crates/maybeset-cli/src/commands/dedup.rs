//! `maybeset dedup`

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, anyhow, bail, ensure};
use indicatif::HumanBytes;
use maybeset::Error;
use maybeset::prelude::*;
use maybeset_client::Remote;

use crate::creating::Creating;
use crate::flushing::Flusher;
use crate::input::{Batch, Input, NO_KEYS, Purpose, Reading, Row, Timing, awaits_time, with_keys};
use crate::interrupt;
use crate::magic::{self, Contents};
use crate::messages::{Overfull, say};
use crate::output::Output;
use crate::overlap::{self, FileId};
use crate::reached::locate;
use crate::stored::{self, Stored, naming};
use crate::values::brief;

const EXAMPLES: &str = "\
Unless told otherwise, the filter is scalable and its rate is 1e-9: it grows as needed, and wrongly
drops fewer than one in a billion distinct lines. With --window, a line is printed again once its
window has ended; the repeats that were dropped meanwhile do not extend it.

Examples:
  maybeset dedup urls.txt > unique.txt
  maybeset dedup --stats --duplicates dropped.txt a.txt b.txt
  maybeset dedup --field user.id events.jsonl.gz
  maybeset dedup --field ip --window 10m --time ts visits.csv
  tail -F access.log | maybeset dedup --state seen.mbs
  maybeset dedup --state http://127.0.0.1:8080/seen urls.txt
  maybeset dedup --state redis://127.0.0.1:6379/crawl urls.txt
  tail -F error.log | maybeset dedup --window 10m";

/// Print each line the first time it is seen
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    reading: Reading,

    #[command(flatten)]
    timing: Timing,

    /// Remember the lines in this filter from one run to the next. It is created if it is missing
    #[arg(long, value_name = "FILTER")]
    state: Option<PathBuf>,

    /// Record each line before printing it. Clients of one server then never print the same line, but
    /// a crash may lose the lines in flight
    #[arg(long, requires = "state")]
    claim_first: bool,

    /// Write the dropped lines to this file
    #[arg(long, value_name = "FILE")]
    duplicates: Option<PathBuf>,

    /// Report lines, duplicates, time, memory and the expected number wrongly dropped
    #[arg(long)]
    stats: bool,

    #[command(flatten)]
    creating: Creating,
}

pub fn run(args: &Args) -> Result<()> {
    let started = Instant::now();
    let input = args.reading.open(Purpose::Stream, &outputs(args))?.until_interrupted();
    let [output, _, duplicates] = outputs(args);
    overlap::refuse(&[("the --like filter", args.creating.model_id()), output, duplicates])?;
    overlap::refuse(&outputs(args))?;
    if let Some(path) = &args.duplicates {
        ensure!(
            magic::contents(path)? != Contents::Filter,
            "{}: is a filter, which --duplicates would overwrite; did you mean --state?",
            path.display()
        );
    }
    let given = args.creating.timed_options(&args.timing)?;
    let (options, model) = (given.clone().or_growing(), args.creating.model_for(&given)?);
    let exists = args.state.as_deref().map_or(Ok(false), stored::exists)?;
    ensure!(
        !options.needs_capacity() || model.is_some() || exists,
        "give --capacity: a bloom, classic, counting or cuckoo filter does not grow"
    );
    let make = || -> Result<Filter> {
        let filter = match &model {
            Some(model) => model.empty_like()?,
            None => args.creating.make_for(options.clone(), args.state.as_deref())?,
        };
        ensure!(
            !matches!(filter, Filter::Static(_)),
            "dedup adds keys as it goes, which a static filter cannot take; use another kind"
        );
        Ok(filter)
    };
    let Some(path) = &args.state else {
        let filter = make()?;
        let input = input.timed(&args.timing, &filter)?;
        return dedup(args, input, &filter, None, started, |batch, write| {
            claim_first(&filter, batch, write)
        });
    };
    let remote = stored::remote(path)?;
    let on_server = remote.is_some();
    let valkey = remote.as_ref().and_then(Remote::as_valkey);
    let expect_order = |rule: MatchRule| {
        ensure!(
            args.claim_first || !on_server || !rule.covers(),
            "{}: a server cannot tell an entry of a {rule} filter from one that covers it until the \
             entry is recorded; give --claim-first",
            path.display()
        );
        Ok(())
    };
    let state = if exists {
        Stored::open(path)?
    } else if let Some(valkey) = valkey.filter(|_| model.is_none() && args.timing.time.is_none()) {
        // It may be larger than this machine's memory.
        expect_order(args.creating.rule())?;
        valkey.create(&options)?;
        Stored::open(path)?
    } else {
        let filter = make()?;
        expect_order(filter.info()?.match_rule)?;
        args.timing.prepare(&filter)?;
        Stored::open_or_put(path, filter)?
    };
    let info = state.info()?;
    if !awaits_time(&info) {
        naming(path, state.insert_many_if_absent(NO_KEYS))?;
    }
    naming(path, args.creating.expect_options(&state, &given))?;
    expect_order(info.match_rule)?;
    // The state may exist only now.
    overlap::refuse(&outputs(args))?;
    Flusher::during(&state, |flusher| {
        let input = naming(path, input.flushing(flusher).timed(&args.timing, &state))?;
        let takes_lock = matches!(state, Stored::File(_)) && !args.claim_first;
        let flusher = takes_lock.then_some(flusher);
        dedup(args, input, &state, flusher, started, |batch, write| match &state {
            Stored::File(file) if takes_lock => write_first(file, batch, write, |write| {
                with_keys!(batch, |keys| file.insert_after(keys, write))
            }),
            Stored::Server(remote) if !args.claim_first => {
                write_first(remote, batch, write, |write| {
                    with_keys!(batch, |keys| remote.insert_after(&info, keys, write))
                })
            }
            _ => claim_first(&state, batch, write),
        })
    })
}

/// Writes out the lines of a batch, or of the start of one, given which are new.
type Write<'a> = &'a mut dyn FnMut(&[bool]) -> Result<()>;

fn claim_first(filter: &impl Insert, batch: &Batch, write: Write) -> Result<()> {
    match with_keys!(batch, |keys| filter.insert_many_if_absent(keys)) {
        Ok(new) => write(&new),
        Err(error) => {
            if let Error::Partial { answers, cause } = &error {
                let mut answers = answers.clone();
                if let Error::Scattered { new, .. } = &**cause {
                    answers.resize(new.last().map_or(0, |last| last + 1), false);
                    new.iter().for_each(|&line| answers[line] = true);
                }
                write(&answers)?;
            }
            if let Some(first) = in_doubt_from(&error) {
                let (first, last) = (batch.place(first), batch.place(batch.len() - 1));
                bail!(
                    "{error}; lines from {first} to {last} may have been recorded and not printed"
                );
            }
            Err(locate(batch, error, "the new lines before this one were printed, and no others"))
        }
    }
}

/// The first key of a batch that a server may have stored without its answer arriving.
fn in_doubt_from(error: &Error) -> Option<usize> {
    match error {
        Error::Io { .. } => Some(0),
        Error::Scattered { cause, .. } => in_doubt_from(cause),
        Error::Partial { answers, cause } => in_doubt_from(cause).map(|_| answers.len()),
        _ => None,
    }
}

/// `insert_after` records the batch's new keys once it has had them written.
fn write_first(
    state: &impl Query,
    batch: &Batch,
    write: Write,
    insert_after: impl FnOnce(Write) -> Result<()>,
) -> Result<()> {
    let mut printed = false;
    let result = insert_after(&mut |new| write(new).map(|()| printed = true));
    let Err(error) = result else { return Ok(()) };
    if !printed {
        return Err(error);
    }
    let Ok(recorded) = with_keys!(batch, |keys| state.contains_many(keys)) else {
        let (first, last) = (batch.place(0), batch.place(batch.len() - 1));
        return Err(anyhow!(
            "{error}; the new lines from {first} to {last} were printed, and a later run may print \
             them again"
        ));
    };
    let Some(refused) = recorded.iter().position(|recorded| !recorded) else { return Err(error) };
    Err(anyhow!(
        "{}: {error}; the lines before this one are recorded; the new ones from here to {} were \
         printed but not recorded, so a later run prints them again",
        batch.place(refused),
        batch.place(recorded.len() - 1)
    ))
}

fn outputs(args: &Args) -> [(&'static str, Option<FileId>); 3] {
    let id = |path: Option<&Path>| path.and_then(FileId::at);
    [
        ("standard output", FileId::of_standard_output()),
        ("the --state", id(args.state.as_deref())),
        ("the --duplicates", id(args.duplicates.as_deref())),
    ]
}

/// `claim` finds which lines of a batch are new, has them written, and records them. A `flusher` is
/// given if it holds a file's lock meanwhile.
fn dedup(
    args: &Args,
    input: Input,
    filter: &impl Query,
    flusher: Option<&Flusher>,
    started: Instant,
    claim: impl Fn(&Batch, Write) -> Result<()>,
) -> Result<()> {
    let mut output = Output::standard()?;
    let mut duplicates = args.duplicates.as_deref().map(Output::create).transpose()?;
    let mut stats = args.stats.then(|| Stats::new(filter)).transpose()?;
    // The stats take the rate to change evenly across a batch.
    let mut input = if args.stats { input.gradually() } else { input };
    if flusher.is_some() {
        let limits = duplicates.iter_mut().chain([&mut output]).filter_map(Output::batch_limit);
        input = limits.fold(input, Input::in_batches_of);
    }
    let mut overfull = Overfull::default();
    input.for_each(filter, |batch| {
        if let Some(flusher) = flusher {
            // A later stage of the pipeline may need the lock before it reads any more.
            let keep_waiting = || flusher.flush_if_due().map(|()| !interrupt::requested());
            for output in duplicates.iter().chain([&output]) {
                if !output.wait_for_room(batch, keep_waiting)? {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        let mut kept = 0;
        let mut write = |new: &[bool]| {
            kept = new.iter().filter(|&&new| new).count();
            if let Some(file) = &mut duplicates {
                let dropped = batch.selected(new, false).filter(|&(row, _)| row != Row::Passed);
                file.records(dropped.map(|(_, record)| record))?;
            }
            output.records(batch.selected(new, true).map(|(_, record)| record))
        };
        // A header may come before a window has a time.
        if batch.is_empty() { write(&[]) } else { claim(batch, &mut write) }?;
        stats.as_mut().map_or(Ok(()), |stats| stats.count(batch.len(), kept, filter))?;
        overfull.warn_once(filter)?;
        Ok(ControlFlow::Continue(()))
    })?;
    Overfull::report(filter)?;
    stats.map_or(Ok(()), |stats| stats.report(filter, started))
}

struct Stats {
    lines: u64,
    kept: u64,
    wrongly_dropped: f64,
    rate: f64,
}

impl Stats {
    fn new(filter: &impl Query) -> Result<Self> {
        Ok(Self { lines: 0, kept: 0, wrongly_dropped: 0.0, rate: filter.quick_estimate()?.rate })
    }

    /// At rate p, each kept line stands for p / (1 - p) distinct ones that were dropped.
    fn count(&mut self, lines: usize, kept: usize, filter: &impl Query) -> Result<()> {
        let before = std::mem::replace(&mut self.rate, filter.quick_estimate()?.rate);
        let rate = f64::midpoint(before, self.rate);
        self.wrongly_dropped += (kept as f64 * rate / (1.0 - rate)).min((lines - kept) as f64);
        self.lines += lines as u64;
        self.kept += kept as u64;
        Ok(())
    }

    fn report(self, filter: &impl Query, started: Instant) -> Result<()> {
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
