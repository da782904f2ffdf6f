//! A first pass over the input, for what must be known before its filter is made. One thread reads and
//! splits while another hashes and counts.

use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::Result;
use maybeset::integration::{MAX_PHRASE_LENGTH, phrase_length};
use maybeset::{Hasher, MatchRule, Options};

use super::{BATCHES, Batch, Input};
use crate::digests::{self, DistinctCounter};

#[derive(Default)]
pub struct Survey {
    /// The keys that are distinct to the filter, if it needs a capacity. A large count may be up to 4%
    /// too high.
    pub distinct: u64,
    /// The words in the longest phrase, if the filter has not been given a phrase length.
    pub longest_phrase: u32,
    /// What the `@@` rules of a blocklist allow.
    pub exceptions: Vec<Vec<u8>>,
}

impl Input<'_> {
    /// Reads the input, if a filter with these options needs anything from it. What cannot be read twice
    /// is first copied to an unnamed file in `folder`.
    pub fn survey(&mut self, folder: &Path, options: &Options) -> Result<Survey> {
        let (mut options, mut survey) = (options.clone(), Survey::default());
        let rule = options.chosen_rule().unwrap_or_default();
        let measures_phrases = rule == MatchRule::Phrase && options.phrase_length.is_none();
        let counts = options.needs_capacity();
        if !counts && !measures_phrases && !matches!(rule, MatchRule::Domain | MatchRule::UrlPrefix)
        {
            return Ok(survey);
        }
        options.match_rule = Some(rule);
        if measures_phrases {
            options.phrase_length = Some(MAX_PHRASE_LENGTH);
        }
        let hasher = digests::hasher_for(&options, Options::DEFAULT_RATE)?;
        let ((sender, batches), (recycle, spares)) = (channel(), channel());
        let counter =
            std::thread::spawn(move || count(counts.then_some(&hasher), batches, &recycle));

        let (mut progress, mut reader) = (self.progress("counting"), self.reader(&options));
        let mut spares = (1..BATCHES).map(|_| Batch::default()).chain(spares);
        let (mut batch, mut summary) = (Batch::default(), reader.summary());
        'sources: for source in &mut self.sources {
            let bytes = source.open_to_replay(folder)?;
            reader.open(source.name(), bytes)?;
            while reader.read(&mut batch)? {
                batch.take_error()?;
                progress.advance(batch.source_bytes);
                summary.add(&mut batch);
                for phrase in batch.texts().take_while(|_| measures_phrases) {
                    let words = phrase_length(phrase, &options)?.min(MAX_PHRASE_LENGTH as usize);
                    survey.longest_phrase = survey.longest_phrase.max(words as u32);
                }
                let _ = sender.send(batch);
                // There is no spare once the counter has failed, and it then gives the error.
                let Some(spare) = spares.next() else { break 'sources };
                batch = spare;
            }
        }
        drop(sender);
        survey.distinct =
            counter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        let exceptions = summary.exceptions().filter(|entry| hasher.hash(entry).is_ok());
        survey.exceptions = exceptions.map(Vec::from).collect();
        Ok(survey)
    }
}

fn count(
    hasher: Option<&Hasher>,
    batches: Receiver<Batch>,
    recycle: &Sender<Batch>,
) -> maybeset::Result<u64> {
    let (mut counter, mut hashed) = (DistinctCounter::default(), Vec::new());
    for batch in batches {
        hashed.clear();
        // A key that the filter refuses is passed over here, and reported by the second pass.
        let mut texts = batch.texts();
        while hasher.is_some_and(|hasher| hasher.hash_into(&mut texts, &mut hashed).is_err()) {}
        drop(texts);
        let _ = recycle.send(batch);
        counter.add(&hashed)?;
    }
    Ok(counter.at_most())
}
