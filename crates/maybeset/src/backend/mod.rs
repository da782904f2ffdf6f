//! A filter, wherever it lives: the trait that each place implements, and what users call on it.

mod claiming;
mod guarding;
mod handle;
mod interface;
mod traits;

pub use claiming::{ClaimId, Claimed, Claims, Holder};
#[cfg(feature = "os")]
pub(crate) use guarding::add_recorded;
pub use guarding::{GuardStatus, Guarding, NextSecret, Trust};
pub use handle::Handle;
pub use interface::{AsBackend, Backend, Claimant, Properties};
pub(crate) use interface::{from_bytes, store_new};
pub use traits::{Count, Expire, Insert, Load, Merge, Query, Remove};
