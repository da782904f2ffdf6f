//! A filter's name. Only a [`Name`] is ever joined to the folder's path, and none can lead out of it.
//!
//! A Redis client may call a filter by any bytes, in any of 16 databases. A name is those bytes with `%XX` for each
//! that is not plain, and then `+N` for a database other than 0. So it can go into a path, a URL or a metric as it is.

use std::fmt::{self, Write};
use std::ops::Deref;
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::error::{Error, Result};

/// The most bytes in a Redis client's key, and in a plain name.
const LONGEST_KEY: usize = 1024;
const LONGEST_PLAIN: usize = 128;

pub const DATABASES: u8 = 16;

/// Stands for the empty key.
const EMPTY: &str = "%00%";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<str>);

fn is_plain_at(index: usize, byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_:".contains(&byte) || index > 0 && b".-".contains(&byte)
}

impl Name {
    /// Reads what a name prints as. Any byte may be escaped.
    pub fn new(text: &str) -> Result<Self> {
        let (escaped, database) = match text.split_once('+') {
            Some((escaped, number)) => (escaped, number.parse().ok().filter(|&number| number > 0)),
            None => (text, Some(0)),
        };
        let is_escape = |rest: &str| {
            rest.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
        };
        let is_valid = !escaped.is_empty()
            && escaped.bytes().enumerate().all(|(at, byte)| byte == b'%' || is_plain_at(at, byte))
            && escaped.split('%').skip(1).all(is_escape);
        match database.filter(|&database| database < DATABASES) {
            Some(database) if escaped == EMPTY => Self::of_key(database, b""),
            Some(database) if is_valid => {
                Self::of_key(database, &Vec::from_iter(percent_decode_str(escaped)))
            }
            _ => Err(Self::not_plain(text)),
        }
    }

    /// The name of a Redis client's key.
    pub fn of_key(database: u8, key: &[u8]) -> Result<Self> {
        if key.len() > LONGEST_KEY {
            let len = key.len();
            return Err(Error::invalid(format!(
                "invalid name: it has {len} bytes, and may have {LONGEST_KEY}"
            )));
        }
        let mut text = String::with_capacity(key.len() + 4);
        for (index, &byte) in key.iter().enumerate() {
            match is_plain_at(index, byte) {
                true => text.push(byte.into()),
                // Writing to memory cannot fail.
                false => _ = write!(text, "%{byte:02X}"),
            }
        }
        if key.is_empty() {
            text.push_str(EMPTY);
        }
        if database > 0 {
            let _ = write!(text, "+{database}");
        }
        Ok(Self(text.into()))
    }

    /// The name without its database.
    pub fn stem(&self) -> &str {
        self.0.split_once('+').map_or(self, |(stem, _)| stem)
    }

    pub fn database(&self) -> u8 {
        self.0.split_once('+').and_then(|(_, number)| number.parse().ok()).unwrap_or(0)
    }

    /// The key by which a Redis client calls it.
    pub fn key(&self) -> Vec<u8> {
        if self.stem() == EMPTY { Vec::new() } else { percent_decode_str(self.stem()).collect() }
    }

    /// Whether it is short, and needs no escape. Only a Redis client can make a filter with any other name.
    pub fn is_plain(&self) -> bool {
        self.len() <= LONGEST_PLAIN && !self.contains(['%', '+'])
    }

    pub fn not_plain(text: &str) -> Error {
        Error::invalid(format!(
            "invalid name {text:?}: expected 1 to {LONGEST_PLAIN} ASCII letters, digits, `_`, `:`, `-` or \
             `.`, the first being neither `-` nor `.`"
        ))
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_key_has_a_name_of_its_own_that_reads_back() {
        let alphabet = b"a0.-/%+:\0\xff";
        let mut keys = vec![Vec::new()];
        for index in 0.. {
            if keys[index].len() == 4 {
                break;
            }
            keys.extend(alphabet.map(|byte| [&keys[index][..], &[byte]].concat()));
        }
        let mut names = HashSet::new();
        for (key, database) in keys.iter().flat_map(|key| [(key, 0), (key, 15)]) {
            let name = Name::of_key(database, key).unwrap();
            assert!(!name.starts_with(['.', '-']) && !name.contains('/'), "{name}");
            assert_eq!((name.key(), name.database()), (key.clone(), database));
            assert_eq!(Name::new(&name).unwrap(), name);
            assert!(names.insert(name));
        }
    }
}
