//! From what a filter must do to the kind that does it.

use std::time::Duration;

use super::Plan;
use crate::kinds::fuse;
use crate::types::{Error, Kind, Options, Result};

/// What a filter must do, beyond holding a known number of keys.
///
/// ```
/// use maybeset::{Kind, Needs, Options};
///
/// let advice = Needs::new().deletes().recommend(&Options::new().capacity(1000))?;
/// assert_eq!(advice.kind, Kind::Cuckoo);
/// # Ok::<(), maybeset::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Needs {
    deletes: bool,
    unknown_count: bool,
    expiry: Option<Duration>,
    fixed_list: bool,
    untrusted_keys: bool,
}

/// The filter that meets some [`Needs`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recommendation {
    /// The kind.
    pub kind: Kind,
    /// Why, as a clause about that kind.
    pub reason: &'static str,
    /// The options that were given, with the kind, window and hash that the needs call for.
    pub options: Options,
}

/// The count at which a kind that grows is planned, if there is nothing else to go by.
const GUESSED_KEYS: u64 = 1_000_000;

impl Recommendation {
    /// Plans the filter, in at most `memory` bytes if that is given.
    pub fn plan(&self, memory: Option<u64>) -> Result<Plan> {
        match memory {
            Some(bytes) => Plan::within(bytes, &self.options),
            None if self.options.capacity.is_none() && self.kind == Kind::Elastic => {
                Plan::new(&self.options.clone().capacity(GUESSED_KEYS))
            }
            None => Plan::new(&self.options),
        }
    }
}

impl Needs {
    /// None.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keys must be removable.
    pub fn deletes(self) -> Self {
        Self { deletes: true, ..self }
    }

    /// The capacity is a guess at best.
    pub fn unknown_count(self) -> Self {
        Self { unknown_count: true, ..self }
    }

    /// Keys must be forgotten after this long.
    pub fn expiry(self, window: Duration) -> Self {
        Self { expiry: Some(window), ..self }
    }

    /// The keys are all at hand, and will not change.
    pub fn fixed_list(self) -> Self {
        Self { fixed_list: true, ..self }
    }

    /// Strangers choose the keys.
    pub fn untrusted_keys(self) -> Self {
        Self { untrusted_keys: true, ..self }
    }

    /// Chooses a kind, in place of any in `options`. It fails if no kind meets all the needs.
    pub fn recommend(&self, options: &Options) -> Result<Recommendation> {
        self.refuse_conflicts()?;
        if self.deletes {
            options.chosen_rule().unwrap_or_default().expect_whole_keys("remove keys")?;
        }
        let too_long = options.expected_keys().is_some_and(|keys| keys > fuse::layout::MAX_KEYS);
        let (kind, reason) = match self {
            Self { expiry: Some(_), .. } => {
                (Kind::Window, "it forgets keys after a time, and keeps its rate through a burst")
            }
            Self { deletes: true, unknown_count: true, .. } => {
                (Kind::Elastic, "it grows as needed, and removes keys")
            }
            Self { deletes: true, .. } => (
                Kind::Cuckoo,
                "it is the smallest of the kinds that remove keys; if one key may be added many \
                 times over, use elastic",
            ),
            Self { fixed_list: true, .. } if too_long => {
                (Kind::Bloom, "a static filter holds at most 3 x 10^9 keys")
            }
            Self { fixed_list: true, .. } => {
                (Kind::Static, "it is made to fit a list that will not change")
            }
            Self { unknown_count: true, .. } if options.suit_elastic() => (
                Kind::Elastic,
                "it grows as needed, and is as fast at every size; on Valkey or Redis, use scalable",
            ),
            Self { unknown_count: true, .. } => {
                (Kind::Scalable, "it grows as needed, and keeps its rate at every size")
            }
            _ => (Kind::Bloom, "it is the fastest kind, for a count that is known"),
        };
        let mut options = options.clone().kind(kind);
        options.window = self.expiry.or(options.window);
        if self.untrusted_keys {
            options = options.keyed();
        }
        Ok(Recommendation { kind, reason, options })
    }

    fn refuse_conflicts(&self) -> Result<()> {
        let expiry = self.expiry.is_some();
        let conflicts = [
            (
                self.fixed_list && self.deletes,
                "(a fixed list, deletes)",
                "a list that loses keys is not fixed",
            ),
            (
                self.fixed_list && expiry,
                "(a fixed list, expiry)",
                "a list whose keys expire is not fixed",
            ),
            (
                self.deletes && expiry,
                "(deletes, expiry)",
                "no kind does both; to expire keys, you could remove them yourself",
            ),
        ];
        match conflicts.into_iter().find(|&(both, ..)| both) {
            Some((_, pair, why)) => {
                Err(Error::invalid("pair of needs", pair, format!("only one of them, as {why}")))
            }
            None => Ok(()),
        }
    }
}
