//! When filters are due to be deleted, as far as this server knows. Each filter's own notes decide.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use super::name::Name;

#[derive(Default)]
pub struct Expiries(Mutex<Index>);

#[derive(Default)]
struct Index {
    by_name: HashMap<Name, SystemTime>,
    by_time: BTreeSet<(SystemTime, Name)>,
}

impl Expiries {
    fn index(&self) -> MutexGuard<'_, Index> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, name: &Name, time: Option<SystemTime>) {
        let mut index = self.index();
        if let Some(earlier) = index.by_name.remove(name) {
            index.by_time.remove(&(earlier, name.clone()));
        }
        if let Some(time) = time {
            index.by_name.insert(name.clone(), time);
            index.by_time.insert((time, name.clone()));
        }
    }

    /// For a filter that was found missing. A later time is that of one which has just taken its name, or costs one look.
    pub fn forget_if_past(&self, name: &Name) {
        let mut index = self.index();
        if let Some(time) =
            index.by_name.get(name).copied().filter(|&time| time <= SystemTime::now())
        {
            index.by_name.remove(name);
            index.by_time.remove(&(time, name.clone()));
        }
    }

    /// Takes a time that was read a while ago, unless there is one already.
    pub fn learn(&self, name: Name, time: SystemTime) {
        let mut index = self.index();
        if !index.by_name.contains_key(&name) {
            index.by_name.insert(name.clone(), time);
            index.by_time.insert((time, name));
        }
    }

    pub fn due(&self) -> Vec<Name> {
        let (index, now) = (self.index(), SystemTime::now());
        index
            .by_time
            .iter()
            .take_while(|(time, _)| *time <= now)
            .map(|(_, name)| name.clone())
            .collect()
    }
}
