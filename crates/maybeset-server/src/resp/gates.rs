//! What keeps other Redis clients out of a transaction. A name belongs to one of many gates, so that a filter whose
//! file is locked holds up few others.

use std::hash::{BuildHasher, RandomState};

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::model::Name;

const GATES: usize = 1024;

pub struct Gates {
    gates: Box<[RwLock<()>]>,
    hasher: RandomState,
}

impl Default for Gates {
    fn default() -> Self {
        Self { gates: (0..GATES).map(|_| RwLock::default()).collect(), hasher: RandomState::new() }
    }
}

impl Gates {
    fn index(&self, name: &Name) -> usize {
        self.hasher.hash_one(name) as usize % GATES
    }

    /// Waits for any transaction on the name, and keeps the next out. The caller holds no other gate.
    pub async fn share(&self, name: &Name) -> RwLockReadGuard<'_, ()> {
        self.gates[self.index(name)].read().await
    }

    /// Keeps out every other command on these names, or with `None` on all. The gates are taken in order, so two
    /// callers cannot wait for each other.
    pub async fn hold(&self, names: Option<&[Name]>) -> Vec<RwLockWriteGuard<'_, ()>> {
        let mut indices: Vec<_> = match names {
            Some(names) => names.iter().map(|name| self.index(name)).collect(),
            None => (0..GATES).collect(),
        };
        indices.sort_unstable();
        indices.dedup();
        let mut held = Vec::with_capacity(indices.len());
        for index in indices {
            held.push(self.gates[index].write().await);
        }
        held
    }
}
