//! Work that goes on between batches, and while there is no input.

use std::time::Duration;

use anyhow::Result;

use crate::flushing::Flusher;

pub trait Upkeep {
    /// Called after each batch.
    fn after_batch(&self);

    /// Does what is due, and gives the time until more may be.
    fn tend(&self) -> Result<Option<Duration>>;

    /// Called before `--time` moves a window on by a generation.
    fn before_rotation(&self) -> Result<()> {
        Ok(())
    }
}

impl Upkeep for Flusher<'_> {
    fn after_batch(&self) {
        self.note_change();
    }

    fn tend(&self) -> Result<Option<Duration>> {
        self.flush_if_due()?;
        Ok(self.due_in())
    }
}
