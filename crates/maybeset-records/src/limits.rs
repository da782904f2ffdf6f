//! The sizes that every format keeps to.

/// The longest line, without its ending.
pub const MAX_LINE: usize = 256 << 20;

/// The most bytes in a block of text.
pub const MAX_BLOCK: usize = 256 << 10;
