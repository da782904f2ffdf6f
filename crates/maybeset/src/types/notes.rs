//! What a server keeps with a filter, and what it reports of the layers.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The last millisecond of the year 9999, which is the last that can be written as a date.
const LATEST: u64 = 253_402_300_799_999;

/// What a server has noted of a filter. No answer of the filter depends on it. A save keeps it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    /// When a server is to delete the filter, in milliseconds since 1970. With 0, it never does.
    expiry: u64,
    /// The options that a Redis client gave and that only RedisBloom has a use for, in 48 bits.
    pub redis_options: u64,
}

impl Notes {
    /// Notes from their two numbers.
    pub fn from_words([expiry, redis_options]: [u64; 2]) -> Self {
        Self { expiry: expiry.min(LATEST), redis_options }
    }

    /// The milliseconds of the expiry or 0, and then the options.
    pub fn to_words(self) -> [u64; 2] {
        [self.expiry, self.redis_options]
    }

    /// When a server is to delete the filter.
    pub fn expires(self) -> Option<SystemTime> {
        (self.expiry > 0).then(|| UNIX_EPOCH + Duration::from_millis(self.expiry))
    }

    /// Whether that time has come.
    pub fn has_expired(self) -> bool {
        self.expires().is_some_and(|time| time <= crate::sys::now())
    }

    /// These notes with another expiry.
    #[must_use]
    pub fn expiring(self, time: Option<SystemTime>) -> Self {
        let since = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let expiry = time.map_or(0, |time| since(time).as_millis().clamp(1, LATEST.into()) as u64);
        Self { expiry, ..self }
    }
}

/// How full one layer is. Under a rule that has features, it counts those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LayerFill {
    /// The size of its bits.
    pub bytes: u64,
    /// The keys that it takes.
    pub capacity: u64,
    /// In a Bloom filter, the keys that were new when they were stored here. In a table, its copies of keys.
    pub fill: u64,
}
