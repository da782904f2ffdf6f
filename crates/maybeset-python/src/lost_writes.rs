//! Warning when a server restarts or fails over under an open filter.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use maybeset::integration::AsBackend;
use pyo3::prelude::*;

use crate::held::InUse;

/// Whether the filter was last known to be flagged. Each loss is warned of once.
pub struct LostWrites(AtomicBool);

impl LostWrites {
    pub fn new(is_flagged: bool) -> Self {
        Self(is_flagged.into())
    }

    /// Call it after a request. `depth` is the number of Python frames of this package to skip.
    #[inline]
    pub fn check(&self, py: Python<'_>, filter: &InUse<'_>, depth: i32) -> PyResult<()> {
        let is_flagged = filter.backend().has_seen_lost_writes();
        if is_flagged == self.0.load(Relaxed) {
            return Ok(());
        }
        self.0.store(is_flagged, Relaxed);
        if is_flagged {
            let arguments = (filter.name().to_string_lossy(), 1 + depth);
            py.import("maybeset._errors")?.call_method1("warn_of_lost_writes", arguments)?;
        }
        Ok(())
    }
}
