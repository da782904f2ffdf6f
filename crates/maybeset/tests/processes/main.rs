//! One file, shared by real processes. The binary runs itself again to make them.

// What the tests are run with.
mod case;
mod journal;
mod process;
mod worker;

// What must hold.
mod claims;
mod containers;
mod copies;
mod kills;
mod overwrites;
mod read_only;
mod readers;
mod turns;
mod winners;
