//! Each filter's fill, and its rate three ways: by the model, by a sample, and by clients' reports.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use maybeset::{Code, MatchRule, Query};

use super::exposition::Exposition;
use crate::model::{Access, Name, Reader, Result, Service, Traffic, kept_copies};

/// The random keys that a scrape asks of one filter, and of all together.
const SAMPLE: usize = 1 << 16;
const ALL_SAMPLES: usize = 1 << 20;

/// Of more filters than this, only those that were used last are described. To open all would close the busy ones.
const MOST_FILTERS: usize = 1000;

/// A sample is reused for this long, unless the filter changes.
const SAMPLE_LIFE: Duration = Duration::from_secs(10);

/// The last sample of each filter.
#[derive(Default)]
pub struct Samples(Mutex<HashMap<Name, Sample>>);

#[derive(Clone, Copy)]
struct Sample {
    keys: usize,
    hits: usize,
    version: Option<u64>,
    taken: Instant,
}

/// Asks for keys that nobody can have added, each valid under every match rule.
fn sample(reader: &Reader, keys: usize, last: Option<Sample>) -> Result<Sample> {
    let info = &reader.metadata.state.info;
    if let Some(last) = last
        && last.version == info.version
        && last.taken.elapsed() < SAMPLE_LIFE
    {
        return Ok(last);
    }
    let random = RandomState::new();
    let numbers = (0..keys).map(|index| random.hash_one(index));
    let found = if info.match_rule == MatchRule::Exact {
        reader.source.contains_many(&Vec::from_iter(numbers))?
    } else {
        // A host is tried only at the lengths that entries have, so it needs an ordinary one.
        let is_host = matches!(info.match_rule, MatchRule::Domain | MatchRule::UrlPrefix);
        let text = |number| vec![format!("x{number:x}"); if is_host { 3 } else { 1 }].join(".");
        let texts: Vec<_> = numbers.map(text).collect();
        reader.source.contains_many(&texts)?
    };
    let hits = found.into_iter().filter(|&found| found).count();
    Ok(Sample { keys, hits, version: info.version, taken: Instant::now() })
}

/// The name, help and value of each metric that every filter has.
fn metrics(reader: &Reader, sample: Sample) -> [(&'static str, &'static str, f64); 19] {
    let Reader { filter, metadata, .. } = reader;
    let (info, estimate) = (&metadata.state.info, metadata.state.estimate);
    let (capacity, sampled) = (info.capacity as f64, sample.keys as f64);
    let (degraded, lost) = (metadata.is_degraded().into(), info.may_have_lost_writes.into());
    let (fill, reported) = (estimate.keys / capacity, metadata.state.breaker.observed());
    let (reports, absent) = (reported.false_positives as f64, reported.absent as f64);
    let Traffic { checked, hits, added, duplicates, removed, .. } = &filter.traffic;
    let [checked, hits, added, duplicates, removed] =
        [checked, hits, added, duplicates, removed].map(|keys| keys.load(Relaxed) as f64);
    let (sampled_rate, observed) = (sample.hits as f64 / sampled, reported.rate);
    [
        ("filter_bytes", "The size of its bits.", info.bytes as f64),
        ("filter_capacity_keys", "The capacity that it was made with.", capacity),
        ("filter_keys", "About how many keys it holds.", estimate.keys.round()),
        ("filter_fill_ratio", "Its keys over its capacity. A kind that grows goes past 1.", fill),
        ("filter_overfull", "1 if it is past its capacity and cannot grow.", info.overfull.into()),
        ("filter_promised_rate", "The false-positive rate that it promises.", info.rate),
        ("filter_estimated_rate", "Its rate by the error model.", estimate.rate),
        ("filter_sampled_rate", "The share of random keys that it reports.", sampled_rate),
        ("filter_sampled_keys", "The random keys in that sample.", sampled),
        ("filter_reported_rate", "Its rate by the false positives that clients report.", observed),
        ("filter_reported_false_positives", "The reports behind that rate.", reports),
        ("filter_reported_absent_keys", "The absent answers behind that rate.", absent),
        ("filter_degraded", "1 if the reported rate has tripped its breaker.", degraded),
        ("filter_may_have_lost_writes", "1 if a machine or disk failed before a flush.", lost),
        ("filter_checked_keys_total", "Keys checked.", checked),
        ("filter_hit_keys_total", "Keys checked that it reported.", hits),
        ("filter_added_keys_total", "Keys sent to be added.", added),
        ("filter_duplicate_keys_total", "Keys sent to be added that were not new.", duplicates),
        ("filter_removed_keys_total", "Keys sent to be removed.", removed),
    ]
}

impl Samples {
    /// Writes the metrics of the filters. It blocks, to open and sample them.
    pub fn render(&self, service: &Service, access: &Access, out: &mut Exposition) -> Result<()> {
        let mut names = service.names(access)?;
        out.add("filters", "The filters that the token may use.", "", names.len() as f64);
        if names.len() > MOST_FILTERS {
            let mut used = service.open_names();
            used.retain(|name| names.binary_search(name).is_ok());
            used.truncate(MOST_FILTERS);
            names = used;
        }
        // On Valkey each key is work for the servers.
        let all = if service.catalog.folder.is_some() { ALL_SAMPLES } else { ALL_SAMPLES / 256 };
        let sample_keys = (all / names.len().max(1)).clamp(1, SAMPLE);
        let mut samples = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = std::mem::take(&mut *samples);
        for name in names {
            let read = service.inspect(&name, |reader| {
                let sample = sample(reader, sample_keys, earlier.get(&name).copied())?;
                samples.insert(name.clone(), sample);
                let kind = reader.metadata.state.info.kind;
                let labels = format!(r#"{{filter="{name}",kind="{kind}"}}"#);
                for (metric, help, value) in metrics(reader, sample) {
                    out.add(metric, help, &labels, value);
                }
                Ok(())
            });
            if read.as_ref().is_err_and(|error| error.code == Code::NotFound) {
                continue;
            }
            let labels = format!(r#"{{filter="{name}"}}"#);
            let help = "0 if it is damaged, or is a copy that is missing or too old.";
            out.add("filter_up", help, &labels, (read.is_ok() && !service.is_stale(&name)).into());
            let Some(edge) = &service.edge else { continue };
            let help = "1 if the origin no longer has it, and is not known to have deleted it.";
            out.add(
                "filter_missing_at_origin",
                help,
                &labels,
                edge.is_missing_at_origin(&name).into(),
            );
            if let Ok(sync) = edge.last_sync(&name) {
                let help = "The time since it was found equal to the origin's.";
                out.add("filter_age_seconds", help, &labels, sync.age().as_secs_f64());
            }
        }
        let total = service.limits.total_bytes as f64;
        out.add("memory_limit_bytes", "The most that all filters may take.", "", total);
        let help =
            "1 if the file of tokens could not be read again, so that the old ones are in force.";
        out.add("tokens_reload_failed", help, "", service.tokens.reload_failed().into());
        if let Some(edge) = &service.edge {
            let help =
                "Copies in the folder `kept`, of filters that the origin lost and made again.";
            out.add(
                "kept_copies",
                help,
                "",
                service.catalog.folder.as_deref().map_or(0, kept_copies) as f64,
            );
            let help = "The age past which this edge copy refuses to answer.";
            out.add("max_age_seconds", help, "", edge.follow.max_age.as_secs_f64());
            let help = "Failures to list or copy the origin's filters.";
            out.add("sync_failures_total", help, "", edge.failures.load(Relaxed) as f64);
            let help =
                "The bytes in the bodies that syncs have sent to the origin and received from it.";
            for (direction, bytes) in [("sent", &edge.sent), ("received", &edge.received)] {
                let labels = format!(r#"{{direction="{direction}"}}"#);
                out.add("sync_bytes_total", help, labels, bytes.load(Relaxed) as f64);
            }
        }
        Ok(())
    }
}
