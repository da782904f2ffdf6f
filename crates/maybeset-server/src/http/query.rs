//! The parameters after the `?` of a request.

use std::time::Duration;

use crate::model::{Error, Result};

const DEFAULT_LEASE: Duration = Duration::from_secs(60);
const LONGEST_LEASE: Duration = Duration::from_secs(24 * 3600);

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
    Err(Error::invalid(format!(
        "invalid query: this route takes no query but `{taken}=`, with any `&` as %26"
    )))
}

fn invalid(name: &str, expected: &str) -> Error {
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

    /// A parameter as `parse` reads it, if it was given.
    pub fn parsed<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        if pairs(self.0).all(|pair| pair.0 != name) {
            return Ok(None);
        }
        let text = self.bytes(name).and_then(|bytes| String::from_utf8(bytes).ok());
        text.and_then(|text| parse(&text)).map(Some).ok_or_else(|| invalid(name, expected))
    }

    pub fn required<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T> {
        let missing = || Error::invalid(format!("expected `?{name}=`, with {expected}"));
        self.parsed(name, expected, parse)?.ok_or_else(missing)
    }

    /// The parameter `lease`, in seconds.
    pub fn lease(&self) -> Result<Duration> {
        let parse = |text: &str| {
            let lease = Duration::try_from_secs_f64(text.parse().ok()?).ok();
            lease.filter(|lease| !lease.is_zero() && *lease <= LONGEST_LEASE)
        };
        let expected = "seconds, more than 0 and at most 86400";
        Ok(self.parsed("lease", expected, parse)?.unwrap_or(DEFAULT_LEASE))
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
