//! How many of this process's bytes have left a pipe that others may write to as well.
//!
//! The system tells only how many bytes a pipe holds. Ours stood no further from its head than that, so
//! they are gone once as many have been read. Other writers can hide some of the reading, but add none.

use std::collections::VecDeque;

#[derive(Default)]
pub struct Drain {
    /// Our bytes so far, and the bytes in the pipe, at the last look.
    written: u64,
    queued: u64,
    /// At least this many bytes of anyone's have been read.
    read: u64,
    /// Values of `written`, each with the value of `read` by which those bytes are gone.
    marks: VecDeque<(u64, u64)>,
    delivered: u64,
}

impl Drain {
    /// Takes a look at the pipe, and gives how many of the `written` bytes are known to have left it.
    pub fn look(&mut self, written: u64, queued: u64) -> u64 {
        // A socket whose reader has failed counts as holding everything.
        if queued == u64::MAX {
            return self.delivered;
        }
        self.read += (self.queued + (written - self.written)).saturating_sub(queued);
        if written > self.written {
            self.marks.push_back((written, self.read + queued));
        }
        (self.written, self.queued) = (written, queued);
        self.delivered = self.delivered.max(written.saturating_sub(queued));
        while let Some(&(end, gone_by)) = self.marks.front()
            && (end <= self.delivered || gone_by <= self.read)
        {
            self.delivered = self.delivered.max(end);
            self.marks.pop_front();
        }
        self.delivered
    }

    /// Whether the pipe held bytes of others at the last look.
    pub fn is_shared(&self) -> bool {
        self.queued > self.written - self.delivered
    }
}
