//! Filters in files: saving and loading whole ones, and using one in place.

mod handle;
mod lock;
mod mapped;
mod methods;
mod replace;
pub(crate) mod snapshot;

pub use handle::{FilterFile, Verified};
pub use lock::on_wait;
pub(crate) use lock::{Access, FileLock, open};
pub use replace::save_with;
pub(crate) use replace::{Replace, Staged};
