//! Why a request failed, and how the client is told.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use axum::http::StatusCode;
use axum::http::header::{HeaderValue, WWW_AUTHENTICATE};
use axum::response::Response;
use maybeset::Error;
use serde_json::json;

use crate::body;

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

/// A message may quote what the client sent.
const LONGEST_MESSAGE: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    NotFound,
    Exists,
    Invalid,
    BadKey,
    Mismatch,
    Unsupported,
    Full,
    Damaged,
    ReadOnly,
    Stale,
    TooLarge,
    Unauthorized,
    Forbidden,
    Internal,
}

impl Code {
    /// Its name, and the status that it usually comes with.
    fn meaning(self) -> (&'static str, StatusCode) {
        match self {
            Self::NotFound => ("not_found", StatusCode::NOT_FOUND),
            Self::Exists => ("exists", StatusCode::PRECONDITION_FAILED),
            Self::Invalid => ("invalid", StatusCode::BAD_REQUEST),
            Self::BadKey => ("bad_key", StatusCode::BAD_REQUEST),
            Self::Mismatch => ("mismatch", StatusCode::CONFLICT),
            Self::Unsupported => ("unsupported", StatusCode::BAD_REQUEST),
            Self::Full => ("full", StatusCode::CONFLICT),
            Self::Damaged => ("damaged", StatusCode::INTERNAL_SERVER_ERROR),
            Self::ReadOnly => ("read_only", StatusCode::FORBIDDEN),
            Self::Stale => ("stale", StatusCode::SERVICE_UNAVAILABLE),
            Self::TooLarge => ("too_large", StatusCode::PAYLOAD_TOO_LARGE),
            Self::Unauthorized => ("unauthorized", StatusCode::UNAUTHORIZED),
            Self::Forbidden => ("forbidden", StatusCode::FORBIDDEN),
            Self::Internal => ("internal", StatusCode::INTERNAL_SERVER_ERROR),
        }
    }

    pub fn name(self) -> &'static str {
        self.meaning().0
    }
}

#[derive(Debug)]
pub struct Refusal {
    pub code: Code,
    pub status: StatusCode,
    pub message: String,
    /// The place in the batch of the key at fault.
    pub index: Option<usize>,
    /// The answers for the keys that took effect before the failure.
    pub results: Option<Vec<bool>>,
}

impl Refusal {
    pub fn new(code: Code, message: impl Display) -> Self {
        let status = code.meaning().1;
        let message = message.to_string().chars().take(LONGEST_MESSAGE).collect();
        Self { code, status, message, index: None, results: None }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(Code::Invalid, message)
    }

    pub fn bad_key(index: usize, message: impl Display) -> Self {
        Self { index: Some(index), ..Self::new(Code::BadKey, message) }
    }

    pub fn no_filter(name: &str) -> Self {
        Self::new(Code::NotFound, format!("there is no filter named {name:?}"))
    }

    /// For `map_err`: says what the server was doing when the system refused.
    pub fn io(action: &'static str) -> impl Fn(io::Error) -> Self {
        move |error| Self::new(code_of(&error), format!("cannot {action}: {error}"))
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub fn into_response(self) -> Response {
        let mut fields = json!({"error": self.message, "code": self.code.name()});
        if let Some(index) = self.index {
            fields["index"] = index.into();
        }
        if let Some(results) = self.results {
            fields["results"] = results.into();
        }
        let mut response = body::json(&fields);
        *response.status_mut() = self.status;
        if self.code == Code::Unauthorized {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

fn code_of(error: &io::Error) -> Code {
    match error.kind() {
        ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied => Code::ReadOnly,
        _ => Code::Internal,
    }
}

/// The file that an error is about.
pub fn path_in(error: &mut Error) -> Option<&mut PathBuf> {
    match error {
        Error::NotAFilter { path, .. }
        | Error::Unknown { path, .. }
        | Error::Damaged { path, .. }
        | Error::Exists { path }
        | Error::ReadOnly { path }
        | Error::Io { path, .. } => Some(path),
        _ => None,
    }
}

fn stem(path: &Path) -> &str {
    path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

impl From<Error> for Refusal {
    fn from(mut error: Error) -> Self {
        // Where the folder lies is no business of the client's.
        if let Some(path) = path_in(&mut error) {
            *path = path.file_name().unwrap_or_default().into();
        }
        let code = match error {
            Error::Partial { answers, cause } => {
                return Self { results: Some(answers), ..Self::from(*cause) };
            }
            Error::NotAnInteger { index, .. } | Error::NotAnEntry { index, .. } => {
                return Self::bad_key(index, error);
            }
            Error::Io { ref path, ref source, .. } => match source.kind() {
                ErrorKind::NotFound => return Self::no_filter(stem(path)),
                _ => code_of(source),
            },
            Error::Invalid { .. } | Error::TimeJump { .. } => Code::Invalid,
            Error::Mismatch { .. } => Code::Mismatch,
            Error::Unsupported { .. } => Code::Unsupported,
            Error::Full { .. } | Error::Repeated => Code::Full,
            Error::OutOfMemory { .. } => Code::TooLarge,
            Error::NotAFilter { .. } | Error::Unknown { .. } | Error::Damaged { .. } => {
                Code::Damaged
            }
            Error::Exists { .. } => Code::Exists,
            Error::ReadOnly { .. } => Code::ReadOnly,
            _ => Code::Internal,
        };
        Self::new(code, error)
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
