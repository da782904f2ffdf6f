//! Work on many filters, each of which mostly waits for the disk or the network. The waits are shared when they overlap.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// Starts `work` on the items in order, on up to this many threads, and gives its results in any order.
pub fn overlapping<T: Sync, R: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take =
        || Vec::from_iter(std::iter::from_fn(|| items.get(next.fetch_add(1, Relaxed))).map(&work));
    thread::scope(|scope| {
        // With fewer threads than were asked for, the work only takes longer.
        let start = |_| thread::Builder::new().spawn_scoped(scope, take).ok();
        let others = Vec::from_iter((1..threads.min(items.len())).filter_map(start));
        let mut results = take();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    })
}
