//! Making responses: their media types, the headers that describe an answer, and errors.

use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::Response;
use maybeset::Code;
use maybeset::integration::GuardStatus;
use serde_json::{Value, json};

use crate::model::{Error, Metadata};

pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain; charset=utf-8";
pub const BINARY: &str = "application/octet-stream";

pub const VERSION: HeaderName = HeaderName::from_static("maybeset-version");
const RATE: HeaderName = HeaderName::from_static("maybeset-estimated-rate");
const IDENTITY: HeaderName = HeaderName::from_static("maybeset-identity");
const TRUST: HeaderName = HeaderName::from_static("maybeset-trust");
pub const DEGRADED: HeaderName = HeaderName::from_static("maybeset-degraded");
pub const AGE: HeaderName = HeaderName::from_static("maybeset-age");

pub fn new(media: &'static str, body: impl Into<Body>) -> Response {
    with_header(Response::new(body.into()), CONTENT_TYPE, media)
}

pub fn json(value: &Value) -> Response {
    new(JSON, format!("{value}\n"))
}

pub fn empty() -> Response {
    with_status(Response::default(), StatusCode::NO_CONTENT)
}

/// A line of 1 or 0 for each flag.
pub fn flag_lines(flags: &[bool]) -> Vec<u8> {
    flags.iter().flat_map(|&flag| [b'0' + u8::from(flag), b'\n']).collect()
}

pub fn flags(flags: &[bool]) -> Response {
    new(TEXT, flag_lines(flags))
}

pub fn with_status(mut response: Response, status: StatusCode) -> Response {
    *response.status_mut() = status;
    response
}

pub fn with_header(mut response: Response, name: HeaderName, value: &'static str) -> Response {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}

/// A header's value from a version or a number, which the model has made or checked.
pub fn header_value(text: &str) -> HeaderValue {
    HeaderValue::from_str(text).expect("versions and numbers are printable")
}

pub fn with_metadata(mut response: Response, metadata: &Metadata) -> Response {
    let headers = response.headers_mut();
    headers.insert(VERSION, header_value(metadata.version()));
    headers.insert(RATE, header_value(&metadata.state.rate));
    if let Some(age) = metadata.age() {
        headers.insert(AGE, header_value(&age.to_string()));
    }
    with_header(response, DEGRADED, if metadata.is_degraded() { "true" } else { "false" })
}

pub fn with_guard_status(mut response: Response, status: GuardStatus) -> Response {
    response.headers_mut().insert(IDENTITY, header_value(&format!("{:016x}", status.identity)));
    with_header(response, TRUST, status.trust.name())
}

/// An error with its status, which follows from its code unless HTTP has a more exact one.
#[derive(Debug)]
pub struct HttpError {
    pub status: StatusCode,
    pub error: Error,
}

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        let status = match error.code {
            Code::Invalid | Code::BadKey | Code::Unsupported => StatusCode::BAD_REQUEST,
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::Forbidden | Code::ReadOnly => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Mismatch | Code::Full => StatusCode::CONFLICT,
            Code::Exists => StatusCode::PRECONDITION_FAILED,
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::Stale => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self { status, error }
    }
}

impl HttpError {
    pub fn into_response(self) -> Response {
        let Error { code, message, index, results } = self.error;
        let mut fields = json!({"error": message, "code": code.name()});
        if let Some(index) = index {
            fields["index"] = index.into();
        }
        if let Some(results) = results {
            fields["results"] = results.into();
        }
        let response = with_status(json(&fields), self.status);
        match code {
            Code::Unauthorized => with_header(response, WWW_AUTHENTICATE, "Bearer"),
            _ => response,
        }
    }
}
