//! The flags that describe a new filter.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use maybeset::prelude::*;

use crate::overlap::FileId;
use crate::values;

#[derive(clap::Args)]
#[command(next_help_heading = "When creating a filter")]
pub struct Creating {
    /// bloom is the fastest, scalable grows as needed, and classic is the textbook filter
    #[arg(long, ignore_case = true, value_parser = kinds())]
    kind: Option<Kind>,

    /// The distinct keys to make room for: 1000000, 1e6 or 1M. A scalable filter grows past it
    #[arg(long, value_name = "N", value_parser = values::count, allow_hyphen_values = true)]
    capacity: Option<u64>,

    /// The chance that an absent key is taken for a stored one: 0.01, 1e-2 or 1%
    #[arg(long, value_name = "P", value_parser = values::rate, allow_hyphen_values = true)]
    rate: Option<f64>,

    /// What each line holds. With int, 7 and 007 are one key [default: bytes]
    #[arg(long, ignore_case = true, value_parser = key_types())]
    keys: Option<KeyType>,

    /// The seed of the hash [default: 0]
    #[arg(long, value_name = "N", conflicts_with = "keyed")]
    seed: Option<u64>,

    /// Hash with a random secret, for keys that strangers choose. The file is then private to you
    #[arg(long)]
    keyed: bool,

    /// Take every setting from this filter, its secret included
    #[arg(long, value_name = "FILTER")]
    like: Option<PathBuf>,
}

fn kinds() -> impl TypedValueParser<Value = Kind> {
    PossibleValuesParser::new(Kind::ALL.iter().map(|kind| kind.name())).try_map(|name| name.parse())
}

fn key_types() -> impl TypedValueParser<Value = KeyType> {
    PossibleValuesParser::new(["bytes", "int"]).try_map(|name| name.parse())
}

impl Creating {
    /// The flags that were given, checked before any input is read.
    pub fn options(&self) -> Result<Options> {
        fn set<T>(
            options: Options,
            value: Option<T>,
            setter: fn(Options, T) -> Options,
        ) -> Options {
            value.into_iter().fold(options, setter)
        }
        let options = if self.keyed { Options::new().keyed() } else { Options::new() };
        let options = set(options, self.kind, Options::kind);
        let options = set(options, self.capacity, Options::capacity);
        let options = set(options, self.rate, Options::rate);
        let options = set(options, self.keys, Options::keys);
        let options = set(options, self.seed, Options::seed);
        options.validate()?;
        Ok(options)
    }

    pub fn model_id(&self) -> Option<FileId> {
        self.like.as_deref().and_then(FileId::at)
    }

    /// The filter that `--like` names, if the other flags agree with it.
    pub fn model(&self) -> Result<Option<FilterFile>> {
        let Some(path) = &self.like else { return Ok(None) };
        let model = FilterFile::open_read_only(path)?;
        model.expect(&self.options()?).with_context(|| path.display().to_string())?;
        Ok(Some(model))
    }

    /// Refuses an existing filter that these flags would not have made.
    pub fn expect(&self, filter: &impl Query) -> Result<()> {
        filter.expect(&self.options()?)?;
        let Some(model) = self.model()? else { return Ok(()) };
        let info = model.info()?;
        let options =
            Options::new().kind(info.kind).keys(info.keys).capacity(info.capacity).rate(info.rate);
        filter.expect(&match info.seed {
            Some(seed) => options.seed(seed),
            None => options.keyed(),
        })?;
        let name = model.path().display();
        ensure!(filter.hasher()? == model.hasher()?, "its secret differs from that of {name}");
        Ok(())
    }
}
