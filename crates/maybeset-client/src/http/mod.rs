//! The client of a `maybeset serve` server. An edge server follows its origin with the same [`Client`].

mod backend;
mod batch;
mod claims;
mod client;
mod connection;
mod guarding;
mod proxy;
mod resolver;

pub use client::{Client, Transfer, explained};
pub(crate) use connection::Http;
