//! Opens a filter wherever it lives: in a file, on a `maybeset serve` server, or on Valkey or Redis.
//!
//! ```no_run
//! use maybeset::prelude::*;
//!
//! for name in ["seen.mbs", "http://127.0.0.1:8080/seen", "redis://127.0.0.1:6379/seen"] {
//!     let seen = maybeset_client::locate(name, None)?.open_or_create(&Options::new())?;
//!     let new = seen.insert_many(&["a", "b", "a"])?;
//! }
//! # Ok::<(), maybeset::Error>(())
//! ```
//!
//! [`open`] gives a [`Handle`] for a filter that exists. [`locate`] gives the [`Place`] that a name stands
//! for, which can also make, replace and delete the filter. A [`Remote`] is a filter on a server alone.

mod files;
pub mod http;
mod place;
pub mod redisbloom;
mod remote;
mod server;

use std::path::Path;

pub use files::ForeignFile;
use maybeset::{Handle, Result};
pub use maybeset_valkey::{ValkeyDatabase, ValkeyFilter, without_password};
pub use place::Place;
pub use remote::Remote;

/// Opens the filter at a path or a locator, for lookups and changes.
pub fn open(name: impl AsRef<Path>) -> Result<Handle> {
    locate(name, None)?.open(true)
}

/// The place that a path or a locator names. This reads and sends nothing.
///
/// `token` is a server's bearer token, or on Valkey its password; see [`Remote::at`] for the defaults.
/// Another tool's file does not say what it is, so its place is a [`ForeignFile`].
pub fn locate(name: impl AsRef<Path>, token: Option<&str>) -> Result<Box<dyn Place>> {
    let name = name.as_ref();
    let Some(locator) = name.to_str().filter(|name| Remote::is_locator(name)) else {
        return Ok(Box::new(files::OwnFile(name.into())));
    };
    let remote = Remote::at(locator)?;
    Ok(Box::new(match token {
        Some(token) => remote.token(token),
        None => remote,
    }))
}
