//! The filters that are served, and the rules that hold whatever protocol a client speaks.
//!
//! A front parses a request, calls [`Service`], and encodes the result. Only the `async` methods,
//! and those that say so, may be called on an async worker. The others may wait for a disk or for
//! another process's lock, and belong inside [`blocking`].

mod budget;
mod claims;
mod copying;
mod create;
mod edge;
mod epoch;
mod error;
pub mod flushing;
mod folder;
mod job_queue;
mod ledger;
mod name;
mod open_filter;
mod peer;
mod quota;
mod service;
mod tokens;
mod view;

pub use budget::{Budget, Share};
pub use copying::ListedState;
pub use create::create;
pub use edge::{Edge, LastSync, kept_copies};
pub use epoch::Listing;
pub use error::{Error, Result};
pub use folder::Folder;
pub use name::Name;
pub use peer::Peer;
pub use service::{Service, blocking};
pub use tokens::{Access, is_printable};
pub use view::{Metadata, Reader, Writer};
