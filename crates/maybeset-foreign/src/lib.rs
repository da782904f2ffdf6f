//! The Bloom filter files of other tools, as they are, behind the traits of maybeset's own.
//!
//! ```no_run
//! use maybeset::prelude::*;
//! use maybeset_foreign::{ForeignFilter, Format};
//!
//! let ids = ForeignFilter::open("ids.bin", Format::Guava, &Options::new().keys(KeyType::Int))?;
//! let found = ids.contains_many(&[7, 8])?;
//! ids.insert(9)?;
//! ids.flush()?;
//! # Ok::<(), maybeset::Error>(())
//! ```

mod backend;
mod bits;
mod filter;
mod formats;
mod fullness;
mod keys;
mod layout;
pub mod redisbloom;
mod settings;
mod sys;

pub use filter::ForeignFilter;
pub use formats::Format;
