//! The bytes that one filter may have, under the limits on each filter and on all of them.

use maybeset::Code;

use super::error::{Error, Result};
use crate::config::Limits;

/// The largest header, and a page after each of the most layers.
const MOST_PADDING: u64 = 1088 << 10;

pub struct Quota {
    pub limits: Limits,
    /// The bytes that the other filters take.
    pub others: u64,
}

impl Quota {
    /// Refuses a filter whose bits take this many bytes.
    pub fn check(&self, bytes: u64) -> Result<()> {
        let Limits { filter_bytes, total_bytes, .. } = self.limits;
        let left = total_bytes.saturating_sub(self.others);
        let limit = if bytes > filter_bytes {
            format!("one filter may have {filter_bytes} (--max-filter-size)")
        } else if bytes > left {
            format!("{left} are left of the {total_bytes} for all filters (--max-total-size)")
        } else {
            return Ok(());
        };
        Err(Error::new(Code::TooLarge, format!("the filter would take {bytes} bytes, and {limit}")))
    }

    /// Refuses a snapshot that is too long even once its header and checksums are left out.
    pub fn check_snapshot(&self, len: u64) -> Result<()> {
        self.check((len - len / 1024).saturating_sub(MOST_PADDING))
    }
}
