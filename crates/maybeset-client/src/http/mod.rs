//! The client of a `maybeset serve` server. An edge server follows its origin with the same [`agent`].

mod agent;
mod backend;
mod batch;
mod connection;

pub use agent::{agent, explained};
pub(crate) use connection::Http;
