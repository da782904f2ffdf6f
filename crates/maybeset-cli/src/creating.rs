//! The flags that describe a new filter.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use maybeset::prelude::*;
use maybeset::{Handle, WhenFull};

use crate::input::Timing;
use crate::option_flags::OptionFlags;
use crate::overlap::FileId;
use crate::{stored, values};

#[derive(clap::Args)]
#[command(next_help_heading = "When creating a filter")]
pub struct Creating {
    #[command(flatten)]
    flags: OptionFlags,

    /// Take every setting from this filter, its secret included
    #[arg(long, value_name = "FILTER")]
    like: Option<PathBuf>,
}

impl Creating {
    /// The options that were given, checked before any input is read.
    pub fn options(&self) -> Result<Options> {
        self.flags.0.validate()?;
        Ok(self.flags.0.clone())
    }

    /// The options for another tool's filter. They are not checked, as it has limits of its own.
    pub fn foreign_options(&self) -> Result<Options> {
        ensure!(self.like.is_none(), "--like cannot make a filter in another tool's format");
        Ok(self.flags.0.clone())
    }

    /// The options for a command that takes `--time`.
    pub fn timed_options(&self, timing: &Timing) -> Result<Options> {
        let options = self.options()?;
        let is_timed = timing.time.is_some() && options.window.is_some();
        Ok(if is_timed { options.caller_time() } else { options })
    }

    pub fn model_id(&self) -> Option<FileId> {
        self.like.as_deref().and_then(FileId::at)
    }

    /// The filter that `--like` names, if it agrees with the `options` that the other flags gave.
    pub fn model(&self, options: &Options) -> Result<Option<Handle>> {
        let Some(path) = &self.like else { return Ok(None) };
        let model = stored::open_whole(path)?;
        ensure!(
            options.headroom.is_none() || options.capacity.is_some(),
            "--like takes its capacity from {}, so --headroom cannot change it",
            path.display()
        );
        let mut options = options.clone();
        options.when_full = None;
        expect(&model, &options).with_context(|| path.display().to_string())?;
        Ok(Some(model))
    }

    /// Refuses an existing filter that `--like` and the other flags' `options` would not have made.
    pub fn expect(&self, filter: &Handle, options: &Options) -> Result<()> {
        expect(filter, options)?;
        let Some(model) = self.model(options)? else { return Ok(()) };
        let mut options = model.info()?.options();
        (options.shards, options.when_full) = (None, None);
        filter.expect(&options)?;
        // An HTTP server gives its hash away only with a copy of the filter.
        let hasher = filter.hasher().or_else(|_| filter.empty_like()?.hasher())?;
        ensure!(hasher == model.hasher()?, "its secret differs from that of the --like filter");
        Ok(())
    }
}

/// The flag that changes what an existing filter does once it is full.
#[derive(clap::Args)]
pub struct Filling {
    /// What the filter is to do from now on past its capacity: add layers, refuse new keys, or take them
    /// at a rising rate
    #[arg(long, ignore_case = true, value_parser = values::choice(WhenFull::ALL, WhenFull::name))]
    pub when_full: Option<WhenFull>,
}

/// Refuses options that cannot make a new filter, in the command's own terms.
pub fn expect_complete(options: &Options) -> Result<()> {
    ensure!(
        options.kind != Some(Kind::Window) || options.window.is_some(),
        "a window filter needs a length; give one, such as --window 10m"
    );
    Ok(())
}

/// Compares a filter with the options. The crate's "caller" is `--time` here.
fn expect(filter: &Handle, options: &Options) -> Result<()> {
    let info = filter.info()?;
    if options.window.is_some() && info.window.is_some() {
        let (is_timed, asks_time) = (info.max_jump.is_some(), options.caller_time.is_some());
        ensure!(
            asks_time || !is_timed,
            "this window takes its time from the records; give --time FIELD"
        );
        ensure!(is_timed || !asks_time, "this window follows the clock, so it cannot take --time");
    }
    Ok(options.expect(&info)?)
}
