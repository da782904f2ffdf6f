//! Ctrl-C and SIGTERM: finish the batch in hand, flush, and then die of the signal as usual.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// How long a batch may stay stuck, on a full pipe or a lock, before the signal takes its course.
/// Dying there is as safe as `kill -9`.
const GRACE: Duration = Duration::from_secs(2);

static SIGNAL: AtomicI32 = AtomicI32::new(0);
static HEEDED: AtomicBool = AtomicBool::new(false);

/// Catches the first signal, and calls `wake` so that a wait for input ends. A second one kills.
pub fn catch(wake: impl FnOnce() + Send + 'static) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        let Some(signal) = signals.forever().next() else { return };
        SIGNAL.store(signal, SeqCst);
        wake();
        std::thread::spawn(|| {
            std::thread::sleep(GRACE);
            if !HEEDED.load(SeqCst) {
                pass_on();
            }
        });
        signals.forever().next();
        pass_on();
    });
    Ok(())
}

/// Whether to stop. Once that has been heard, the flush may take as long as it needs.
pub fn requested() -> bool {
    let requested = SIGNAL.load(SeqCst) != 0;
    HEEDED.fetch_or(requested, SeqCst);
    requested
}

/// Dies of the caught signal, if there was one, so that a calling script stops too.
pub fn pass_on() {
    match SIGNAL.load(SeqCst) {
        0 => {}
        signal => _ = emulate_default_handler(signal),
    }
}
