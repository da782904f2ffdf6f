//! Flushing on a period, and at the end. Another process may hold a filter's lock for any time, so
//! no filter's flush waits long for another's.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use serde_json::json;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{sleep, timeout};

use crate::folder::Folder;
use crate::log;
use crate::name::Name;
use crate::refusal::Code;
use crate::served::Served;
use crate::service::Service;

/// A flush that takes longer goes on beside the next ones.
const HEAD_START: Duration = Duration::from_millis(250);

pub async fn every(pause: Duration, service: Arc<Service>) {
    let mut slow: HashMap<Name, JoinHandle<bool>> = HashMap::new();
    loop {
        sleep(pause).await;
        slow.retain(|_, flushing| !flushing.is_finished());
        for served in service.folder.unflushed() {
            let name = served.name.clone();
            if slow.contains_key(&name) {
                continue;
            }
            let mut flushing = spawn_blocking(move || flush(&served));
            if timeout(HEAD_START, &mut flushing).await.is_err() {
                slow.insert(name, flushing);
            }
        }
    }
}

/// Says whether all went well.
pub fn all(folder: &Folder) -> bool {
    let flushes: Vec<_> = folder
        .unflushed()
        .into_iter()
        .map(|served| thread::spawn(move || flush(&served)))
        .collect();
    let flushed: Vec<_> = flushes.into_iter().map(|flush| flush.join().unwrap_or(false)).collect();
    !flushed.contains(&false)
}

fn flush(served: &Arc<Served>) -> bool {
    match served.blocking_turn().flush() {
        Err(refusal) if refusal.code != Code::NotFound => {
            log::error("flush_failed", json!({"filter": *served.name, "error": refusal.message}));
            false
        }
        _ => true,
    }
}
