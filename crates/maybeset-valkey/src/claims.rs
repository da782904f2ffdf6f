//! Claims. Each shard holds the keys that are its own, under leases of its own.
//!
//! A claim is an insert whose last step holds the new keys in place of setting their bits, and a commit
//! is that last step alone. So the two together cost about as much as two inserts' last steps.

use std::time::Duration;

use maybeset::integration::{Backend, ClaimId, Claims, Holder};
use maybeset::{Claimed, Keys, Result, Stopped};

use crate::filter::ValkeyFilter;
use crate::put::Action;
use crate::request::Request;
use crate::scripts;
use crate::session::{Abort, Session};
use crate::version::Version;

/// A script keeps a time in a double, and the server must be able to add it to its own.
const LONGEST_LEASE: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
/// The most holders in one command.
const MOST_HOLDERS: usize = 1024;

/// A lease as a script takes it.
pub(crate) fn millis(lease: Duration) -> u64 {
    (lease.min(LONGEST_LEASE).as_nanos().div_ceil(1_000_000) as u64).max(1)
}

impl Session {
    /// Starts the holders' leases again in every shard, or with 0 ends them. It says which have claims.
    pub(crate) fn set_leases(
        &mut self,
        version: &Version,
        holders: &[Holder],
        millis: u64,
    ) -> Result<Vec<bool>, Abort> {
        let holders: Vec<String> = holders.iter().map(Holder::to_string).collect();
        let requests = (0..).zip(&version.states).map(|(shard, state)| {
            let keys = version.claim_keys(shard);
            Request::loaded(&scripts::RENEW, state, &keys).arg(millis).arg(&holders)
        });
        let mut have_claims = vec![false; holders.len()];
        for reply in self.round(requests.collect())? {
            let answers: Vec<u8> = self.nodes.read(reply)?;
            for (has_claims, answer) in have_claims.iter_mut().zip(answers) {
                *has_claims |= answer == b'1';
            }
        }
        Ok(have_claims)
    }
}

impl ValkeyFilter {
    fn set_leases(&self, holders: &[Holder], millis: u64) -> Result<Vec<bool>> {
        let mut have_claims = Vec::with_capacity(holders.len());
        for holders in holders.chunks(MOST_HOLDERS) {
            have_claims.extend(
                self.on_current(|session, version| session.set_leases(version, holders, millis))?,
            );
        }
        Ok(have_claims)
    }
}

impl Claims for ValkeyFilter {
    fn claim(
        &self,
        id: ClaimId,
        lease: Duration,
        keys: Keys<'_>,
        answers: &mut [Claimed],
    ) -> Result<()> {
        // The holder's earlier claims may be in shards that this one has no key for.
        let had_claims = id.number > 0 && !self.claims_ended.is_all_before(id);
        let action = Action::Claim { id, lease: millis(lease), renews_all: had_claims };
        self.apply(action, keys, |key, answer| answers[key] = answer)
            .map_err(|stopped| stopped.cause)?;
        if !had_claims && !answers.contains(&Claimed::New) {
            self.claims_ended.note(id);
        }
        Ok(())
    }

    fn commit(&self, id: ClaimId, keys: Option<Keys<'_>>) -> Result<bool, Stopped> {
        let keys = keys.ok_or_else(|| self.unsupported("commit a claim without its keys"))?;
        let were_held = self.apply(Action::Commit(id), keys, |_, _| ())?;
        self.claims_ended.note(id);
        Ok(were_held)
    }

    fn release(&self, holder: Holder) -> Result<()> {
        self.set_leases(&[holder], 0).map(drop)
    }

    fn renew(&self, holders: &[Holder], lease: Duration) -> Result<Vec<bool>> {
        self.set_leases(holders, millis(lease))
    }
}
