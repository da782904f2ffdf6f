//! A first pass over the input, for what must be known before its filter is made.

use std::path::Path;

use anyhow::Result;
use maybeset::integration::{BANDS, MAX_PHRASE_LENGTH, phrase_length};
use maybeset::{HashedKey, HashedTexts, MatchRule, Options};
use maybeset_records::Hashing;

use super::pipeline::{Next, Pipeline, Plan};
use super::preparing::Preparing;
use super::{Batch, Input};
use crate::digests::{self, DistinctCounter, Sample};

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

/// What one batch adds to the survey.
#[derive(Default)]
struct Findings {
    hashed: Vec<HashedKey>,
    texts: HashedTexts,
    sample: Sample,
    longest_phrase: u32,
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
        let mut counter = DistinctCounter::default();
        let sampler = counter.sampler();
        let work = Preparing::new(|batch: &Batch, findings: &mut Findings| {
            findings.hashed.clear();
            // A key that the filter refuses is passed over here, and reported by the second pass.
            let mut texts = batch.texts();
            if counts && rule.has_features() {
                findings.texts.clear();
                findings.texts.extend(&hasher, &mut texts)?;
                findings.hashed.extend_from_slice(findings.texts.features());
            }
            while counts && hasher.hash_into(&mut texts, &mut findings.hashed).is_err() {}
            findings.sample = sampler.sample(&findings.hashed);
            for phrase in batch.texts().take_while(|_| measures_phrases) {
                let words = phrase_length(phrase, &options)?.min(MAX_PHRASE_LENGTH as usize);
                findings.longest_phrase = findings.longest_phrase.max(words as u32);
            }
            Ok(())
        });

        let mut progress = self.progress("counting");
        let sources = self.sources.iter_mut().map(|source| source.first_of_two_readings(folder));
        let sources = sources.collect::<Result<_>>()?;
        let plan = Plan { sources, ..self.plan(&options, Hashing::None) };
        let mut summary = plan.reader.summary();
        Pipeline::new(plan, &work).run(|jobs| {
            while let Next::Job(job) = jobs.next(None, || false) {
                job.failure.take().map_or(Ok(()), Err)?;
                progress.advance(job.batch.source_bytes);
                if job.has_lines {
                    job.batch.take_error()?;
                    summary.add(&mut job.batch);
                    let findings = job.result.take()?;
                    survey.longest_phrase = survey.longest_phrase.max(findings.longest_phrase);
                    counter.add(&findings.sample)?;
                }
            }
            anyhow::Ok(())
        })?;
        survey.distinct =
            counter.at_most().div_ceil(if rule == MatchRule::Near { BANDS as u64 } else { 1 });
        let exceptions = summary.exceptions().filter(|entry| hasher.hash(entry).is_ok());
        survey.exceptions = exceptions.map(Vec::from).collect();
        Ok(survey)
    }
}
