//! The keys that are added during a rebuild: recording them, and storing them in the new version.
//!
//! Every add already asks whether its version is current, and learns of a rebuild in the same reply. The
//! records go to a list beside the metadata, so one script can see that all were read and switch versions.

use std::ops::Range;

use maybeset::integration::{Holder, NextSecret};
use maybeset::{HashedKey, Keys, Result};
use redis::{FromRedisValue, ToRedisArgs};

use crate::put::Action;
use crate::request::{KeyName, Request};
use crate::scripts;
use crate::session::{Abort, Session};
use crate::version::{Rebuild, Version};

/// The most keys in one entry of the list, and the most entries in one reply.
const ENTRY_KEYS: usize = 4096;
const ENTRIES_AT_ONCE: u64 = 256;

impl Session {
    /// A key in the slot of the metadata.
    pub(crate) fn beside_meta(&self, name: &str) -> KeyName {
        KeyName::new(format!("{0}:{{{0}}}:{name}", self.meta.text))
    }

    pub(crate) fn records_key(&self) -> KeyName {
        self.beside_meta("records")
    }

    /// Text that changes if the node with the metadata may have lost writes.
    pub(crate) fn server(&self) -> String {
        self.nodes.status(self.meta.slot).map_or_else(String::new, |status| {
            status.run_id.clone() + status.replication.previous_id.as_deref().unwrap_or("")
        })
    }

    fn guard_request(&self, version: &str, action: &str, id: Option<Holder>) -> Request {
        let keys = [self.records_key(), self.beside_meta("writes")];
        let id = id.map_or_else(String::new, |id| id.to_string());
        Request::loaded(&scripts::GUARD, &self.meta, &keys).arg(version).arg(action).arg(id)
    }

    /// Runs an action of `guard.lua`.
    pub(crate) fn act_for_guard<T: FromRedisValue>(
        &mut self,
        version: &Version,
        action: &str,
        id: Option<Holder>,
        arguments: impl ToRedisArgs,
    ) -> Result<T, Abort> {
        let request = self.guard_request(&version.id, action, id).arg(arguments);
        let reply = self.round(vec![request])?.pop().unwrap_or_default();
        self.nodes.read::<Option<T>>(reply)?.ok_or(Abort::Replaced)
    }

    /// Tells any rebuild of keys that are being added.
    pub(crate) fn record_adds(&mut self, version: &Version, keys: Keys<'_>) -> Result<(), Abort> {
        self.check()?;
        let mut done = 0;
        while let Some(Rebuild { id, secret }) = self.rebuild.filter(|_| done < keys.len()) {
            let end = keys.len().min(done + ENTRY_KEYS);
            let Some(records) = secret.record(version.spec.hasher(), keys.slice(done..end))? else {
                return self.act_for_guard(version, "cancel", None, None::<u64>);
            };
            if self.act_for_guard(version, "record", Some(id), &records[..])? {
                done = end;
            } else {
                self.check_again()?;
            }
        }
        Ok(())
    }

    /// The records in some entries of the list, of which there must be one at least.
    fn records_in(&mut self, entries: Range<u64>) -> Result<Vec<u8>> {
        let request = Request::read("LRANGE", &self.records_key());
        let request = request.arg(entries.start).arg(entries.end - 1);
        Ok(self.nodes.ask_one::<Vec<Vec<u8>>>(request)?.concat())
    }

    pub(crate) fn page_of_records(&mut self, page: u32) -> Result<Vec<u8>> {
        let first = u64::from(page) * ENTRIES_AT_ONCE;
        self.records_in(first..first + ENTRIES_AT_ONCE)
    }

    /// Hands `take` the keys of these entries of the list.
    pub(crate) fn read_records(
        &mut self,
        entries: Range<u64>,
        mut take: impl FnMut(&mut Self, &[HashedKey]) -> Result<()>,
    ) -> Result<()> {
        for first in entries.clone().step_by(ENTRIES_AT_ONCE as usize) {
            // If any are missing, the rebuild has ended, and the switch will refuse.
            let records = self.records_in(first..entries.end.min(first + ENTRIES_AT_ONCE))?;
            take(self, &NextSecret::recorded_keys(&records))?;
        }
        Ok(())
    }

    /// Holds new records back for some milliseconds, and gives the number of entries, unless the rebuild
    /// has ended.
    pub(crate) fn close_records(&mut self, id: Holder, millis: u64) -> Result<Option<u64>> {
        let Some(current) = self.current()? else { return Ok(None) };
        let request =
            self.guard_request(&current, "close", Some(id)).arg(millis).arg(self.server());
        let count: Option<i64> = self.nodes.ask_one(request)?;
        Ok(count.and_then(|count| count.try_into().ok()))
    }

    /// Stores the keys of these entries in a version that is not yet current, and gives their lengths.
    pub(crate) fn replay(&mut self, staged: &Version, entries: Range<u64>) -> Result<u64> {
        let mut all_lengths = 0;
        self.turn_to_staged(staged);
        self.read_records(entries, |session, keys| {
            let (digests, lengths) = Keys::with(keys, |keys| staged.spec.digests(keys))?;
            all_lengths |= lengths;
            match session.put_digests(staged, &digests, Action::Insert, &mut Vec::new()) {
                Ok(_) => Ok(()),
                Err(Abort::Replaced) => Err(session.locator.overtaken()),
                Err(Abort::Error(error)) => Err(error),
            }
        })?;
        Ok(all_lengths)
    }
}
