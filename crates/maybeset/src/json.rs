//! Options and reports as JSON, under the names that the command and the HTTP service use.

use serde_json::{Map, Value as Json, json};

use crate::types::{
    Error, Estimate, Field, INFO_FIELDS, Info, OPTIONS, Options, Result, Value, ValueType,
};

fn to_json<T>(fields: &[Field<T>], of: &T) -> Map<String, Json> {
    let convert = |value| match value {
        Value::Flag(flag) => json!(flag),
        Value::Whole(whole) => json!(whole),
        Value::Number(number) => json!(number),
        Value::Text(text) => json!(text),
        Value::List(list) => json!(list),
        Value::Duration(duration) => json!(duration.as_secs_f64()),
        Value::Time(time) => json!(humantime::format_rfc3339_millis(time).to_string()),
    };
    let entry = |field: &Field<T>| match (field.get)(of) {
        None if field.optional => None,
        value => Some((field.name.into(), value.map_or(Json::Null, convert))),
    };
    fields.iter().filter_map(entry).collect()
}

/// The value, or else what was expected in its place.
fn read(value_type: ValueType, json: &Json) -> Result<Value, &'static str> {
    match value_type {
        ValueType::Flag => json.as_bool().map(Value::Flag).ok_or("true or false"),
        ValueType::Whole(range) => {
            // It may be written as `1e6`.
            let float =
                json.as_f64().filter(|float| float.fract() == 0.0 && (0.0..9e15).contains(float));
            json.as_u64().or(float.map(|float| float as u64)).map(Value::Whole).ok_or(range)
        }
        ValueType::Number | ValueType::Rate => json.as_f64().map(Value::Number).ok_or("a number"),
        ValueType::Text | ValueType::Choice(_) => {
            json.as_str().map(|text| Value::Text(text.into())).ok_or("a string")
        }
        ValueType::List => {
            let strings = |list: &Vec<Json>| {
                list.iter().map(|item| item.as_str().map(String::from)).collect()
            };
            json.as_array().and_then(strings).map(Value::List).ok_or("an array of strings")
        }
        ValueType::Duration => {
            json.as_f64().and_then(Value::seconds).map(Value::Duration).ok_or("seconds")
        }
        ValueType::Time => {
            let time = json.as_str().and_then(|text| humantime::parse_rfc3339(text).ok());
            time.map(Value::Time).ok_or("a time")
        }
    }
}

impl Info {
    /// The fields of `maybeset info --json`. Those that belong to other kinds are left out.
    pub fn to_json(&self, estimate: Estimate) -> Map<String, Json> {
        to_json(INFO_FIELDS, &(self.clone(), estimate))
    }

    /// Reads what [`to_json`](Self::to_json) wrote, and passes over other fields.
    pub fn from_json(fields: &Map<String, Json>) -> Option<(Self, Estimate)> {
        let mut report = Default::default();
        for field in INFO_FIELDS {
            match fields.get(field.name) {
                None if !field.optional => return None,
                None | Some(Json::Null) => {}
                Some(json) => (field.set)(&mut report, read(field.value_type, json).ok()?).ok()?,
            }
        }
        Some(report)
    }
}

impl Options {
    /// The options that are set, as [`from_json`](Self::from_json) reads them.
    pub fn to_json(&self) -> Map<String, Json> {
        let mut options = self.clone();
        // The default headroom depends on whether the keys were counted, which JSON does not say.
        if self.expected_keys().is_some() {
            (options.capacity, options.headroom) = (self.planned_capacity(), None);
        }
        to_json(OPTIONS, &options)
    }

    /// Reads options by their names, with a window in seconds. A null is unset, and any other field is
    /// refused.
    pub fn from_json(fields: &Map<String, Json>) -> Result<Self> {
        let mut options = Self::new();
        for (name, json) in fields.iter().filter(|(_, json)| !json.is_null()) {
            let invalid = |expected: &str| {
                Error::invalid("option", format!("{name:.40} = {:.40}", json.to_string()), expected)
            };
            let Some(option) = OPTIONS.iter().find(|option| option.name == name) else {
                let names: Vec<_> = OPTIONS.iter().map(|option| option.name).collect();
                return Err(invalid(&format!("one of {}", names.join(", "))));
            };
            (option.set)(&mut options, read(option.value_type, json).map_err(invalid)?)?;
        }
        options.validate()?;
        Ok(options)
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
            assert_eq!(Json::from(options.to_json()), fields);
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
