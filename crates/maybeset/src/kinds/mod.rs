//! The kinds of filter, and what a store needs to know of each.

pub(crate) mod bloom;
pub(crate) mod classic;
mod counting;
mod cuckoo;
pub(crate) mod fuse;
pub(crate) mod scalable;
mod series;
pub(crate) mod window;

use std::fmt;
use std::str::FromStr;

pub use bloom::Bloom;
pub use classic::Classic;
pub use counting::Counting;
pub use cuckoo::Cuckoo;
pub use fuse::{Static, StaticBuilder};
pub use scalable::Scalable;
pub use window::Window;

use crate::blocks::Geometry;
use crate::store::{Layer, MAX_SHARD_BITS, Shape, Spec};
use crate::{Error, Forecast};

/// A kind of filter. The numbers are its id in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// See [`Bloom`].
    #[default]
    Bloom = 1,
    /// See [`Classic`].
    Classic = 2,
    /// See [`Scalable`].
    Scalable = 3,
    /// See [`Counting`].
    Counting = 4,
    /// See [`Cuckoo`].
    Cuckoo = 5,
    /// See [`Window`].
    Window = 6,
    /// See [`Static`].
    Static = 7,
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::Bloom,
        Self::Classic,
        Self::Scalable,
        Self::Counting,
        Self::Cuckoo,
        Self::Window,
        Self::Static,
    ];

    /// Its name, as the command takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bloom => "bloom",
            Self::Classic => "classic",
            Self::Scalable => "scalable",
            Self::Counting => "counting",
            Self::Cuckoo => "cuckoo",
            Self::Window => "window",
            Self::Static => "static",
        }
    }

    /// Whether it keeps its rate past its capacity, by adding layers.
    pub fn grows(self) -> bool {
        self.max_layers() > 1
    }

    /// Whether its layers are plain [blocks](crate::blocks), which can be cut into shards.
    pub(crate) fn is_blocked(self) -> bool {
        matches!(self, Self::Bloom | Self::Scalable | Self::Window)
    }

    /// Whether keys can leave it one by one, so that storing a key it reports is still a change.
    pub(crate) fn forgets(self) -> bool {
        matches!(self, Self::Counting | Self::Cuckoo | Self::Window)
    }

    pub(crate) fn default_capacity(self) -> Option<u64> {
        match self {
            Self::Scalable | Self::Window => Some(series::DEFAULT_CAPACITY),
            Self::Static => Some(1),
            _ => None,
        }
    }

    /// The most keys that its hash must tell apart. A filter cannot hash its keys again, so one that
    /// grows starts with the wide hash.
    pub(crate) fn most_keys(self, capacity: u64) -> u64 {
        match self {
            // The count is not known in time. At the largest, collisions are a thousandth of the rate.
            Self::Static => fuse::layout::MAX_KEYS / 100,
            _ if self.grows() => u64::MAX,
            _ => capacity,
        }
    }

    /// The size of a new filter once it holds `keys`, and its rate for one digest, if it takes them.
    pub(crate) fn forecast(self, spec: &Spec, keys: u64) -> Option<Forecast> {
        match self {
            Self::Bloom => Some(bloom::forecast(spec, keys)),
            Self::Classic => Some(classic::forecast(spec, keys)),
            Self::Scalable => scalable::forecast(spec, keys),
            Self::Counting => Some(counting::forecast(spec, keys)),
            Self::Cuckoo => cuckoo::table::forecast(spec, keys),
            Self::Window => window::forecast(spec, keys),
            Self::Static => fuse::layout::forecast(spec, keys),
        }
    }

    /// The entries that its header has room for.
    pub(crate) fn max_layers(self) -> usize {
        match self {
            Self::Scalable => scalable::MAX_LAYERS,
            Self::Window => window::MAX_LAYERS,
            _ => 1,
        }
    }

    /// Whether its first layer is always there, and in use.
    pub(crate) fn keeps_a_layer(self) -> bool {
        self != Self::Window
    }

    /// The locks among its writers in memory.
    pub(crate) fn stripes(self, first: Option<&Layer>) -> u64 {
        first
            .filter(|_| self == Self::Bloom)
            .map_or(1, |layer| Geometry::of(&layer.shape).stripes())
    }

    /// Whether the parameters read from a file make sense.
    pub(crate) fn accepts_parameters(self, parameters: [u64; 4]) -> bool {
        let [first, second, shards, last] = parameters;
        let most_shards = if self.is_blocked() { MAX_SHARD_BITS + 1 } else { 0 };
        let own = match self {
            Self::Counting => matches!([first, second], [4 | 8, 0]),
            Self::Window => window::time::accepts([first, second]),
            _ => [first, second] == [0; 2],
        };
        own && shards <= most_shards && last == 0
    }

    /// Whether a layer read from a file makes sense.
    pub(crate) fn accepts(self, spec: &Spec, shape: &Shape) -> bool {
        match self {
            Self::Bloom | Self::Scalable | Self::Window => Geometry::accepts(shape),
            Self::Classic => classic::accepts(shape),
            Self::Counting => counting::accepts(spec, shape),
            Self::Cuckoo => cuckoo::table::accepts(shape),
            Self::Static => fuse::layout::accepts(shape),
        }
    }

    /// What a layer's fill counter should be, going by its bits.
    pub(crate) fn count(self, spec: &Spec, layer: &Layer) -> u64 {
        match self {
            Self::Bloom | Self::Scalable | Self::Window => series::scan(layer).keys.round() as u64,
            Self::Classic => classic::scan(layer).keys.round() as u64,
            Self::Counting => counting::fill(spec, layer),
            Self::Cuckoo => cuckoo::table::fill(layer),
            Self::Static => layer.fill(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        crate::options::by_name("kind", name, Self::ALL)
    }
}
