//! A lease as the files beside a filter keep it.

use std::time::{Duration, UNIX_EPOCH};

use crate::backend::Holder;
use crate::sys;

/// It runs on the system clock, which all containers share and which goes on across a restart.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Lease {
    pub(super) id: Holder,
    /// In milliseconds, the first of them since 1970.
    since: u64,
    length: u64,
}

fn now() -> u64 {
    sys::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

impl Lease {
    pub(super) const BYTES: usize = 32;

    pub(super) fn new(id: Holder, length: Duration) -> Self {
        Self { id, since: now(), length: length.as_millis().try_into().unwrap_or(u64::MAX) }
    }

    /// A clock that is set far back ends it too, so that it cannot last for hours.
    pub(super) fn is_live(&self) -> bool {
        now().abs_diff(self.since) < self.length
    }

    pub(super) fn to_bytes(self) -> Vec<u8> {
        [&self.id.0.to_le_bytes()[..], &self.since.to_le_bytes(), &self.length.to_le_bytes()]
            .concat()
    }

    pub(super) fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let id = Holder(u128::from(word(1)) << 64 | u128::from(word(0)));
        Self { id, since: word(2), length: word(3) }
    }
}
