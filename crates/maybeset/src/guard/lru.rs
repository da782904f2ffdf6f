//! A map of bounded size that keeps the keys used most recently.

use std::collections::HashMap;

/// A key is kept until at least this many others have been used after it.
const KEPT: usize = 50_000;

/// When the newer half fills, the older is dropped.
pub(super) struct LruMap<V> {
    newer: HashMap<u64, V>,
    older: HashMap<u64, V>,
}

impl<V> Default for LruMap<V> {
    fn default() -> Self {
        Self { newer: HashMap::new(), older: HashMap::new() }
    }
}

impl<V: Copy> LruMap<V> {
    pub(super) fn get(&mut self, key: u64) -> Option<V> {
        if let Some(&value) = self.newer.get(&key) {
            return Some(value);
        }
        self.older.remove(&key).inspect(|&value| self.insert(key, value))
    }

    pub(super) fn insert(&mut self, key: u64, value: V) {
        if self.newer.len() == KEPT {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(key, value);
    }

    pub(super) fn remove(&mut self, key: u64) {
        self.newer.remove(&key);
        self.older.remove(&key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_use_outlasts_any_number_of_others_in_bounded_memory() {
        let mut map = LruMap::default();
        map.insert(0, ());
        for key in 1..10 * KEPT as u64 {
            map.insert(key, ());
            assert!(key % 1000 != 0 || map.get(0).is_some());
        }
        assert!(map.get(1).is_none());
        assert!(map.newer.len() + map.older.len() <= 2 * KEPT);
    }
}
