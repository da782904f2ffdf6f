//! The front for Redis clients, which answers as RedisBloom does.
//!
//! One thread serves every client, as in Redis, and hands whatever may wait to others. A `connection` reads `frames`,
//! and its `pipeline` runs each command of the `table`. Those that take keys go on in `batches`.

mod batches;
mod client;
mod commands;
mod connection;
mod dumps;
mod fill;
pub mod frames;
mod front;
mod gates;
mod glob;
mod key_commands;
mod loads;
mod merger;
mod pipeline;
mod preparing;
mod recipe;
mod reply;
mod table;

pub use connection::accept;
pub use front::Front;
pub use table::command_names;
