//! A filter that is used in place in its file.

mod backend;
mod claims;
mod copying;
mod filter_file;
mod guarding;
mod mapped;
mod naming;
mod overlay;
mod overwrite;
#[cfg(test)]
mod power_loss;
mod snapshot;

pub use claims::delete;
pub use copying::{Update, capture, summarize};
pub use filter_file::FilterFile;
pub use naming::{peek, rename};
pub use snapshot::Snapshot;
