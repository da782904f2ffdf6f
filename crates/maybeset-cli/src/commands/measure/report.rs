//! The result of a measurement, as text or JSON.

use indicatif::{HumanBytes, HumanCount};
use maybeset::{Estimate, Info};
use serde_json::{Value, json};

use super::speed::Speed;
use super::verdict::{CONFIDENCE, Sample, Verdict};
use crate::values::brief;

pub struct Report {
    pub info: Info,
    pub model: Estimate,
    pub sample: Sample,
    /// The keys that were looked up are the user's.
    pub own_keys: bool,
    /// For a filter that was filled here, the stored keys that it does not report.
    pub missing: Option<u64>,
    pub speeds: Vec<Speed>,
}

impl Report {
    /// The `phrase` rule promises its rate for each position in a text, and the user's texts may have
    /// any number of them. So a rate for each text can bear the promise out, but cannot break it.
    fn is_by_text(&self) -> bool {
        self.own_keys && self.info.phrase_length.is_some()
    }

    pub fn verdict(&self) -> Verdict {
        match self.sample.verdict(self.info.rate) {
            _ if self.missing > Some(0) => Verdict::Broken,
            Verdict::Broken if self.is_by_text() => Verdict::Inconclusive,
            verdict => verdict,
        }
    }

    fn lookups_needed(&self) -> Option<f64> {
        let open = self.sample.verdict(self.info.rate) == Verdict::Inconclusive;
        open.then(|| self.sample.enough(self.info.rate, self.model.rate))
    }

    fn verdict_name(&self) -> &'static str {
        match self.verdict() {
            Verdict::Kept => "kept",
            Verdict::Broken => "broken",
            Verdict::Inconclusive => "inconclusive",
        }
    }

    fn explanation(&self) -> String {
        match (self.verdict(), self.lookups_needed()) {
            (Verdict::Kept, _) => "the filter delivers the rate that it promises".into(),
            (Verdict::Broken, _) if self.missing > Some(0) => "stored keys are missing".into(),
            (Verdict::Broken, _) if self.info.overfull => {
                "the rate is above the promise, as the filter is past its capacity".into()
            }
            (Verdict::Broken, _) if self.own_keys && self.missing.is_none() => {
                "the rate is above the promise, unless some of those keys were stored".into()
            }
            (Verdict::Broken, _) => "the rate is above the promise".into(),
            (_, Some(needed)) if self.own_keys => {
                format!("the rate is too low for this sample; {needed:e} absent keys would do")
            }
            (_, Some(needed)) => {
                format!("the rate is too low for this sample; --samples {needed:e} would do")
            }
            (_, None) => "this is the rate for a whole text, and the promise is for each position \
                          in one; measure without --from to test it"
                .into(),
        }
    }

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
            "verdict": self.verdict_name(),
            "samples_needed": self.lookups_needed(),
            "speed": self.speeds.iter().map(speed).collect::<Vec<_>>(),
        })
    }

    pub fn text(&self) -> String {
        let Self { info, model, sample, .. } = self;
        let [low, high] = sample.interval().map(brief);
        let mut lines = vec![
            format!(
                "filter    {}, {}, capacity {}, about {} keys",
                info.kind,
                HumanBytes(info.bytes),
                HumanCount(info.capacity),
                HumanCount(model.keys.round() as u64)
            ),
            format!("promised  {}", brief(info.rate)),
            format!("modelled  {}", brief(model.rate)),
            format!(
                "measured  {} ({} of {} absent keys); {}% interval {low} to {high}",
                brief(sample.rate()),
                HumanCount(sample.hits),
                HumanCount(sample.lookups),
                100.0 * CONFIDENCE
            ),
        ];
        lines.extend(self.missing.map(|keys| format!("missing   {keys} stored keys")));
        lines.push(format!("verdict   {}: {}", self.verdict_name(), self.explanation()));
        lines.push("\n          threads  M keys/s    p50 ns    p99 ns".into());
        lines.extend(self.speeds.iter().map(|speed| {
            format!(
                "{:8}{:9}{:10.2}{:10}{:10}",
                speed.operation,
                speed.threads,
                speed.keys_per_second / 1e6,
                speed.p50.as_nanos(),
                speed.p99.as_nanos()
            )
        }));
        lines.join("\n") + "\n"
    }
}
