//! A filter's name. Only a [`Name`] is ever joined to the folder's path, and none can lead out of it.

use std::fmt;
use std::ops::Deref;

use super::error::{Error, Result};

const MAX_LEN: usize = 128;
const EXTENSION: &str = ".mbs";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(String);

impl Name {
    pub fn new(text: &str) -> Result<Self> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        let fits = (1..=MAX_LEN).contains(&text.len());
        if fits && text.bytes().all(allowed) && !text.starts_with(['.', '-']) {
            return Ok(Self(text.into()));
        }
        Err(Error::invalid(format!(
            "invalid name {text:?}: expected 1 to {MAX_LEN} ASCII letters, digits, `_`, `-` or `.`, \
             the first being neither `-` nor `.`"
        )))
    }

    pub fn of_file(file: &str) -> Option<Self> {
        Self::new(file.strip_suffix(EXTENSION)?).ok()
    }

    pub fn file(&self) -> String {
        format!("{self}{EXTENSION}")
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
