//! Joining the small batches of different clients. A turn at a file costs several system calls, and one at Valkey a
//! round trip, so the clients that are ready at one moment share it.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use maybeset::Code;
use tokio::sync::{self, watch};

use super::batches::{Batch, Job, Outcome, OwnedKeys, QUICK_BYTES, QUICK_KEYS};
use super::reply::Result;
use crate::model::{Error, Name};

/// A batch of this many keys is worth a turn at a file by itself.
const WORTH_A_TURN: usize = 16;

#[derive(Default)]
pub struct Merger(Mutex<HashMap<(Name, Job), Lane>>);

/// The batches for one filter and job. One runs at a time, and the next takes keys meanwhile.
#[derive(Default)]
struct Lane {
    next: Option<Arc<Mutex<Group>>>,
    turn: Arc<sync::Mutex<()>>,
}

struct Group {
    keys: OwnedKeys,
    ends: Vec<usize>,
    outcome: watch::Receiver<Option<Arc<Outcome>>>,
}

/// An outcome, and where one client's keys and commands start in it.
pub struct Part {
    pub outcome: Arc<Outcome>,
    pub first_key: usize,
    pub first_command: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lets the tasks that are ready run first. Tokio's own yield would also ask the system for more.
async fn let_others_join() {
    let mut has_waited = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

impl Merger {
    /// Does what [`Batch::run`] does, together with other clients if that saves work.
    pub async fn run(&self, batch: Batch<'_>, keys: &[&[u8]], ends: &[usize]) -> Result<Part> {
        let is_local = batch.service.catalog.folder.is_some();
        let is_cheap = is_local && (batch.job.change().is_none() || keys.len() >= WORTH_A_TURN);
        if is_cheap || keys.len() > QUICK_KEYS {
            return Ok(Part {
                outcome: Arc::new(batch.run(keys, ends).await),
                first_key: 0,
                first_command: 0,
            });
        }
        let (place, mut leading) = ((batch.name.clone(), batch.job), None);
        let (mut outcome, first_key, first_command) = {
            let mut lanes = lock(&self.0);
            let lane = lanes.entry(place.clone()).or_default();
            let shared = lane.next.take().unwrap_or_else(|| {
                let (sender, outcome) = watch::channel(None);
                let group = Arc::new(Mutex::new(Group {
                    keys: OwnedKeys::default(),
                    ends: Vec::new(),
                    outcome,
                }));
                leading = Some((group.clone(), lane.turn.clone(), sender));
                group
            });
            let mut group = lock(&shared);
            let (first_key, first_command) = (group.keys.len(), group.ends.len());
            group.keys.extend(keys);
            group.ends.extend(ends.iter().map(|end| first_key + end));
            let has_room =
                2 * group.keys.len() < QUICK_KEYS && 2 * group.keys.bytes() < QUICK_BYTES;
            lane.next = has_room.then(|| shared.clone());
            (group.outcome.clone(), first_key, first_command)
        };
        if let Some((group, turn, sender)) = leading {
            let_others_join().await;
            let held = turn.lock().await;
            if let Some(lane) = lock(&self.0).get_mut(&place) {
                lane.next.take_if(|next| Arc::ptr_eq(next, &group));
            }
            let keys = std::mem::take(&mut lock(&group).keys);
            let ends = std::mem::take(&mut lock(&group).ends);
            sender.send_replace(Some(Arc::new(batch.run(&keys.borrowed(), &ends).await)));
            drop(held);
            // The lane and this leader have the turn, and so has the leader of any later batch.
            if Arc::strong_count(&turn) == 2 {
                lock(&self.0).remove(&place);
            }
        }
        let outcome =
            outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        let outcome =
            outcome.ok_or_else(|| Error::new(Code::Internal, "the work on the filter panicked"))?;
        Ok(Part { outcome, first_key, first_command })
    }
}
