//! What `maybeset-foreign` needs of the core: options, reports, and saving in one step.
//!
//! That crate is released together with this one. This is no part of the public interface.

use std::fs::File;
use std::path::Path;

use crate::file::{Access, FileLock, Replace, Staged};
use crate::key::{not_an_integer, parse_int};
use crate::options::DEFAULT_RATE;
pub use crate::options::by_name;
pub use crate::pipeline::prefetch;
use crate::{Error, Estimate, Info, KeyRef, KeyType, Kind, MatchRule, Options, Result};

/// The options that other tools' filters have.
#[allow(missing_docs)] // The fields are named for the options.
pub struct Asked {
    pub kind: Option<Kind>,
    pub keys: KeyType,
    /// It is absent if it was counted from the input, or has headroom.
    pub given_capacity: Option<u64>,
    pub given_rate: Option<f64>,
    capacity: Option<u64>,
    blank: Info,
}

impl Asked {
    /// Refuses the other options. The rate may be far smaller than in maybeset's own filters.
    pub fn from_options(options: &Options) -> Result<Self> {
        let is_plain = |kind| matches!(kind, Kind::Bloom | Kind::Classic | Kind::Scalable);
        let own = [
            (options.window.is_some(), "window"),
            (!is_plain(options.chosen_kind().unwrap_or_default()), "such kind"),
            (options.rule()?.name != MatchRule::Exact, "match rule"),
            (options.seed.is_some() || options.keyed, "seed or secret"),
            (options.shards.is_some(), "shards"),
        ];
        if let Some((_, name)) = own.into_iter().find(|&(is_set, _)| is_set) {
            return Err(Error::invalid(
                "options",
                "for another tool's format",
                format!("no {name}"),
            ));
        }
        if let Some(rate) = options.rate.filter(|rate| !(1e-300..1.0).contains(rate)) {
            return Err(Error::invalid("rate", format!("{rate:?}"), "at least 1e-300 and below 1"));
        }
        options.clone().rate(DEFAULT_RATE).validate()?;
        let keys = options.keys.unwrap_or_default();
        let capacity = options.capacity_for(options.kind.unwrap_or_default());
        Ok(Self {
            kind: options.kind,
            keys,
            given_capacity: options
                .capacity
                .filter(|_| !options.counted && options.headroom.is_none()),
            given_rate: options.rate,
            capacity,
            blank: Options::new().keys(keys).capacity(1).spec(Kind::Classic)?.info(),
        })
    }

    /// For a new filter.
    pub fn capacity(&self) -> Result<u64> {
        self.capacity.ok_or_else(|| Error::invalid("capacity", "(none)", "a key count"))
    }

    /// For a new filter.
    pub fn rate(&self) -> f64 {
        self.given_rate.unwrap_or(DEFAULT_RATE)
    }

    /// A report on a classic filter in this format, for the caller to fill in.
    pub fn info(&self, format: &'static str) -> Info {
        Info { foreign_format: Some(format), seed: None, ..self.blank.clone() }
    }

    /// Fails if a file differs from an option that is given.
    pub fn expect(&self, info: &Info) -> Result<()> {
        Error::unless_equal(
            "capacity",
            info.capacity,
            self.given_capacity.unwrap_or(info.capacity),
        )?;
        let [found, wanted] =
            [info.rate, self.given_rate.unwrap_or(info.rate)].map(|rate| format!("{rate:?}"));
        Error::unless_equal("rate", found, wanted)
    }
}

/// The integer that the key at this place in a batch spells, with its sign.
pub fn integer(index: usize, text: &[u8]) -> Result<KeyRef<'static>> {
    let int = parse_int(text).ok_or_else(|| not_an_integer(index, text))?;
    let is_negative = text.trim_ascii().starts_with(b"-");
    Ok(if is_negative { KeyRef::Signed(int.cast_signed()) } else { KeyRef::Unsigned(int) })
}

/// The estimate for classic filters that are all asked, from the set bits, the bits and the hashes of each.
pub fn estimate(filters: impl Iterator<Item = [u64; 3]>) -> Estimate {
    let one = |[ones, bits, hashes]: [u64; 3]| match hashes {
        0 => Estimate { keys: 0.0, rate: 1.0 },
        _ => Estimate {
            keys: Estimate::keys_from_bits(ones, bits, hashes),
            rate: libm::pow(ones.min(bits) as f64 / bits as f64, hashes as f64),
        },
    };
    filters.map(one).fold(Estimate::default(), Estimate::plus)
}

/// Opens a regular file to read it.
pub fn open(path: &Path) -> Result<File> {
    Ok(crate::file::open(path, false)?.0)
}

/// Like [`save_with`](crate::save_with), where `write` is also given the old file, whose other writers wait meanwhile.
pub fn rewrite<T>(path: &Path, write: impl FnOnce(&File, &File) -> Result<T>) -> Result<T> {
    let lock = FileLock::take(path, Access::Exclusive)?;
    let mut staged = Staged::beside(path, false)?;
    let value = write(&lock.file, staged.file())?;
    staged.publish_under(Some(lock), Replace::Yes).map(|()| value)
}
