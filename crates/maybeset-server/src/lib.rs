//! Serves a folder of [`maybeset`] filters over HTTP. This is what `maybeset serve` runs, and
//! `docs/server.md` is its manual.
//!
//! ```no_run
//! use maybeset_server::{Config, Server};
//!
//! let server = Server::bind(Config::new("filters"))?;
//! println!("http://{}", server.address());
//! server.run()?;
//! # Ok::<(), std::io::Error>(())
//! ```

mod access;
mod body;
mod config;
mod edge;
mod flushing;
mod folder;
mod keys;
mod log;
mod metrics;
mod mistakes;
mod name;
mod refusal;
mod room;
mod routes;
mod served;
mod server;
mod service;

pub use access::Grade;
pub use config::{Config, Follow, Limits};
pub use server::{Server, Stopper};
