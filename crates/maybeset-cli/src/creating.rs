//! The flags that describe a new filter.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use maybeset::prelude::*;
use maybeset_client::Remote;

use crate::input::Timing;
use crate::overlap::FileId;
use crate::stored::{self, Stored};
use crate::values;

#[derive(clap::Args)]
#[command(next_help_heading = "When creating a filter")]
pub struct Creating {
    /// bloom is the fastest, classic is the textbook filter, scalable grows as needed, counting and
    /// cuckoo remove keys, window forgets them, and static is the smallest but cannot change
    #[arg(long, ignore_case = true, value_parser = kinds())]
    kind: Option<Kind>,

    /// The distinct keys to make room for: 1000000, 1e6 or 1M. Scalable and window filters grow
    /// past it
    #[arg(long, value_name = "N", value_parser = values::count, allow_hyphen_values = true)]
    capacity: Option<u64>,

    /// Multiply the capacity by this [default: 1.2 if it is counted from the input, or else 1]
    #[arg(long, value_name = "FACTOR", allow_hyphen_values = true)]
    headroom: Option<f64>,

    /// The chance that an absent key is taken for a stored one: 0.01, 1e-2 or 1%
    #[arg(long, value_name = "P", value_parser = values::rate, allow_hyphen_values = true)]
    rate: Option<f64>,

    /// Forget each key after this long, and a quarter more at most: 90s, 10m, 1h30m or 7d
    #[arg(long, value_name = "TIME", value_parser = values::duration, allow_hyphen_values = true)]
    window: Option<Duration>,

    /// The size of a counting filter's counters: 4 bits count to 15, and 8 to 255 [default: 4]
    #[arg(long, value_name = "BITS")]
    counter_bits: Option<u32>,

    /// What each line holds. With int, 7 and 007 are one key [default: bytes]
    #[arg(long, ignore_case = true, value_parser = key_types())]
    keys: Option<KeyType>,

    /// How keys are compared. url: spellings of a URL are one key. domain: an entry covers a host and
    /// its subdomains. phrase: an entry covers any text that contains it [default: exact]
    #[arg(long = "match", value_name = "RULE", ignore_case = true, value_parser = match_rules())]
    match_rule: Option<MatchRule>,

    /// The most words in a phrase, up to 48. A Han character is a word [default: 16]
    #[arg(long, value_name = "WORDS")]
    phrase_length: Option<u32>,

    /// The seed of the hash [default: 0]
    #[arg(long, value_name = "N", conflicts_with = "keyed")]
    seed: Option<u64>,

    /// Hash with a random secret, for keys that strangers choose. The file is then private to you
    #[arg(long)]
    keyed: bool,

    /// The shards that it will have on Valkey or Redis, rounded up to a power of two [default: 8 for
    /// each primary]
    #[arg(long, value_name = "N")]
    shards: Option<u32>,

    /// Take every setting from this filter, its secret included
    #[arg(long, value_name = "FILTER")]
    like: Option<PathBuf>,
}

fn kinds() -> impl TypedValueParser<Value = Kind> {
    PossibleValuesParser::new(Kind::ALL.iter().map(|kind| kind.name())).try_map(|name| name.parse())
}

pub fn key_types() -> impl TypedValueParser<Value = KeyType> {
    PossibleValuesParser::new(["bytes", "int"]).try_map(|name| name.parse())
}

fn match_rules() -> impl TypedValueParser<Value = MatchRule> {
    PossibleValuesParser::new(["exact", "url", "domain", "phrase"]).try_map(|name| name.parse())
}

pub fn set<T>(options: Options, value: Option<T>, setter: fn(Options, T) -> Options) -> Options {
    value.into_iter().fold(options, setter)
}

impl Creating {
    /// The flags that were given, checked before any input is read.
    pub fn options(&self) -> Result<Options> {
        let options = self.unchecked();
        options.validate()?;
        Ok(options)
    }

    /// The same for another tool's filter, which has limits of its own.
    pub fn foreign_options(&self) -> Result<Options> {
        ensure!(self.like.is_none(), "--like cannot make a filter in another tool's format");
        Ok(self.unchecked())
    }

    fn unchecked(&self) -> Options {
        let options = if self.keyed { Options::new().keyed() } else { Options::new() };
        let options = set(options, self.kind, Options::kind);
        let options = set(options, self.capacity, Options::capacity);
        let options = set(options, self.rate, Options::rate);
        let options = set(options, self.keys, Options::keys);
        let options = set(options, self.headroom, Options::headroom);
        let options = set(options, self.match_rule, Options::match_rule);
        let options = set(options, self.phrase_length, Options::phrase_length);
        let options = set(options, self.seed, Options::seed);
        let options = set(options, self.window, Options::window);
        let options = set(options, self.counter_bits, Options::counter_bits);
        set(options, self.shards, Options::shards)
    }

    /// The same, for a command that takes `--time`.
    pub fn timed_options(&self, timing: &Timing) -> Result<Options> {
        let is_timed = timing.time.is_some() && self.window.is_some();
        Ok(if is_timed { self.options()?.caller_time() } else { self.options()? })
    }

    /// The rule that `--match` names.
    pub fn rule(&self) -> MatchRule {
        self.match_rule.unwrap_or_default()
    }

    /// An empty filter, from these flags' `options` with any defaults filled in.
    pub fn make(&self, options: &Options) -> Result<Filter> {
        ensure!(
            self.kind != Some(Kind::Window) || self.window.is_some(),
            "a window filter needs a length; give one, such as --window 10m"
        );
        Ok(Filter::from_options(options)?)
    }

    /// The same, to be put under `name`. For Valkey it has shards for every primary. For an HTTP server
    /// it is keyed, unless `--seed` is given.
    pub fn make_for(&self, options: Options, name: Option<&Path>) -> Result<Filter> {
        let remote = name.map(stored::remote).transpose()?.flatten();
        self.make(&match remote.as_ref().map(Remote::as_valkey) {
            Some(Some(valkey)) => valkey.prepare(&options)?,
            Some(None) if self.seed.is_none() => options.keyed(),
            _ => options,
        })
    }

    pub fn model_id(&self) -> Option<FileId> {
        self.like.as_deref().and_then(FileId::at)
    }

    /// The filter that `--like` names, if the other flags agree with it.
    pub fn model(&self) -> Result<Option<Stored>> {
        self.model_for(&self.options()?)
    }

    /// The same, given these flags' `options`.
    pub fn model_for(&self, options: &Options) -> Result<Option<Stored>> {
        let Some(path) = &self.like else { return Ok(None) };
        let model = Stored::open_whole(path)?;
        ensure!(
            self.headroom.is_none() || self.capacity.is_some(),
            "--like takes its capacity from {}, so --headroom cannot change it",
            path.display()
        );
        expect(&model, options).with_context(|| path.display().to_string())?;
        Ok(Some(model))
    }

    /// Refuses an existing filter that these flags would not have made.
    pub fn expect(&self, filter: &impl Query) -> Result<()> {
        self.expect_options(filter, &self.options()?)
    }

    /// The same, given these flags' `options`.
    pub fn expect_options(&self, filter: &impl Query, options: &Options) -> Result<()> {
        expect(filter, options)?;
        let Some(model) = self.model_for(options)? else { return Ok(()) };
        let info = model.info()?;
        let options =
            Options::new().kind(info.kind).keys(info.keys).capacity(info.capacity).rate(info.rate);
        let options =
            set(options.match_rule(info.match_rule), info.phrase_length, Options::phrase_length);
        let options = set(options, info.window, Options::window);
        let options = set(options, info.counter_bits, Options::counter_bits);
        let options = if info.max_jump.is_some() { options.caller_time() } else { options };
        filter.expect(&match info.seed {
            Some(seed) => options.seed(seed),
            None => options.keyed(),
        })?;
        // A server gives its hash away only with a copy of the filter.
        let hasher = filter.hasher().or_else(|_| filter.empty_like()?.hasher())?;
        ensure!(hasher == model.hasher()?, "its secret differs from that of the --like filter");
        Ok(())
    }
}

/// The crate's "caller" is `--time` here.
fn expect(filter: &impl Query, options: &Options) -> Result<()> {
    match filter.expect(options) {
        Err(maybeset::Error::Mismatch { name: "source of time", .. }) => {
            bail!(if filter.info()?.max_jump.is_some() {
                "this window takes its time from the records; give --time FIELD"
            } else {
                "this window follows the clock, so it cannot take --time"
            })
        }
        result => Ok(result?),
    }
}
