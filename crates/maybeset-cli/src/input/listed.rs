//! The lists that a flag names beside the input: that of `--confirm`, and those of `--allow`.

use std::ops::ControlFlow;

use anyhow::Result;
use maybeset::integration::MAX_PHRASE_LENGTH;
use maybeset::prelude::*;
use maybeset::{Handle, Keys};
use maybeset_records::{Mark, TRIAL_BYTES, find_reading};

use super::preparing::Preparing;
use super::{Batch, Input, Reading};

/// Whether the filter holds these very entries, whatever else covers them and whatever it allows.
pub fn has_entries(filter: &Handle, entries: &[&[u8]]) -> maybeset::Result<Vec<bool>> {
    let mut hashed = Vec::new();
    filter.hasher()?.hash_into(entries, &mut hashed)?;
    hashed.iter_mut().for_each(|entry| *entry = entry.alone());
    filter.find(Keys::Hashed(&hashed))
}

impl Input<'_> {
    /// Reads the sources in the way that gives the entries of `filter`, which was built from it.
    pub fn read_like_that_of(mut self, filter: &Handle, other: &Reading) -> Result<Self> {
        let (options, name) = (filter.info()?.options(), self.sources[0].name().to_owned());
        let whole = self.sources[0].is_named_file().then(|| self.sources[0].open_regular());
        let whole = whole.transpose()?.flatten();
        let start = self.sources[0].start(TRIAL_BYTES)?;
        let whole = whole.filter(|_| Mark::of(start) == Some(Mark::PARQUET));
        let is_parquet = whole.is_some();
        let has = |entry: &[u8]| Some(has_entries(filter, &[entry]).ok()?[0]);
        self.options = find_reading((&name, start, whole), &other.options(), &options, has);
        if is_parquet {
            self.sources[0] = self.sources[0].afresh();
        }
        Ok(self)
    }

    /// All that a list names, as an entry or as an exception, under the match rule of these options.
    pub fn allowed_entries(self, filter: &Options) -> Result<Vec<Vec<u8>>> {
        let mut options = filter.comparison().capacity(1);
        options.phrase_length = options.phrase_length.map(|_| MAX_PHRASE_LENGTH);
        let mut entries = Vec::new();
        let (model, no_work) =
            (Bloom::from_options(&options)?, Preparing::new(|_: &Batch, _: &mut ()| Ok(())));
        let summary = self.keeping_exceptions().deliver(&model, &no_work, |batch, _| {
            entries.extend(batch.texts().map(Vec::from));
            Ok(ControlFlow::Continue(()))
        })?;
        entries.extend(summary.exceptions().map(Vec::from));
        Ok(entries)
    }
}
