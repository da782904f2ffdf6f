//! The thread that keeps long writes listed, reports failed adds, and finds out when a server is back.
//!
//! It runs only while there is such work, and never keeps its guard alive.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{State, lock};

/// A write that is still open holds up a rebuild for about twice this long. It is a quarter of the
/// shortest lease.
pub(super) const TICK: Duration = Duration::from_millis(250);

impl State {
    /// Call it after making work for the thread.
    pub(super) fn start_upkeep(self: &Arc<Self>) {
        let mut is_running = lock(&self.has_upkeep);
        if *is_running || !self.needs_upkeep() {
            return;
        }
        let state = Arc::downgrade(self);
        let run = move || {
            loop {
                std::thread::sleep(TICK);
                let Some(state) = state.upgrade() else { return };
                // Whatever fails is tried again at the next tick.
                let _ = state.report_failed_adds();
                let _ = state.renew_long_writes();
                state.place.probe();
                let mut is_running = lock(&state.has_upkeep);
                if !state.needs_upkeep() {
                    *is_running = false;
                    return;
                }
            }
        };
        *is_running = std::thread::Builder::new().name("maybeset-guard".into()).spawn(run).is_ok();
    }

    fn needs_upkeep(&self) -> bool {
        self.unreported.load(Relaxed) > 0 || self.place.is_down() || !lock(&self.writes).is_empty()
    }
}
