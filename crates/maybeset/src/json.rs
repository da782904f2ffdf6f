//! Options and reports as JSON, under the names that the command and the HTTP service use.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::hash::Function;
use crate::{Error, Estimate, Info, Options, Result};

type Object = Map<String, Value>;

fn object<const N: usize>(fields: [(&str, Value); N], keep: impl Fn(&Value) -> bool) -> Object {
    let kept = fields.into_iter().filter(|(_, value)| keep(value));
    kept.map(|(name, value)| (name.into(), value)).collect()
}

fn seconds(length: Option<Duration>) -> Value {
    json!(length.as_ref().map(Duration::as_secs_f64))
}

/// To the microsecond, so that 0.1 is not a hair more than 100 ms.
fn duration(value: &Value) -> Option<Duration> {
    let micros = (value.as_f64()? * 1e6).round();
    (0.0..1e19).contains(&micros).then(|| Duration::from_micros(micros as u64))
}

/// Also one that is written as `1e6`.
fn whole<T: TryFrom<u64>>(value: &Value) -> Option<T> {
    let float = value.as_f64().filter(|float| float.fract() == 0.0 && (0.0..9e15).contains(float));
    value.as_u64().or(float.map(|float| float as u64))?.try_into().ok()
}

impl Info {
    /// The fields of `maybeset info --json`. Those that belong to other kinds are left out.
    #[doc(hidden)]
    pub fn to_json(&self, estimate: Estimate) -> Map<String, Value> {
        let common = [
            ("kind", json!(self.kind.name())),
            ("keys", json!(self.keys.to_string())),
            ("match", json!(self.match_rule.to_string())),
            ("capacity", json!(self.capacity)),
            ("rate", json!(self.rate)),
            ("estimated_keys", json!(estimate.keys.round() as u64)),
            ("estimated_rate", json!(estimate.rate)),
            ("overfull", json!(self.overfull)),
            ("bytes", json!(self.bytes)),
            ("layers", json!(self.layers)),
            ("hash", json!(self.hash)),
            ("seed", json!(self.seed)),
            ("format", json!(self.format)),
            // As text, since many readers of JSON round large integers.
            ("version", json!(self.version.map(|version| format!("{version:016x}")))),
            ("may_have_lost_writes", json!(self.may_have_lost_writes)),
        ];
        let own = [
            ("foreign_format", json!(self.foreign_format)),
            ("shards", json!(self.shards)),
            ("phrase_length", json!(self.phrase_length)),
            ("counter_bits", json!(self.counter_bits)),
            ("stuck_counters", json!(self.stuck_counters)),
            ("fingerprint_bits", json!(self.fingerprint_bits)),
            ("window", seconds(self.window)),
            (
                "time",
                json!(self.time.map(|time| humantime::format_rfc3339_millis(time).to_string())),
            ),
            ("max_jump", seconds(self.max_jump)),
        ];
        let mut fields = object(common, |_| true);
        fields.extend(object(own, |value| !value.is_null()));
        fields
    }

    /// Reads what [`to_json`](Self::to_json) wrote, and passes over other fields.
    #[doc(hidden)]
    pub fn from_json(fields: &Map<String, Value>) -> Option<(Self, Estimate)> {
        let text = |name: &str| fields.get(name)?.as_str();
        let number = |name: &str| fields.get(name)?.as_u64();
        let small = |name: &str| whole(fields.get(name)?);
        let float = |name: &str| fields.get(name)?.as_f64();
        let flag = |name: &str| fields.get(name)?.as_bool();
        let info = Self {
            kind: text("kind")?.parse().ok()?,
            keys: text("keys")?.parse().ok()?,
            match_rule: text("match")?.parse().ok()?,
            phrase_length: small("phrase_length"),
            capacity: number("capacity")?,
            rate: float("rate")?,
            bytes: number("bytes")?,
            layers: number("layers")? as usize,
            shards: small("shards"),
            hash: Function::ALL
                .map(Function::name)
                .into_iter()
                .find(|&name| Some(name) == text("hash"))?,
            seed: number("seed"),
            format: small("format")?,
            foreign_format: None,
            version: text("version").and_then(|version| u64::from_str_radix(version, 16).ok()),
            overfull: flag("overfull")?,
            may_have_lost_writes: flag("may_have_lost_writes")?,
            counter_bits: small("counter_bits"),
            stuck_counters: number("stuck_counters"),
            fingerprint_bits: small("fingerprint_bits"),
            window: fields.get("window").and_then(duration),
            time: text("time").and_then(|time| humantime::parse_rfc3339(time).ok()),
            max_jump: fields.get("max_jump").and_then(duration),
        };
        Some((info, Estimate { keys: float("estimated_keys")?, rate: float("estimated_rate")? }))
    }
}

impl Options {
    /// The options that are set, as [`from_json`](Self::from_json) reads them.
    #[doc(hidden)]
    pub fn to_json(&self) -> Map<String, Value> {
        let kind = self.chosen_kind().unwrap_or_default();
        let fields = [
            ("kind", json!(self.kind.map(|kind| kind.name()))),
            // With its headroom, whose default depends on how the capacity was arrived at.
            ("capacity", json!(self.capacity.and(self.capacity_for(kind)))),
            ("headroom", json!(self.headroom.filter(|_| self.capacity.is_none()))),
            ("rate", json!(self.rate)),
            ("keys", json!(self.keys.map(|keys| keys.to_string()))),
            ("match", json!(self.match_rule.map(|rule| rule.to_string()))),
            ("phrase_length", json!(self.phrase_length)),
            ("seed", json!(self.seed)),
            ("keyed", json!((self.keyed || self.unkeyed).then_some(self.keyed))),
            ("counter_bits", json!(self.counter_bits)),
            ("window", seconds(self.window)),
            ("shards", json!(self.shards)),
            ("caller_time", json!(self.caller_time.then_some(true))),
        ];
        object(fields, |value| !value.is_null())
    }

    /// Reads `kind`, `capacity`, `headroom`, `rate`, `keys`, `match`, `phrase_length`, `seed`, `keyed`,
    /// `counter_bits`, `window` in seconds, `caller_time` and `shards`. A null is unset, and any other field is
    /// refused.
    #[doc(hidden)]
    pub fn from_json(fields: &Map<String, Value>) -> Result<Self> {
        let mut options = Self::new();
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            let bad = |expected: &'static str| {
                move || {
                    Error::invalid(
                        "option",
                        format!("{name:.40} = {:.40}", value.to_string()),
                        expected,
                    )
                }
            };
            let text = || value.as_str().ok_or_else(bad("a string"));
            let float = || value.as_f64().ok_or_else(bad("a number"));
            let flag = || value.as_bool().ok_or_else(bad("true or false"));
            let not_whole = bad("a whole number in its range");
            options = match name.as_str() {
                "kind" => options.kind(text()?.parse()?),
                "capacity" => options.capacity(whole(value).ok_or_else(bad("1 to 10^13 keys"))?),
                "headroom" => options.headroom(float()?),
                "rate" => options.rate(float()?),
                "keys" => options.keys(text()?.parse()?),
                "match" => options.match_rule(text()?.parse()?),
                "phrase_length" => options.phrase_length(whole(value).ok_or_else(not_whole)?),
                "seed" => options.seed(whole(value).ok_or_else(not_whole)?),
                "counter_bits" => options.counter_bits(whole(value).ok_or_else(not_whole)?),
                "shards" => options.shards(whole(value).ok_or_else(not_whole)?),
                "window" => options.window(duration(value).ok_or_else(bad("seconds"))?),
                "keyed" => options.keyed_if(flag()?),
                "caller_time" if flag()? => options.caller_time(),
                "caller_time" => options,
                _ => {
                    return Err(bad(
                        "one of kind, capacity, headroom, rate, keys, match, phrase_length, \
                                    seed, keyed, counter_bits, window, caller_time and shards",
                    )());
                }
            };
        }
        options.validate().map(|()| options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Filter, Query};

    #[test]
    fn options_and_reports_come_back_as_they_went() {
        for fields in [
            json!({"kind": "counting", "capacity": 10, "keys": "int", "seed": u64::MAX, "counter_bits": 8}),
            json!({"capacity": 10, "keyed": false}),
            json!({"rate": 0.01, "phrase_length": 3, "keyed": true, "window": 0.1, "caller_time": true}),
        ] {
            let options = Options::from_json(fields.as_object().unwrap()).unwrap();
            assert_eq!(Value::from(options.to_json()), fields);
            let (info, estimate) =
                (Filter::from_options(&options).unwrap().info().unwrap(), Estimate::default());
            assert_eq!(Info::from_json(&info.to_json(estimate)), Some((info, estimate)));
        }
    }

    #[test]
    fn a_bad_option_is_named() {
        for (fields, named) in [
            (json!({"capacty": 1}), "capacty"),
            (json!({"capacity": -1}), "capacity = -1"),
            (json!({"rate": 2}), "rate 2"),
            (json!({"keyed": "yes"}), "keyed"),
            (json!({"window": 1e300}), "window"),
        ] {
            let error = Options::from_json(fields.as_object().unwrap()).unwrap_err().to_string();
            assert!(error.contains(named), "{error}");
        }
    }
}
