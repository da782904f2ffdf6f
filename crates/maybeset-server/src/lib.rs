//! Serves a folder of [`maybeset`] filters over HTTP, and to Redis clients. This is what `maybeset serve` runs, and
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
//!
//! `server` starts and stops the `http` and `resp` fronts, which call the `model`. Imports point that way only.

mod config;
mod http;
mod log;
mod model;
mod resp;
mod server;
mod sys;

pub use config::{Config, Follow, Grade, Limits};
#[doc(hidden)]
pub use resp::frames;
pub use server::{Reloader, Server, Stopper};
