//! Everything that goes to standard error: messages, warnings about a filter, and the progress bar.

use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr};
use std::path::Path;
use std::sync::{LazyLock, Once};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use maybeset::prelude::*;

use crate::overlap::{self, FileId};
use crate::values::brief;

/// Work that is over sooner than this shows no bar.
const PATIENCE: Duration = Duration::from_millis(500);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Prints a line above any bar. If standard error is gone, there is nowhere left to say so.
pub fn say(message: impl Display) {
    let line = format!("maybeset: {message}\n");
    let _ = BARS.suspend(|| stderr().write_all(line.as_bytes()));
}

/// Opens a filter for a command that prints what it finds there, with any warnings that it calls for.
pub fn open_for_reading(path: &Path) -> Result<FilterFile> {
    let output = ("standard output", FileId::of_standard_output());
    overlap::refuse(&[("the filter", FileId::at(path)), output])?;
    let file = FilterFile::open_read_only(path)?;
    warn_of_lost_writes(&file, path)?;
    Ok(file)
}

/// Gives any warnings about a file that is open for writing.
pub fn watch(file: FilterFile) -> Result<FilterFile> {
    warn_of_lost_writes(&file, file.path())?;
    Ok(file)
}

/// Writers take turns by batch, so only the first wait is worth a line.
pub fn waiting(path: &Path) {
    static ONCE: Once = Once::new();
    let name = path.display();
    ONCE.call_once(|| say(format_args!("{name}: in use by another process; waiting for a turn")));
}

pub fn warn_of_lost_writes(filter: &impl Query, path: &Path) -> Result<()> {
    if filter.info()?.may_have_lost_writes {
        say(format_args!(
            "warning: {}: keys may be missing, as a machine stopped (or the file was copied) before \
             a flush; add the recent keys again, then run `maybeset verify --accept-loss`",
            path.display()
        ));
    }
    Ok(())
}

/// Warns that a filter is past its capacity: when that is first seen, and with its final rate.
#[derive(Default)]
pub struct Overfull {
    warned: bool,
}

impl Overfull {
    /// For work that may never end, such as following a log.
    pub fn warn_once(&mut self, filter: &impl Query) -> Result<()> {
        if !self.warned && filter.info()?.overfull {
            self.warned = true;
            let capacity = filter.info()?.capacity;
            say(format_args!("warning: the filter is past its capacity of {capacity} keys"));
        }
        Ok(())
    }

    pub fn report(filter: &impl Query) -> Result<()> {
        let info = filter.info()?;
        if info.overfull {
            let estimate = filter.quick_estimate()?;
            // Once nearly every key is a false positive, the filter cannot tell how many it was given.
            let about = if estimate.rate < 0.9 { "about" } else { "at least" };
            say(format_args!(
                "warning: the filter holds {about} {:.0} keys, past its capacity of {}: its rate is \
                 {}, not {}; build it again with a larger --capacity, or with --kind scalable",
                estimate.keys,
                info.capacity,
                brief(estimate.rate),
                brief(info.rate)
            ));
        }
        Ok(())
    }
}

/// A bar of bytes, drawn if standard error is a terminal and the work takes a while.
pub struct Progress {
    bar: ProgressBar,
    show_at: Option<Instant>,
}

impl Progress {
    pub fn new(label: &'static str, total: Option<u64>) -> Self {
        let template = match total {
            Some(_) => "{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}, {eta} left",
            None => "{msg} {spinner} {bytes} {bytes_per_sec}, {elapsed}",
        };
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        let bar = ProgressBar::hidden().with_style(style).with_message(label);
        total.into_iter().for_each(|total| bar.set_length(total));
        Self { bar, show_at: stderr().is_terminal().then(|| Instant::now() + PATIENCE) }
    }

    /// For when the terminal is showing data, or taking it.
    pub fn hide(&mut self) {
        self.show_at = None;
    }

    pub fn advance(&mut self, bytes: u64) {
        if self.show_at.take_if(|time| *time <= Instant::now()).is_some() {
            BARS.add(self.bar.clone());
        }
        self.bar.inc(bytes);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
