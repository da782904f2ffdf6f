//! Flushing on a period, and at the end. Another process may hold a filter's lock for any time, so
//! no filter's flush waits long for another's.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use maybeset::Code;
use serde_json::json;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::folder::Folder;
use super::name::Name;
use super::open_filter::OpenFilter;
use super::service::Service;
use crate::log;

/// How long the next filter waits for a flush. A slower one goes on in the background.
const MOST_WAIT: Duration = Duration::from_millis(250);

pub async fn every(pause: Duration, service: Arc<Service>) {
    let mut slow: HashMap<Name, JoinHandle<bool>> = HashMap::new();
    loop {
        sleep(pause).await;
        slow.retain(|_, flushing| !flushing.is_finished());
        for filter in service.folder.unflushed() {
            let name = filter.name.clone();
            if slow.contains_key(&name) {
                continue;
            }
            let mut flushing = spawn_blocking(move || flush(filter));
            if timeout(MOST_WAIT, &mut flushing).await.is_err() {
                slow.insert(name, flushing);
            }
        }
    }
}

/// Flushes every filter at once, and says whether all succeeded.
pub fn all(folder: &Folder) -> bool {
    let start = |filter| thread::spawn(move || flush(filter));
    let flushes: Vec<_> = folder.unflushed().into_iter().map(start).collect();
    let flushed: Vec<_> = flushes.into_iter().map(|flush| flush.join().unwrap_or(false)).collect();
    !flushed.contains(&false)
}

fn flush(filter: Arc<OpenFilter>) -> bool {
    let guard = filter.blocking_lock();
    match guard.flush() {
        Err(error) if error.code != Code::NotFound => {
            log::error(
                "flush_failed",
                json!({"filter": *guard.filter.name, "error": error.message}),
            );
            false
        }
        _ => true,
    }
}
