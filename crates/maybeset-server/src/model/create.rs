//! Creating a filter with the server's defaults, or checking that the one that exists will do.

use maybeset::integration::{Notes, Replace};
use maybeset::prelude::*;
use maybeset::{Code, Handle, Key, Plan};
use serde_json::json;

use super::catalog::Catalog;
use super::error::{Error, Result};
use super::name::Name;
use crate::log;

/// Says whether something was made, or else found the name taken.
fn unless_taken<T>(made: Result<T>) -> Result<bool> {
    match made {
        Err(error) if error.code == Code::Exists => Ok(false),
        made => made.map(|_| true),
    }
}

impl Catalog {
    /// Makes an empty filter unless the name is taken, and says whether it did.
    pub fn create_new(&self, name: &Name, options: &Options, notes: Notes) -> Result<bool> {
        // Test before the lock so that the usual case never waits, and again once it is held.
        if self.exists(name)? {
            return Ok(false);
        }
        let _creating = self.lock_creating(name);
        if self.storage.exists(name)? {
            return Ok(false);
        }
        // A handle on an earlier filter of this name knows that one's notes.
        self.open.remove(name);
        let _reservation = self.reserve(name, Plan::new(options)?.bytes)?;
        let new = unless_taken(self.storage.create(name, options, notes))?;
        if new {
            log::info("created", json!({"filter": **name}));
        }
        Ok(new)
    }

    /// Says whether the filter is new. Only a static one takes `entries`, and they imply that kind.
    pub fn create<K: Key>(
        &self,
        name: &Name,
        mut given: Options,
        entries: Option<Vec<K>>,
    ) -> Result<bool> {
        if entries.is_some() && *given.kind.get_or_insert(Kind::Static) != Kind::Static {
            return Err(Error::invalid(
                "only a static filter takes entries; to others, add the keys",
            ));
        }
        given.validate()?;
        let (mut options, entries) = (given.clone(), entries.unwrap_or_default());
        if given.kind.is_none() && given.capacity.is_none() {
            options = options.or_growing();
        }
        if given.keyed.is_none() && given.seed.is_none() {
            options = options.keyed();
        }
        let new = match options.kind {
            Some(Kind::Static) if self.exists(name)? => false,
            Some(Kind::Static) => {
                let filter = Handle::new(Filter::Static(Static::from_options(&entries, &options)?));
                unless_taken(self.put(name, &filter, Replace::Nothing))?
            }
            _ => self.create_new(name, &options, Notes::default())?,
        };
        if new {
            return Ok(true);
        }
        let existing = &self.open(name)?.handle;
        existing.expect(&given)?;
        let index = existing.contains_many(&entries)?.iter().position(|found| !found);
        if index.is_some() {
            let message = "the filter exists and lacks some of these entries; to replace it, upload a snapshot";
            return Err(Error { index, ..Error::new(Code::Mismatch, message) });
        }
        Ok(false)
    }
}
