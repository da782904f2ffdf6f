//! A first pass over the input, to size a filter. One thread reads and splits while another hashes
//! and counts.

use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::Result;
use maybeset::{Hasher, MatchRule, Options};

use super::{BATCHES, Batch, Input};
use crate::digests::{self, DistinctCounter};

impl Input<'_> {
    /// Counts the keys that are distinct to a filter with these options. A large count may be up to 4%
    /// too high. What cannot be read twice is first copied to an unnamed file in `folder`.
    pub fn count_distinct(&mut self, folder: &Path, options: &Options) -> Result<u64> {
        let hasher = digests::hasher_for(options, Options::DEFAULT_RATE)?;
        let ((sender, batches), (recycle, spares)) = (channel(), channel());
        let counter = std::thread::spawn(move || count(&hasher, batches, &recycle));
        self.send_batches(folder, options.chosen_rule().unwrap_or_default(), sender, &spares)?;
        Ok(counter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
    }

    fn send_batches(
        &mut self,
        folder: &Path,
        rule: MatchRule,
        sender: Sender<Batch>,
        spares: &Receiver<Batch>,
    ) -> Result<()> {
        let (mut progress, mut reader) = (self.progress("counting"), self.reader(rule));
        let mut spares = (1..BATCHES).map(|_| Batch::default()).chain(spares);
        let mut batch = Batch::default();
        for source in &mut self.sources {
            let bytes = source.open_to_replay(folder)?;
            reader.open(source.name(), bytes)?;
            while reader.read(&mut batch)? {
                batch.take_error()?;
                progress.advance(batch.source_bytes);
                let _ = sender.send(batch);
                // There is no spare once the counter has failed, and it then gives the error.
                let Some(spare) = spares.next() else { return Ok(()) };
                batch = spare;
            }
        }
        Ok(())
    }
}

fn count(
    hasher: &Hasher,
    batches: Receiver<Batch>,
    recycle: &Sender<Batch>,
) -> maybeset::Result<u64> {
    let (mut counter, mut hashed) = (DistinctCounter::default(), Vec::new());
    for batch in batches {
        hashed.clear();
        // A key that the filter refuses is passed over here, and reported by the second pass.
        let mut texts = batch.texts();
        while hasher.hash_into(&mut texts, &mut hashed).is_err() {}
        drop(texts);
        let _ = recycle.send(batch);
        counter.add(&hashed)?;
    }
    Ok(counter.at_most())
}
