//! What one kind promises beyond the contract of all.

mod counting;
mod cuckoo;
mod elastic;
mod fuse;
mod window;
mod window_traffic;
