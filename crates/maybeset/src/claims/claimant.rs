//! One holder's claims, from the first until it is dropped.

use std::collections::VecDeque;
use std::sync::Arc;

use super::shared::Shared;
use crate::backend::{ClaimId, Claimed, Handle, Holder};
use crate::keys::Keys;
use crate::types::{Error, Result};

/// Claims batches of keys, and commits them in order. Dropping it releases the rest.
pub struct Claimant {
    shared: Arc<Shared>,
    holder: Holder,
    next_number: u64,
    /// The numbers of the claims that hold keys, oldest first.
    open: VecDeque<u64>,
    /// A call has failed or has no known outcome, so there may be claims besides those.
    is_in_doubt: bool,
    /// A forked child that drops its copy leaves the claims to its parent.
    process: u32,
}

impl Claimant {
    /// A holder of its own on a filter.
    pub fn new(filter: &Handle) -> Result<Self> {
        Ok(Self {
            shared: Shared::of(filter.shared_to_change()?)?,
            holder: Holder::random()?,
            next_number: 0,
            open: VecDeque::new(),
            is_in_doubt: false,
            process: std::process::id(),
        })
    }

    /// Claims keys, and tells `act` the answers. In a file, other writers are kept out meanwhile. If any
    /// key is new, that makes one claim.
    pub fn claim(
        &mut self,
        keys: Keys<'_>,
        mut act: impl FnMut(&[Claimed]),
    ) -> Result<Vec<Claimed>> {
        let id = ClaimId { holder: self.holder, number: self.next_number };
        let (claims, mut answers) = (self.shared.claims()?, vec![Claimed::Seen; keys.len()]);
        self.next_number += 1;
        self.shared.keep_renewing(self.holder);
        let claimed = claims.claim_then(id, self.shared.lease(), keys, &mut answers, &mut act);
        claimed.inspect_err(|_| self.is_in_doubt = true)?;
        if answers.contains(&Claimed::New) {
            self.open.push_back(id.number);
        }
        Ok(answers)
    }

    /// Stores the new keys of the oldest claim, as [`Commit::run`] does.
    pub fn commit_oldest(&mut self, keys: Option<Keys<'_>>) -> Result<bool> {
        let was_in_doubt = self.is_in_doubt;
        self.take_oldest()?.run(keys).inspect(|_| self.is_in_doubt = was_in_doubt)
    }

    /// The commit of the oldest claim, for another thread to run. Commits must run in their order.
    pub fn take_oldest(&mut self) -> Result<Commit> {
        let ended = || Error::invalid("claim", "that has ended", "one that is still open");
        let id = ClaimId { holder: self.holder, number: self.open.pop_front().ok_or_else(ended)? };
        self.is_in_doubt = true;
        Ok(Commit { shared: self.shared.clone(), id })
    }

    /// Gives up all the claims that are not committed. If this fails, they end with their lease.
    pub fn release(&mut self) -> Result<()> {
        self.shared.stop_renewing(self.holder);
        let may_have_claims = std::mem::take(&mut self.is_in_doubt) || !self.open.is_empty();
        self.open.clear();
        if may_have_claims { self.shared.claims()?.release(self.holder) } else { Ok(()) }
    }
}

/// A commit that is yet to be run.
pub struct Commit {
    shared: Arc<Shared>,
    id: ClaimId,
}

impl Commit {
    /// Stores the claim's new keys, and says whether it had held them all along. Only a file can do without
    /// `keys`.
    pub fn run(self, keys: Option<Keys<'_>>) -> Result<bool> {
        self.shared.claims()?.commit(self.id, keys).map_err(|stopped| stopped.cause)
    }
}

impl Drop for Claimant {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            let _ = self.release();
        }
    }
}
