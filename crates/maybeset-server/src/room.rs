//! Whether a filter fits within the limits, worked out before anything is allocated.

use maybeset::{Options, Plan};

use crate::Limits;
use crate::refusal::{Code, Refusal, Result};
use crate::served::Standing;

/// No key takes more than this, at any rate, even in a layer that has just been added.
const MOST_BYTES_A_KEY: u64 = 256;

/// The largest header, and a page after each of the most layers.
const MOST_PADDING: u64 = 1088 << 10;

/// The bytes that one filter may have.
#[derive(Clone, Copy)]
pub struct Room {
    limits: Limits,
    /// What the other filters take.
    others: u64,
}

impl Room {
    pub fn new(limits: Limits, others: u64) -> Self {
        Self { limits, others }
    }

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
        Err(Refusal::new(
            Code::TooLarge,
            format!("the filter would take {bytes} bytes, and {limit}"),
        ))
    }

    /// The same for a snapshot, whose header and checksums do not count.
    pub fn check_file(&self, len: u64) -> Result<()> {
        self.check((len - len / 1024).saturating_sub(MOST_PADDING))
    }

    /// Refuses `count` more keys if, were they all new, the filter would grow out of its room.
    pub fn check_growth(&self, standing: &Standing, count: usize) -> Result<()> {
        let Standing { info, estimate, .. } = standing;
        // A new layer is at most twice the last, at a slightly lower rate.
        let at_most = 4 * info.bytes + count as u64 * MOST_BYTES_A_KEY;
        if !info.kind.grows() || count == 0 || self.check(at_most).is_ok() {
            return Ok(());
        }
        let options = Options::new().kind(info.kind).capacity(info.capacity).rate(info.rate);
        let options = options.match_rule(info.match_rule);
        let options = info.phrase_length.into_iter().fold(options, Options::phrase_length);
        let forecast = Plan::new(&options)?.forecast(estimate.keys.ceil() as u64 + count as u64);
        match forecast.map_or(u64::MAX, |forecast| forecast.bytes) {
            bytes if bytes <= info.bytes => Ok(()),
            bytes => self.check(bytes).map_err(|refusal| Refusal {
                results: Some(Vec::new()),
                ..Refusal::new(Code::Full, format!("no room to grow: {refusal}"))
            }),
        }
    }
}
