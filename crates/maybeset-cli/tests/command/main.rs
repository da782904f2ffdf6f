//! The `maybeset` command, tested as its users meet it: through the built binary.

mod sandbox;

mod building;
mod checking;
mod compressed;
mod confirming;
mod copying;
mod counting;
mod crashes;
mod damage;
mod dedup;
mod encodings;
mod failed_writes;
mod flushing;
mod help;
mod info;
mod json_lines;
mod lines;
mod matching;
mod measuring;
mod merging;
mod overlap;
mod parameters;
mod planning;
mod progress;
mod refused_keys;
mod removing;
mod secrets;
mod serving;
mod sharing;
mod state;
mod static_filters;
mod swapped;
mod tables;
mod timed;
mod windows;
