//! Ctrl-C, SIGTERM and SIGHUP: finish the batch in hand, flush, erase the progress bar, and then die
//! of the signal as usual.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::progress;

/// How long a batch may stay stuck, on a full pipe or a lock, before the signal takes its course.
/// Dying there is as safe as `kill -9`.
const GRACE: Duration = Duration::from_secs(2);

static WAKE: OnceLock<Box<dyn Fn() + Send + Sync>> = OnceLock::new();
static SIGNAL: AtomicI32 = AtomicI32::new(0);
static HEEDED: AtomicBool = AtomicBool::new(false);

/// Turns the first signal into a request to stop, and calls `wake` so that a wait for input ends. A
/// second one kills.
pub fn catch(wake: impl Fn() + Send + Sync + 'static) -> Result<()> {
    WAKE.get_or_init(|| Box::new(wake));
    listen()
}

/// Has a signal erase the progress bar before it kills.
pub fn listen() -> Result<()> {
    static LISTENING: Mutex<bool> = Mutex::new(false);
    if std::mem::replace(&mut *LISTENING.lock().expect("a swap cannot panic"), true) {
        return Ok(());
    }
    let heard = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal));
    let mut signals = Signals::new(heard)?;
    std::thread::spawn(move || {
        let Some(signal) = signals.forever().next() else { return };
        let Some(wake) = WAKE.get() else { return die_of(signal) };
        SIGNAL.store(signal, SeqCst);
        wake();
        std::thread::spawn(|| {
            std::thread::sleep(GRACE);
            if !HEEDED.load(SeqCst) {
                pass_on();
            }
        });
        // A terminal that closes sends SIGHUP twice: from the shell, and from the kernel.
        signals.forever().find(|&signal| signal != SIGHUP);
        pass_on();
    });
    Ok(())
}

/// Whether the parent meant this process not to hear the signal, as `nohup` does.
#[allow(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with a null new action the call changes nothing
    // but the struct that it is lent.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Whether to stop. Once that has been heard, the flush may take as long as it needs.
pub fn requested() -> bool {
    let requested = SIGNAL.load(SeqCst) != 0;
    HEEDED.fetch_or(requested, SeqCst);
    requested
}

/// Has the process exit as if no signal had come.
pub fn forget() {
    SIGNAL.store(0, SeqCst);
}

/// Dies of the caught signal, if there was one, so that a calling script stops too.
pub fn pass_on() {
    match SIGNAL.load(SeqCst) {
        0 => {}
        signal => die_of(signal),
    }
}

fn die_of(signal: i32) {
    progress::without_bar(|| _ = emulate_default_handler(signal));
}
