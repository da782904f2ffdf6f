//! What a place implements so that keys can be held before they are stored.
//!
//! A *claim* holds keys exactly, outside the filter, while its *holder* acts on them. A commit stores
//! them, and a release gives them up. A holder that stops renewing its *lease* loses its claims.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::keys::Keys;
use crate::keys::digest::random;
use crate::types::{Error, Result, Stopped};

/// What a claim found of one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claimed {
    /// Nobody had stored or claimed it, and now this claim holds it.
    New,
    /// It is stored, or the same holder has claimed it already.
    Seen,
    /// Another holder has claimed it, and may yet commit it or release it.
    Held,
}

impl Claimed {
    /// The word for it in Python and over HTTP.
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Seen => "seen",
            Self::Held => "held",
        }
    }
}

/// Whoever makes claims: one request, or one run of a command. Its text is 32 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Holder(pub u128);

impl Holder {
    /// One that nobody else is, or can guess.
    pub fn random() -> Result<Self> {
        let [low, high] = random()?;
        Ok(Self(u128::from(high) << 64 | u128::from(low)))
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl FromStr for Holder {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = u128::from_str_radix(text, 16).ok().filter(|_| text.len() == 32);
        number.map(Self).ok_or_else(|| Error::invalid("claim", text, "32 hexadecimal digits"))
    }
}

/// One claim. A holder numbers its claims from 0, and commits them in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClaimId {
    /// Who made it.
    pub holder: Holder,
    /// How many claims its holder had made before it.
    pub number: u64,
}

/// The claims on one filter, which all its users share.
///
/// While a lease lasts, only one holder is told that a key is [`Claimed::New`]. A key is held until it
/// is stored, so there is no moment at which it is neither. Under a rule that
/// [covers](crate::MatchRule::covers), entries are compared as an insert compares them.
pub trait Claims {
    /// Sets the answer for each key, holds the new ones, and starts the holder's lease again. After a
    /// failure some keys may be held, until the holder is released.
    fn claim(
        &self,
        id: ClaimId,
        lease: Duration,
        keys: Keys<'_>,
        answers: &mut [Claimed],
    ) -> Result<()>;

    /// Makes a [`claim`](Self::claim), and tells `act` the answers. A file keeps its other writers out
    /// meanwhile.
    fn claim_then(
        &self,
        id: ClaimId,
        lease: Duration,
        keys: Keys<'_>,
        answers: &mut [Claimed],
        act: &mut dyn FnMut(&[Claimed]),
    ) -> Result<()> {
        self.claim(id, lease, keys, answers)?;
        act(answers);
        Ok(())
    }

    /// Stores the keys that a claim was told are new, and ends it. It answers whether the claim still
    /// held them. If `keys` has them, in their order, they are stored even if it did not. A place that
    /// cannot do without `keys` refuses `None`.
    fn commit(&self, id: ClaimId, keys: Option<Keys<'_>>) -> Result<bool, Stopped>;

    /// Ends all the claims that a holder has not committed. An unknown holder has none.
    fn release(&self, holder: Holder) -> Result<()>;

    /// Starts the lease of each holder again, and answers whether it had claims still. One whose lease
    /// has run out does not get them back.
    fn renew(&self, holders: &[Holder], lease: Duration) -> Result<Vec<bool>>;
}
