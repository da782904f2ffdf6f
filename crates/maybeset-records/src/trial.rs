//! Finding out how a list was read, by trying its start against the filter that was built from it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Cursor, Seek};
use std::sync::Arc;

use maybeset::Options;

use crate::batch::Batch;
use crate::fields::paths_in;
use crate::options::{BadRecords, Format, Purpose, ReadOptions};
use crate::reader::Reader;

/// The bytes of a list that [`find_reading`] needs. They hold a whole block of any compression.
pub const TRIAL_BYTES: usize = 1 << 20;

const TRIAL_KEYS: usize = 1000;
const MAX_COLUMNS: usize = 200;

/// Chooses the options under which a list gives the keys that its filter has: as lines, with the options
/// of the `other` input, or from any one field. Under those, a bad record is skipped.
///
/// `start` is the first [`TRIAL_BYTES`] of the list. Parquet cannot be read by its start, and needs the `whole`
/// file. `has` says whether the filter has an entry, or `None` if it would refuse it.
pub fn find_reading(
    (name, start, whole): (&str, &[u8], Option<File>),
    other: &ReadOptions,
    filter: &Options,
    has: impl Fn(&[u8]) -> Option<bool>,
) -> ReadOptions {
    let plain = ReadOptions { bad_records: BadRecords::Skip, ..ReadOptions::default() };
    let trial = Trial { name, start: start.into(), whole, filter };
    let score = |keys: &[Vec<u8>]| {
        let distinct: HashSet<_> = keys.iter().collect();
        let answers: Vec<bool> = distinct.into_iter().filter_map(|key| has(key)).collect();
        let found = answers.iter().filter(|&&found| found).count();
        (found, answers.len() - found)
    };
    if matches!(score(&trial.keys(&plain)), (1.., 0)) {
        return plain;
    }
    let lines = ReadOptions { format: Some(Format::Lines), ..plain.clone() };
    let mut choices = vec![plain.clone(), lines];
    choices.push(ReadOptions { time: None, bad_records: BadRecords::Skip, ..other.clone() });
    let field =
        |field: String, header| ReadOptions { fields: vec![field], header, ..plain.clone() };
    let records = trial.keys(&plain);
    let paths = records.first().map(|record| paths_in(record)).unwrap_or_default();
    if paths.is_empty() {
        let column = |number: usize, header| field(number.to_string(), Some(header));
        let exists = |&number: &usize| !trial.keys(&column(number, false)).is_empty();
        let numbers = (1..=MAX_COLUMNS).take_while(exists);
        choices.extend(numbers.flat_map(|number| [column(number, false), column(number, true)]));
    }
    choices.extend(paths.into_iter().map(|path| field(path, None)));
    let margin = |options: &ReadOptions| {
        let (found, missing) = score(&trial.keys(options));
        found.saturating_sub(missing)
    };
    // Of equally good choices the last is taken, so the plainest goes last.
    choices.into_iter().rev().max_by_key(margin).unwrap_or(plain)
}

struct Trial<'a> {
    name: &'a str,
    start: Arc<[u8]>,
    whole: Option<File>,
    filter: &'a Options,
}

impl Trial<'_> {
    /// The first keys, up to any error.
    fn keys(&self, options: &ReadOptions) -> Vec<Vec<u8>> {
        let mut reader = Reader::new(options.clone(), Purpose::List, self.filter);
        let (mut batch, mut keys) = (Batch::default(), Vec::new());
        let mut goes_on = match self.whole.as_ref() {
            Some(mut file) => (file.rewind().and_then(|()| file.try_clone()))
                .is_ok_and(|file| reader.open_file(self.name, file).is_ok()),
            None => reader.open(self.name, Cursor::new(self.start.clone())).is_ok(),
        };
        reader.limit_batches(64 << 10);
        while goes_on && keys.len() < TRIAL_KEYS && reader.read(&mut batch).is_ok_and(|more| more) {
            keys.extend(batch.texts().take(TRIAL_KEYS - keys.len()).map(Vec::from));
            goes_on = batch.take_error().is_ok();
        }
        // The last may have been cut short.
        if self.whole.is_none() && self.start.len() == TRIAL_BYTES && keys.len() < TRIAL_KEYS {
            keys.pop();
        }
        keys
    }
}
