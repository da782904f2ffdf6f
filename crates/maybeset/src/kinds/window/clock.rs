//! The time of a window that follows the clock. It runs at the pace of the machine's uptime, which no
//! one can set, and the system clock only measures the time between one boot and another.
//!
//! With each new time, a writer records two differences in the header. The *anchor* is the window's time
//! less the uptime, and gives every process of that boot the same time. The *skew* is the window's time
//! less the system clock's, and gives a later boot, or another machine, the time to start from.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use xxhash_rust::xxh3::xxh3_64;

use crate::store::header::{Header, HeaderWord};
use crate::sys;

/// Early in the year 3084. Every generation up to then fits a checked word.
pub(crate) const LATEST: u64 = 1 << 45;

/// Handles that share no anchor may differ by this many milliseconds. If each followed the other's
/// rounding, their time would run fast or slow.
const SLACK: i64 = 100;

/// It is added to the anchor, so that one from another boot gives a time that is far out of range.
static SALT: LazyLock<u64> = LazyLock::new(|| xxh3_64(&sys::uptime_id()));

fn in_range(time: i64) -> u64 {
    time.clamp(0, LATEST as i64) as u64
}

/// The system clock, in milliseconds since 1970.
pub(super) fn system() -> u64 {
    let elapsed = sys::now().duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
    elapsed.as_millis().min(LATEST.into()) as u64
}

pub(super) fn skew(header: &Header) -> i64 {
    header.get(HeaderWord::Skew).cast_signed()
}

/// The window's time going by this reading of the system clock.
pub(super) fn by_system(header: &Header, system: u64) -> u64 {
    in_range(skew(header).saturating_add(system as i64))
}

/// The window's time going by its anchor, if that was written during this boot.
#[inline]
fn by_anchor(header: &Header, stored: u64, uptime: i64) -> Option<u64> {
    let time = header.get(HeaderWord::Anchor).wrapping_sub(*SALT).wrapping_add_signed(uptime);
    let elapsed = i64::try_from(time.checked_sub(stored)?).ok()?;
    (elapsed <= uptime).then_some(time.min(LATEST))
}

/// A window's time, and the anchor that gave it.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub(super) time: u64,
    anchor: i64,
    /// The header has that anchor already.
    pub(super) is_recorded: bool,
}

/// One handle's view of a window's time.
#[derive(Debug, Default)]
pub(super) struct Clock {
    /// The window's time when the handle was made.
    pub(super) opened: u64,
    /// The time that was stored then.
    stored_at_open: Option<u64>,
    /// An anchor of the handle's own, for as long as the header has none from this boot.
    anchor: AtomicI64,
}

impl Clock {
    /// `stored` is the latest time that a writer has recorded, and `life` the longest that a key lasts.
    pub(super) fn new(header: &Header, stored: Option<u64>, life: u64) -> Self {
        let uptime = sys::uptime();
        let after_reboot = |stored: u64| {
            // The skew may have come from a clock that was behind for a while. Where the clock alone
            // would keep keys that the skew would expire, they are kept.
            let (plain, skewed) = (system(), by_system(header, system()).max(stored));
            if (stored..stored + life).contains(&plain) { plain.min(skewed) } else { skewed }
        };
        let opened = stored.map_or_else(system, |stored| {
            by_anchor(header, stored, uptime).unwrap_or_else(|| after_reboot(stored))
        });
        Self { opened, stored_at_open: stored, anchor: (opened as i64 - uptime).into() }
    }

    /// Reads the window's time, which is never before the `stored` one.
    #[inline]
    pub(super) fn read(&self, header: &Header, stored: Option<u64>) -> Reading {
        let uptime = sys::uptime();
        if let Some(time) = stored.and_then(|stored| by_anchor(header, stored, uptime)) {
            return Reading { time, anchor: time as i64 - uptime, is_recorded: true };
        }
        let anchor = match stored {
            Some(stored) => self.own_anchor(header, stored, uptime),
            None => system() as i64 - uptime,
        };
        Reading {
            time: in_range(anchor + uptime).max(stored.unwrap_or(0)),
            anchor,
            is_recorded: false,
        }
    }

    fn own_anchor(&self, header: &Header, stored: u64, uptime: i64) -> i64 {
        let least = stored as i64 - uptime;
        if self.anchor.load(Relaxed) < least - SLACK {
            self.anchor.fetch_max(least, Relaxed);
        }
        let own = self.anchor.load(Relaxed);
        if self.stored_at_open == Some(stored) {
            return own;
        }
        // A writer with another boot id is at work, and the system clock may have been wrong when this
        // handle was made. The earlier time hides none of that writer's keys.
        let theirs = least.max(by_system(header, system()) as i64 - uptime);
        if theirs < own - SLACK { theirs } else { own }
    }

    /// Records the anchor and the skew for a reading, and for the `system` clock as it was then. The
    /// caller excludes other writers, and then stores the time.
    pub(super) fn record(&self, header: &Header, reading: Reading, system: u64) {
        self.anchor.store(reading.anchor, Relaxed);
        header.set(HeaderWord::Anchor, SALT.wrapping_add_signed(reading.anchor));
        header.set(HeaderWord::Skew, reading.time.wrapping_sub(system));
    }
}
