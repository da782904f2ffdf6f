//! What the crate asks of the operating system: holding signals back during an exchange.
//!
//! A read with a timeout is never restarted after a handled signal, and the redis crate takes that for
//! a broken connection. A profiler's timer would then break every call.
#![allow(unsafe_code)]

use libc::{SIG_BLOCK, SIG_SETMASK, pthread_sigmask, sigset_t};
use libc::{SIGALRM, SIGCHLD, SIGPROF, SIGURG, SIGUSR1, SIGUSR2, SIGVTALRM, SIGWINCH};

/// The signals that a program gets in its ordinary course. Those that stop it still get through.
const ROUTINE: [libc::c_int; 8] =
    [SIGALRM, SIGCHLD, SIGPROF, SIGURG, SIGUSR1, SIGUSR2, SIGVTALRM, SIGWINCH];

/// The mask that this thread had before.
pub(crate) struct BlockedSignals(sigset_t);

impl BlockedSignals {
    /// Until the result is dropped, routine signals go to other threads or wait.
    pub(crate) fn begin() -> Self {
        // SAFETY: zeros are a valid `sigset_t`, and each call is given pointers to live ones.
        unsafe {
            let [mut routine, mut before] = std::mem::zeroed::<[sigset_t; 2]>();
            libc::sigemptyset(&mut routine);
            for signal in ROUTINE {
                libc::sigaddset(&mut routine, signal);
            }
            pthread_sigmask(SIG_BLOCK, &routine, &mut before);
            Self(before)
        }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the mask is one that the system filled in.
        unsafe { pthread_sigmask(SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}
