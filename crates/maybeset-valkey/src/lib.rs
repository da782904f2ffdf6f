//! One filter across a Valkey or Redis server or cluster, behind the traits of a local one.
//!
//! ```no_run
//! use maybeset::prelude::*;
//! use maybeset_valkey::ValkeyFilter;
//!
//! let seen = ValkeyFilter::at("redis://127.0.0.1:6379/crawl")?;
//! seen.create(&Options::new())?;
//! assert_eq!(seen.insert_many(&["a", "b", "a"])?, [true, true, false]);
//! # Ok::<(), maybeset::Error>(())
//! ```

mod backend;
mod batches;
mod claims;
mod database;
mod download;
mod ended_claims;
mod filter;
mod find;
mod growth;
mod guarding;
mod history;
mod locator;
mod losses;
mod memory;
mod nodes;
mod notes;
mod publish;
mod put;
mod rebuild;
mod redisbloom;
mod request;
mod scripts;
mod session;
mod shard;
mod slots;
mod staging;
mod status;
mod survey;
mod sweep;
mod texts;
mod tls;
mod version;

pub use database::ValkeyDatabase;
pub use filter::ValkeyFilter;
pub use locator::without_password;
pub use redisbloom::RedisBloomKey;
