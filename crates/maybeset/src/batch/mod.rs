//! Loops over batches that keep the processor busy. They know nothing of filters.

pub(crate) mod flags;
pub(crate) mod pipeline;
