//! The thread that keeps long writes listed, reports failed adds, and finds out when a server is back.
//!
//! It runs only while there is such work, and outlasts its guard only to report failed adds.

use std::sync::Arc;
use std::time::Duration;

use super::{State, lock};

/// A write that is still open holds up a rebuild for about twice this long. It is a quarter of the
/// shortest lease.
pub(super) const TICK: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Upkeep {
    is_running: bool,
    /// Keeps the state alive until the other guards have been told of every failed add.
    pinned: Option<Arc<State>>,
}

impl State {
    /// Call it after making work for the thread.
    pub(super) fn start_upkeep(self: &Arc<Self>) {
        let mut upkeep = lock(&self.upkeep);
        upkeep.pinned = self.has_failed_adds().then(|| self.clone());
        if upkeep.is_running || !self.needs_upkeep() {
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
                let mut upkeep = lock(&state.upkeep);
                upkeep.pinned.take_if(|state| !state.has_failed_adds());
                if !state.needs_upkeep() {
                    upkeep.is_running = false;
                    return;
                }
            }
        };
        upkeep.is_running =
            std::thread::Builder::new().name("maybeset-guard".into()).spawn(run).is_ok();
    }

    fn needs_upkeep(&self) -> bool {
        self.has_failed_adds() || self.place.is_down() || !lock(&self.writes).is_empty()
    }
}
