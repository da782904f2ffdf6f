//! What a request's headers say of its body: the format of its keys, and its character set.

use std::borrow::Cow;

use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use encoding_rs::{Encoding, UTF_8};
use maybeset_records::{Mark, body};
use mime::Mime;

use super::response::{BINARY, HttpError, JSON};
use crate::model::{Error, Result};

/// What curl calls any body, unless it is told otherwise.
const FORM: &str = "application/x-www-form-urlencoded";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Lines,
    /// Lines, from a client that has not said what it sends.
    Unlabelled,
    /// Lines from `curl --data-binary`, or else a mistake.
    Form,
    Binary,
}

fn unsupported(message: String) -> HttpError {
    HttpError { status: StatusCode::UNSUPPORTED_MEDIA_TYPE, error: Error::invalid(message) }
}

fn label(headers: &HeaderMap) -> Option<&str> {
    headers.get(CONTENT_TYPE).map(|label| label.to_str().unwrap_or("?"))
}

impl Format {
    pub fn of(headers: &HeaderMap) -> Result<Self, HttpError> {
        if headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(unsupported("no Content-Encoding is read; send the keys unpacked".into()));
        }
        let Some(label) = label(headers) else { return Ok(Self::Unlabelled) };
        let essence = label.split(';').next().unwrap_or_default().trim();
        let formats = [
            (JSON, Self::Json),
            ("text/plain", Self::Lines),
            (BINARY, Self::Binary),
            (FORM, Self::Form),
        ];
        match formats.into_iter().find(|(media, _)| essence.eq_ignore_ascii_case(media)) {
            Some((_, format)) => Ok(format),
            None => Err(unsupported(format!(
                "invalid Content-Type {label:?}: expected {JSON}, text/plain or {BINARY}"
            ))),
        }
    }
}

/// The character set that a body was declared to have. Keys are text in UTF-8.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Charset {
    /// It was not declared, so the bytes are taken as they stand.
    Native,
    Utf8,
    /// Browsers read this label as windows-1252, which would turn mislabelled UTF-8 into other keys.
    Ascii,
    /// UTF-16 of either byte order, which the body must start by marking.
    Marked,
    Other(&'static Encoding),
}

impl Charset {
    pub fn of(headers: &HeaderMap) -> Result<Self, HttpError> {
        let Some(label) = label(headers).filter(|label| label.contains('=')) else {
            return Ok(Self::Native);
        };
        let invalid = || unsupported(format!("invalid Content-Type {label:?}"));
        let media: Mime = label.replace(" ;", ";").parse().map_err(|_| invalid())?;
        let Some(name) = media.get_param(mime::CHARSET).filter(|_| media.essence_str() != BINARY)
        else {
            return Ok(Self::Native);
        };
        match name.as_str().to_ascii_lowercase().as_str() {
            "ascii" | "us-ascii" => Ok(Self::Ascii),
            "utf-16" => Ok(Self::Marked),
            name => match Encoding::for_label_no_replacement(name.as_bytes()) {
                Some(encoding) if encoding == UTF_8 => Ok(Self::Utf8),
                Some(encoding) => Ok(Self::Other(encoding)),
                None => Err(unsupported(format!("unknown charset {name:?}; send UTF-8"))),
            },
        }
    }

    /// The most memory that [`text`](Self::text) takes for a body of this length.
    pub fn memory(self, len: u64) -> u64 {
        if matches!(self, Self::Native | Self::Utf8) { 0 } else { 3 * len }
    }

    /// A body as UTF-8, without any byte-order mark, which outranks the label as it does in the
    /// command. One that is not text is refused, as its lines would be junk.
    pub fn text(self, bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
        let (encoding, encoded) = match (self, Encoding::for_bom(bytes)) {
            (Self::Native, _) => return plain(bytes).map(Cow::Borrowed),
            (Self::Utf8, _) => {
                let text = str::from_utf8(plain(bytes)?).map_err(|_| not_in("UTF-8"))?;
                return Ok(text.as_bytes().into());
            }
            (_, Some((encoding, mark))) => (encoding, &bytes[mark..]),
            (Self::Other(encoding), None) => (encoding, plain(bytes)?),
            (Self::Ascii, None) if bytes.is_ascii() => return plain(bytes).map(Cow::Borrowed),
            (Self::Ascii, None) => return Err(not_in("ASCII")),
            (Self::Marked, None) => {
                return Err(Error::invalid(
                    "the body has no byte-order mark; give its charset as utf-16le or utf-16be",
                ));
            }
        };
        let text = encoding.decode_without_bom_handling_and_without_replacement(encoded);
        Ok(text.ok_or_else(|| not_in(encoding.name()))?.into_owned().into_bytes().into())
    }
}

fn not_in(charset: &str) -> Error {
    Error::invalid(format!("the body is not valid {charset}; correct the charset in Content-Type"))
}

fn plain(bytes: &[u8]) -> Result<&[u8]> {
    body::text(bytes).map_err(|mark| {
        let advice = match mark {
            Mark::Filter => "upload it to /filters/NAME/snapshot",
            Mark::Compressed(_) => "unpack it first",
            Mark::Unread { remedy, .. } => remedy,
            Mark::Utf16Le | Mark::Utf16Be => {
                "send it as UTF-8, or give its charset in Content-Type"
            }
            _ => "send it as UTF-8",
        };
        Error::invalid(format!("the body is {mark}; {advice}"))
    })
}
