//! What is said on standard error: messages, and warnings about a filter.

use std::fmt::Display;
use std::io::{Write, stderr};
use std::path::Path;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use maybeset::Info;
use maybeset::integration::Backend;
use maybeset::prelude::*;
use maybeset_client::{ValkeyFilter, without_password};

use crate::progress;
use crate::values::brief;

/// How far the clocks of two machines may differ without a warning.
const CLOCK_SLACK: Duration = Duration::from_secs(60);

/// Prints a line above any bar. If standard error is gone, there is nowhere left to say so.
pub fn say(message: impl Display) {
    let line = format!("maybeset: {message}\n");
    progress::without_bar(|| _ = stderr().write_all(line.as_bytes()));
}

/// Says what needed the memory that was refused, where a lower capacity would be no remedy.
pub fn or_short_of_memory<T>(result: maybeset::Result<T>, need: &str) -> Result<T> {
    result.map_err(|error| match error {
        maybeset::Error::OutOfMemory { .. } => anyhow::anyhow!("not enough memory for {need}"),
        error => error.into(),
    })
}

/// Writers take turns by batch, so only the first wait is worth a line.
pub fn waiting(path: &Path) {
    static ONCE: Once = Once::new();
    let name = path.display();
    ONCE.call_once(|| say(format_args!("{name}: in use by another process; waiting for a turn")));
}

/// Warns of lost writes, and of a window that has stopped forgetting.
pub fn warn_of_state(filter: &impl Query, path: &Path) -> Result<()> {
    let info = filter.info()?;
    if let (Some(window), Some(time), None) = (info.window, info.time, info.max_jump)
        && time > SystemTime::now() + (window / 4).max(CLOCK_SLACK)
    {
        say(format_args!(
            "warning: {}: the window's time, {}, is ahead of the clock, so nothing expires until \
             then; if a clock was wrong, make a new filter",
            path.display(),
            humantime::format_rfc3339_seconds(time)
        ));
    }
    if info.may_have_lost_writes {
        warn_of_lost_writes(path);
    }
    Ok(())
}

static HAS_WARNED_OF_LOST_WRITES: AtomicBool = AtomicBool::new(false);

fn warn_of_lost_writes(path: &Path) {
    HAS_WARNED_OF_LOST_WRITES.store(true, Relaxed);
    say(format_args!(
        "warning: {}: keys may be missing, as a server restarted or failed over, or a machine stopped, a \
         disk failed or the file was copied before a flush; add the recent keys again, then run \
         `maybeset verify --accept-lost-writes`",
        path.display()
    ));
}

/// Warns if a server has restarted or failed over since the filter was opened.
pub fn warn_of_new_loss(filter: &impl Query) {
    let backend = filter.backend();
    if backend.has_seen_lost_writes() && !HAS_WARNED_OF_LOST_WRITES.load(Relaxed) {
        warn_of_lost_writes(backend.name());
    }
}

/// A server can lose a filter whole, so a run that starts afresh there says so.
pub fn note_new_state(path: &Path) {
    if path.to_str().is_some_and(ValkeyFilter::is_locator) {
        let name = without_password(&path.to_string_lossy());
        say(format_args!("{name}: there was no such filter, so this run has made a new one"));
    }
}

/// Warns that a filter is past its capacity: when that is first seen, and with its final rate.
#[derive(Default)]
pub struct Overfull {
    /// It has warned, or the filter grows.
    settled: bool,
    not_before: Option<Instant>,
}

impl Overfull {
    /// For work that may never end, such as following a log.
    pub fn warn_once(&mut self, filter: &impl Query) -> Result<()> {
        let started = Instant::now();
        if self.settled || self.not_before.is_some_and(|time| started < time) {
            return Ok(());
        }
        let Info { overfull, capacity, kind, shards, layers, .. } = filter.info()?;
        self.settled = overfull || kind.grows() || layers > 1;
        // On Valkey `info` asks every shard, so it is given at most a twentieth of the time.
        self.not_before = shards.map(|_| started + 20 * started.elapsed());
        if overfull {
            say(format_args!("warning: the filter is past its capacity of {capacity} keys"));
        }
        Ok(())
    }

    pub fn report(filter: &impl Query) -> Result<()> {
        warn_of_new_loss(filter);
        let info = filter.info()?;
        if !info.overfull {
            return Ok(());
        }
        // In a tiny filter, or one just past its capacity, either estimate may fall short of the
        // setting that it is said to exceed. It is then left out.
        let estimate = filter.quick_estimate()?;
        let count = if estimate.keys.round() > info.capacity as f64 {
            // Once nearly every key is a false positive, the filter cannot tell how many it was given.
            let about = if estimate.rate < 0.9 { "about" } else { "at least" };
            format!("holds {about} {:.0} keys,", estimate.keys)
        } else {
            "is".into()
        };
        let (rate, promised) = (brief(estimate.rate), brief(info.rate));
        let rate = if estimate.rate > info.rate && rate != promised {
            format!("its rate is {rate}, not {promised}")
        } else {
            format!("its rate of {:?} is no longer promised", info.rate)
        };
        let or = match info.kind {
            _ if info.foreign_format.is_some() => "",
            kind if kind.removes() => ", or remove some keys",
            _ => ", or with --kind scalable",
        };
        say(format_args!(
            "warning: the filter {count} past its capacity of {}: {rate}; build it again with a \
             larger --capacity{or}",
            info.capacity
        ));
        Ok(())
    }
}
