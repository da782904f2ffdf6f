//! Flushing on a period, and at the end. Another process may hold a filter's lock for any time, so
//! no filter's flush waits long for another's.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, sleep, timeout_at};

use super::catalog::Catalog;
use super::name::Name;
use super::open_filter::OpenFilter;
use super::overlap::overlapping;
use super::service::Service;

/// The filters that are flushed at once, so that they share the disk's waits.
const AT_ONCE: usize = 32;

/// How long the next ones wait for those. A slower flush goes on in the background.
const MOST_WAIT: Duration = Duration::from_millis(250);

/// The filters that the server has changed since it flushed them.
fn unflushed(catalog: &Catalog) -> Vec<Arc<OpenFilter>> {
    catalog.open.all().into_iter().filter(|filter| filter.unflushed.load(Relaxed)).collect()
}

pub async fn every(pause: Duration, service: Arc<Service>) {
    let mut slow: HashMap<Name, JoinHandle<bool>> = HashMap::new();
    loop {
        sleep(pause).await;
        slow.retain(|_, flushing| !flushing.is_finished());
        // Only the names are kept, so that those that wait for their turn can be closed meanwhile.
        let mut names =
            Vec::from_iter(unflushed(&service.catalog).iter().map(|filter| filter.name.clone()));
        names.retain(|name| !slow.contains_key(name));
        for names in names.chunks(AT_ONCE) {
            let filters = names.iter().filter_map(|name| service.catalog.open.peek(name));
            let start = |filter: Arc<OpenFilter>| {
                (filter.name.clone(), spawn_blocking(|| filter.flush_and_log()))
            };
            let deadline = Instant::now() + MOST_WAIT;
            for (name, mut flushing) in Vec::from_iter(filters.map(start)) {
                if timeout_at(deadline, &mut flushing).await.is_err() {
                    slow.insert(name, flushing);
                }
            }
        }
    }
}

/// Flushes every filter, and says whether all succeeded.
pub fn all(catalog: &Catalog) -> bool {
    !overlapping(4 * AT_ONCE, &unflushed(catalog), |filter| filter.clone().flush_and_log())
        .contains(&false)
}
