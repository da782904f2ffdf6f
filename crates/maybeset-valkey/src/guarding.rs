//! What guards share: the filter's trust, their open writes, and a rebuild. All are in the slot of the
//! metadata.

use std::time::Duration;

use maybeset::integration::{
    Backend, GuardStatus, Guarding, Holder, NextSecret, Trust, carry_over,
};
use maybeset::{Error, Filter, Keys, Query, Result};
use redis::{FromRedisValue, ToRedisArgs};

use crate::claims::millis;
use crate::filter::ValkeyFilter;
use crate::session::{Abort, Session};
use crate::staging::Purpose;
use crate::version::Version;

impl Session {
    /// The status of the version in hand, as of this call.
    fn guard_status(&mut self, version: &Version) -> Result<GuardStatus, Abort> {
        let trust = self.trust(version)?;
        Ok(GuardStatus { identity: u64::from_str_radix(&version.id, 16).unwrap_or(0), trust })
    }
}

impl ValkeyFilter {
    fn expect_primary(&self, session: &Session) -> Result<()> {
        let status = session.nodes.status(session.meta.slot);
        match status.is_some_and(|status| status.replication.primary.is_some()) {
            true => Err(self.unsupported("serve a guard from a replica, which may lag")),
            false => Ok(()),
        }
    }

    fn for_guard<T>(
        &self,
        mut work: impl FnMut(&mut Session, &Version) -> Result<T, Abort>,
    ) -> Result<T> {
        self.on_current(|session, version| {
            self.expect_primary(session)?;
            work(session, version)
        })
    }

    fn act<T: FromRedisValue>(
        &self,
        action: &str,
        id: Option<Holder>,
        arguments: impl ToRedisArgs,
    ) -> Result<T> {
        self.for_guard(|session, version| session.act_for_guard(version, action, id, &arguments))
    }

    /// Runs an action that must know whether the server has changed under the rebuild.
    fn act_on_rebuild<T: FromRedisValue>(
        &self,
        action: &str,
        id: Holder,
        millis: u64,
        secret: Option<NextSecret>,
    ) -> Result<T> {
        self.for_guard(|session, version| {
            session.check()?;
            let secret = secret.as_ref().map(|secret| &secret.0[..]);
            session.act_for_guard(version, action, Some(id), (millis, session.server(), secret))
        })
    }

    /// Adds the records so far to `filter`, and gives their number, unless the rebuild has ended.
    fn catch_up(&self, id: Holder, filter: &Filter) -> Result<Option<u64>> {
        let hasher = self.for_guard(|session, version| {
            session.check()?;
            let own = session.rebuild.filter(|rebuild| rebuild.id == id);
            Ok(own.map(|rebuild| rebuild.secret.hasher(version.spec.hasher())))
        })?;
        let count: i64 = self.act_on_rebuild("close", id, 0, None)?;
        let (Some(hasher), Ok(count)) = (hasher, u64::try_from(count)) else { return Ok(None) };
        if hasher != filter.hasher()? {
            return Err(Error::OtherHasher);
        }
        self.session(|session| session.read_records(0..count, |_, keys| carry_over(filter, keys)))?;
        Ok(Some(count))
    }
}

impl Guarding for ValkeyFilter {
    fn status(&self) -> Result<GuardStatus> {
        self.for_guard(|session, version| {
            // Any node may have restarted, and not only the one with the metadata.
            session.verdict = None;
            session.guard_status(version)
        })
    }

    fn look_up(&self, keys: Keys<'_>, found: &mut [bool]) -> Result<GuardStatus> {
        let mut all = GuardStatus { identity: 0, trust: Trust::Unknown };
        let (mut first, mut are_filled) = (None, true);
        self.find_in_strips(keys, found, |session, version| {
            self.expect_primary(session)?;
            all = session.guard_status(version)?;
            are_filled &= all.trust == Trust::Filled;
            first.get_or_insert(all.identity);
            Ok(())
        })?;
        if first != Some(all.identity) && !are_filled {
            all.trust = Trust::Unfilled;
        }
        Ok(all)
    }

    fn mark(&self, trust: Trust) -> Result<()> {
        self.for_guard(|session, version| session.raise_trust(version, trust))
    }

    fn begin_write(&self, id: Holder, lease: Duration) -> Result<bool> {
        self.act("begin_write", Some(id), millis(lease))
    }

    fn end_write(&self, id: Holder) -> Result<bool> {
        self.act("end_write", Some(id), None::<u64>)
    }

    fn open_writes(&self) -> Result<Vec<Holder>> {
        let ids: Vec<String> = self.act("open_writes", None, None::<u64>)?;
        ids.iter().map(|id| id.parse()).collect()
    }

    fn start_rebuild(&self, id: Holder, secret: NextSecret, lease: Duration) -> Result<bool> {
        self.act_on_rebuild("start", id, millis(lease), Some(secret))
    }

    fn renew_rebuild(&self, id: Holder, lease: Duration) -> Result<bool> {
        self.act_on_rebuild("renew", id, millis(lease), None)
    }

    fn records(&self, id: Holder, page: u32) -> Result<Vec<u8>> {
        self.for_guard(|session, _| {
            session.check()?;
            match session.rebuild.is_some_and(|rebuild| rebuild.id == id) {
                true => Ok(session.page_of_records(page)?),
                false => Ok(Vec::new()),
            }
        })
    }

    fn finish_rebuild(&self, id: Holder, filter: &Filter) -> Result<bool> {
        let Some(replayed) = self.catch_up(id, filter)? else { return Ok(false) };
        match self.publish_file(|writer| filter.write_to(writer), Purpose::Rebuild { id, replayed })
        {
            Ok(()) => Ok(true),
            Err(error @ Error::Io { .. }) => Err(error),
            // Closing for no time also lets the adds that wait go on.
            Err(error) => match self.act_on_rebuild("close", id, 0, None)? {
                -1 => Ok(false),
                _ => Err(error),
            },
        }
    }

    fn cancel_rebuild(&self, id: Option<Holder>) -> Result<()> {
        self.act("cancel", id, None::<u64>)
    }
}
