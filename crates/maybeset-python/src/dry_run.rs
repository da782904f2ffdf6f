//! The answers that adding a batch would give, without adding it.

use maybeset::prelude::*;
use maybeset::{Error, Handle, HashedTexts, Info, Keys};

pub struct DryRun<'a> {
    filter: &'a Handle,
    info: Info,
    /// The keys of the batch so far, by which their repeats are found. It is made for the first of them.
    earlier: Option<Scalable>,
    expected_keys: usize,
}

impl<'a> DryRun<'a> {
    pub fn new(filter: &'a Handle, info: Info) -> Self {
        Self { filter, info, earlier: None, expected_keys: 0 }
    }

    /// Says that this many more keys are coming.
    pub fn expect(&mut self, keys: usize) {
        self.expected_keys += keys;
    }

    /// Says for each key whether it is in neither the filter nor the batch before it.
    pub fn are_new(&mut self, keys: Keys<'_>) -> Result<Vec<bool>, Error> {
        let mut new = self.are_absent(keys)?;
        let earlier = match &self.earlier {
            Some(earlier) => earlier,
            None => self.earlier.insert(Scalable::from_options(&self.options())?),
        };
        let absent = keys.iter().zip(&new).filter(|(_, new)| **new).map(|(key, _)| key);
        let mut first =
            earlier.insert_many(&Vec::from_iter(absent)).map_err(without_answers)?.into_iter();
        for new in new.iter_mut().filter(|new| **new) {
            *new = first.next() == Some(true);
        }
        Ok(new)
    }

    fn are_absent(&self, keys: Keys<'_>) -> Result<Vec<bool>, Error> {
        let found = if self.info.match_rule == MatchRule::Ngram {
            let mut texts = HashedTexts::default();
            texts.extend(&self.filter.hasher()?, keys.iter())?;
            self.filter.find(Keys::Any(&Vec::from_iter(texts.keys())))?
        } else if self.info.needs_text() && self.info.match_rule != MatchRule::Near {
            let mut entries = Vec::new();
            self.filter.hasher()?.hash_into(keys.iter(), &mut entries)?;
            for entry in &mut entries {
                *entry = entry.alone();
            }
            self.filter.find(Keys::Hashed(&entries))?
        } else {
            self.filter.find(keys)?
        };
        Ok(found.into_iter().map(|found| !found).collect())
    }

    /// A filter that compares keys in the same way, and adds next to nothing to the rate.
    fn options(&self) -> Options {
        let (mut options, rate) = (self.info.options().comparison(), self.info.rate);
        options.keyed = Some(self.info.seed.is_none());
        let least = if self.info.match_rule == MatchRule::Ngram { 1e-12 } else { 1e-15 };
        options.capacity(self.expected_keys.max(1) as u64).rate((rate * 1e-3).clamp(least, 1e-9))
    }
}

/// The answers that an error holds are for the absent keys alone, and so are not the batch's.
fn without_answers(error: Error) -> Error {
    if let Error::Partial { cause, .. } = error { *cause } else { error }
}
