//! The places where a filter can live, each a [`Backend`](crate::backend::Backend). Those that need a
//! network or another tool's format have crates of their own.

#[cfg(feature = "os")]
mod claim_table;
#[cfg(feature = "os")]
pub(crate) mod file;
mod memory;
#[cfg(feature = "os")]
mod memory_claims;
pub mod sharded;
mod texts;
pub(crate) mod trust;

#[cfg(feature = "os")]
pub(crate) use memory_claims::MemoryClaims;
