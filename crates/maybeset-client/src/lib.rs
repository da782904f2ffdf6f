//! A filter on a `maybeset serve` server or on Valkey or Redis, behind the traits of a local one.
//!
//! ```no_run
//! use maybeset::prelude::*;
//! use maybeset_client::Remote;
//!
//! let seen = Remote::at("http://127.0.0.1:8080/seen")?;
//! seen.create(&Options::new())?;
//! let new = seen.insert_many(&["a", "b", "a"])?;
//! # Ok::<(), maybeset::Error>(())
//! ```

mod forwarding;
mod http;
mod methods;
mod remote;

#[doc(hidden)]
pub use http::{agent, explained};
pub use maybeset_valkey::ValkeyFilter;
#[doc(hidden)]
pub use maybeset_valkey::without_password;
pub use remote::Remote;
