//! `--threads`

use std::num::NonZero;

use super::flags::HEADING;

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
        self.threads.map_or_else(cores, usize::from)
    }
}
