//! Lookups and changes on the caller's own thread, for when nothing has to wait. A hop to another thread would cost
//! more than the rest of a small request. Each method gives `None`, and changes nothing, if the slow way is needed.

use std::sync::atomic::Ordering::Relaxed;

use maybeset::{Change, Kind, Query};

use super::error::{Error, Result};
use super::name::Name;
use super::open_filter::OpenFilter;
use super::reader::{Metadata, Reader};
use super::service::Service;
use super::source::Source;

impl Service {
    /// A reader whose cached state may be old.
    fn quick_reader<'a>(&self, filter: &'a OpenFilter) -> Option<Reader<'a>> {
        let sync =
            self.edge.as_ref().map(|edge| edge.recent_sync(&filter.name)).transpose().ok()?;
        let source = Source::File(filter.file.as_ref()?.snapshot_in_place()?);
        let reader =
            Reader { filter, source, metadata: Metadata { state: filter.state.load_full(), sync } };
        (!self.catalog.has_expired(reader.kind_and_notes().ok()?.1)).then_some(reader)
    }

    /// Runs lookups that take no more than milliseconds.
    pub fn try_read<T>(&self, name: &Name, work: impl FnOnce(&Reader) -> T) -> Option<T> {
        let filter = self.catalog.already_open(name)?;
        self.quick_reader(&filter).map(|reader| work(&reader))
    }

    /// Does what [`Writer::change`](super::Writer::change) does, if the filter is one that `suits`.
    pub fn try_change(
        &self,
        name: &Name,
        (how, keys): (Change, &[&[u8]]),
        suits: impl FnOnce(&Reader) -> bool,
    ) -> Option<Result<Vec<bool>>> {
        let filter = self.catalog.already_open(name).filter(|_| !self.flush_each_change)?;
        let (_turn, reader) = (filter.write_queue.try_lock().ok()?, self.quick_reader(&filter)?);
        let Source::File(snapshot) = &reader.source else { return None };
        let hasher = snapshot.hasher().ok()?;
        let digests = match hasher.has_features() {
            true => keys.iter().map(|key| hasher.most_digests(key)).sum(),
            false => keys.len() as u64,
        };
        let is_limited = snapshot.kind() != Kind::Elastic
            || filter.limited.load(Relaxed) == snapshot.identity() + 1;
        let has_room =
            || is_limited && snapshot.grown_bytes(digests).is_ok_and(|grown| grown.is_none());
        if !suits(&reader) || how != Change::Remove && !has_room() {
            return None;
        }
        let mut answers = vec![false; keys.len()];
        let changed = filter.file.as_ref()?.try_change(how, keys, &mut answers)?;
        filter.unflushed.store(true, Relaxed);
        if let Err(stopped) = changed {
            return Some(Err(Error::from(stopped.into_error(answers))));
        }
        filter.traffic.count_change(how, &answers);
        Some(Ok(answers))
    }

    /// Whether a change to the filter is unlikely to wait for the disk.
    pub fn is_ready_to_change(&self, name: &Name) -> bool {
        let is_ready =
            |filter: &OpenFilter| filter.file.is_none() || filter.unflushed.load(Relaxed);
        self.flush_each_change
            || self.catalog.open.peek(name).is_some_and(|filter| is_ready(&filter))
    }
}
