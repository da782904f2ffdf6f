//! `If-Match` and `If-None-Match`, by which a client changes only the filter that it has seen.

use axum::http::header::{IF_MATCH, IF_NONE_MATCH};
use axum::http::{HeaderMap, HeaderValue};
use maybeset::integration::Replace;

use crate::model::{Error, Result};

pub fn has_condition(headers: &HeaderMap) -> bool {
    headers.contains_key(IF_MATCH) || headers.contains_key(IF_NONE_MATCH)
}

/// Whether an `If-None-Match` header names this version.
pub fn has_version(tags: &HeaderValue, version: &str) -> bool {
    let mut tags = tags.to_str().unwrap_or_default().split(',').map(str::trim);
    tags.any(|tag| tag == "*" || version == tag.trim_start_matches("W/").trim_matches('"'))
}

fn version_in(tag: &HeaderValue) -> Result<u64> {
    match tag.to_str() {
        // A weak tag, or one that this server never gave, matches no version.
        Ok(tag) if tag != "*" && !tag.contains(',') => {
            u64::from_str_radix(tag.trim_matches('"'), 16).map_err(|_| Error::other_version())
        }
        _ => Err(Error::invalid("invalid If-Match: expected one version")),
    }
}

/// The version that the filter must have, if it is to be deleted or cleared.
pub fn expected_version(headers: &HeaderMap) -> Result<Option<u64>> {
    if headers.contains_key(IF_NONE_MATCH) {
        return Err(Error::invalid("this route takes If-Match, and no If-None-Match"));
    }
    headers.get(IF_MATCH).filter(|tag| *tag != "*").map(version_in).transpose()
}

/// What an upload may replace.
pub fn replaceable(headers: &HeaderMap) -> Result<Replace> {
    match (headers.get(IF_MATCH), headers.get(IF_NONE_MATCH)) {
        (None, None) => Ok(Replace::Anything),
        (None, Some(tags)) if tags == "*" => Ok(Replace::Nothing),
        (Some(tag), None) => version_in(tag).map(Replace::Version),
        _ => Err(Error::invalid("an upload takes If-Match with one version, or If-None-Match: *")),
    }
}
