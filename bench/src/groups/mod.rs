//! The groups of rows. Each file measures its rows and prints its tables.

mod adder;
pub mod billion;
pub mod claims;
pub mod corpus;
pub mod dedup;
pub mod elastic;
pub mod filters;
pub mod foreign;
pub mod inputs;
pub mod kinds;
pub mod near;
pub mod open;
pub mod phrases;
pub mod python;
pub mod resp;
pub mod scale;
pub mod serve;
pub mod shared;
pub mod sync;
pub mod threads;
pub mod valkey;
