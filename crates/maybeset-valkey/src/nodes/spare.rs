//! Connections that one filter of a database has finished with, and that the next can take.
//!
//! A server that fronts many filters would otherwise connect for each that it opens or finds missing, and run out of
//! ports.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::connection::Connection;
use crate::locator::Address;
use crate::status::Status;

/// The most that are kept for one node.
const MOST: usize = 64;

type ByNode = HashMap<Address, Vec<(Connection, Status)>>;

#[derive(Default)]
pub(super) struct SpareConnections(Mutex<ByNode>);

impl SpareConnections {
    fn all(&self) -> MutexGuard<'_, ByNode> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A connection, and what the node last said over it.
    pub(super) fn take(&self, address: &Address) -> Option<(Connection, Status)> {
        self.all().get_mut(address)?.pop()
    }

    pub(super) fn keep(&self, address: Address, spare: (Connection, Status)) {
        let mut all = self.all();
        let kept = all.entry(address).or_default();
        if kept.len() < MOST {
            kept.push(spare);
        }
    }

    /// Once one connection to a node has failed, the others are likely to.
    pub(super) fn forget(&self, address: &Address) {
        self.all().remove(address);
    }
}
