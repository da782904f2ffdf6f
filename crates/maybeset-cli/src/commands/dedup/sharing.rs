//! Printing each new line once among all the runs on a state.
//!
//! A line whose key another run has claimed is neither new nor a repeat yet. It *waits* while the work goes
//! on, and is dropped once that run records the key. If that run ends first, this one prints the line.
//!
//! Records that are rewritten, and those of a shard, cannot come late. Their whole batch waits instead.

use std::cell::RefCell;
use std::fmt;
use std::sync::Once;
use std::time::{Duration, Instant};

use anyhow::Result;
use maybeset::integration::LEASE;
use maybeset::{Claimed, KeyRef, Keys};

use super::printer::{Lines, Printer};
use super::recorder::{Recorder, UNWRITTEN};
use super::spool::{List, Spool};
use super::unseen::Unseen;
use crate::flushing::Flusher;
use crate::input::{Batch, Row, Upkeep};
use crate::interrupt;
use crate::messages::say;
use crate::output::ReaderGone;
use crate::shards::Flags;

/// After this long without any news of its waiting lines, a run says why it has not ended.
const SILENCE: Duration = Duration::from_secs(2);

/// After this long, a run with a reader leaves them to the other run. One program may be reading both, and
/// be waiting for this one to end first. A run that has died is found out sooner.
const PATIENCE: Duration = LEASE.saturating_mul(2);

const WAITING: &str = "waiting for another run to deliver some of the same lines";

/// A batch has waited in vain for keys that another run has claimed.
#[derive(Debug)]
pub struct Contended;

impl fmt::Display for Contended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "another run on this state has some of the same keys and has not delivered them; run this \
             again once it has ended, or use --out-dir, which waits for it",
        )
    }
}

pub struct Sharing<'a> {
    printer: &'a RefCell<Printer>,
    flusher: &'a Flusher<'a>,
    recorder: RefCell<Recorder<'a>>,
    waiting: RefCell<Waiting>,
    /// The lines of the batch in hand.
    lines: RefCell<Lines>,
    /// How long a batch waits, if none of its lines may come late.
    in_order: Option<Duration>,
    /// Which keys were new, if that is wanted.
    new_keys: RefCell<Option<Flags>>,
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
            in_order: None,
            new_keys: None.into(),
        }
    }

    /// Lets no line come late, if the records are `rewritten`.
    pub fn keeping_order_if(self, rewritten: bool) -> Self {
        Self { in_order: rewritten.then_some(PATIENCE), ..self }
    }

    /// Lets no line come late, and notes which keys are new. It fails with [`Contended`] once a batch has waited
    /// for so long.
    pub fn for_a_shard(self, patience: Duration) -> Self {
        Self { in_order: Some(patience), new_keys: Some(Flags::default()).into(), ..self }
    }

    pub fn take_new_keys(&self) -> Option<Flags> {
        self.new_keys.take()
    }

    /// Records every key of a shard whose output is in place.
    pub fn record_all(&self) -> Result<()> {
        self.recorder.borrow_mut().finish(true)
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
        self.recorder.borrow_mut().note_wait_for_input();
        if !self.wait_for_room(batch.bytes_read())? {
            return Ok(false);
        }
        let write =
            |answers: &[Claimed]| self.write(batch, &unseen.spread(batch, answers, Claimed::Seen));
        // A header may come before a window has a time.
        if batch.is_empty() {
            return write(&[]).map(|_| true);
        }
        let answers = unseen.with_keys(batch, |keys| {
            self.recorder.borrow_mut().claim((keys, batch.texts()), || batch.place(0), write)
        })?;
        if answers.contains(&Claimed::Held) {
            let answers = unseen.spread(batch, &answers, Claimed::Seen);
            if let Some(patience) = self.in_order {
                return self.wait_in_place(batch, answers, patience);
            }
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

    /// Writes the new lines of a batch unless it has to wait, and gives the bytes of output so far.
    fn write(&self, batch: &Batch, answers: &[Claimed]) -> Result<u64> {
        if self.in_order.is_some() && answers.contains(&Claimed::Held) {
            return Ok(UNWRITTEN);
        }
        let (mut printer, mut lines) = (self.printer.borrow_mut(), self.lines.borrow_mut());
        let waits: &dyn Fn(usize) -> bool = &|index| answers[index] == Claimed::Held;
        let new = flags(answers, Claimed::New);
        lines.gather(batch, &new, printer.writes_repeats().then_some(waits));
        printer.batch(batch, &lines)?;
        if let Some(new_keys) = &mut *self.new_keys.borrow_mut() {
            new.iter().for_each(|&new| new_keys.push(new));
        }
        Ok(printer.written)
    }

    /// Asks about the keys that others hold until there is none, and then writes the batch. It answers `false` if
    /// a signal came first.
    fn wait_in_place(
        &self,
        batch: &Batch,
        mut answers: Vec<Claimed>,
        patience: Duration,
    ) -> Result<bool> {
        static SAID: Once = Once::new();
        let (started, texts) = (Instant::now(), Vec::from_iter(batch.texts()));
        loop {
            let held =
                Vec::from_iter((0..answers.len()).filter(|&index| answers[index] == Claimed::Held));
            if held.is_empty() || interrupt::requested() {
                return Ok(held.is_empty());
            }
            if started.elapsed() > patience.min(SILENCE) {
                SAID.call_once(|| say(WAITING));
            }
            if started.elapsed() > patience {
                return Err(anyhow::Error::msg(Contended));
            }
            std::thread::sleep(pause_after(started.elapsed()));
            let mut recorder = self.recorder.borrow_mut();
            recorder.tend()?;
            let texts = || held.iter().map(|&index| texts[index]);
            let keys: Vec<_> = texts().map(KeyRef::Bytes).collect();
            recorder.claim(
                (Keys::Any(&keys), texts()),
                || batch.place(0),
                |later| {
                    held.iter().zip(later).for_each(|(&index, &answer)| answers[index] = answer);
                    self.write(batch, &answers)
                },
            )?;
        }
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
                say(WAITING);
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
                let pause = pause_after(waiting.last_news.elapsed());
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

/// The time until the next try, after so long without news.
fn pause_after(silence: Duration) -> Duration {
    (silence / 4).clamp(Duration::from_millis(2), Duration::from_millis(200))
}

fn flags(answers: &[Claimed], wanted: Claimed) -> Vec<bool> {
    answers.iter().map(|&answer| answer == wanted).collect()
}

impl Upkeep for Sharing<'_> {
    fn after_batch(&self) {
        self.flusher.note_change();
    }

    fn tend(&self) -> Result<Option<Duration>> {
        self.recorder.borrow_mut().note_wait_for_input();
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
