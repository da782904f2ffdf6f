//! One file for each format. `docs/foreign.md` describes them.

mod dcso;
mod guava;
mod java;
mod mmh3;
mod pybloom;
mod pybloom_scalable;
mod redisbloom;
pub(crate) mod source;
mod spark;

use std::f64::consts::LN_2;
use std::fmt;
use std::str::FromStr;

use crate::settings::Settings;
use maybeset::integration::by_name;
use maybeset::{Error, KeyType, Kind, Options, Result};

use crate::formats::source::Source;
use crate::layout::Layout;

/// The most bits in a filter, which take 1 TiB.
const MAX_BITS: u64 = 1 << 43;
/// The most positions for a key. The smallest rate needs 1,075.
const MAX_HASHES: u64 = 1 << 16;

/// Another tool's file format. None can be told from a file's contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Guava's `BloomFilter.writeTo`, with either strategy.
    Guava,
    /// Guava's file, made with `integerFunnel`. Its keys are integers, cut to 32 bits as Java casts them.
    GuavaInt32,
    /// Spark's `BloomFilter.writeTo`, V1 or V2. A new filter is V2.
    Spark,
    /// Spark's file, V1 or V2. A new filter is V1, which Spark 3 reads too.
    SparkV1,
    /// DCSO's `bloom` and Flor, plain or gzip.
    Dcso,
    /// `tofile` of pybloom_live 4, plain or scalable.
    Pybloom,
    /// `tofile` of pybloom_live 3, which looks like that of 4 and hashes differently.
    Pybloom3,
    /// The bare bits of the Python class that is built on mmh3 and bitarray. It needs the capacity and
    /// the rate that the filter was made with.
    Mmh3,
    /// What RedisBloom's `BF.SCANDUMP` returned, as [`redisbloom::read`](crate::redisbloom::read) takes it. It
    /// takes no keys, and is saved as a maybeset filter that does.
    RedisBloom,
}

type Boxed = Box<dyn Layout>;

impl Format {
    /// Every format.
    pub const ALL: &[Self] = &[
        Self::Guava,
        Self::GuavaInt32,
        Self::Spark,
        Self::SparkV1,
        Self::Dcso,
        Self::Pybloom,
        Self::Pybloom3,
        Self::Mmh3,
        Self::RedisBloom,
    ];

    /// Its name, as the command takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Guava => "guava",
            Self::GuavaInt32 => "guava-int32",
            Self::Spark => "spark",
            Self::SparkV1 => "spark-v1",
            Self::Dcso => "dcso",
            Self::Pybloom => "pybloom",
            Self::Pybloom3 => "pybloom3",
            Self::Mmh3 => "mmh3",
            Self::RedisBloom => crate::redisbloom::FORMAT,
        }
    }

    pub(crate) fn settings(self, options: &Options) -> Result<Settings> {
        match self {
            Self::GuavaInt32 => Settings::from_options(&options.clone().keys(KeyType::Int)),
            _ => Settings::from_options(options),
        }
    }

    /// Whether a file can be opened only if its key type is given. Its tool hashes an integer and its
    /// text differently, and does not record which it was given.
    pub fn needs_key_type(self) -> bool {
        matches!(self, Self::Guava | Self::Spark | Self::SparkV1)
    }

    pub(crate) fn expect_key_type(self, options: &Options) -> Result<()> {
        if options.keys.is_none() && self.needs_key_type() {
            let expected = format!(
                "bytes if the filter was made of strings or int if of longs, which a {self} file \
                 does not record"
            );
            return Err(Error::invalid("keys", "(none)", expected));
        }
        Ok(())
    }

    pub(crate) fn read(self, source: &mut Source<'_>, settings: &Settings) -> Result<Boxed> {
        Ok(match self {
            Self::Guava | Self::GuavaInt32 => Box::new(guava::read(source)?),
            Self::Spark | Self::SparkV1 => Box::new(spark::read(source)?),
            Self::Dcso => Box::new(dcso::read(source)?),
            Self::Pybloom | Self::Pybloom3 => pybloom_scalable::read_either(source)?,
            Self::Mmh3 => Box::new(mmh3::read(source, mmh3::settings(settings)?)?),
            Self::RedisBloom => Box::new(redisbloom::read(source)?),
        })
    }

    pub(crate) fn create(self, settings: &Settings) -> Result<Boxed> {
        if self == Self::Mmh3 {
            mmh3::settings(settings)?;
        }
        let (capacity, rate) = (|| settings.capacity(), settings.rate());
        Ok(match (self, settings.kind) {
            (Self::RedisBloom, _) => return Err(redisbloom::never_written()),
            (Self::Pybloom | Self::Pybloom3, Some(Kind::Scalable)) => {
                Box::new(pybloom_scalable::Scalable::new(self, capacity()?, rate))
            }
            (_, Some(Kind::Scalable)) => {
                return Err(self.invalid("kind", Kind::Scalable, "one that does not grow"));
            }
            (Self::Guava | Self::GuavaInt32, _) => Box::new(guava::create(capacity()?, rate)?),
            (Self::Spark | Self::SparkV1, _) => Box::new(spark::create(self, capacity()?, rate)?),
            (Self::Dcso, _) => Box::new(dcso::create(capacity()?, rate)?),
            (Self::Pybloom | Self::Pybloom3, _) => {
                Box::new(pybloom::create(self, capacity()?, rate)?)
            }
            (Self::Mmh3, _) => Box::new(mmh3::create(capacity()?, rate)?),
        })
    }

    fn invalid(self, name: &'static str, value: impl fmt::Display, expected: &str) -> Error {
        Error::invalid(name, value, format!("{expected}, in the {self} format"))
    }

    /// The bits that every one of these tools starts from, before its own rounding.
    fn textbook_bits(self, capacity: u64, rate: f64) -> Result<f64> {
        let bits = -(capacity as f64) * rate.ln() / (LN_2 * LN_2);
        if bits <= MAX_BITS as f64 {
            Ok(bits)
        } else {
            Err(self.invalid("capacity", capacity, "a filter of at most 1 TiB"))
        }
    }
}

fn is_rate(rate: f64) -> bool {
    rate > 0.0 && rate < 1.0
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        by_name("format", name, Self::ALL)
    }
}
