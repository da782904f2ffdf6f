//! What a filter reports about itself. Each field is declared here once, for every front end.

use std::time::{Duration, SystemTime};

use super::error::Error;
use super::estimate::Estimate;
use super::field::ValueType::{self, Choice, Flag, Rate, Text, Whole};
use super::field::{Field, FieldType, Value};
use super::ids::{KeyType, Kind, MatchRule, WhenFull};
use super::options::Options;

const WHOLE: ValueType = Whole("a whole number");

/// Each row is a field's description, its Rust name and type, and its name and type elsewhere. A row
/// may name its own two conversions, and be followed by fields that [`Info`] does not hold.
macro_rules! info {
    ($(
        $(#[doc = $doc:literal])+
        $field:ident: $type:ty = $name:literal, $value_type:expr, optional: $optional:literal
        $(, with $get:expr, $set:expr)? $(, then $more:tt $last:tt)?;
    )+) => {
        /// A filter's settings and state. It never holds a secret.
        #[derive(Clone, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub struct Info {
            $($(#[doc = $doc])+ pub $field: $type,)+
        }

        /// Every field of `maybeset info`, in order.
        pub const INFO_FIELDS: &[Field<(Info, Estimate)>] = &[$(
            Field {
                name: $name,
                value_type: $value_type,
                description: concat!($($doc),+).trim_ascii(),
                optional: $optional,
                get: info!(@first $($get,)? |(info, _)| info.$field.to_value()),
                set: info!(@first $($set,)? |(info, _), value| {
                    FieldType::from_value(value, $name, $value_type).map(|value| info.$field = value)
                }),
            },
            $($more, $last,)?
        )+];
    };
    (@first $first:expr $(, $second:expr)?) => { $first };
}

info! {
    /// The kind.
    kind: Kind = "kind", Choice(Kind::NAMES), optional: false;
    /// The type of its keys.
    keys: KeyType = "keys", Choice(KeyType::NAMES), optional: false;
    /// How it compares keys.
    match_rule: MatchRule = "match", Choice(MatchRule::NAMES), optional: false;
    /// The capacity that it was made with. A filter that grows started at this.
    capacity: u64 = "capacity", WHOLE, optional: false;
    /// The rate that it promises.
    rate: f64 = "rate", Rate, optional: false, then ESTIMATED_KEYS ESTIMATED_RATE;
    /// It holds more keys than its capacity, so its rate is above the promise.
    overfull: bool = "overfull", Flag, optional: false;
    /// The size of its bits, without the header and checksums that a file adds.
    bytes: u64 = "bytes", WHOLE, optional: false;
    /// The arrays that make it up: one, unless it grows or is a window.
    layers: usize = "layers", WHOLE, optional: false;
    /// The hash function: `fast64`, `fast128`, `keyed` or `redisbloom`, or another tool's own.
    hash: &'static str = "hash", Text, optional: false;
    /// The seed, unless the filter is keyed.
    seed: Option<u64> = "seed", WHOLE, optional: false;
    /// The version of the file format, or another tool's version or strategy.
    format: u32 = "format", WHOLE, optional: false;
    /// Unless the filter is in memory, a number that changes with the contents. Versions are equal or
    /// not; they have no order. In JSON it is hexadecimal text, as many readers round large integers.
    version: Option<u64> = "version", Text, optional: false, with version_as_text, version_from_text;
    /// The machine stopped or the disk failed while the file had unflushed writes, so keys added since
    /// the last flush may be missing, and in a `cuckoo` filter the earlier ones that those moved.
    may_have_lost_writes: bool = "may_have_lost_writes", Flag, optional: false;
    /// 2 if every UUID in it was stored as its text. It is 1 if release 0.1.0 made it, or a filter that
    /// was merged into it, as Python then stored a UUID from Arrow as 16 bytes.
    key_version: Option<u32> = "key_version", WHOLE, optional: true;
    /// It is true if a guard's rebuild made it, and so chose its secret and perhaps a larger capacity.
    rebuilt: Option<bool> = "rebuilt", Flag, optional: true;
    /// If it carries a RedisBloom filter, the keys that RedisBloom had counted in that.
    redisbloom_keys: Option<u64> = "redisbloom_keys", WHOLE, optional: true;
    /// For another tool's file, the name of its format.
    foreign_format: Option<&'static str> = "foreign_format", Text, optional: true;
    /// What it does once it holds its capacity, if that was chosen.
    when_full: Option<WhenFull> = "when_full", Choice(WhenFull::NAMES), optional: true;
    /// The shards that it has on Valkey. Elsewhere, those that it was made for, if any.
    shards: Option<u32> = "shards", WHOLE, optional: true;
    /// The version of its match rule, unless that is `exact`.
    match_version: Option<u32> = "match_version", WHOLE, optional: true;
    /// The number of its exceptions, if it has any.
    exceptions: Option<u64> = "exceptions", WHOLE, optional: true;
    /// A number that is equal for filters with the same exceptions.
    exceptions_id: Option<u64> = "exceptions_id", WHOLE, optional: true;
    /// For the `domain` rule, it is true if a URL or a mail address is an entry for its host.
    url_hosts: Option<bool> = "url_hosts", Flag, optional: true;
    /// For the `crawl` rule, the parameters that it drops besides the built-in ones.
    drop_params: Option<Vec<String>> = "drop_params", ValueType::List, optional: true;
    /// For the `phrase` rule, it is true if matching is loose.
    loose: Option<bool> = "loose", Flag, optional: true;
    /// For the `phrase` rule, the words in its longest entry or exception.
    longest_phrase: Option<u32> = "longest_phrase", WHOLE, optional: true;
    /// For the `phrase` rule, the most words that an entry may have.
    phrase_length: Option<u32> = "phrase_length", WHOLE, optional: true;
    /// For the `near` and `ngram` rules, the words in an n-gram.
    ngram: Option<u32> = "ngram", WHOLE, optional: true;
    /// For the `near` rule, the similarity at which two texts match half of the time.
    similarity: Option<f64> = "similarity", ValueType::Number, optional: true;
    /// For the `ngram` rule, the share of a text's n-grams that must be held, unless one is enough.
    overlap: Option<f64> = "overlap", ValueType::Number, optional: true;
    /// For `bloom` and `classic`, the number of its bits.
    bits: Option<u64> = "bits", WHOLE, optional: true;
    /// For `bloom` and `classic`, the bits that a key sets. In one that has grown, that is in the first layer.
    hashes: Option<u32> = "hashes", WHOLE, optional: true;
    /// For `counting`, the bits of a counter.
    counter_bits: Option<u32> = "counter_bits", WHOLE, optional: true;
    /// For `counting`, the counters that have reached their top and will stay there.
    stuck_counters: Option<u64> = "stuck_counters", WHOLE, optional: true;
    /// For `cuckoo` and `static`, the bits of a fingerprint.
    fingerprint_bits: Option<u32> = "fingerprint_bits", WHOLE, optional: true;
    /// For `window`, its length.
    window: Option<Duration> = "window", ValueType::Duration, optional: true;
    /// For `window`, its time, if it has one yet.
    time: Option<SystemTime> = "time", ValueType::Time, optional: true;
    /// For a `window` whose time comes from the caller, the furthest that it may jump at once.
    max_jump: Option<Duration> = "max_jump", ValueType::Duration, optional: true;
    /// When a server is to delete it, if a Redis client has set that.
    expires: Option<SystemTime> = "expires", ValueType::Time, optional: true;
    /// On an edge copy, the time since it was found equal to its origin's. It may lack the keys that
    /// were added in that time.
    age: Option<Duration> = "age", ValueType::Duration, optional: true;
}

const ESTIMATED_KEYS: Field<(Info, Estimate)> = Field {
    name: "estimated_keys",
    value_type: WHOLE,
    description: "About how many distinct keys it holds.",
    optional: false,
    get: |(_, estimate)| Some(Value::Whole(estimate.keys.round() as u64)),
    set: |(_, estimate), value| {
        u64::from_value(value, "estimated_keys", WHOLE).map(|keys| estimate.keys = keys as f64)
    },
};

const ESTIMATED_RATE: Field<(Info, Estimate)> = Field {
    name: "estimated_rate",
    value_type: Rate,
    description: "The chance that it reports an absent key, as it is now.",
    optional: false,
    get: |(_, estimate)| estimate.rate.to_value(),
    set: |(_, estimate), value| {
        f64::from_value(value, "estimated_rate", Rate).map(|rate| estimate.rate = rate)
    },
};

fn version_as_text((info, _): &(Info, Estimate)) -> Option<Value> {
    info.version.map(|version| Value::Text(format!("{version:016x}")))
}

fn version_from_text((info, _): &mut (Info, Estimate), value: Value) -> Result<(), Error> {
    let invalid = || Error::invalid("version", format!("{value:?}"), "hexadecimal text");
    let Value::Text(text) = &value else { return Err(invalid()) };
    info.version = Some(u64::from_str_radix(text, 16).map_err(|_| invalid())?);
    Ok(())
}

impl Info {
    /// The options that make a filter like this one. A keyed one gets a secret of its own, and none
    /// gets the exceptions.
    pub fn options(&self) -> Options {
        Options {
            kind: Some(self.kind),
            capacity: (self.kind != Kind::Static).then_some(self.capacity),
            rate: Some(self.rate),
            window: self.window,
            caller_time: self.max_jump.map(|_| true),
            counter_bits: self.counter_bits,
            keys: Some(self.keys),
            match_rule: Some(self.match_rule),
            match_version: self.match_version,
            allow: None,
            loose: self.loose,
            url_hosts: self.url_hosts,
            drop_params: self.drop_params.clone(),
            phrase_length: self.phrase_length,
            ngram: self.ngram,
            similarity: self.similarity,
            overlap: self.overlap,
            seed: self.seed,
            keyed: Some(self.seed.is_none()),
            shards: self.shards,
            when_full: self.when_full,
            headroom: None,
            counted: None,
            secret: None,
            is_rebuilt: false,
        }
    }

    /// Whether lookups need the keys themselves, and refuse a [`HashedKey`](crate::HashedKey). That is so
    /// under a rule that [covers](MatchRule::covers) or [has features](MatchRule::has_features), and where
    /// there are exceptions.
    pub fn needs_text(&self) -> bool {
        self.match_rule.covers() || self.match_rule.has_features() || self.exceptions.is_some()
    }

    /// Whether it is a window that takes no keys until its caller has told it the time.
    pub fn awaits_time(&self) -> bool {
        self.max_jump.is_some() && self.time.is_none()
    }
}

/// What [`FilterFile::verify`](crate::FilterFile::verify) found in an undamaged file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified {
    /// The chunks in the file, of 16 KiB each.
    pub chunks: u64,
    /// Those that were changed after the last flush, and so have no checksum yet.
    pub dirty_chunks: u64,
}
