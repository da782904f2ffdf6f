//! The last claim that a handle saw the end of. It spares a holder that commits each claim before the next
//! a command for every shard.

use maybeset::integration::ClaimId;

#[derive(Default)]
pub(crate) struct EndedClaims(arc_swap::ArcSwapOption<ClaimId>);

impl EndedClaims {
    pub(crate) fn note(&self, id: ClaimId) {
        self.0.store(Some(id.into()));
    }

    pub(crate) fn is_all_before(&self, id: ClaimId) -> bool {
        self.0.load().as_deref() == Some(&ClaimId { number: id.number - 1, ..id })
    }
}
