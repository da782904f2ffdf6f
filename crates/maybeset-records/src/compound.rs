//! Several values as one key.

use std::io::Write;

use maybeset::{KeyType, MatchRule};

use crate::advice;
use crate::message::{Message, Result};

/// Appends the key of a record that has these values, and says whether it has one. It has none if all of
/// them are empty.
pub fn append<V: AsRef<[u8]>>(key: &mut Vec<u8>, values: impl Iterator<Item = V> + Clone) -> bool {
    if values.clone().all(|value| value.as_ref().is_empty()) {
        return false;
    }
    // Saved filters depend on this encoding.
    for value in values {
        write!(key, "{}:", value.as_ref().len()).expect("a vector takes any write");
        key.extend(value.as_ref());
        key.push(b',');
    }
    true
}

/// Fails if a filter of this key type and rule would read a compound key as something else.
pub fn check_for(keys: KeyType, rule: MatchRule) -> Result<()> {
    match (keys, rule) {
        (KeyType::Bytes, MatchRule::Exact) => Ok(()),
        _ => Err(Message::new("several fields make a compound key").advise(advice::COMPOUND_KEY)),
    }
}
