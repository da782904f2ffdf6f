//! "Have I seen this key?" for more keys than fit in a hash set.
//!
//! A filter never reports a stored key as absent. It reports an absent key as present with a
//! probability, the *rate*, that you choose.
//!
//! ```
//! use maybeset::prelude::*;
//!
//! let seen = Bloom::new(1_000_000, 0.01)?;
//! assert!(seen.insert("https://example.com/")?); // new
//! assert!(seen.contains("https://example.com/")?);
//!
//! // Batches are several times faster, and give one answer for each key.
//! assert_eq!(seen.insert_many(&["a", "b", "a"])?, [true, true, false]);
//! # Ok::<(), maybeset::Error>(())
//! ```
//!
//! | Type | Use it when |
//! | --- | --- |
//! | [`Bloom`] | you know about how many keys there will be |
//! | [`Scalable`] | you do not |
//! | [`Classic`] | you need the textbook filter, or the last 5% to 13% of the space |
//! | [`Cuckoo`] | keys must be removed |
//! | [`Counting`] | they must be removed or counted, and may be added many times |
//! | [`Window`] | they should be forgotten after a time |
//! | [`Static`] | the list is fixed, and space matters most |
//! | [`Filter`] | the kind is chosen at run time |
//! | [`FilterFile`] | the filter lives in a file, which other processes may share |
//! | [`Guard`] | it stands in front of a database |
//!
//! Their methods come from traits such as [`Query`] and [`Insert`], which the [`prelude`] imports.
//! All take `&self`: share a filter between threads as it is. Lookups take no lock, and of the
//! callers that race to insert a key exactly one is told that it is new.
//!
//! The feature `matching` adds the `url`, `domain` and `phrase` [rules](MatchRule), and with them the
//! Unicode tables that they need. Without it, such a filter can be neither made nor opened.

#[cfg(not(all(unix, target_pointer_width = "64", target_endian = "little")))]
compile_error!("maybeset needs a 64-bit, little-endian Unix system");

mod blocks;
mod engine;
mod error;
mod file;
mod filter;
#[doc(hidden)]
pub mod flags;
#[doc(hidden)]
pub mod foreign;
mod guard;
mod hash;
mod hasher;
mod info;
#[cfg(all(test, target_arch = "x86_64"))]
mod interleaving;
#[cfg(feature = "json")]
mod json;
mod key;
mod kinds;
mod merge;
mod options;
mod per_process;
mod pipeline;
mod plan;
mod repeats;
mod rules;
#[doc(hidden)]
pub mod sharding;
mod store;
mod traits;

pub use blocks::kernel_name;
pub use error::{Error, Result};
pub use file::{FilterFile, Verified};
pub use filter::Filter;
pub use guard::{Alarm, Breaker, Guard, GuardStats, Observed, Rebuild, Schedule};
pub use hasher::{HashedKey, Hasher};
pub use info::{Estimate, Info};
pub use key::{Key, KeyRef, KeyType};
pub use kinds::{Bloom, Classic, Counting, Cuckoo, Kind, Scalable, Static, StaticBuilder, Window};
pub use options::Options;
pub use plan::{Forecast, Needs, Plan, Recommendation, Textbook};
pub use rules::{Confirmation, MatchRule};
pub use traits::{Count, Expire, Insert, Load, Merge, Query, Remove};
// For the other maybeset crates.
#[doc(hidden)]
pub use {
    file::on_wait, file::save_with, per_process::PerProcess, store::header::MAGIC, traits::Sealed,
};

/// The filters, their options, and the traits that hold their methods.
pub mod prelude {
    pub use crate::{
        Bloom, Classic, Counting, Cuckoo, Filter, FilterFile, Scalable, Static, Window,
    };
    pub use crate::{Count, Expire, Insert, Load, Merge, Query, Remove};
    pub use crate::{KeyType, Kind, MatchRule, Options};
}

/// Runs the examples in the manual.
#[cfg(doctest)]
#[doc = include_str!("../MANUAL.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Readme;
