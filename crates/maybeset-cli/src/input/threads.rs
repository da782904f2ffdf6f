//! `--threads`

use std::num::NonZero;

use super::flags::HEADING;
use crate::sys;

/// The allocator reserves 64 MiB of addresses for each thread, and twice that at first. Where a scheduler limits
/// the addresses, most of them must be left for the filter.
const ADDRESSES_PER_THREAD: u64 = 256 << 20;

#[derive(clap::Args, Default)]
pub struct Threads {
    /// The threads that work on the input. The results are the same for any number [default: one for each
    /// core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    #[arg(help_heading = HEADING)]
    threads: Option<u16>,
}

impl Threads {
    pub fn count(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        let room = sys::address_space() / ADDRESSES_PER_THREAD;
        self.threads.map_or_else(cores, usize::from).min(room.max(1) as usize)
    }
}
