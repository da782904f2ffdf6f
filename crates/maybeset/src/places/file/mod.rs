//! A filter that is used in place in its file.

mod backend;
mod filter_file;
mod mapped;
mod snapshot;

pub use filter_file::FilterFile;
pub use snapshot::Snapshot;
