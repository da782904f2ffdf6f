//! What is done to keys before a filter is asked about them.

use anyhow::Result;
use maybeset::prelude::*;
use maybeset::{Error, Hasher};

pub(super) struct Hashing {
    /// It also finds the keys that the filter would refuse.
    pub hasher: Option<Hasher>,
    /// The filter must be asked with the keys' text.
    pub as_text: bool,
}

impl Hashing {
    pub fn new(filter: &impl Query, is_lookup: bool) -> Result<Self> {
        let info = filter.info()?;
        if is_lookup && info.match_rule.covers() {
            return Ok(Self { hasher: None, as_text: true });
        }
        match filter.hasher() {
            // A server keeps its hash to itself, and another tool's filter has none of ours.
            Err(Error::Refused { .. } | Error::Unsupported { .. }) => {
                Ok(Self { hasher: info.key_checker()?, as_text: true })
            }
            hasher => Ok(Self { hasher: Some(hasher?), as_text: false }),
        }
    }
}
