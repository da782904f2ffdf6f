//! Printing each new line once among all the runs on a state.
//!
//! A line whose key another run has claimed is neither new nor a repeat yet. It *waits* while the work goes
//! on, and is dropped once that run records the key. If that run ends first, this one prints the line.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::Result;
use maybeset::integration::LEASE;
use maybeset::{Claimed, KeyRef, Keys};

use super::printer::{Lines, Printer};
use super::recorder::Recorder;
use super::spool::{List, Spool};
use super::unseen::Unseen;
use crate::flushing::Flusher;
use crate::input::{Batch, Row, Upkeep};
use crate::interrupt;
use crate::messages::say;
use crate::output::ReaderGone;

/// After this long without any news of its waiting lines, a run says why it has not ended.
const SILENCE: Duration = Duration::from_secs(2);

/// After this long, a run with a reader leaves them to the other run. One program may be reading both, and
/// be waiting for this one to end first. A run that has died is found out sooner.
const PATIENCE: Duration = LEASE.saturating_mul(2);

pub struct Sharing<'a> {
    printer: &'a RefCell<Printer>,
    flusher: &'a Flusher<'a>,
    recorder: RefCell<Recorder<'a>>,
    waiting: RefCell<Waiting>,
    /// The lines of the batch in hand.
    lines: RefCell<Lines>,
}

struct Waiting {
    /// For each batch, the key and the record of each line in turn.
    lines: Spool,
    /// When a line last stopped waiting, or the first began to.
    last_news: Instant,
    next_try: Instant,
}

impl<'a> Sharing<'a> {
    pub fn new(
        printer: &'a RefCell<Printer>,
        flusher: &'a Flusher<'a>,
        recorder: Recorder<'a>,
    ) -> Self {
        let now = Instant::now();
        let waiting = Waiting { lines: Spool::default(), last_news: now, next_try: now };
        Self {
            printer,
            flusher,
            recorder: recorder.into(),
            waiting: waiting.into(),
            lines: RefCell::default(),
        }
    }

    /// The largest batch that can be written without waiting for a reader under the state's lock.
    pub fn batch_limit(&self) -> Option<usize> {
        if !self.recorder.borrow().writes_under_lock() {
            return None;
        }
        self.printer.borrow_mut().streams().filter_map(|output| output.batch_limit()).min()
    }

    /// Writes a batch's new lines. It answers `false` if a signal came first.
    pub fn pass(&self, batch: &Batch, unseen: &Unseen) -> Result<bool> {
        if !self.wait_for_room(batch.bytes_read())? {
            return Ok(false);
        }
        let write = |answers: &[Claimed]| {
            let answers = &unseen.spread(batch, answers, Claimed::Seen);
            let (mut printer, mut lines) = (self.printer.borrow_mut(), self.lines.borrow_mut());
            let waits: &dyn Fn(usize) -> bool = &|index| answers[index] == Claimed::Held;
            lines.gather(
                batch,
                &flags(answers, Claimed::New),
                printer.writes_repeats().then_some(waits),
            );
            printer.batch(batch, &lines)?;
            Ok(printer.written)
        };
        // A header may come before a window has a time.
        if batch.is_empty() {
            return write(&[]).map(|_| true);
        }
        let answers = unseen.with_keys(batch, |keys| {
            self.recorder.borrow_mut().claim((keys, batch.texts()), || batch.place(0), write)
        })?;
        if answers.contains(&Claimed::Held) {
            let answers = unseen.spread(batch, &answers, Claimed::Seen);
            let (texts, waits) = (Vec::from_iter(batch.texts()), flags(&answers, Claimed::Held));
            let lines = batch.selected(&waits, true).filter_map(|(row, record)| match row {
                Row::Keyed(index) => Some([texts[index], record]),
                _ => None,
            });
            let mut waiting = self.waiting.borrow_mut();
            if waiting.lines.is_empty() {
                waiting.last_news = Instant::now();
            }
            waiting.lines.push_back(lines.flatten().collect())?;
        }
        Ok(true)
    }

    /// Ends the output, records what was delivered, and deals with the lines that still wait. `printed`
    /// is how the input ended.
    pub fn finish(&self, mut printed: Result<()>) -> Result<()> {
        loop {
            let is_whole = printed
                .and_then(|()| self.wait_for_others())
                .and_then(|()| self.printer.borrow_mut().output.finish());
            // The lines that were delivered before a failure are recorded too.
            let recorded = self.recorder.borrow_mut().finish(matches!(is_whole, Ok(true)));
            let is_whole = match is_whole {
                Err(error) if !error.is::<ReaderGone>() => return Err(error),
                is_whole => recorded.and(is_whole)?,
            };
            if !is_whole || interrupt::requested() || self.waiting.borrow().lines.is_empty() {
                return Ok(());
            }
            printed = Ok(());
        }
    }

    /// Waits until no line waits. It stops as soon as this run has claims of its own, since the others
    /// may be waiting for those.
    fn wait_for_others(&self) -> Result<()> {
        let (started, mut has_said) = (Instant::now(), false);
        while !interrupt::requested() {
            let silence = started.max(self.waiting.borrow().last_news).elapsed();
            let Some(pause) =
                self.retry(silence > PATIENCE && self.recorder.borrow().has_reader())?
            else {
                break;
            };
            if self.recorder.borrow().has_claims() {
                break;
            }
            if silence > SILENCE && !std::mem::replace(&mut has_said, true) {
                say("waiting for another run to deliver some of the same lines");
            }
            self.flusher.flush_if_due()?;
            std::thread::sleep(pause);
        }
        Ok(())
    }

    /// Asks about the waiting lines, oldest first, as far as the first that must wait on. If there is one,
    /// it gives the time until the next try. With `is_last`, none waits on.
    fn retry(&self, is_last: bool) -> Result<Option<Duration>> {
        let (mut waiting, mut left) = (self.waiting.borrow_mut(), 0);
        while let Some(list) = waiting.lines.pop_front()? {
            let items = list.items();
            let lines = items.as_chunks().0;
            let rest = self.pass_late(lines, is_last)?;
            if rest.len() < lines.len() {
                waiting.last_news = Instant::now();
            }
            if is_last {
                left += rest.len();
            } else if !rest.is_empty() {
                waiting.lines.push_front(List::from_iter(rest.into_iter().flatten()));
                let pause = waiting.last_news.elapsed() / 4;
                let pause = pause.clamp(Duration::from_millis(2), Duration::from_millis(200));
                waiting.next_try = Instant::now() + pause;
                return Ok(Some(pause));
            }
        }
        if left > 0 {
            say(format_args!(
                "warning: {left} lines are left to another run, which has not delivered them yet; if \
                 that run fails, run either again"
            ));
        }
        Ok(None)
    }

    /// Claims lines that have waited, and gives those that another run still holds.
    fn pass_late<'l>(&self, lines: &[[&'l [u8]; 2]], is_last: bool) -> Result<Vec<[&'l [u8]; 2]>> {
        if !self.wait_for_room(lines.iter().map(|[_, record]| record.len()).sum())? {
            return Ok(lines.into());
        }
        let with = |answers: &[Claimed], wanted: &dyn Fn(Claimed) -> bool| -> Vec<[&'l [u8]; 2]> {
            let chosen = lines.iter().zip(answers).filter(|&(_, &answer)| wanted(answer));
            chosen.map(|(&line, _)| line).collect()
        };
        let write = |answers: &[Claimed]| {
            let records = |wanted| Vec::from_iter(with(answers, wanted).iter().map(|line| line[1]));
            let is_dropped = |answer| answer == Claimed::Seen || is_last && answer == Claimed::Held;
            let mut printer = self.printer.borrow_mut();
            printer.late(&records(&|answer| answer == Claimed::New), &records(&is_dropped))?;
            Ok(printer.written)
        };
        let texts = || lines.iter().map(|&[key, _]| key);
        let keys: Vec<_> = texts().map(KeyRef::Bytes).collect();
        let place = || "those that waited for another run".into();
        let answers =
            self.recorder.borrow_mut().claim((Keys::Any(&keys), texts()), place, write)?;
        Ok(with(&answers, &|answer| answer == Claimed::Held))
    }

    /// A later stage of the pipeline may need the state's lock before it reads any more, so a write under
    /// that lock must not block. It answers `false` if a signal came first.
    fn wait_for_room(&self, bytes: usize) -> Result<bool> {
        let keep_waiting = || self.recorder.borrow_mut().tend().map(|_| !interrupt::requested());
        for output in self.printer.borrow_mut().streams() {
            if !output.wait_for_room(bytes, keep_waiting)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn flags(answers: &[Claimed], wanted: Claimed) -> Vec<bool> {
    answers.iter().map(|&answer| answer == wanted).collect()
}

impl Upkeep for Sharing<'_> {
    fn after_batch(&self) {
        self.flusher.note_change();
    }

    fn tend(&self) -> Result<Option<Duration>> {
        let until_due = self.waiting.borrow().next_try.checked_duration_since(Instant::now());
        let until_retry = if until_due.is_some() { until_due } else { self.retry(false)? };
        Ok(self.recorder.borrow_mut().tend()?.into_iter().chain(until_retry).min())
    }

    /// A key must go into the generation of its own record's time.
    fn before_rotation(&self) -> Result<()> {
        self.retry(false)?;
        self.recorder.borrow_mut().wait_for_delivery()
    }
}
