//! The flags that say what another tool's file is, since the file does not.

use std::path::Path;

use anyhow::{Result, ensure};
use clap::builder::TypedValueParser;
use maybeset::WhenFull;
use maybeset::prelude::*;
use maybeset_client::{ForeignFile, ValkeyFilter};
use maybeset_foreign::Format;

use super::locating::is_remote;
use crate::values;

const FORMAT_HELP: &str = "\
The filter is another tool's file. Files of pybloom 4 (pybloom) and 3 (pybloom3) look alike, and the \
wrong choice misses nearly every member: check a key that you know is there";

pub fn formats() -> impl TypedValueParser<Value = Format> {
    values::choice(Format::ALL, Format::name)
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "For another tool's file")]
pub struct Foreign {
    #[arg(long, ignore_case = true, value_parser = formats(), help = FORMAT_HELP)]
    format: Option<Format>,

    /// bytes if the tool was given strings, and int if longs. A Guava or Spark file needs it. For Guava's
    /// integerFunnel, use --format guava-int32
    #[arg(long, ignore_case = true, value_parser = values::choice(KeyType::ALL, KeyType::name), requires = "format")]
    keys: Option<KeyType>,

    /// For mmh3, the capacity that it was made with
    #[arg(long, value_name = "N", value_parser = values::count, allow_hyphen_values = true, requires = "format")]
    capacity: Option<u64>,

    /// For mmh3, the rate that it was made with
    #[arg(long, value_name = "P", value_parser = values::rate, allow_hyphen_values = true, requires = "format")]
    rate: Option<f64>,

    /// The command that takes `--when-full` sets this, as the file cannot record it.
    #[arg(skip)]
    pub when_full: Option<WhenFull>,
}

pub fn expect_file(name: &Path) -> Result<()> {
    ensure!(!is_remote(name)?, "{}: --format is for a file", name.display());
    Ok(())
}

impl Foreign {
    /// What the flags say of the file.
    pub fn settings(&self) -> Option<String> {
        Some(format!("{:?}", (self.format?.name(), self.keys, self.capacity, self.rate)))
    }

    /// The file's place, if the flags name a format.
    pub(super) fn place(&self, name: &Path) -> Result<Option<ForeignFile>> {
        let Some(format) = self.format else { return Ok(None) };
        ensure!(
            format != Format::RedisBloom || !name.to_str().is_some_and(ValkeyFilter::is_locator),
            "{}: fetch it first, with `maybeset copy --format redisbloom LOCATOR FILTER`",
            name.display()
        );
        expect_file(name)?;
        let mut options = Options::new();
        (options.keys, options.capacity, options.rate) = (self.keys, self.capacity, self.rate);
        options.when_full = self.when_full;
        Ok(Some(ForeignFile { path: name.into(), format, options }))
    }
}
