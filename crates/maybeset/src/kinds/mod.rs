//! The kinds of filter, and what a store needs to know of each.

mod bloom;
mod classic;
mod scalable;

use std::fmt;
use std::str::FromStr;

pub use bloom::Bloom;
pub use classic::Classic;
pub use scalable::Scalable;

use crate::Error;
use crate::blocks::{Blocks, Geometry};
use crate::store::{Layer, Shape, Spec};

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
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Self] = &[Self::Bloom, Self::Classic, Self::Scalable];

    /// Its name, as the command takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bloom => "bloom",
            Self::Classic => "classic",
            Self::Scalable => "scalable",
        }
    }

    /// Whether it keeps its rate past its capacity, by adding layers.
    pub fn grows(self) -> bool {
        self.max_layers() > 1
    }

    pub(crate) fn default_capacity(self) -> Option<u64> {
        (self == Self::Scalable).then_some(scalable::DEFAULT_CAPACITY)
    }

    /// The entries that its header has room for.
    pub(crate) fn max_layers(self) -> usize {
        match self {
            Self::Scalable => scalable::MAX_LAYERS,
            _ => 1,
        }
    }

    /// The locks among its writers in memory.
    pub(crate) fn stripes(self, first: &Shape) -> u64 {
        match self {
            Self::Bloom => Geometry::of(first).stripes(),
            _ => 1,
        }
    }

    /// Whether a layer read from a file makes sense.
    pub(crate) fn accepts(self, spec: &Spec, shape: &Shape) -> bool {
        spec.parameters == [0; 4]
            && match self {
                Self::Bloom | Self::Scalable => Geometry::accepts(shape),
                Self::Classic => classic::accepts(shape),
            }
    }

    /// The keys in a layer, from its bits.
    pub(crate) fn count(self, layer: &Layer) -> u64 {
        let estimate = match self {
            Self::Bloom | Self::Scalable => Blocks::of(layer).scan(),
            Self::Classic => classic::scan(layer),
        };
        estimate.keys.round() as u64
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
