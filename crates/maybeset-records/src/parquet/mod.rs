//! Parquet, read and written a page at a time in its own types, so that a file keeps its very schema.
//!
//! A row is read as its JSON line, or as a [`reference`] to it. A [`ParquetWriter`] takes references, and copies
//! their rows from the source.

mod column;
mod copy;
mod embedded;
mod file;
mod json;
mod pages;
mod projection;
pub mod reference;
mod rows;
mod scalar;
mod writer;

pub use file::ParquetFile;
pub use projection::{Projection, Wanted};
pub use rows::{Rows, frames, values_after};
pub use writer::{ParquetSource, ParquetWriter};
