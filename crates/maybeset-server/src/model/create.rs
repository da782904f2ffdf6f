//! Creating a filter with the server's defaults, or checking that the one that exists will do.

use maybeset::prelude::*;
use maybeset::{Code, Key, Plan};

use super::error::{Error, Result};
use super::folder::Folder;
use super::name::Name;

/// Says whether the filter is new. Only a static one takes `entries`, and they imply that kind.
pub fn create<K: Key>(
    folder: &Folder,
    name: &Name,
    mut given: Options,
    entries: Option<Vec<K>>,
) -> Result<bool> {
    if entries.is_some() && *given.kind.get_or_insert(Kind::Static) != Kind::Static {
        return Err(Error::invalid("only a static filter takes entries; to others, add the keys"));
    }
    given.validate()?;
    let (mut options, entries) = (given.clone(), entries.unwrap_or_default());
    if given.kind.is_none() && given.capacity.is_none() {
        options = options.or_growing();
    }
    if given.keyed.is_none() && given.seed.is_none() {
        options = options.keyed();
    }
    let new = folder.create(name, || {
        if options.kind != Some(Kind::Static) {
            let reservation = folder.reserve(name, Plan::new(&options)?.bytes)?;
            return Ok((Filter::from_options(&options)?, reservation));
        }
        let filter = Filter::Static(Static::from_options(&entries, &options)?);
        let reservation = folder.reserve(name, filter.info()?.bytes)?;
        Ok((filter, reservation))
    })?;
    if new {
        return Ok(true);
    }
    let existing = &folder.open(name)?.file;
    existing.expect(&given)?;
    let index = existing.contains_many(&entries)?.iter().position(|found| !found);
    if index.is_some() {
        let message =
            "the filter exists and lacks some of these entries; to replace it, upload a snapshot";
        return Err(Error { index, ..Error::new(Code::Mismatch, message) });
    }
    Ok(false)
}
