//! What is said on standard error: messages, and warnings about a filter.

use std::fmt::Display;
use std::io::{Write, stderr};
use std::path::Path;
use std::sync::Once;

use anyhow::Result;
use maybeset::prelude::*;

use crate::overlap::{self, FileId};
use crate::progress;
use crate::values::brief;

/// Prints a line above any bar. If standard error is gone, there is nowhere left to say so.
pub fn say(message: impl Display) {
    let line = format!("maybeset: {message}\n");
    progress::without_bar(|| _ = stderr().write_all(line.as_bytes()));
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
            Kind::Counting | Kind::Cuckoo => "remove some keys",
            _ => "with --kind scalable",
        };
        say(format_args!(
            "warning: the filter {count} past its capacity of {}: {rate}; build it again with a \
             larger --capacity, or {or}",
            info.capacity
        ));
        Ok(())
    }
}
