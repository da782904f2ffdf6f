//! From the dump of a RedisBloom filter to a filter of maybeset's own, which reports all its keys and takes more.
//!
//! ```no_run
//! use maybeset::prelude::*;
//!
//! let seen = maybeset_foreign::redisbloom::read("seen.dump.jsonl")?;
//! seen.insert("a new key")?;
//! seen.save("seen.mbs")?;
//! # Ok::<(), maybeset::Error>(())
//! ```

mod file;
mod header;
mod loader;

pub(crate) use file::load_file;
pub use file::read;
pub(crate) use header::Header;
pub use loader::{BadChunk, Loader};

/// The name of the format.
pub(crate) const FORMAT: &str = "redisbloom";
