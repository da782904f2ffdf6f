//! What can go wrong. Anything that could hide a stored key is an error, never an "absent".

use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Kind;

/// The result of any call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Debug)]
#[non_exhaustive]
#[allow(missing_docs)] // The fields are named for what they hold.
pub enum Error {
    /// An option is outside its range, or contradicts another.
    Invalid { name: &'static str, value: String, expected: String },
    /// A filter of integer keys was given other text. `index` is its place in the batch.
    #[non_exhaustive]
    NotAnInteger { index: usize, text: String },
    /// The match rule cannot store this key, for the reason given. `index` is its place in the batch.
    #[non_exhaustive]
    NotAnEntry { index: usize, text: String, reason: String },
    /// A [`HashedKey`](crate::HashedKey) came from a filter that hashes differently.
    OtherHasher,
    /// The filter differs from the options it was opened with, or from the one merged into it.
    Mismatch { name: &'static str, found: String, wanted: String },
    /// This kind of filter cannot do that.
    Unsupported { kind: Kind, action: &'static str, advice: &'static str },
    /// The filter has no room for the key. Every key that it accepted is still there.
    Full { capacity: u64 },
    /// A cuckoo filter below its capacity has no room for the key, as keys were inserted many times.
    Repeated,
    /// A window was told a time too far ahead of its own. It is unchanged.
    TimeJump { jump: Duration, limit: Duration },
    /// The system refused this much memory.
    OutOfMemory { bytes: u64 },
    /// The file was not written by maybeset.
    #[non_exhaustive]
    NotAFilter { path: PathBuf, empty: bool },
    /// The file is not a whole one in the other tool's format that was named.
    NotInFormat { path: PathBuf, format: &'static str, detail: String },
    /// The file uses a format, kind or hash that this release does not know.
    Unknown { path: PathBuf, name: &'static str, id: u64 },
    /// The file is truncated or has been altered.
    Damaged { path: PathBuf, detail: String },
    /// A new filter would overwrite this file.
    Exists { path: PathBuf },
    /// The file was opened for lookups only.
    ReadOnly { path: PathBuf },
    /// The system refused a file operation.
    Io { path: PathBuf, action: &'static str, source: io::Error },
    /// A server refused the request, for the reason given. `code` is the HTTP service's, such as
    /// `mismatch` or `too_large`, or else `refused`. `index` is the place of a bad key.
    #[non_exhaustive]
    Refused { locator: String, code: &'static str, reason: String, index: Option<usize> },
    /// A batch failed part-way. The keys before the failure took effect; these are their answers.
    Partial { answers: Vec<bool>, cause: Box<Error> },
    /// Only as the cause of a [`Partial`](Self::Partial) on Valkey, whose shards do not stop at the same
    /// key: the later keys at these places in the batch were stored too, and were new.
    Scattered { new: Vec<usize>, cause: Box<Error> },
}

impl Error {
    #[doc(hidden)]
    pub fn refused(
        locator: &str,
        code: &'static str,
        reason: String,
        index: Option<usize>,
    ) -> Self {
        Self::Refused { locator: locator.into(), code, reason, index }
    }

    pub(crate) fn invalid(name: &'static str, value: impl Display, expected: impl Display) -> Self {
        Self::Invalid { name, value: value.to_string(), expected: expected.to_string() }
    }

    pub(crate) fn damaged(path: &Path, detail: impl Display) -> Self {
        Self::Damaged { path: path.into(), detail: detail.to_string() }
    }

    /// For `map_err`: says what was being done, and to which file.
    pub(crate) fn io<'a, E: Into<io::Error>>(
        action: &'static str,
        path: &'a Path,
    ) -> impl Fn(E) -> Self + 'a {
        move |source| Self::Io { path: path.into(), action, source: source.into() }
    }

    pub(crate) fn unless_equal(
        name: &'static str,
        found: impl Display,
        wanted: impl Display,
    ) -> Result<()> {
        let (found, wanted) = (found.to_string(), wanted.to_string());
        if found == wanted { Ok(()) } else { Err(Self::Mismatch { name, found, wanted }) }
    }

    /// The same error, about the key at this place in a batch.
    pub(crate) fn at(mut self, place: usize) -> Self {
        if let Self::NotAnInteger { index, .. } | Self::NotAnEntry { index, .. } = &mut self {
            *index = place;
        }
        self
    }

    /// Whether this is always found before anything is changed.
    pub(crate) fn is_refusal(&self) -> bool {
        use Error::{
            Invalid, Mismatch, NotAnEntry, NotAnInteger, OtherHasher, TimeJump, Unsupported,
        };
        matches!(
            self,
            Invalid { .. }
                | NotAnInteger { .. }
                | NotAnEntry { .. }
                | OtherHasher
                | Mismatch { .. }
                | Unsupported { .. }
                | TimeJump { .. }
        )
    }

    pub(crate) fn is_io(&self, kind: io::ErrorKind) -> bool {
        matches!(self, Self::Io { source, .. } if source.kind() == kind)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid { name, value, expected } => {
                write!(f, "invalid {name} {value}: expected {expected}")
            }
            Self::NotAnInteger { text, .. } => write!(
                f,
                "{text:?} is not an integer from -2^63 to 2^64 - 1, and the filter's keys are integers"
            ),
            Self::NotAnEntry { text, reason, .. } => {
                write!(f, "{text:?} cannot be an entry: {reason}")
            }
            Self::OtherHasher => write!(f, "the key was hashed for another filter; hash it again"),
            Self::Mismatch { name, found, wanted } => {
                write!(f, "{name} differs: it is {found}, not {wanted}")
            }
            Self::Unsupported { kind, action, advice } => {
                write!(f, "a {kind} filter cannot {action}; {advice}")
            }
            Self::Full { capacity } => {
                write!(f, "the filter is full (capacity {capacity}); build a larger one")
            }
            Self::Repeated => write!(
                f,
                "no room for this key, as keys have been added many times over: a cuckoo filter \
                 stores every copy, and may refuse a third; drop the repeats, or use a counting filter"
            ),
            Self::TimeJump { jump, limit } => write!(
                f,
                "the time jumps {jump:?} ahead, past the limit of {limit:?}; if it is right, raise the limit"
            ),
            Self::OutOfMemory { bytes } => {
                write!(f, "cannot allocate {bytes} bytes; lower the capacity or raise the rate")
            }
            Self::NotAFilter { path, empty } => {
                let hint = match empty {
                    true => ", but an empty file; remove it to start a new one",
                    false => {
                        "; to check, describe or add to another tool's file, give its format: guava, \
                         spark, dcso, pybloom, pybloom3 or mmh3"
                    }
                };
                write!(f, "{}: not a maybeset filter{hint}", path.display())
            }
            Self::NotInFormat { path, format, detail } => {
                write!(
                    f,
                    "{}: not a whole {format} file: {detail}; is that its format?",
                    path.display()
                )
            }
            Self::Unknown { path, name, id } => write!(
                f,
                "{}: unknown {name} {id}; a newer maybeset may be able to read it",
                path.display()
            ),
            Self::Damaged { path, detail } => write!(
                f,
                "{}: damaged: {detail}; restore it from a copy or build it again",
                path.display()
            ),
            Self::Exists { path } => write!(f, "{}: already exists", path.display()),
            Self::ReadOnly { path } => write!(f, "{}: opened read-only", path.display()),
            Self::Io { path, action, source } => {
                write!(f, "{}: cannot {action}: {source}", path.display())
            }
            Self::Refused { locator, reason, .. } => write!(f, "{locator}: {reason}"),
            Self::Partial { cause, .. } => cause.fmt(f),
            Self::Scattered { new, cause } => {
                write!(f, "{cause} (other shards took {} later keys)", new.len())
            }
        }
    }
}

// Each message already holds its cause, so `source` stays empty and reporters print it once.
impl std::error::Error for Error {}
