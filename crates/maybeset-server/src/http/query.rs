//! The parameters after the `?` of a request.

use std::fmt::Display;

use crate::model::{Error, Result};

/// A query in which each parameter is one that its route takes, and comes once.
pub struct Query<'a>(&'a str);

fn pairs(query: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let pairs = query.split('&').filter(move |_| !query.is_empty());
    pairs.map(|pair| pair.split_once('=').map_or((pair, None), |(name, value)| (name, Some(value))))
}

/// Refuses any parameter but those `taken`: `add?key=a` must not seem to succeed.
pub fn check(query: &str, taken: &[&str]) -> Result<()> {
    let is_fine = |(index, (name, _))| {
        taken.contains(&name) && pairs(query).take(index).all(|(earlier, _)| earlier != name)
    };
    if pairs(query).enumerate().all(is_fine) {
        return Ok(());
    }
    if taken.is_empty() {
        return Err(Error::invalid("this route takes no query; keys and options go in the body"));
    }
    let taken = taken.join("=`, `");
    Err(Error::invalid(format!("invalid query: expected only `{taken}=`, with any `&` as %26")))
}

pub fn invalid(name: &str, expected: impl Display) -> Error {
    Error::invalid(format!("invalid {name}: expected {expected}"))
}

impl<'a> Query<'a> {
    pub fn new(query: Option<&'a str>) -> Self {
        Self(query.unwrap_or_default())
    }

    /// The bytes of a parameter, decoded as a form's are.
    pub fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        let value = pairs(self.0).find(|pair| pair.0 == name)?.1?;
        Some(percent_encoding::percent_decode_str(&value.replace('+', " ")).collect())
    }

    /// Whether the query has `name`, `name=` or `name=true`.
    pub fn flag(&self, name: &str) -> Result<bool> {
        match pairs(self.0).find(|pair| pair.0 == name).map(|pair| pair.1) {
            Some(None | Some("" | "true")) => Ok(true),
            Some(Some("false")) | None => Ok(false),
            Some(_) => Err(invalid(name, "true or false")),
        }
    }
}
