//! The filters that are open. Each takes a descriptor and up to 30 mappings, or connections to Valkey, so the one that
//! has been unused for longest is closed to make room.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::name::Name;
use super::open_filter::OpenFilter;

type Filters = HashMap<Name, Arc<OpenFilter>>;

pub struct OpenFilters {
    most: usize,
    /// Nothing that blocks is done under this lock.
    filters: RwLock<Filters>,
    /// It rises with each filter that is opened, and tells how recently the others were used.
    clock: AtomicU64,
    /// The next to be closed, last first, each with the clock at its last use.
    oldest: Mutex<Vec<(u64, Name)>>,
    /// Filters that have been taken out while a request may still use them. Closing one can block, so the last
    /// reference must not be left to an async worker.
    closing: Mutex<Vec<Arc<OpenFilter>>>,
    /// The filters that have made room and are still being flushed.
    flushing: Arc<AtomicUsize>,
}

impl OpenFilters {
    pub fn new(most: usize) -> Self {
        let (filters, clock, oldest, closing, flushing) = Default::default();
        Self { most, filters, clock, oldest, closing, flushing }
    }

    fn read(&self) -> RwLockReadGuard<'_, Filters> {
        self.filters.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Filters> {
        self.filters.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives a filter without counting that as a use.
    pub fn peek(&self, name: &Name) -> Option<Arc<OpenFilter>> {
        self.read().get(name).cloned()
    }

    /// This never blocks.
    pub fn get(&self, name: &Name) -> Option<Arc<OpenFilter>> {
        let (filter, now) = (self.peek(name)?, self.clock.load(Relaxed));
        if filter.last_used.load(Relaxed) != now {
            filter.last_used.store(now, Relaxed);
        }
        Some(filter)
    }

    pub fn all(&self) -> Vec<Arc<OpenFilter>> {
        self.read().values().cloned().collect()
    }

    /// Gives the filter of this name, which is another if that was opened first. It may block.
    pub fn insert(&self, filter: OpenFilter) -> Arc<OpenFilter> {
        let filter = Arc::new(filter);
        filter.last_used.store(self.clock.fetch_add(1, Relaxed) + 1, Relaxed);
        let mut filters = self.write();
        let kept = filters.entry(filter.name.clone()).or_insert_with(|| filter.clone()).clone();
        let excess = filters.len().saturating_sub(self.most);
        let unused = Vec::from_iter((0..excess).map_while(|_| self.take_oldest(&mut filters)));
        drop(filters);
        unused.into_iter().for_each(|unused| self.close(unused));
        kept
    }

    /// Takes out a filter that is idle, and is among the eighth that were unused for longest when they were last sorted.
    fn take_oldest(&self, filters: &mut Filters) -> Option<Arc<OpenFilter>> {
        let mut oldest = self.oldest.lock().unwrap_or_else(PoisonError::into_inner);
        let is_idle = |open: &Arc<OpenFilter>| Arc::strong_count(open) == 1 && open.may_close();
        for _ in 0..2 {
            while let Some((used, name)) = oldest.pop() {
                if filters
                    .get(&name)
                    .is_some_and(|open| open.last_used.load(Relaxed) == used && is_idle(open))
                {
                    return filters.remove(&name);
                }
            }
            let idle = filters.values().filter(|open| is_idle(open));
            oldest.extend(idle.map(|open| (open.last_used.load(Relaxed), open.name.clone())));
            oldest.sort_unstable_by_key(|&(used, _)| used);
            oldest.truncate(self.most.div_ceil(8));
            oldest.reverse();
        }
        None
    }

    /// A flush waits for the disk three times, so the request that made room goes on unless too many are waiting.
    fn close(&self, filter: Arc<OpenFilter>) {
        if !filter.unflushed.load(Relaxed) {
            return;
        }
        let flushing = self.flushing.clone();
        let has_room = flushing.fetch_add(1, Relaxed) < self.most / 8;
        let flush = move || {
            filter.flush_and_log();
            flushing.fetch_sub(1, Relaxed);
        };
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) if has_room => drop(runtime.spawn_blocking(flush)),
            _ => flush(),
        }
    }

    /// Takes a filter out, and closes it once no request uses it.
    pub fn remove(&self, name: &Name) {
        let removed = self.write().remove(name);
        self.closing.lock().unwrap_or_else(PoisonError::into_inner).extend(removed);
    }

    /// Does that unless another filter has taken this one's name.
    pub fn remove_this(&self, filter: &Arc<OpenFilter>) {
        let mut filters = self.write();
        let is_there = filters.get(&filter.name).is_some_and(|open| Arc::ptr_eq(open, filter));
        let removed = is_there.then(|| filters.remove(&filter.name)).flatten();
        drop(filters);
        self.closing.lock().unwrap_or_else(PoisonError::into_inner).extend(removed);
    }

    /// Closes the filters that were taken out and are no longer used.
    pub fn close_removed(&self) {
        let mut closing = self.closing.lock().unwrap_or_else(PoisonError::into_inner);
        let unused =
            Vec::from_iter(closing.extract_if(.., |filter| Arc::strong_count(filter) == 1));
        // Closing one may wait for another process.
        drop(closing);
        drop(unused);
    }
}
