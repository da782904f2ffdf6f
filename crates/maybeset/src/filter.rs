//! One type over all the kinds, for code that learns the kind at run time.

use std::time::{Duration, SystemTime};

use crate::engine::{Engine, EngineMut, EngineRemove, Mode, Stopped};
use crate::hash::Digest;
use crate::store::Store;
use crate::{Bloom, Classic, Counting, Cuckoo, Scalable, Static, Window};
use crate::{Count, Error, Estimate, Expire, Info, Key, Kind, Options, Result};

/// A filter of any kind, in memory. A batch looks at the kind once.
///
/// It has the methods of every kind. One that its kind lacks fails with [`Error::Unsupported`].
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
    Counting(Counting),
    Cuckoo(Cuckoo),
    Window(Window),
    Static(Static),
}

/// Evaluates an expression for whichever kind the filter is, or another if it is static.
macro_rules! any_kind {
    ($filter:expr, |$kind:ident| $body:expr) => {
        any_kind!($filter, |$kind| $body, |$kind| $body)
    };
    ($filter:expr, |$kind:ident| $body:expr, |$fixed:tt| $otherwise:expr) => {
        match $filter {
            Filter::Bloom($kind) => $body,
            Filter::Classic($kind) => $body,
            Filter::Scalable($kind) => $body,
            Filter::Counting($kind) => $body,
            Filter::Cuckoo($kind) => $body,
            Filter::Window($kind) => $body,
            Filter::Static($fixed) => $otherwise,
        }
    };
}

impl Filter {
    /// An empty filter of the kind in `options`. To fill a static one, see [`Static::builder`].
    pub fn from_options(options: &Options) -> Result<Self> {
        Ok(match options.chosen_kind().unwrap_or_default() {
            Kind::Bloom => Self::Bloom(Bloom::from_options(options)?),
            Kind::Classic => Self::Classic(Classic::from_options(options)?),
            Kind::Scalable => Self::Scalable(Scalable::from_options(options)?),
            Kind::Counting => Self::Counting(Counting::from_options(options)?),
            Kind::Cuckoo => Self::Cuckoo(Cuckoo::from_options(options)?),
            Kind::Window => Self::Window(Window::from_options(options)?),
            Kind::Static => Self::Static(Static::from_options([""; 0], options)?),
        })
    }

    fn cannot(&self, action: &'static str, advice: &'static str) -> Error {
        Error::Unsupported { kind: self.store().spec().kind, action, advice }
    }

    fn cannot_change(&self) -> Error {
        self.cannot("be changed", "build it again, or use another kind")
    }

    fn window(&self) -> Result<&Window> {
        match self {
            Self::Window(window) => Ok(window),
            _ => Err(self.cannot("be told the time", "only a window filter can")),
        }
    }
}

impl Engine for Filter {
    fn from_store(store: Store) -> Result<Self> {
        Ok(match store.spec().kind {
            Kind::Bloom => Self::Bloom(Bloom::from_store(store)?),
            Kind::Classic => Self::Classic(Classic::from_store(store)?),
            Kind::Scalable => Self::Scalable(Scalable::from_store(store)?),
            Kind::Counting => Self::Counting(Counting::from_store(store)?),
            Kind::Cuckoo => Self::Cuckoo(Cuckoo::from_store(store)?),
            Kind::Window => Self::Window(Window::from_store(store)?),
            Kind::Static => Self::Static(Static::from_store(store)?),
        })
    }

    #[inline]
    fn store(&self) -> &Store {
        any_kind!(self, |kind| kind.store())
    }

    fn blank(&self) -> Result<Store> {
        any_kind!(self, |kind| kind.blank())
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

    fn describe(&self, info: &mut Info) -> Result<()> {
        any_kind!(self, |kind| kind.describe(info))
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
        any_kind!(self, |kind| kind.put(digests, new, mode), |_| Err(self.cannot_change().into()))
    }

    fn wipe(&self) -> Result<()> {
        any_kind!(self, |kind| kind.wipe(), |_| Err(self.cannot_change()))
    }

    fn put_key(&self, key: impl Key, mode: Mode) -> Result<bool> {
        any_kind!(self, |kind| kind.put_key(key, mode), |_| Err(self.cannot_change()))
    }

    fn put_keys<K: Key>(&self, keys: &[K], new: &mut [bool], mode: Mode) -> Result<(), Stopped> {
        any_kind!(self, |kind| kind.put_keys(keys, new, mode), |_| Err(self.cannot_change().into()))
    }
}

impl EngineRemove for Filter {
    fn take(&self, digests: &[Digest], removed: &mut [bool]) -> Result<(), Stopped> {
        match self {
            Self::Counting(counting) => counting.take(digests, removed),
            Self::Cuckoo(cuckoo) => cuckoo.take(digests, removed),
            _ => Err(self.cannot("remove keys", "only counting and cuckoo filters can").into()),
        }
    }
}

impl Count for Filter {
    fn count_many<K: Key>(&self, keys: &[K]) -> Result<Vec<u32>> {
        match self {
            Self::Counting(counting) => counting.count_many(keys),
            _ => Err(self.cannot("count a key", "only a counting filter can")),
        }
    }
}

impl Expire for Filter {
    fn advance_to(&self, time: SystemTime) -> Result<()> {
        self.window()?.advance_to(time)
    }

    fn set_max_jump(&self, limit: Duration) -> Result<()> {
        self.window()?.set_max_jump(limit)
    }
}
