//! The result of a measurement.

use maybeset::{Estimate, Info};
use serde_json::{Value, json};

use crate::plot::Plot;
use crate::speed::Speed;
use crate::verdict::{CONFIDENCE, Sample, Verdict};

/// What a measurement found.
pub struct Report {
    /// The filter's settings, with the promised rate.
    pub info: Info,
    /// The count of keys and the rate that the filter's model gives.
    pub model: Estimate,
    /// The lookups of absent keys.
    pub sample: Sample,
    /// Whether those keys were the caller's.
    pub own_keys: bool,
    /// For a new filter, the stored keys that it does not report.
    pub missing: Option<u64>,
    /// The timings of lookups, and then of any inserts.
    pub speeds: Vec<Speed>,
    /// The plot, if one was asked for.
    pub plot: Option<Plot>,
}

impl Report {
    /// The `phrase` rule promises its rate for each position in a text, and the user's texts may have
    /// any number of them. So a rate for each text can bear the promise out, but cannot break it. Under
    /// `near`, the user's texts may be somewhat alike.
    fn is_by_text(&self) -> bool {
        self.own_keys && (self.info.phrase_length.is_some() || self.info.similarity.is_some())
    }

    /// Whether the promise is kept.
    pub fn verdict(&self) -> Verdict {
        match self.sample.verdict(self.info.rate) {
            _ if self.missing > Some(0) => Verdict::Broken,
            Verdict::Broken if self.is_by_text() => Verdict::Inconclusive,
            verdict => verdict,
        }
    }

    /// The lookups that would give a verdict, if these were too few.
    pub fn lookups_needed(&self) -> Option<f64> {
        let open = self.sample.verdict(self.info.rate) == Verdict::Inconclusive;
        open.then(|| self.sample.enough(self.info.rate, self.model.rate))
    }

    /// The report as `maybeset measure --json` prints it.
    pub fn json(&self) -> Value {
        let speed = |speed: &Speed| {
            json!({
                "operation": speed.operation,
                "threads": speed.threads,
                "keys_per_second": speed.keys_per_second.round(),
                "p50_ns": speed.p50.as_nanos() as u64,
                "p99_ns": speed.p99.as_nanos() as u64,
            })
        };
        json!({
            "kind": self.info.kind.name(),
            "capacity": self.info.capacity,
            "bytes": self.info.bytes,
            "estimated_keys": self.model.keys.round() as u64,
            "promised_rate": self.info.rate,
            "modelled_rate": self.model.rate,
            "measured_rate": self.sample.rate(),
            "interval": self.sample.interval(),
            "confidence": CONFIDENCE,
            "samples": self.sample.lookups,
            "false_positives": self.sample.hits,
            "false_negatives": self.missing,
            "verdict": self.verdict().name(),
            "samples_needed": self.lookups_needed(),
            "speed": self.speeds.iter().map(speed).collect::<Vec<_>>(),
        })
    }
}
