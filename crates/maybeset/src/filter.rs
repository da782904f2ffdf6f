//! One type over all the kinds, for code that learns the kind at run time.

use crate::engine::{Engine, EngineMut, Mode, Stopped};
use crate::hash::Digest;
use crate::store::Store;
use crate::{Bloom, Classic, Estimate, Key, Kind, Options, Result, Scalable};

/// A filter of any kind, in memory. A batch looks at the kind once.
///
/// ```
/// # use maybeset::prelude::*;
/// let filter = Filter::from_options(&Options::new().kind("classic".parse()?).capacity(1000))?;
/// assert!(matches!(filter, Filter::Classic(_)));
/// # Ok::<(), maybeset::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
#[allow(missing_docs)] // Each variant is documented by its type.
pub enum Filter {
    Bloom(Bloom),
    Classic(Classic),
    Scalable(Scalable),
}

/// Evaluates an expression for whichever kind the filter is.
macro_rules! any_kind {
    ($filter:expr, |$kind:ident| $body:expr) => {
        match $filter {
            Filter::Bloom($kind) => $body,
            Filter::Classic($kind) => $body,
            Filter::Scalable($kind) => $body,
        }
    };
}

impl Filter {
    /// An empty filter of the kind in `options`.
    pub fn from_options(options: &Options) -> Result<Self> {
        Ok(match options.kind.unwrap_or_default() {
            Kind::Bloom => Self::Bloom(Bloom::from_options(options)?),
            Kind::Classic => Self::Classic(Classic::from_options(options)?),
            Kind::Scalable => Self::Scalable(Scalable::from_options(options)?),
        })
    }
}

impl Engine for Filter {
    fn from_store(store: Store) -> Result<Self> {
        Ok(match store.spec().kind {
            Kind::Bloom => Self::Bloom(Bloom::from_store(store)?),
            Kind::Classic => Self::Classic(Classic::from_store(store)?),
            Kind::Scalable => Self::Scalable(Scalable::from_store(store)?),
        })
    }

    #[inline]
    fn store(&self) -> &Store {
        any_kind!(self, |kind| kind.store())
    }

    fn find(&self, digests: &[Digest], found: &mut [bool]) -> Result<()> {
        any_kind!(self, |kind| kind.find(digests, found))
    }

    fn scan(&self) -> Result<Estimate> {
        any_kind!(self, |kind| kind.scan())
    }

    fn tally(&self) -> Result<Estimate> {
        any_kind!(self, |kind| kind.tally())
    }

    fn find_key(&self, key: impl Key) -> Result<bool> {
        any_kind!(self, |kind| kind.find_key(key))
    }

    fn find_keys<K: Key>(&self, keys: &[K], found: &mut [bool]) -> Result<(), Stopped> {
        any_kind!(self, |kind| kind.find_keys(keys, found))
    }
}

impl EngineMut for Filter {
    fn put(&self, digests: &[Digest], new: &mut [bool], mode: Mode) -> Result<(), Stopped> {
        any_kind!(self, |kind| kind.put(digests, new, mode))
    }

    fn wipe(&self) -> Result<()> {
        any_kind!(self, |kind| kind.wipe())
    }

    fn put_key(&self, key: impl Key, mode: Mode) -> Result<bool> {
        any_kind!(self, |kind| kind.put_key(key, mode))
    }

    fn put_keys<K: Key>(&self, keys: &[K], new: &mut [bool], mode: Mode) -> Result<(), Stopped> {
        any_kind!(self, |kind| kind.put_keys(keys, new, mode))
    }
}
