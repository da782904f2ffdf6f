//! What each answer says about how far to trust it.

use std::sync::Arc;

use axum::http::{HeaderName, HeaderValue};
use axum::response::Response;
use maybeset::Estimate;
use serde_json::{Map, Value, json};

use crate::edge::Synced;
use crate::served::{Standing, header};

pub const VERSION: HeaderName = HeaderName::from_static("maybeset-version");
pub const RATE: HeaderName = HeaderName::from_static("maybeset-estimated-rate");
pub const DEGRADED: HeaderName = HeaderName::from_static("maybeset-degraded");
pub const AGE: HeaderName = HeaderName::from_static("maybeset-age");

pub struct Trust {
    pub version: HeaderValue,
    rate: HeaderValue,
    pub degraded: bool,
    /// In seconds, on an edge copy.
    age: Option<f64>,
}

impl Trust {
    pub fn of(standing: &Standing, synced: Option<&Arc<Synced>>) -> Self {
        Self {
            version: synced.map_or(&standing.version, |synced| &synced.version).clone(),
            rate: standing.rate.clone(),
            degraded: standing.breaker.is_open() || synced.is_some_and(|synced| synced.degraded),
            age: synced.map(|synced| synced.age().as_millis() as f64 / 1000.0),
        }
    }

    /// The fields that follow the results in a JSON answer, with its closing brace.
    pub fn finish_json(&self, json: &mut Vec<u8>) {
        let [version, rate] =
            [&self.version, &self.rate].map(|value| value.to_str().unwrap_or_default());
        let (version, age, degraded) = (json!(version), json!(self.age), self.degraded);
        let tail = format!(
            r#","version":{version},"estimated_rate":{rate},"degraded":{degraded},"age":{age}}}"#
        );
        json.extend(tail.bytes().chain(*b"\n"));
    }

    /// The fields of `maybeset info --json`, with the filter's name and these.
    pub fn description(
        &self,
        name: &str,
        standing: &Standing,
        estimate: Estimate,
    ) -> Map<String, Value> {
        let observed = standing.breaker.observed();
        let observed = json!({
            "absent": observed.absent,
            "false_positives": observed.false_positives,
            "rate": observed.rate,
        });
        let mut fields = Map::from_iter([("name".into(), name.into())]);
        fields.extend(standing.info.to_json(estimate));
        fields.insert("version".into(), self.version.to_str().ok().into());
        fields.insert("degraded".into(), self.degraded.into());
        fields.insert("age".into(), self.age.into());
        fields.insert("observed".into(), observed);
        fields
    }

    pub fn stamp(self, mut response: Response) -> Response {
        let headers = response.headers_mut();
        headers.insert(VERSION, self.version);
        headers.insert(RATE, self.rate);
        headers.insert(
            DEGRADED,
            HeaderValue::from_static(if self.degraded { "true" } else { "false" }),
        );
        if let Some(age) = self.age {
            headers.insert(AGE, header(age.to_string()));
        }
        response
    }
}
