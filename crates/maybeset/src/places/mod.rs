//! The places where a filter can live, each a [`Backend`](crate::backend::Backend). Those that need a
//! network or another tool's format have crates of their own.

#[cfg(feature = "os")]
pub(crate) mod file;
mod memory;
pub mod sharded;
pub(crate) mod trust;
