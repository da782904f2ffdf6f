//! `maybeset serve --resp`, as Redis clients use it.

mod access;
mod client;
mod dumps;
mod frames;
mod fronting;
mod keyspace;
mod replies;
mod sharing;
